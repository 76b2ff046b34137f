//! A call may be silent for `timeout`, and last for `max_timeout`.

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::*;
use crate::caller::{Answer, Question};

fn fixture() -> Fixture {
    Fixture::new(json!({"timeout": 30, "max_timeout": 200}))
}

/// A client whose user takes this many seconds to answer a question.
struct SlowUser(Client, u64);

impl Caller for SlowUser {
    fn client(&self) -> &Client {
        &self.0
    }

    fn notify(&self, _: &Message) {}

    fn ask(&self, _: Question) -> BoxFuture<'_, Answer> {
        Box::pin(async {
            tokio::time::sleep(seconds(self.1)).await;
            Ok(Bytes::from_static(br#"{"action":"decline"}"#))
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_call_times_out_is_cancelled_and_is_not_repeated() {
    let it = Fixture::new(json!({"timeout": 30, "idempotent": ["work"]}));
    let failure = it.work("work", 100).await.unwrap_err();
    assert_eq!((failure.kind(), it.now()), (FailureKind::Timeout, 30.0));

    it.advance_to(200).await;
    assert_eq!(it.server.times("work"), [0.0]);
    assert_eq!(it.server.times("notifications/cancelled"), [30.0]);
    assert_eq!(it.server.times("ping"), [30.0]);
    assert_eq!(it.server.times("start"), [0.0]);
}

/// The request has no progress token, so this also shows that mcpool adds its own.
#[tokio::test(start_paused = true)]
async fn progress_renews_the_timeout() {
    let it = fixture();
    it.call("work", json!({"seconds": 150, "progress_every": 29})).await.unwrap();
    assert_eq!(it.now().floor(), 150.0);
}

#[tokio::test(start_paused = true)]
async fn progress_does_not_move_the_hard_limit() {
    let it = fixture();
    let failure = it.call("work", json!({"seconds": 500, "progress_every": 7})).await.unwrap_err();
    assert_eq!((failure.kind(), it.now()), (FailureKind::Timeout, 200.0));
    it.advance_to(201).await;
    assert_eq!(it.server.times("notifications/cancelled"), [200.0]);
}

#[tokio::test(start_paused = true)]
async fn an_open_question_suspends_the_timeout_but_not_the_hard_limit() {
    for (thinks_for, ends_at, outcome) in
        [(100, 110.0, Ok(())), (500, 200.0, Err(FailureKind::Timeout))]
    {
        let it = fixture();
        let capabilities = Bytes::from_static(br#"{"elicitation":{}}"#);
        let user = SlowUser(Client { capabilities, ..Client::plain(None) }, thinks_for);
        let called = it.call_as(&user, "work", json!({"seconds": 10, "ask": true})).await;
        assert_eq!((called.map_err(|failure| failure.kind()), it.now()), (outcome, ends_at));
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_reveals_a_frozen_server_and_the_next_call_gets_a_new_one() {
    let it = fixture();
    it.work("work", 0).await.unwrap();
    it.server.freeze();
    assert_eq!(it.work("work", 0).await.unwrap_err().kind(), FailureKind::Timeout);
    assert_eq!(it.status().state, ServerState::Suspect);

    // The ping and the list that confirms its silence each get `check_timeout`.
    it.work("next", 0).await.unwrap();
    assert_eq!(it.server.times("start"), [0.0, 40.0]);
    assert_eq!(it.server.times("next"), [40.0]);
}

/// Moving the clock in one step stands for a pause: the server's reply and the call's timeout are
/// then due together, and the reply has yet to cross the pipe.
#[tokio::test(start_paused = true)]
async fn a_reply_that_came_during_a_pause_is_delivered() {
    for pause in [30, 100, 1000] {
        let it = fixture();
        let pausing = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            tokio::time::advance(seconds(pause)).await;
        };
        let (called, ()) = tokio::join!(it.work("work", 1), pausing);
        assert_eq!(called.map_err(|failure| failure.kind()), Ok(()), "after {pause} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_without_a_reply_times_out_soon_after_a_pause() {
    let it = fixture();
    let pausing = async {
        it.advance_to(1).await;
        tokio::time::advance(seconds(99)).await;
    };
    let (called, ()) = tokio::join!(it.work("work", 500), pausing);
    assert_eq!((called.unwrap_err().kind(), it.now()), (FailureKind::Timeout, 105.0));
}
