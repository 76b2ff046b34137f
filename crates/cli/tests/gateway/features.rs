//! Completions, log messages, instructions, cache hints and extensions.

use crate::support::*;

const LOGGED: &str = "notifications/message";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";

fn logging(text: &str) -> Value {
    plan(text, ["debug", "warning", "error"].map(|level| Step::Log(level.into())))
}

fn levels_received(client: &Client, text: &str) -> Vec<Value> {
    let own =
        client.received(LOGGED).into_iter().filter(|message| message["params"]["data"] == text);
    own.map(|message| message["params"]["level"].clone()).collect()
}

#[tokio::test]
async fn a_completion_goes_to_the_owner_of_the_prompt_or_template() {
    let scripts =
        [Script::legacy().named("a"), Script::modern().named("b").with(Quirk::HidesCompletions)];
    let servers = scripts.map(|script| {
        Server::stdio(Script {
            templates: vec![format!("test://{}/{{id}}", script.name)],
            ..script
        })
    });
    let gateway =
        serve(json!({"mcp_servers": {"a": servers[0].entry(), "b": servers[1].entry()}})).await;
    for era in Era::ALL {
        let client = gateway.client(ClientOptions::http(era)).await;
        for name in ["a", "b"] {
            let template = format!("test://{name}/{{id}}");
            let targets = [
                (json!({"type": "ref/prompt", "name": format!("{name}__greet")}), "greet"),
                (json!({"type": "ref/resource", "uri": template}), template.as_str()),
            ];
            for (target, own) in targets {
                let params = json!({"ref": target, "argument": {"name": "id", "value": "4"}});
                let reply = client.request("completion/complete", params).await;
                assert_eq!(reply.result()["completion"]["values"], json!([name, own, "4"]));
            }
        }
    }
}

#[tokio::test]
async fn log_messages_follow_the_clients_level_in_every_pairing() {
    Fleet::each_pairing(json!({}), async |client, name, _, text| {
        let mut params = json!({"name": format!("{name}__echo"), "arguments": logging(text)});
        match client.era() {
            Era::Modern => params["_meta"] = json!({LOG_LEVEL: "warning"}),
            Era::Legacy => {
                client.request("logging/setLevel", json!({"level": "warning"})).await.result();
            }
        }
        client.request("tools/call", params).await.text();
        assert_eq!(levels_received(client, text), ["warning", "error"]);
    })
    .await;
}

#[tokio::test]
async fn a_modern_client_that_names_no_level_gets_no_log_messages() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let _listen = client.listen(&[]).await;
    client.call("s__echo", logging("quiet")).await.text();
    assert!(client.received(LOGGED).is_empty());

    let junk = json!({"name": "s__echo", "_meta": {LOG_LEVEL: "shouting"}});
    assert_eq!(client.request("tools/call", junk).await.code(), INVALID_PARAMS);
    let reply =
        gateway.legacy().await.request("logging/setLevel", json!({"level": "shouting"})).await;
    assert_eq!(reply.code(), INVALID_PARAMS);
}

#[tokio::test]
async fn a_log_message_of_uncertain_origin_reaches_no_other_client() {
    for era in Era::ALL {
        let server = Server::stdio(Script::new(era));
        let gateway = serve_one(&server, json!({})).await;
        let (alice, bob) = (gateway.legacy().await, gateway.legacy().await);
        for client in [&alice, &bob] {
            client.listen(&[]).await;
            client.request("logging/setLevel", json!({"level": "debug"})).await.result();
        }
        let held = bob.start_call("s__echo", plan("held", [Step::gate("go")]));
        server.wait_for_run("held").await;
        alice.call("s__echo", logging("of alice")).await.text();
        server.open("go");
        held.reply().await.text();
        assert!(bob.received(LOGGED).is_empty());
    }
}

#[tokio::test]
async fn instructions_are_merged() {
    let server = |era, text: &str| {
        Server::stdio(Script { instructions: Some(text.into()), ..Script::new(era) })
    };
    let (a, b) = (server(Era::Legacy, "Commit often."), server(Era::Modern, "Close tickets."));
    let gateway =
        serve_started(json!({"mcp_servers": {"git": a.entry(), "tracker": b.entry()}})).await;
    for era in Era::ALL {
        let handshake = gateway.client(ClientOptions::http(era)).await.handshake_result().await;
        for part in ["git", "Commit often.", "tracker", "Close tickets."] {
            assert_mentions(handshake["instructions"].as_str().unwrap(), part);
        }
        assert_eq!(handshake["capabilities"]["tools"]["listChanged"], true);
    }
}

#[tokio::test]
async fn cache_hints_are_as_strict_as_the_strictest_server() {
    let server = |ttl_ms, scope: &str| {
        Server::stdio(Script { ttl_ms, cache_scope: scope.into(), ..Script::modern() })
    };
    let (long, short, private) =
        (server(600_000, "public"), server(300_000, "public"), server(600_000, "private"));
    let cases = [
        (json!({"a": long.entry(), "b": short.entry()}), 300_000, false),
        (json!({"a": long.entry(), "b": private.entry()}), 600_000, true),
        (json!({"a": long.entry_with(json!({"tools": {"exclude": ["ask"]}}))}), 600_000, true),
    ];
    for (servers, longest, must_be_private) in cases {
        let gateway = serve(json!({"mcp_servers": servers})).await;
        let client = gateway.modern();
        let listed = client.request("tools/list", json!({})).await;
        assert!(listed.result()["ttlMs"].as_u64().unwrap() <= longest, "{listed:?}");
        assert!(!must_be_private || listed.result()["cacheScope"] == "private", "{listed:?}");
        for method in
            ["server/discover", "prompts/list", "resources/list", "resources/templates/list"]
        {
            let reply = client.request(method, json!({})).await;
            assert_eq!(reply.result()["resultType"], "complete");
            assert!(
                reply.result()["ttlMs"].is_u64() && reply.result()["cacheScope"].is_string(),
                "{reply:?}"
            );
        }
    }
}

#[tokio::test]
async fn an_app_and_its_ui_resource_work_across_eras() {
    let extensions =
        json!({"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}});
    let app = |era, name: &str| {
        let tool =
            merged(tool("chart"), json!({"_meta": {"ui": {"resourceUri": "ui://chart/view"}}}));
        let script = Script::new(era).named(name).offering([""; 0]).with_tool(tool);
        let capabilities = json!({"extensions": {"io.modelcontextprotocol/ui": {}}});
        Server::stdio(Script { capabilities, ..script.with_resource("ui://chart/view") })
    };
    let (a, b) = (app(Era::Legacy, "a"), app(Era::Modern, "b"));
    let servers = json!({"a": a.entry_with(json!({"extensions": extensions})), "b": b.entry()});
    let gateway = serve_started(json!({"mcp_servers": servers})).await;
    for era in Era::ALL {
        let client = gateway
            .client(ClientOptions::http(era).declaring(json!({"extensions": extensions})))
            .await;
        let offered = client.handshake_result().await;
        assert!(
            offered["capabilities"]["extensions"]["io.modelcontextprotocol/ui"].is_object(),
            "{offered}"
        );
        for tool in client.list("tools/list", "tools").await {
            let (name, uri) = (tool["name"].as_str().unwrap(), &tool["_meta"]["ui"]["resourceUri"]);
            assert!(uri.as_str().unwrap().starts_with("ui://"), "{uri}");
            let read = client.request("resources/read", json!({"uri": uri})).await;
            assert_eq!(read.report()["server"], name[..1]);
            client.echo(name, "draw").await;
        }
        let meta = &b.ledger().last("tools/call").message()["params"]["_meta"];
        assert_eq!(meta["io.modelcontextprotocol/clientCapabilities"]["extensions"], extensions);
    }
    assert_eq!(
        a.ledger().last("initialize").message()["params"]["capabilities"]["extensions"],
        extensions
    );
}

#[tokio::test]
async fn a_modern_client_never_gets_a_retired_error_code() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let call = json!({"name": "s__echo", "arguments": plan("", [Step::Error(-32042)])});
    assert_eq!(
        gateway.legacy().await.request("tools/call", call.clone()).await.code(),
        Some(-32042)
    );
    assert_ne!(gateway.modern().request("tools/call", call).await.code(), Some(-32042));
}
