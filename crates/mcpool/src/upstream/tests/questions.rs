//! Who gets a legacy server's question after another client's call has ended or was cancelled.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use tokio::time::timeout;

use super::*;
use crate::caller::{Answer, Question};

/// A legacy session that counts the questions that it gets, and declines them at once.
struct Session(Client, AtomicUsize);

impl Session {
    /// A session of the operator.
    fn new() -> Self {
        let capabilities = Bytes::from_static(br#"{"elicitation":{}}"#);
        Self(Client { capabilities, is_session: true, ..Client::plain(None) }, AtomicUsize::new(0))
    }

    fn of(user: &str) -> Self {
        Self(Client { user: Some(user.into()), ..Self::new().0 }, AtomicUsize::new(0))
    }

    fn questions(&self) -> usize {
        self.1.load(Ordering::Relaxed)
    }
}

impl Caller for Session {
    fn client(&self) -> &Client {
        &self.0
    }

    fn notify(&self, _: &Message) {}

    fn ask(&self, _: Question) -> BoxFuture<'_, Answer> {
        self.1.fetch_add(1, Ordering::Relaxed);
        Box::pin(async { Ok(Bytes::from_static(br#"{"action":"decline"}"#)) })
    }
}

/// Makes a call and cancels it after a second, which the server ignores.
async fn cancel(it: &Fixture, session: &Session, arguments: Value) {
    timeout(seconds(1), it.call_as(session, "cancelled", arguments)).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_that_asks_much_later_reaches_no_other_user() {
    for (interactive, processes) in [(false, 1), (true, 2)] {
        let (it, bob) = (Fixture::new(json!({"interactive": interactive})), Session::of("bob"));
        cancel(&it, &Session::of("alice"), json!({"seconds": 500, "ask": true})).await;
        it.advance_to(100).await;
        it.call_as(&bob, "work", json!({"seconds": 900})).await.unwrap();
        assert_eq!((bob.questions(), it.server.times("start").len()), (0, processes));
    }
}

#[tokio::test(start_paused = true)]
async fn ignored_cancellations_do_not_make_an_interactive_server_unavailable() {
    let it = Fixture::new(json!({"interactive": true, "queue_timeout": 2}));
    for _ in 0..3 {
        let sessions = [(); 10].map(|()| Session::new());
        let calls = sessions.iter().map(|session| it.call_as(session, "ask", json!({"ask": true})));
        let (canceller, late) = (Session::new(), json!({"seconds": 100, "ask": true}));
        let ((), outcomes) = tokio::join!(biased; cancel(&it, &canceller, late), join_all(calls));
        assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
        assert!(sessions.iter().all(|session| session.questions() == 1));
    }
}

#[tokio::test(start_paused = true)]
async fn the_process_stays_if_it_answers_the_cancelled_call_or_the_same_client_goes_on() {
    let it = Fixture::new(json!({"interactive": true}));
    let (alice, bob) = (Session::of("alice"), Session::of("bob"));
    let call = it.call_as(&alice, "work", json!({"seconds": 2}));
    timeout(Duration::from_millis(1800), call).await.unwrap_err();
    it.call_as(&bob, "ask", json!({"ask": true})).await.unwrap();
    assert!((2.0..2.1).contains(&it.server.times("ask")[0]));

    cancel(&it, &bob, json!({"seconds": 100})).await;
    it.call_as(&bob, "ask", json!({"ask": true})).await.unwrap();
    assert_eq!((bob.questions(), it.server.times("start")), (2, vec![0.0]));
}

#[tokio::test(start_paused = true)]
async fn one_users_cancellation_delays_a_lone_interactive_call_and_keeps_the_process() {
    let it = Fixture::new(json!({"interactive": ["ask"]}));
    timeout(seconds(10), it.work("work", 100)).await.unwrap_err();
    it.work("ask", 0).await.unwrap();
    assert_eq!((it.server.times("ask"), it.server.times("start")), (vec![13.0], vec![0.0]));
}

#[tokio::test(start_paused = true)]
async fn after_a_cancellation_the_users_other_session_is_refused_then_delayed_then_asked() {
    let (it, other) = (Fixture::new(json!({})), Session::new());
    cancel(&it, &Session::new(), json!({"seconds": 5000})).await;
    for (at, questions, ends_at) in [(2, 0, 2.0), (10, 1, 13.0), (100, 2, 100.0)] {
        it.advance_to(at).await;
        it.call_as(&other, "ask", json!({"ask": true})).await.unwrap();
        assert_eq!((other.questions(), it.now()), (questions, ends_at));
    }
    assert_eq!(it.server.times("start"), [0.0]);
}

#[tokio::test(start_paused = true)]
async fn a_question_just_after_another_sessions_reply_goes_only_to_a_call_that_waits_for_it() {
    for interactive in [false, true] {
        let it = Fixture::new(json!({"interactive": interactive}));
        let (alice, bob) = (Session::new(), Session::new());
        it.call_as(&alice, "work", json!({"ask_after_reply": 1})).await.unwrap();
        it.call_as(&bob, "work", json!({"seconds": 2})).await.unwrap();
        assert_eq!(bob.questions(), 0);

        it.call_as(&alice, "ask", json!({"ask": true})).await.unwrap();
        assert_eq!((alice.questions(), it.now()), (1, 5.0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_question_leaves_later_calls_concurrent() {
    let (it, alice, bob) = (Fixture::new(json!({})), Session::new(), Session::new());
    let working = it.call_as(&alice, "work", json!({"seconds": 2}));
    let asking = it.call_as(&bob, "ask", json!({"seconds": 1, "ask": true}));
    tokio::try_join!(working, asking).unwrap();
    assert_eq!(alice.questions() + bob.questions(), 0);

    join_all((0..20).map(|_| it.work("work", 1))).await;
    assert_eq!(it.now(), 3.0);
}

#[tokio::test(start_paused = true)]
async fn an_open_task_keeps_an_idle_process_running() {
    let it = Fixture::new(json!({"protocol": "modern", "idle_timeout_seconds": 10}));
    it.call("work", json!({"task_ttl_ms": 95_000})).await.unwrap();
    it.advance_to(1000).await;
    assert_eq!(it.server.times("end"), [100.0]);
}

#[tokio::test(start_paused = true)]
async fn no_limit_stops_a_process_whose_task_is_working() {
    for limit in ["idle_timeout_seconds", "max_lifetime_seconds"] {
        let it = Fixture::new(json!({"protocol": "modern", limit: 10}));
        it.server.finish_tasks_at(497.0);
        it.call("work", json!({"task_ttl_ms": 95_000})).await.unwrap();
        it.advance_to(1000).await;
        assert_eq!(it.server.times("end"), [500.0], "{limit}");
    }
}
