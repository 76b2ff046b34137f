//! Which call is sent when: `max_concurrent_calls`, interactive tools and replicas.

use futures_util::future::try_join_all;
use tokio::time::timeout;

use super::*;

/// Starts a call of ten seconds for each tool, in order and at once, and waits for them all.
async fn run_all(it: &Fixture, tools: &[&str]) {
    try_join_all(tools.iter().map(|tool| it.work(tool, 10))).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn calls_past_the_limit_wait_in_order() {
    let it = Fixture::new(json!({"max_concurrent_calls": 2}));
    let tools = ["a", "b", "c", "d", "e"];
    run_all(&it, &tools).await;
    assert_eq!(tools.map(|tool| it.server.times(tool)[0]), [0.0, 0.0, 10.0, 10.0, 20.0]);
}

#[tokio::test(start_paused = true)]
async fn an_interactive_call_has_a_legacy_server_to_itself() {
    for (protocol, sent_at) in [("legacy", [1.0, 11.0, 21.0]), ("modern", [1.0, 1.0, 1.0])] {
        let it = Fixture::new(json!({"protocol": protocol, "interactive": ["ask"]}));
        it.advance_to(1).await;
        let tools = ["before", "ask", "after"];
        run_all(&it, &tools).await;
        assert_eq!(tools.map(|tool| it.server.times(tool)[0]), sent_at, "{protocol}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_queued_call_gives_up_at_the_queue_timeout_without_being_sent() {
    let it = Fixture::new(json!({"max_concurrent_calls": 1, "queue_timeout": 30}));
    let queued = async {
        let failure = it.work("queued", 0).await.unwrap_err();
        assert_eq!((failure.kind(), it.now()), (FailureKind::Unavailable, 30.0));
        assert_eq!(it.status().calls_in_flight, 1);
    };
    tokio::join!(biased; it.work("work", 100), queued).0.unwrap();
    assert!(it.server.times("queued").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_cancelled_in_the_queue_is_never_sent_and_blocks_nobody() {
    let it = Fixture::new(json!({"max_concurrent_calls": 2, "interactive": ["ask"]}));
    let cancelled = timeout(seconds(5), it.work("ask", 0));
    let (first, cancelled, last) =
        tokio::join!(biased; it.work("first", 20), cancelled, it.work("last", 0));
    assert!(first.is_ok() && cancelled.is_err() && last.is_ok());
    assert_eq!(it.server.times("last"), [5.0]);
    assert!(it.server.times("ask").is_empty());
    assert!(it.server.times("notifications/cancelled").is_empty());

    // Every slot is back, or this call could not take them all.
    assert_eq!(it.status().calls_in_flight, 0);
    it.work("ask", 0).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_replica_takes_the_overflow_and_stops_when_idle() {
    let it = Fixture::new(json!({"max_processes": 2, "interactive": ["ask"]}));
    run_all(&it, &["ask"; 4]).await;
    assert_eq!(it.server.times("ask"), [0.0, 0.0, 10.0, 10.0]);

    it.advance_to(1000).await;
    assert_eq!(it.server.times("start"), [0.0, 0.0]);
    assert_eq!(it.server.times("end"), [80.0]);
    assert_eq!(it.status().state, ServerState::Connected);
}
