//! Search by meaning, with an endpoint and with a tiny model from a local hub.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mcpool_testkit::{Client, MockApi, eventually};

use super::rest_api::{RestApi, response};
use super::*;

/// The words of each meaning that the models know.
const MEANINGS: [[&str; 2]; 3] = [["refund", "money"], ["weather", "umbrella"], ["echo", "parrot"]];

fn shop() -> Server {
    Server::http(Script::modern().offering(["echo", "refund", "weather"]))
}

fn searching(server: &Server, search: Value) -> Home {
    home(server.entry(), json!({"expose": "search", "search": search}))
}

async fn best(client: &Client, query: &str) -> Value {
    let found: Value =
        client.call("search_tools", json!({"query": query})).await.text().parse().unwrap();
    found["tools"][0]["name"].clone()
}

fn embeddings(request: &Value) -> (u16, Value) {
    let embed = |(index, text): (usize, &Value)| {
        let has = |words: [&str; 2]| words.iter().any(|word| text.to_string().contains(word));
        json!({"index": index, "embedding": MEANINGS.map(|words| u8::from(has(words)))})
    };
    let data: Value =
        request["input"].as_array().unwrap().iter().enumerate().rev().map(embed).collect();
    (200, json!({"data": data}))
}

#[tokio::test]
async fn an_endpoint_reads_each_tool_once_and_words_answer_when_it_fails() {
    let (server, is_down) = (shop(), Arc::new(AtomicBool::new(false)));
    let fails = is_down.clone();
    let model = MockApi::new(move |request| match fails.load(Ordering::Relaxed) {
        true => (500, json!("the key a-long-secret-key is over its quota")),
        false => embeddings(request),
    })
    .await;
    let headers = json!({"Authorization": "Bearer a-long-secret-key"});
    let home = searching(&server, json!({"url": model.url(), "model": "m", "headers": headers}));
    let output = home.run(&["call", "search_tools", "query=my money back"]).await;
    assert_eq!(output.json()["tools"][0]["name"], "s__refund");
    assert_eq!(model.received()[0].line, "POST /v1/embeddings");
    assert!(!home.run(&["config", "show"]).await.stdout.contains("secret-key"));

    server.rewrite(|script| script.tools.push(tool("added").to_string()));
    let (before, gateway) = (model.bodies().len(), home.serve().await);
    let client = gateway.modern();
    eventually("meaning", async || best(&client, "an umbrella").await, |it| it == "s__weather")
        .await;
    for body in &model.bodies()[before..] {
        let is_new = |text: &Value| text == "an umbrella" || text.to_string().contains("added");
        assert!(body["input"].as_array().unwrap().iter().all(is_new), "{body}");
    }

    is_down.store(true, Ordering::Relaxed);
    assert_eq!(best(&client, "an umbrella").await, Value::Null);
    let asked = model.bodies().len();
    assert_eq!(best(&client, "refund").await, "s__refund");
    assert_eq!(model.bodies().len(), asked, "a failed model is left alone");
    gateway.wait_for_log("searching by words alone").await;
    assert!(!gateway.stderr().contains("secret-key"));
}

#[tokio::test]
async fn words_answer_while_the_vectors_are_made() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (server, url) = (shop(), format!("http://{}", silent.local_addr().unwrap()));
    let gateway = searching(&server, json!({"url": url, "model": "m"})).serve().await;
    assert_eq!(best(&gateway.modern(), "weather").await, "s__weather");
    assert!(!gateway.stderr().contains("words alone"), "the search waited for the timeout");
}

/// The files of a BERT of one layer that changes nothing, in which a word's vector is its meaning.
fn tiny_model() -> HashMap<&'static str, Vec<u8>> {
    const WIDTH: usize = 8;
    let words: Vec<_> =
        ["[UNK]", "[CLS]", "[SEP]"].into_iter().chain(MEANINGS.into_iter().flatten()).collect();
    let row = |word| {
        let meaning = MEANINGS.iter().position(|words| words.contains(word));
        (0..WIDTH).map(move |at| {
            f32::from(meaning.is_some_and(|it| at / 2 == it)) * if at % 2 == 0 { 1.0 } else { -1.0 }
        })
    };
    let (mut header, mut data) = (json!({}), Vec::new());
    let mut add = |name: String, shape: &[usize], values: &[f32]| {
        let start = data.len();
        data.extend(
            values.iter().cycle().take(shape.iter().product()).flat_map(|it| it.to_le_bytes()),
        );
        header[name] = json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
    };
    let table = |name| format!("embeddings.{name}_embeddings.weight");
    add(table("word"), &[words.len(), WIDTH], &Vec::from_iter(words.iter().flat_map(row)));
    add(table("position"), &[16, WIDTH], &[0.0]);
    add(table("token_type"), &[2, WIDTH], &[0.0]);
    for part in [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "intermediate.dense",
        "output.dense",
    ] {
        add(format!("encoder.layer.0.{part}.weight"), &[WIDTH, WIDTH], &[0.0]);
        add(format!("encoder.layer.0.{part}.bias"), &[WIDTH], &[0.0]);
    }
    for part in ["embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"] {
        add(format!("{part}.LayerNorm.weight"), &[WIDTH], &[1.0]);
        add(format!("{part}.LayerNorm.bias"), &[WIDTH], &[0.0]);
    }
    let header = header.to_string();
    let config = json!({
        "model_type": "bert", "hidden_size": WIDTH, "intermediate_size": WIDTH, "layer_norm_eps": 1e-12,
        "max_position_embeddings": 16, "num_attention_heads": 2, "num_hidden_layers": 1,
        "type_vocab_size": 2, "vocab_size": words.len(),
    });
    let vocabulary: Value = words.iter().copied().zip(0..).collect();
    let tokenizer = json!({
        "version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": vocabulary,
        },
    });
    HashMap::from([
        ("config.json", config.to_string().into()),
        ("tokenizer.json", tokenizer.to_string().into()),
        (
            "model.safetensors",
            [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat(),
        ),
    ])
}

#[tokio::test]
async fn a_model_is_downloaded_once_and_only_when_the_config_asks() {
    let files = tiny_model();
    let storage = RestApi::new(move |request| match files.get(&request.uri().path()[1..]) {
        Some(file) => response(200, &[], file.clone()),
        None => response(404, &[], ""),
    })
    .await;
    let elsewhere = storage.url.clone();
    let hub = RestApi::new(move |request| {
        let file = request.uri().path().trim_start_matches("/tiny/bert/resolve/main");
        response(302, &[("location", &format!("{elsewhere}{file}"))], "")
    })
    .await;
    let server = shop();
    let with_hub = |home: Home| home.with_env("HF_ENDPOINT", &hub.url).with_env("HF_TOKEN", "t");
    let long = format!("query=an umbrella{}", " or so".repeat(20));
    let best = async |home: &Home| {
        home.run(&["call", "search_tools", &long]).await.json()["tools"][0]["name"].clone()
    };

    assert_eq!(
        best(&with_hub(home(server.entry(), json!({"expose": "search"})))).await,
        Value::Null
    );
    assert_eq!(hub.take().len(), 0);
    let home = with_hub(searching(&server, json!({"model": "tiny/bert"})));
    for requests in [4, 0] {
        assert_eq!(best(&home).await, "s__weather");
        let has_token = |it: &http::Request<_>| it.headers().contains_key("authorization");
        assert_eq!(Vec::from_iter(hub.take().iter().map(has_token)), vec![true; requests]);
        assert_eq!(Vec::from_iter(storage.take().iter().map(has_token)), vec![false; requests]);
    }
}

#[tokio::test]
async fn a_folder_is_used_and_its_faults_are_named() {
    let server = shop();
    for (broken, text, said) in [
        ("", "", ""),
        ("config.json", r#"{"model_type": "mpnet"}"#, "its model_type is \"mpnet\""),
        ("tokenizer.json", "{}", "its tokenizer.json cannot be read"),
        ("model.safetensors", "cut short", "its model.safetensors cannot be read"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in tiny_model() {
            std::fs::write(
                folder.path().join(name),
                if name == broken { text.into() } else { bytes },
            )
            .unwrap();
        }
        let config = json!({"mcp_servers": {"s": server.entry()}, "startup_wait": 60, "search": {"model": folder.path()}});
        let pool = mcpool::Pool::builder(mcpool::Config::parse(&config.to_string()).unwrap());
        let agent = pool.search_dir(folder.path()).build().agent("default").unwrap();
        let error =
            agent.wait_for_search().await.err().map(|it| it.to_string()).unwrap_or_default();
        assert!(error.contains(said) && error.is_empty() == said.is_empty(), "{error}");

        let tools = agent.toolset(mcpool::Provider::OpenAi).search(true).await.unwrap();
        let found = tools.call("search_tools", r#"{"query": "parrot", "limit": 1}"#, None).await;
        assert_eq!(found.text().contains("s__echo"), broken.is_empty(), "{}", found.text());
    }
}
