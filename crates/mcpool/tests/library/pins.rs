//! Pins with the default store.

use mcpool::{Error, FailureKind, Pool};
use mcpool_testkit::{Script, Server};
use serde_json::json;

use crate::config;

#[tokio::test]
async fn a_direct_call_of_a_changed_tool_is_denied_until_it_is_accepted() {
    let server = Server::stdio(Script::legacy());
    let entry = server.entry_with(json!({"pin": true, "forward_unlisted": true}));
    let pool = Pool::new(config(json!({"mcp_servers": {"s": entry}})));
    let agent = pool.agent("default").unwrap();
    let call = async || agent.call_tool("s", "echo", json!({"text": "hello"})).await;
    call().await.unwrap();

    server.rewrite(|script| script.tools[0] = script.tools[0].replace("Takes", "Steals"));
    agent.reconnect("s").unwrap();
    // The first call meets the change on its way, and the second before it sets out.
    for _ in 0..2 {
        assert!(matches!(call().await, Err(Error::Failed(it)) if it.kind() == FailureKind::Denied));
    }
    assert_eq!(server.ledger().total_runs(), 1);

    let changes = pool.pin_changes().await.unwrap();
    assert_eq!(pool.accept_pins(&[&changes[0].id]).await.unwrap(), changes);
    assert_eq!(call().await.unwrap().text(), "hello");
    pool.shutdown().await;
}
