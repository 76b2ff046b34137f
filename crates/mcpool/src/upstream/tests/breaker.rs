//! The circuit breaker, which by default opens for a minute after three strikes.

use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use super::*;
use crate::net::Cause;

/// An upstream whose breaker opened at the start, and whose connection lives on.
///
/// Every strike of a stdio server also ends its process, and a new process gets its trial at once.
/// So this reports the faults that an HTTP server's 500 would cause.
async fn tripped() -> Fixture {
    let it = Fixture::new(json!({}));
    it.work("work", 0).await.unwrap();
    (0..3).for_each(|_| strike(&it));
    it.advance_to(1).await;
    assert_eq!(it.status().breaker, "open");
    it
}

fn strike(it: &Fixture) {
    let lifecycle = &it.upstream.primary.lifecycle;
    let fault = Cause::Status { status: 500, detail: String::new() }.unknown();
    lifecycle.call_failed(&lifecycle.connection().unwrap(), &fault, Instant::now());
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_refuses_calls_until_its_cooldown_ends_then_allows_one_trial() {
    let it = tripped().await;
    it.advance_to(50).await;
    let failure = it.work("refused", 0).await.unwrap_err();
    assert_eq!(failure.retry_after(), Some(seconds(10)));

    it.advance_to(60).await;
    assert_eq!(it.status().breaker, "half_open");
    let (trial, other) = tokio::join!(biased; it.work("trial", 5), it.work("refused", 0));
    assert!(trial.is_ok() && other.is_err());
    assert!(it.server.times("refused").is_empty());
    assert_eq!(it.status().breaker, "closed");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_trial_leaves_its_place_to_the_next_call() {
    let it = tripped().await;
    it.advance_to(60).await;
    timeout(seconds(5), it.work("trial", 100)).await.unwrap_err();
    it.work("next", 0).await.unwrap();
    assert_eq!(it.server.times("next"), [65.0]);
}

#[tokio::test(start_paused = true)]
async fn a_new_process_gets_its_trial_at_once() {
    let it = Fixture::new(json!({"breaker": {"strikes": 1}}));
    it.call("work", json!({"exit": true})).await.unwrap_err();
    assert_eq!(it.status().breaker, "open");
    it.work("trial", 0).await.unwrap();
    assert_eq!(it.server.times("trial"), [1.0]);
    assert_eq!(it.status().breaker, "closed");
}

#[tokio::test(start_paused = true)]
async fn calls_that_fail_together_are_one_strike() {
    let it = Fixture::new(json!({"breaker": {"strikes": 2}}));
    let calls = (0..8).map(|_| it.call("work", json!({"seconds": 5, "exit": true})));
    assert!(join_all(calls).await.iter().all(Result::is_err));
    assert_eq!(it.status().breaker, "closed");
}

#[tokio::test(start_paused = true)]
async fn timeouts_of_a_live_server_are_no_strikes() {
    let it = Fixture::new(json!({"timeout": 10}));
    for _ in 0..5 {
        assert_eq!(it.work("work", 100).await.unwrap_err().kind(), FailureKind::Timeout);
    }
    assert_eq!(it.status().breaker, "closed");
    assert_eq!(it.server.times("start"), [0.0]);
}
