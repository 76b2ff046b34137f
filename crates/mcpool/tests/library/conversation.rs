use mcpool::{Changes, Provider, SavedToolset, ServerConfig};
use mcpool_testkit::{Script, Server, Step, eventually, plan, tool};

use super::*;

async fn toolset(agent: &Agent) -> Toolset {
    agent.toolset(Provider::OpenAi).utilities(false).await.unwrap()
}

/// Changes a server's tools, and refreshes until the toolset has heard.
async fn offer(server: &Server, tools: &mut Toolset, offered: &[Value]) -> Changes {
    server.rewrite(|script| script.tools = offered.iter().map(Value::to_string).collect());
    told(tools, "s__kept", plan("", [Step::ListChanged("tools".into())])).await;
    eventually("a change", async || tools.refresh().await.unwrap(), |it| !it.is_empty()).await
}

#[tokio::test]
async fn a_refresh_keeps_what_the_model_has_seen_and_appends_the_rest() {
    let server = Server::stdio(Script::legacy().offering(["gone", "kept"]));
    let mut tools = toolset(&agent(json!({ "s": server.entry() }))).await;
    let before = tools.declarations();
    assert!(tools.refresh().await.unwrap().is_empty());

    let stricter = merged(tool("kept"), json!({ "inputSchema": { "required": ["why"] } }));
    let changes = offer(&server, &mut tools, &[tool("added"), stricter]).await;
    assert_eq!((changes.added, changes.removed), (vec!["s__added".into()], vec!["s__gone".into()]));
    assert_eq!(names(&tools), ["s__kept", "s__added"]);
    assert_eq!(tools.declarations()[0], before[1]);
    assert!(told(&tools, "s__kept", json!({})).await.contains(r#""why" is a required"#));

    assert_eq!(tools.refresh_definitions().await.unwrap().changed, ["s__kept"]);
    assert_eq!(names(&tools), ["s__kept", "s__added"]);
    assert_ne!(tools.declarations()[0], before[1]);
}

#[tokio::test]
async fn a_restored_toolset_is_the_same_even_while_its_server_is_down() {
    let server = Server::http(Script::legacy().offering(["kept"]));
    let servers = json!({ "s": server.entry() });
    let mut tools = toolset(&agent(servers.clone())).await;
    server.wait_for_event(mcpool_testkit::Event::Listening).await;
    offer(&server, &mut tools, &[tool("added"), tool("kept")]).await;
    let saved: SavedToolset = serde_json::from_value(json!(tools.save())).unwrap();
    let resume =
        |servers| agent(servers).toolset(Provider::OpenAi).utilities(false).restore(saved.clone());

    assert_eq!(resume(servers.clone()).await.unwrap().definitions(), tools.definitions());
    server.go_down().await;
    let resumed = resume(servers).await.unwrap();
    assert_eq!(resumed.definitions(), tools.definitions());
    assert!(told(&resumed, "s__kept", json!({})).await.contains("Try again"));
    assert_eq!(resume(json!({})).await.unwrap().definitions(), json!([]));
}

#[tokio::test]
async fn servers_come_and_go_at_run_time_while_the_others_run_on() {
    let [first, second] = [(); 2].map(|()| Server::stdio(Script::legacy().offering(["t"])));
    let agent = agent(json!({ "z": first.entry() }));
    let mut tools = toolset(&agent).await;

    agent.add_server(ServerConfig::from_json("a", &second.entry()).unwrap()).unwrap();
    assert_eq!(tools.refresh().await.unwrap().added, ["a__t"]);
    assert_eq!(names(&tools), ["z__t", "a__t"]);
    agent.remove_server("a").unwrap();
    second.wait_for_exit().await;
    assert!(told(&tools, "a__t", json!({})).await.starts_with("Error: "));
    assert_eq!(tools.refresh().await.unwrap().removed, ["a__t"]);
    assert!(agent.remove_server("a").is_err());
    assert!(agent.toolset(Provider::OpenAi).servers(["typo"]).await.is_err());
    assert_eq!(first.ledger().launches().len(), 1);
}
