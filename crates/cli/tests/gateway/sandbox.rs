//! The sandbox, as the command sets it up. The library's own tests cover what it blocks.

use crate::support::*;

#[tokio::test]
async fn a_server_runs_in_a_sandbox_that_never_opens_the_home() {
    let server = Server::stdio(Script::legacy());
    let folder = server.entry()["env"]["SCRIPTED_SERVER"].clone();
    let sandbox = json!({"sandbox": {"write": [folder], "network": false}});
    let home = home(with_server(&server, sandbox.clone()));
    home.serve().await.modern().echo("s__echo", "confined").await;
    let own_home = &server.ledger().launches()[0].env["HOME"].clone();
    assert!(!own_home.starts_with(home.path().to_str().unwrap()), "{own_home}");

    home.configure(config(with_server(
        &server,
        merged(sandbox, json!({"sandbox": {"read": ["~"]}})),
    )));
    assert_mentions(&home.run(&["tools"]).await.stderr, "and with it mcpool's own");
    assert_eq!(server.ledger().launches().len(), 1);
}

#[tokio::test]
async fn for_an_editor_it_starts_in_the_project_only_if_that_is_listed() {
    let project = std::env::current_dir().unwrap();
    for read in [vec![], vec![&project]] {
        let server = Server::stdio(Script::legacy());
        let folder = server.entry()["env"]["SCRIPTED_SERVER"].clone();
        let home =
            home(with_server(&server, json!({"sandbox": {"read": read, "write": [folder]}})));
        let editor = home.stdio(ClientOptions::new(Era::Legacy, Via::Stdio)).await;
        editor.echo("s__echo", "confined").await;
        assert_eq!(server.ledger().launches()[0].cwd == project, !read.is_empty());
    }
}

#[tokio::test]
async fn a_remote_server_cannot_claim_a_sandbox() {
    let server = Server::http(Script::modern());
    let output = home(with_server(&server, json!({"sandbox": true}))).run(&["tools"]).await;
    assert_mentions(&output.stderr, "a remote server cannot be put in a `sandbox`");
    assert_eq!(server.ledger().arrivals().count(), 0);
}
