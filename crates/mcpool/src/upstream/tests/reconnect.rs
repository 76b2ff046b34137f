//! Replacing the connection at an operator's request, or after a login.

use super::*;
use crate::credentials::LoginListener;

async fn reconnect_at(it: &Fixture, seconds: u64) {
    it.advance_to(seconds).await;
    it.upstream.reconnect();
}

#[tokio::test(start_paused = true)]
async fn a_call_finishes_on_the_old_connection_while_new_calls_use_the_new_one() {
    let it = Fixture::new(json!({}));
    let later = async {
        reconnect_at(&it, 5).await;
        it.work("later", 0).await
    };
    let (long, later) = tokio::join!(it.work("long", 20), later);
    assert!(long.is_ok() && later.is_ok(), "{long:?} {later:?}");

    it.advance_to(100).await;
    assert_eq!(it.server.times("later"), [5.0]);
    assert_eq!(it.server.times("start"), [0.0, 5.0]);
    assert_eq!(it.server.times("end"), [20.0]);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_call_holds_no_slot_after_a_reconnect_and_frees_none_when_it_ends() {
    let it = Fixture::new(json!({"max_concurrent_calls": 1, "queue_timeout": 100}));
    let later = async {
        reconnect_at(&it, 5).await;
        tokio::join!(it.work("later", 30), it.work("later", 0))
    };
    let (stuck, _) = tokio::join!(it.work("stuck", 20), later);
    assert!(stuck.is_ok(), "{stuck:?}");
    assert_eq!(it.server.times("later"), [5.0, 35.0]);
}

#[tokio::test(start_paused = true)]
async fn a_call_on_a_replica_finishes_too() {
    let it = Fixture::new(json!({"max_processes": 2, "max_concurrent_calls": 1}));
    let (first, second, ()) =
        tokio::join!(it.work("first", 20), it.work("second", 20), reconnect_at(&it, 5));
    assert!(first.is_ok() && second.is_ok(), "{first:?} {second:?}");

    it.advance_to(100).await;
    assert_eq!(it.server.times("start"), [0.0, 0.0, 5.0]);
    assert_eq!(it.server.times("end"), [20.0, 20.0]);
}

#[tokio::test(start_paused = true)]
async fn stopping_ends_the_calls_on_an_old_connection() {
    let it = Fixture::new(json!({}));
    let stopping = async {
        reconnect_at(&it, 5).await;
        it.advance_to(10).await;
        it.upstream.stop().await;
    };
    let (called, ()) = tokio::join!(it.work("long", 500), stopping);
    assert_eq!((called.unwrap_err().kind(), it.now()), (FailureKind::OutcomeUnknown, 10.0));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_began_before_a_reconnect_does_not_park_the_server() {
    let it = Fixture::new(json!({"connect_timeout": 10, "retry": {"first_connect_retries": 0}}));
    it.server.on("initialize", Reaction::Ignore);
    reconnect_at(&it, 5).await;
    it.server.heal();
    it.advance_to(11).await;
    assert_eq!(it.server.times("start"), [0.0, 10.0]);
    assert_eq!(it.status().state, ServerState::Connected);
}

#[tokio::test(start_paused = true)]
async fn a_login_during_an_attempt_starts_another_at_once() {
    for step in ["initialize", "tools/list"] {
        let it = Fixture::new(json!({"connect_timeout": 10}));
        it.server.on(step, Reaction::Ignore);
        it.advance_to(5).await;
        it.server.heal();
        it.upstream.primary.lifecycle.login_changed();
        it.work("work", 0).await.unwrap();
        assert_eq!(it.server.times("start"), [0.0, 5.0]);
        assert_eq!(it.status().last_error, None);
    }
}
