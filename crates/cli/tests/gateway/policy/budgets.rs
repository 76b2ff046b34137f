//! Rules and redaction on inputs that are too large for the thread that relays.

use super::*;

/// More than is handled in place.
const LARGE: usize = 100_000;

#[tokio::test]
async fn a_call_past_the_memory_budget_is_denied_and_the_next_is_served() {
    let server = Server::stdio(Script::modern());
    let rule = json!({"when": "args.path.split('/').exists(it, it == '..')", "action": "deny"});
    let gateway = serve(with_policies(&server, json!([rule]))).await;
    let client = gateway.modern();
    let call =
        async |path: String| client.call("s__echo", json!({"text": "t", "path": path})).await;

    let refused = call("/".repeat(2 << 20)).await;
    assert_denied(&refused);
    assert_mentions(refused.raw(), "128 MiB");
    let long = "a".repeat(LARGE);
    assert_mentions(call(format!("{long}/..")).await.raw(), "denies it");
    assert!(!call(long).await.is_failure());
    assert_eq!(server.ledger().total_runs(), 1);
}

#[tokio::test]
async fn concurrent_large_calls_are_rewritten_and_cannot_exceed_a_counter() {
    let server = Server::stdio(Script::modern());
    let policies = json!([
        {"when": "args.cents > 10", "rewrite": {"compute": {"cents": "args.cents / 10"}}, "label": "cut"},
        {"tools": "s__echo", "count": {"spent": "args.cents"}},
        {"tools": "s__echo", "when": "counters.spent + args.cents > 20", "action": "deny"},
        {"tools": "s__peek", "when": "'cut' in labels", "action": "deny"},
    ]);
    let gateway = serve(with_policies(&server, policies)).await;
    let client = gateway.modern();
    let arguments = json!({"text": "paid", "cents": 50, "note": "n".repeat(LARGE)});
    let replies = join_all((0..12).map(|_| client.call("s__echo", arguments.clone()))).await;
    assert_eq!(replies.iter().filter(|it| it.failure() == DENIED).count(), 8);
    assert_eq!(server.ledger().runs("paid"), 4);
    assert_denied(&client.call("s__peek", json!({"cents": 0})).await);
}

#[tokio::test]
async fn all_that_a_call_says_is_redacted_however_large() {
    let server = Server::stdio(Script::legacy());
    let policies = json!([{"redact": r"\d{9}", "when": "result.text.contains('789')"}]);
    let gateway = serve(with_policies(&server, policies)).await;
    let client = gateway.legacy().await;
    let [secret, redacted] = ["123456789", "[REDACTED]"].map(|end| "x".repeat(LARGE) + end);
    let steps = [Step::Progress, Step::elicit(&secret)];
    let reply = client.start_call("s__ask", plan(&secret, steps)).reply().await;

    assert!(reply.text().contains(&redacted) && !reply.raw().contains(&secret));
    assert!(client.wait_for_messages(PROGRESS, 1).await[0]["params"]["message"] == *redacted);
    assert!(client.received(ELICIT)[0]["params"]["message"] == *redacted);
}
