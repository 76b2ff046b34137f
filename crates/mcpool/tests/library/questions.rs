use std::path::PathBuf;

use async_trait::async_trait;
use mcpool::{
    Approver, BoxError, CallContext, Elicitation, Elicited, Elicitor, Handlers, OpenAiSampler,
    Provider, Roots,
};
use mcpool_testkit::{Era, MockApi, Script, Server, Step, plan, tool};

use super::*;

/// Does what the message or the arguments say.
struct Person;

#[async_trait]
impl Elicitor for Person {
    async fn elicit(&self, call: &CallContext, asked: Elicitation) -> Result<Elicited, BoxError> {
        let Elicitation::Form { message, .. } = asked else { panic!("no URLs were declared") };
        let answer = match message.as_str() {
            "fail" => return Err("no terminal".into()),
            "hang" => std::future::pending().await,
            "misfit" => json!(5),
            _ => json!(format!("{} {} {} {:?}", call.agent, call.server, call.tool, call.call_id)),
        };
        Ok(Elicited::Accept([("answer".to_owned(), answer)].into_iter().collect()))
    }
}

#[async_trait]
impl Roots for Person {
    async fn roots(&self, _: &CallContext) -> Result<Vec<PathBuf>, BoxError> {
        Ok(vec!["/my work".into()])
    }
}

#[async_trait]
impl Approver for Person {
    async fn approve(&self, call: &CallContext) -> Result<bool, BoxError> {
        if call.arguments.contains("fail") {
            Err("broken".into())
        } else {
            Ok(call.arguments.contains("yes"))
        }
    }
}

/// What the server got for each question; `null` if the call failed.
async fn answers(agent: &Agent, steps: impl IntoIterator<Item = Step>) -> Value {
    let result = agent.call_tool("s", "ask", plan("", steps)).await;
    result
        .map(|result| result.to_value()["structuredContent"]["answers"].take())
        .unwrap_or_default()
}

fn sampling(agent: Agent, model: &MockApi) -> Agent {
    let sampler = OpenAiSampler::new(model.url(), Some("the-api-key"), "own").unwrap();
    agent.with_handlers(Handlers::new().sampler(sampler))
}

#[tokio::test]
async fn a_form_is_filled_by_the_handler_of_the_call_that_caused_it() {
    for era in Era::ALL {
        let server = Server::stdio(Script::new(era));
        let agent =
            agent(json!({ "s": server.entry_with(json!({ "elicitation": { "timeout": 1 } })) }));
        let agent = agent.with_handlers(Handlers::new().elicitor(Person));
        let tools = agent.toolset(Provider::OpenAi).await.unwrap();
        let said = told(&tools, "s__ask", plan("", [Step::elicit("who")])).await;
        assert!(said.contains(r#"default s ask Some(\"call_0\")"#), "{said}");

        let got = answers(&agent, ["fail", "misfit", "hang"].map(Step::elicit)).await;
        assert_eq!(
            got,
            json!([{ "action": "decline" }, { "action": "decline" }, { "action": "cancel" }])
        );
        let counts = agent.status()[0].elicitation;
        assert_eq!(
            (counts.requests, counts.accepted, counts.declined, counts.errors),
            (4, 1, 2, 1)
        );
    }
}

#[tokio::test]
async fn roots_come_from_the_handler() {
    for era in Era::ALL {
        let server = Server::stdio(Script::new(era));
        let agent = agent(json!({ "s": server.entry_with(json!({ "share": "session" })) }));
        let agent = agent.for_session("one").with_handlers(Handlers::new().roots(Person));
        assert_eq!(
            answers(&agent, [Step::roots()]).await,
            json!([{ "roots": [{ "uri": "file:///my%20work" }] }])
        );
    }
}

#[tokio::test]
async fn an_untrusted_server_runs_only_what_is_approved_or_read_only() {
    let server = Server::http(Script::legacy());
    let alone = agent(json!({ "s": server.entry_with(json!({ "trust": "untrusted" })) }));
    let tools = alone.with_handlers(Handlers::new().approver(Person)).toolset(Provider::OpenAi);
    let tools = tools.await.unwrap();
    for (name, text, runs) in [
        ("s__echo", "yes", 1),
        ("s__echo", "no", 0),
        ("s__echo", "fail", 0),
        ("s__peek", "look", 1),
    ] {
        let said = told(&tools, name, json!({ "text": text })).await;
        assert_eq!(server.ledger().runs(text), runs, "{said}");
    }
    assert!(
        told(&tools, "s__read_resource", json!({ "uri": "x://no" })).await.contains("approval")
    );
    assert!(alone.call_tool("s", "echo", json!({ "text": "yes" })).await.is_err());
    assert_eq!(server.ledger().total_runs(), 2);
}

#[tokio::test]
async fn sampling_that_this_process_pays_for_has_default_limits() {
    for era in Era::ALL {
        let (server, model) =
            (Server::stdio(Script::new(era)), MockApi::saying("use sk-abc123").await);
        let agent = sampling(agent(json!({ "s": server.entry() })), &model);
        let greedy = Step::sample(json!({ "maxTokens": 1_000_000, "systemPrompt": "Be brief" }));
        for round in 0..11 {
            let got = answers(&agent, [greedy.clone()]).await;
            assert_eq!(got[0]["content"]["text"] == "use [REDACTED]", round < 10, "{got}");
        }
        let messages = json!([{ "role": "system", "content": "Be brief" }, { "role": "user", "content": "Say hello" }]);
        assert_eq!(
            model.bodies()[0],
            json!({ "model": "own", "max_tokens": 4096, "messages": messages })
        );
        let request = &model.received()[0];
        assert_eq!(request.line, "POST /v1/chat/completions");
        assert_eq!(request.headers["authorization"], "Bearer the-api-key");
        let counts = agent.status()[0].sampling;
        assert_eq!((counts.requests, counts.errors, counts.tokens_used), (11, 1, 70));
    }
}

#[tokio::test]
async fn sampling_carries_tools_their_uses_and_their_results() {
    let model = MockApi::new(|request| {
        let name = request["tools"][0]["function"]["name"].as_str().unwrap();
        MockApi::reply(request, calling([(name, json!({ "text": "x" })), (name, json!("{cut"))]))
    })
    .await;
    let server = Server::stdio(Script::legacy());
    let agent = sampling(agent(json!({ "s": server.entry() })), &model);
    let messages = json!([
        { "role": "assistant", "content": [{ "type": "tool_use", "id": "1", "name": "a.b", "input": {} }] },
        { "role": "user", "content": [
            { "type": "tool_result", "toolUseId": "1", "content": [{ "type": "text", "text": "7" }] },
        ] },
    ]);
    let got =
        answers(&agent, [Step::sample(json!({ "tools": [tool("a.b")], "messages": messages }))])
            .await;
    assert_eq!(got[0]["stopReason"], "toolUse");
    assert_eq!(
        got[0]["content"],
        json!([
            { "type": "tool_use", "id": "call_0", "name": "a.b", "input": { "text": "x" } },
            { "type": "tool_use", "id": "call_1", "name": "a.b", "input": { "_raw": "{cut" } },
        ])
    );
    let sent = &model.bodies()[0]["messages"];
    assert_eq!(sent[0]["tool_calls"][0]["function"]["name"], "mcp_tool_0");
    assert_eq!(sent[1], json!({ "role": "tool", "tool_call_id": "1", "content": "7" }));
    assert_eq!(agent.status()[0].sampling.tool_use_count, 1);
}

#[tokio::test]
async fn the_sampler_mends_a_refused_request_and_keeps_the_endpoints_words_to_itself() {
    let model = MockApi::new(|request| match request["model"].as_str().unwrap() {
        "unknown" => (404, json!({})),
        "forbidden" => (401, json!({ "error": { "message": "account 1234" } })),
        _ if request.get("max_tokens").is_some() => {
            (400, json!({ "error": { "param": "max_tokens" } }))
        }
        _ => MockApi::reply(request, json!({ "content": "hi" })),
    })
    .await;
    let server = Server::stdio(Script::legacy());
    let agent = sampling(agent(json!({ "s": server.entry() })), &model);
    let hinting =
        |name| Step::sample(json!({ "modelPreferences": { "hints": [{ "name": name }] } }));
    let got = answers(&agent, ["known", "unknown", "forbidden"].map(hinting)).await;
    assert_eq!((&got[0]["model"], &got[1]["model"]), (&json!("known"), &json!("own")));
    assert_eq!(got[2]["error"]["code"], -1);
    assert!(got[2].to_string().contains("401") && !got[2].to_string().contains("1234"));
}

#[tokio::test]
async fn the_configs_sampler_serves_a_caller_without_one() {
    let (server, model) = (Server::stdio(Script::modern()), MockApi::saying("hi").await);
    let sampler = json!({ "url": model.url(), "model": "own", "headers": { "Authorization": "Bearer ${KEY}" } });
    let settings = json!({ "mcp_servers": { "s": server.entry() }, "sampler": sampler, "secrets": { "KEY": "k3y" } });
    let config = config(settings);
    assert_eq!(config.show()["sampler"]["headers"]["Authorization"], "***");
    let agent = Pool::new(config).agent("default").unwrap();
    assert_eq!(answers(&agent, [Step::sample(json!({}))]).await[0]["content"]["text"], "hi");
    assert_eq!(model.received()[0].headers["authorization"], "Bearer k3y");
}

#[tokio::test]
async fn the_sampler_drops_refused_parameters_and_still_stops() {
    let model = MockApi::new(|request| {
        match ["stop", "temperature"].iter().find(|it| request.get(it).is_some()) {
            Some(name) => {
                (400, json!([{ "error": { "message": format!("Unsupported: '{name}'.") } }]))
            }
            None => MockApi::reply(request, json!({ "content": "one END two" })),
        }
    })
    .await;
    let server = Server::stdio(Script::legacy());
    let agent = sampling(agent(json!({ "s": server.entry() })), &model);
    let got =
        answers(&agent, [Step::sample(json!({ "temperature": 0.2, "stopSequences": ["END"] }))])
            .await;
    assert_eq!([&got[0]["content"]["text"], &got[0]["stopReason"]], ["one ", "stopSequence"]);
}

#[tokio::test]
async fn a_thought_signature_goes_back_to_the_model() {
    let extra = json!({ "google": { "thought_signature": "c2ln" } });
    let mut message = calling([("t", json!({ "a": 1 }))]);
    message["tool_calls"][0]["extra_content"] = extra.clone();
    let model = MockApi::new(move |request| MockApi::reply(request, message.clone())).await;
    let server = Server::stdio(Script::legacy());
    let new_agent = || sampling(agent(json!({ "s": server.entry() })), &model);
    let continuing = |block: &Value| {
        let result = json!({ "type": "tool_result", "toolUseId": "call_0", "content": [] });
        let messages = json!([{ "role": "assistant", "content": [block] }, { "role": "user", "content": [result] }]);
        [Step::sample(json!({ "tools": [tool("t")], "messages": messages }))]
    };
    let first = new_agent();
    let mut block =
        answers(&first, [Step::sample(json!({ "tools": [tool("t")] }))]).await[0]["content"][0]
            .take();
    // Another sampler has only the block, and the first is sent a block without its `_meta`.
    answers(&new_agent(), continuing(&block)).await;
    block.as_object_mut().unwrap().remove("_meta");
    answers(&first, continuing(&block)).await;
    for body in &model.bodies()[1..=2] {
        assert_eq!(body["messages"][0]["tool_calls"][0]["extra_content"], extra);
    }
}
