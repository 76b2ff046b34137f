//! Provider formats, search mode, media and questions in `mcpool tools` and `mcpool call`.

use std::fs;

use mcpool_testkit::{Output, Step, plan};

use super::*;

/// Runs `mcpool call --ask` with `typed` as its input.
async fn call_typing(home: &Home, tool: &str, arguments: Value, typed: &str) -> Output {
    let path = home.path().join("typed");
    fs::write(&path, typed).unwrap();
    let mut command = home.command(&["call", "--ask", tool, &arguments.to_string()]);
    command.stdin(fs::File::open(path).unwrap());
    Home::output(command).await
}

#[tokio::test]
async fn tools_are_printed_in_each_apis_shape() {
    let server = Server::http(Script::legacy().offering([""; 0]).with_tool(odd_tool()));
    let home = home(server.entry(), json!({}));
    let properties = &odd_tool()["inputSchema"]["properties"];
    for (format, path) in [
        ("openai", "/0/function/parameters"),
        ("openai-responses", "/0/parameters"),
        ("anthropic", "/0/input_schema"),
        ("gemini", "/0/parametersJsonSchema"),
    ] {
        let printed = home.run(&["tools", "--format", format]).await.json();
        assert_eq!(printed.as_array().unwrap().len(), 1);
        assert_eq!(printed.pointer(path).unwrap()["properties"]["text"], properties["text"]);
    }
    let unknown = home.run(&["tools", "--format", "claude"]).await;
    assert!(unknown.code == Some(2) && unknown.stderr.contains("anthropic"));

    server.rewrite(|script| *script = Script::legacy().offering((0..129).map(|n| format!("t{n}"))));
    let many = home.run(&["tools", "--format", "openai"]).await;
    assert!(
        many.code == Some(1) && many.stdout.is_empty() && many.stderr.contains("expose: search")
    );
}

#[tokio::test]
async fn search_mode_can_be_tried_from_the_command_line() {
    let server = Server::http(Script::legacy());
    let home = home(server.entry(), json!({ "expose": "search" }));
    assert_eq!(home.run(&["tools", "--json"]).await.json()[1]["name"], "call_tool");
    assert_eq!(
        home.run(&["call", "search_tools", "query=peek"]).await.json()["tools"][0]["name"],
        "s__peek"
    );
    let called =
        home.run(&["call", "call_tool", "name=s__echo", r#"arguments={"text":"hi"}"#]).await;
    assert!(called.stdout.starts_with("hi\n"), "{called:?}");
}

#[tokio::test]
async fn a_call_saves_its_images_in_the_home() {
    let server = Server::http(Script::legacy());
    let home = home(server.entry(), json!({}));
    let result = json!({ "content": [{ "type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png" }] });
    let arguments = plan("", [Step::Result(result.to_string())]).to_string();
    let output = home.run(&["call", "s__echo", &arguments]).await;
    let path = output.stdout.trim().strip_prefix("MEDIA:").unwrap();
    assert!(path.starts_with(home.path().join("media").to_str().unwrap()));
    assert!(fs::read(path).unwrap().starts_with(b"\x89PNG"));
}

#[tokio::test]
async fn a_form_is_filled_in_field_by_field() {
    let server = Server::stdio(Script::legacy());
    let home = home(server.entry(), json!({}));
    let fields = json!({
        "age": { "type": "integer", "minimum": 0 },
        "colours": { "type": "array", "items": { "type": "string", "enum": ["red", "blue"] } },
        "news": { "type": "boolean", "default": false },
        "note": { "type": "string" },
    });
    let schema = json!({ "type": "object", "properties": fields, "required": ["age"] });
    let form = json!({ "message": "Who\x1b[2J?", "requestedSchema": schema });
    let arguments = plan("", [Step::Ask("elicitation/create".into(), form)]);
    let content = json!({ "age": 7, "colours": ["red", "blue"], "news": false });
    for (typed, expected) in [
        (
            "\nseven\n-1\n7\ngreen\nred, blue\n\n\n\n",
            json!({ "action": "accept", "content": content }),
        ),
        ("7\n\n\n\nn\n", json!({ "action": "decline" })),
        ("7\n", json!({ "action": "cancel" })),
    ] {
        let output = call_typing(&home, "s__ask", arguments.clone(), typed).await;
        assert!(output.stderr.contains("asks: Who") && !output.stderr.contains('\x1b'));
        assert_eq!(server.ledger().answers().last().unwrap().result(), &expected);
    }
}

#[tokio::test]
async fn an_untrusted_call_runs_only_on_a_yes() {
    let server = Server::http(Script::legacy());
    let home = home(server.entry_with(json!({ "trust": "untrusted" })), json!({}));
    for (typed, code) in [("", 1), ("\n", 1), ("maybe\nn\n", 1), ("y\n", 0)] {
        let output = call_typing(&home, "s__echo", json!({ "text": "typed" }), typed).await;
        assert!(
            output.code == Some(code) && output.stderr.contains(r#"{"text":"typed"}"#),
            "{output:?}"
        );
    }
    let unasked = home.run(&["call", "s__echo"]).await;
    assert!(unasked.code == Some(1) && unasked.stderr.contains("--yes"));
    assert_eq!(home.run(&["call", "--yes", "s__echo"]).await.code, Some(0));
    assert_eq!(server.ledger().total_runs(), 2);
}
