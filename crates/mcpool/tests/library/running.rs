use mcpool::{Error, Provider, Rendered, Renderer};
use mcpool_testkit::{Event, Script, Server, Step, plan, within};

use super::*;

fn tool(name: &str, properties: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object", "properties": properties } })
}

#[tokio::test]
async fn arguments_reach_the_server_as_the_model_wrote_them() {
    let server = Server::stdio(Script::legacy());
    let tools = agent(json!({ "s": server.entry() })).toolset(Provider::OpenAi).await.unwrap();
    let arguments = r#"{"text":"hi","n":123456789012345678901234567890,"a":1.0}"#;
    assert!(told(&tools, "s__echo", json!(arguments)).await.starts_with("hi\n"));
    assert!(server.ledger().last("tools/call").raw.contains(arguments));
}

#[tokio::test]
async fn mistakes_come_back_explained_and_never_run() {
    let server = Server::http(Script::modern());
    let tools = agent(json!({ "s": server.entry() })).toolset(Provider::OpenAi).await.unwrap();
    for (name, arguments, expected) in [
        ("s__echo", r#"{"text": "cut"#, "not valid JSON (EOF while parsing a string at line 1"),
        ("s__echo", "[1]", "not a JSON object"),
        ("s__echo", r#"{"text": 5}"#, r#"`text` is not of type "string""#),
        ("s__ehco", "{}", r#"The nearest name is "s__echo""#),
        ("s__get_prompt", "", r#""name" is a required property"#),
    ] {
        let said = told(&tools, name, json!(arguments)).await;
        assert!(said.starts_with("Error: ") && said.contains(expected), "{said}");
    }
    assert_eq!(server.ledger().total_runs(), 0);
}

#[tokio::test]
async fn repairs_are_undone_before_the_call() {
    let odd = tool("odd", json!({ "$filter": { "type": "string" }, "top": { "type": "integer" } }));
    let server = Server::http(Script::legacy().with_tool(odd));
    let agent = agent(json!({ "s": server.entry() }));
    let sent = || server.ledger().last("tools/call").message()["params"]["arguments"].clone();

    let tools = agent.toolset(Provider::Anthropic).await.unwrap();
    let call =
        json!({ "type": "tool_use", "id": "1", "name": "s__odd", "input": { "_filter": "x" } });
    assert_eq!(tools.run(&json!([call])).await[0]["content"][0]["is_error"], false);
    assert_eq!(sent(), json!({ "$filter": "x" }));

    let tools = agent.toolset(Provider::OpenAiStrict).await.unwrap();
    told(&tools, "s__odd", json!({ "$filter": null, "top": 3 })).await;
    assert_eq!(sent(), json!({ "top": 3 }));
}

#[tokio::test]
async fn a_tool_beyond_repair_is_withheld_alone() {
    let endless = tool("endless", json!({ "p": { "$ref": "#/properties/p" } }));
    let server = Server::http(Script::legacy().offering(["fine"]).with_tool(endless));
    let tools = agent(json!({ "s": server.entry() })).toolset(Provider::Gemini).utilities(false);
    let tools = tools.await.unwrap();
    assert_eq!(tools.definitions()[0]["functionDeclarations"][0]["name"], "s__fine");
    assert_eq!(names(&tools), ["s__fine"]);
    let [withheld] = tools.withheld() else { panic!("{:?}", tools.withheld()) };
    assert!(withheld.name == "s__endless" && withheld.reason.contains("$ref"));
}

#[tokio::test]
async fn too_many_tools_point_to_search_mode() {
    let server = Server::http(Script::legacy().offering((0..129).map(|n| format!("t{n}"))));
    let agent = agent(json!({ "s": server.entry() }));
    let error = agent.toolset(Provider::OpenAi).await.unwrap_err();
    assert!(matches!(error, Error::TooManyTools { most: 128, .. }));
    assert!(error.to_string().contains("expose: search"));
    assert!(agent.toolset(Provider::OpenAi).search(true).await.is_ok());
    assert!(agent.toolset(Provider::Anthropic).await.is_ok());
}

#[tokio::test]
async fn calls_overlap_only_where_the_server_allows_it() {
    let (wide, narrow) = (Server::http(Script::legacy()), Server::http(Script::legacy()));
    let parallel = wide.entry_with(json!({ "supports_parallel_tool_calls": true }));
    let agent = agent(json!({ "wide": parallel, "narrow": narrow.entry() }));
    let tools = agent.toolset(Provider::OpenAi).await.unwrap();
    let reply = calling([
        ("wide__echo", plan("a", [Step::gate("go")])),
        ("wide__echo", plan("b", [])),
        ("narrow__echo", plan("c", [Step::Sleep(50)])),
        ("narrow__echo", plan("d", [])),
    ]);
    let (results, ()) = tokio::join!(tools.run(&reply), async {
        wide.wait_for_event(Event::Finished("b".into())).await;
        assert_eq!(narrow.ledger().total_runs(), 0);
        wide.open("go");
    });
    let first_letters = results.iter().map(|result| &result["content"].as_str().unwrap()[..1]);
    assert_eq!(first_letters.collect::<String>(), "abcd");
    let ledger = narrow.ledger();
    let place = |event| ledger.events().iter().position(|seen| *seen == event).unwrap();
    assert!(place(Event::Finished("c".into())) < place(Event::Ran("d".into())));
}

#[tokio::test]
async fn dropping_a_run_cancels_its_call() {
    let server = Server::stdio(Script::legacy());
    let tools = agent(json!({ "s": server.entry() })).toolset(Provider::OpenAi).await.unwrap();
    tokio::select! {
        said = told(&tools, "s__echo", plan("slow", [Step::gate("never")])) => panic!("{said}"),
        () = server.wait_for_run("slow") => {}
    }
    server.wait_for_event(Event::Cancelled("slow".into())).await;
}

#[tokio::test]
async fn results_are_rendered_and_errors_redacted() {
    let server = Server::stdio(Script::legacy());
    let mut entry = server.entry();
    entry["env"]["SHOP_TOKEN"] = "opensesame42".into();
    let tools = agent(json!({ "s": entry })).toolset(Provider::OpenAi);
    let tools = tools.renderer(Renderer::new().max_chars(100)).await.unwrap();

    let refusal =
        json!({ "content": [{ "type": "text", "text": "bad opensesame42" }], "isError": true });
    let said = told(&tools, "s__echo", plan("", [Step::Result(refusal.to_string())])).await;
    assert_eq!(said, "Error: bad [REDACTED]");
    let said = told(&tools, "s__echo", plan("", [Step::Fill(5000)])).await;
    assert!(said.contains("4900 of 5000 characters omitted") && said.len() < 200);
    let said = within("the death", told(&tools, "s__echo", plan("", [Step::Die]))).await;
    assert!(said.contains("may or may not have taken effect"), "{said}");
}

#[tokio::test]
async fn the_hosts_own_tools_keep_their_names_and_run_in_turn() {
    let server = Server::http(Script::legacy().offering(["lookup"]));
    let own = json!({ "type": "function", "function": { "name": "lookup" } });
    let agent = agent(json!({ "s": server.entry_with(json!({ "prefix": "" })) }));
    let tools = agent.toolset(Provider::OpenAi).utilities(false).host_tools([own.clone()]);
    let tools = tools.await.unwrap();
    let renamed = names(&tools)[0];
    assert!(renamed.starts_with("lookup_") && tools.definitions()[0] == own);

    let reply = calling([("lookup", json!({ "n": 1 })), (renamed, json!({ "text": "theirs" }))]);
    let host = async |name, arguments| Rendered::success(format!("{name} {arguments}"));
    let results = tools.run_with(&reply, host).await;
    assert_eq!(results[0]["content"], r#"lookup {"n":1}"#);
    assert!(results[1]["content"].as_str().unwrap().starts_with("theirs"));
}

#[tokio::test]
async fn utilities_reach_each_servers_own_resources_and_prompts() {
    let script =
        |name| Script::legacy().named(name).offering(["list_prompts"]).with_resource("x://same");
    let (a, b) = (Server::http(script("a")), Server::http(script("b")));
    let a = a.entry_with(json!({ "tools": { "prompts": false, "resources": false } }));
    let (c, b) = (Server::http(script("c")), b.entry());
    let agent = agent(json!({ "a": a, "b": b, "c": c.entry() }));
    let tools = agent.toolset(Provider::OpenAi).servers(["a", "c"]).await.unwrap();
    assert_eq!(
        names(&tools),
        [
            "a__list_prompts",
            "c__list_prompts",
            "c__list_resources",
            "c__read_resource",
            "c__get_prompt"
        ]
    );
    assert!(told(&tools, "c__list_resources", json!({})).await.contains(r#""uri":"x://same""#));
    assert_eq!(
        told(&tools, "c__read_resource", json!({ "uri": "x://same" })).await,
        "c has x://same"
    );
    let prompt = json!({ "name": "greet", "arguments": { "text": "hello" } });
    assert_eq!(told(&tools, "c__get_prompt", prompt).await, "[user]\nhello");
    assert!(told(&tools, "c__get_prompt", json!({ "name": "no" })).await.contains("no prompt"));
    assert!(told(&tools, "b__list_prompts", json!({})).await.contains("There is no tool"));

    c.go_down().await;
    let said = told(&tools, "c__read_resource", json!({ "uri": "x://same" })).await;
    assert!(said.starts_with("Error: ") && said.contains("Try again"), "{said}");
}

#[tokio::test]
async fn a_pattern_that_the_api_refuses_is_left_out_and_still_checked() {
    let mail = tool("mail", json!({ "text": { "type": "string", "pattern": "^(?!\\.)[a-z.]+$" } }));
    let server = Server::http(Script::legacy().with_tool(mail));
    let agent = agent(json!({ "s": server.entry() }));
    for provider in [Provider::OpenAi, Provider::OpenAiStrict] {
        let tools = agent.toolset(provider).await.unwrap();
        assert!(!tools.definitions().to_string().contains(r#""pattern":"#));
        assert!(told(&tools, "s__mail", json!({ "text": ".a" })).await.contains("does not match"));
        assert!(told(&tools, "s__mail", json!({ "text": "a.b" })).await.starts_with("a.b"));
    }
}
