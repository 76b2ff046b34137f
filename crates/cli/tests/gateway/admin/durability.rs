//! The store survives restarts, and gateways that share it see each other's changes.

use std::sync::Mutex;

use super::*;

#[tokio::test]
async fn what_was_acknowledged_survives_a_kill() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({}));
    let gateway = home.serve().await;
    put_agent(&gateway, "shop", with_server(&server, json!({}))).await;
    let session = Credential::session(&gateway, json!({"agent": "shop"})).await;
    let revoked = Credential::key(&gateway, json!({"agent": "shop"})).await;
    ok(&gateway, "DELETE", &format!("/v1/keys/{}", revoked.id), NO_BODY).await;

    let acknowledged = Mutex::new(Vec::new());
    let write = async |writer: usize| {
        for path in (0..).map(|n| format!("/v1/agents/a{writer}-{n}")) {
            let put = gateway.http().request("PUT", &path).bearer(ADMIN_TOKEN).json("{}");
            let Ok(response) = put.try_send().await else { break };
            assert_eq!(response.status, 201);
            let mut acknowledged = acknowledged.lock().unwrap();
            acknowledged.push(path);
            if acknowledged.len() == 30 {
                gateway.signal(Signal::KILL);
            }
        }
    };
    join_all((0..4).map(write)).await;

    let gateway = home.serve().await;
    for path in acknowledged.into_inner().unwrap() {
        ok(&gateway, "GET", &path, NO_BODY).await;
    }
    session.client(&gateway, Era::Legacy).await.echo("s__echo", "a").await;
    assert_eq!(revoked.initialize_status(&gateway).await, 401);
}

#[tokio::test]
async fn gateways_on_one_home_follow_each_other() {
    let server = Server::stdio(Script::legacy().offering(["echo"]));
    let home = home(json!({}));
    let (first, second) = (home.serve().await, home.serve().await);
    put_agent(&first, "shop", json!({})).await;
    let session = Credential::session(&first, json!({"agent": "shop"})).await;
    let (_, stream) = open_listening_stream(&second, &session).await;

    put_agent(&first, "shop", with_server(&server, json!({}))).await;
    let client = session.client(&second, Era::Modern).await;
    eventually("the new server", async || client.tools().await, |tools| !tools.is_empty()).await;
    ok(&first, "DELETE", "/v1/agents/shop", NO_BODY).await;
    wait_for_end(stream).await;
    server.wait_for_exit().await;
    assert_eq!(session.initialize_status(&second).await, 401);
}

#[tokio::test]
async fn the_store_is_created_on_first_use_at_the_configured_path() {
    let home = home(json!({}));
    let elsewhere = home.path().join("elsewhere/data.db");
    let home = home.with_env("MCPOOL_STORE", &format!("sqlite://{}", elsewhere.display()));
    let gateway = home.serve().await;
    gateway.legacy().await;
    ok(&gateway, "GET", "/v1/agents", NO_BODY).await;
    assert!(!elsewhere.exists());
    put_agent(&gateway, "shop", json!({})).await;
    assert!(elsewhere.exists() && !home.path().join("store.db").exists());
}

#[tokio::test]
async fn a_store_that_cannot_be_read_stops_the_start() {
    let home = home(json!({}));
    let refusal = async |home: Home| {
        let output = home.run(&["serve", "--listen", "127.0.0.1:0"]).await;
        assert!(matches!(output.code, Some(1 | 2)), "{output:?}");
        output.stderr
    };
    let gateway = home.serve().await;
    put_agent(&gateway, "shop", json!({})).await;
    gateway.stop().await;
    let other_key = home.clone().with_env("MCPOOL_SECRET_KEY", &"ab".repeat(32));
    assert_mentions(&refusal(other_key).await, "set MCPOOL_SECRET_KEY to the old key");

    let output_text =
        refusal(home.clone().with_env("MCPOOL_STORE", "mysql://me:hush@localhost/db")).await;
    assert!(output_text.contains("sqlite://") && !output_text.contains("hush"), "{output_text}");

    let junk = home.path().join("junk.db");
    std::fs::write(&junk, "junk ".repeat(1000)).unwrap();
    let damaged = home.clone().with_env("MCPOOL_STORE", &format!("sqlite:{}", junk.display()));
    assert_mentions(&refusal(damaged).await, "junk.db: it is damaged");
    assert_eq!(std::fs::read_to_string(junk).unwrap(), "junk ".repeat(1000));
}

#[tokio::test]
async fn a_reload_keeps_stored_agents_and_ends_the_callers_of_a_removed_one() {
    let gateway = serve(json!({"agents": {"fixed": {}}})).await;
    put_agent(&gateway, "shop", json!({})).await;
    let stored = Credential::key(&gateway, json!({"agent": "shop"})).await;
    let fixed = Credential::key(&gateway, json!({"agent": "fixed"})).await;
    let (_, stream) = open_listening_stream(&gateway, &fixed).await;
    gateway.home().configure(config(json!({})));
    wait_for_end(stream).await;
    assert_eq!(
        [stored.initialize_status(&gateway).await, fixed.initialize_status(&gateway).await],
        [200, 401]
    );
}

#[tokio::test]
async fn a_store_that_fails_later_makes_the_gateway_unavailable_until_it_is_fixed() {
    let gateway = serve(json!({})).await;
    let file = gateway.home().path().join("store.db");
    let wait_for_status = async |status: u16| {
        let get = async || gateway.http().request("GET", "/mcp").send().await.status;
        eventually(&format!("the status {status}"), get, |&found| found == status).await;
        gateway.http().request("GET", "/readyz").send().await.status
    };
    let draft = file.with_extension("draft");
    std::fs::write(&draft, "junk ".repeat(1000)).unwrap();
    std::fs::rename(draft, &file).unwrap();
    assert_eq!(gateway.admin("PUT", "/v1/agents/shop", json!({})).await.0, 503);
    assert_eq!(wait_for_status(503).await, 503);
    gateway.wait_for_log("store.db: it is damaged").await;
    std::fs::remove_file(file).unwrap();
    assert_eq!(wait_for_status(405).await, 200);
}
