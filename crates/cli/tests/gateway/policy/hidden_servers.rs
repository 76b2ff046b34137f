//! A caller who is denied all of a server learns nothing that the server says.

use super::*;

const LOG: &str = "notifications/message";
const UPDATED: &str = "notifications/resources/updated";

fn instructed(script: Script, text: &str) -> Script {
    Script { instructions: Some(text.into()), ..script }
}

#[tokio::test]
async fn a_handshake_describes_only_the_servers_that_the_caller_may_use() {
    let capabilities = json!({
        "extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["payroll"]}},
        "tasks": {"requests": {"tools": {"call": {}}}},
    });
    let hr = Script { capabilities, prompts: Vec::new(), ..Script::legacy() };
    let empty = Script { prompts: Vec::new(), ..Script::modern().offering([""; 0]) };
    let hr = Server::stdio(instructed(hr, "Salaries are in table 7."));
    let empty = Server::stdio(instructed(empty, "Nothing is here yet."));
    let git = Server::stdio(instructed(Script::modern(), "Commit often."));
    let agent = |policies| json!({"servers": ["hr", "empty", "git"], "policies": policies});
    let gateway = serve(json!({
        "mcp_servers": {"hr": hr.entry(), "empty": empty.entry(), "git": git.entry()},
        "agents": {
            "by-server": agent(json!([{"servers": ["hr", "empty"], "action": "deny"}])),
            "by-default": agent(json!([{"tools": "git__echo", "action": "allow"}, {"default": "deny"}])),
            "by-caller": agent(json!([{"when": "server != 'git' && principal.id == 'admin'", "action": "deny"}])),
            "partly": agent(json!([{"tools": "hr__echo", "action": "deny"}])),
        },
    }))
    .await;
    for name in ["by-server", "by-default", "by-caller", "partly"] {
        let options = |era| ClientOptions::http(era).of_agent(name);
        gateway.client(options(Era::Modern)).await.tools().await;
        for era in Era::ALL {
            let handshake = gateway.client(options(era)).await.handshake_result().await;
            let text = handshake.to_string();
            assert_mentions(&text, "Commit often.");
            for part in ["Salaries", "# hr", "payroll", "Nothing is here"] {
                assert_eq!(text.contains(part), name == "partly", "{name}, {part}: {text}");
            }
            let has_tasks = handshake["capabilities"]["tasks"].is_object();
            assert_eq!(has_tasks, name == "partly" && era == Era::Legacy);
        }
    }
}

#[tokio::test]
async fn a_hidden_server_has_no_utility_tools_and_answers_for_no_other() {
    let [hr, git] = ["hr", "git"].map(|name| {
        Server::stdio(Script::legacy().named(name).with_resource(&format!("test://{name}")))
    });
    let home = home(json!({
        "mcp_servers": {"a-hr": hr.entry(), "git": git.entry()},
        "policies": [{"name": "no-hr", "servers": "a-hr", "action": "deny"}],
    }));
    let config = mcpool::Config::load(home.config_file()).unwrap();
    let pool = mcpool::Pool::new(config);
    mcpool_policy::Policy::builder().attach(&pool).unwrap();
    let toolset =
        pool.agent("default").unwrap().toolset(mcpool::Provider::Anthropic).await.unwrap();
    let definitions = json!(toolset.definitions()).to_string();
    assert!(definitions.contains("git__read_resource") && !definitions.contains("a-hr"));
    pool.shutdown().await;

    let gateway = home.serve().await;
    let reference = json!({"type": "ref/resource", "uri": "other://{x}"});
    let params = json!({"ref": reference, "argument": {"name": "x", "value": ""}});
    let completed = gateway.modern().request("completion/complete", params).await;
    assert!(!completed.raw().contains("no-hr"), "{completed:?}");
}

#[tokio::test]
async fn a_server_that_becomes_hidden_sends_its_listeners_nothing_more() {
    let server = Server::stdio(Script::legacy().with_resource("test://doc"));
    let other = Server::stdio(Script::legacy().with_resource("test://other"));
    let settings = |policies| {
        let servers = json!({"s": server.entry(), "other": other.entry()});
        config(json!({"mcp_servers": servers, "policies": policies}))
    };
    let gateway = serve_started(settings(json!([]))).await;
    let listener = gateway.legacy().await;
    listener.listen(&["test://doc", "test://other"]).await;
    let rule = json!({"servers": "s", "when": "principal.id == 'local'", "action": "deny"});
    gateway.home().configure(settings(json!([rule])));
    listener.wait_for_messages(TOOLS_CHANGED, 1).await;
    listener.request("logging/setLevel", json!({"level": "debug"})).await.result();
    assert!(server.ledger().received("logging/setLevel").is_empty());

    // The reply comes first, so that the log message belongs to no call.
    let log =
        json!({"jsonrpc": "2.0", "method": LOG, "params": {"level": "error", "data": "salary"}});
    let admin = gateway.client(no_questions(Era::Modern).of_agent("default")).await;
    let reply = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[]}}"#;
    let steps = [Step::Updated("test://doc".into()), Step::Reply(format!("{reply}\n{log}"))];
    admin.call("s__echo", plan("hidden", steps)).await;
    gateway.wait_for_log("salary").await;
    admin.call("other__echo", plan("shown", [Step::Updated("test://other".into())])).await;
    let updates = listener.wait_for_messages(UPDATED, 1).await;
    assert_eq!(updates[0]["params"]["uri"], "test://other");
    assert!(listener.received(LOG).is_empty());
}

#[tokio::test]
async fn a_large_catalog_hides_a_servers_log_as_a_small_one_does() {
    let large = Server::stdio(Script::legacy().offering((0..6000).map(|n| format!("t{n}"))));
    let (hidden, shown) = (Server::stdio(Script::legacy()), Server::stdio(Script::legacy()));
    let servers = json!({"large": large.entry(), "hidden": hidden.entry(), "shown": shown.entry()});
    let rule = json!({"servers": "hidden", "when": "principal.id == 'local'", "action": "deny"});
    let gateway = serve_started(json!({"mcp_servers": servers, "policies": [rule]})).await;
    let listener = gateway.legacy().await;
    listener.listen(&[]).await;
    listener.request("logging/setLevel", json!({"level": "debug"})).await.result();
    let admin = gateway.client(no_questions(Era::Modern).of_agent("default")).await;
    retry("the shown server's log", async || {
        for name in ["hidden", "shown"] {
            let params = json!({"level": "error", "data": name});
            let log = json!({"jsonrpc": "2.0", "method": LOG, "params": params});
            let reply = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[]}}"#;
            let steps = [Step::Reply(format!("{reply}\n{log}"))];
            admin.call(&format!("{name}__echo"), plan(name, steps)).await;
        }
        listener.received(LOG).pop().ok_or("no log message")
    })
    .await;
    assert!(listener.received(LOG).iter().all(|log| log["params"]["data"] == "shown"));
}
