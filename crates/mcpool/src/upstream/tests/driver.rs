//! Connecting, retrying, parking, keepalive, recycling and draining.

use futures_util::future::join_all;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_silent_handshake_fails_at_the_connect_timeout_and_is_retried() {
    let it = Fixture::new(json!({"connect_timeout": 10}));
    it.server.on("initialize", Reaction::Ignore);
    it.advance_to(9).await;
    assert_eq!(it.status().state, ServerState::Connecting);

    it.advance_to(60).await;
    assert_eq!(it.server.times("start"), [0.0, 11.0, 23.0, 37.0]);
    assert_eq!(it.server.times("end"), [10.0, 21.0, 33.0, 47.0]);
    let status = it.status();
    assert_eq!(status.state, ServerState::Parked);
    assert!(status.error.unwrap().contains("connect_timeout (10 s)"));
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_one_attempt_to_connect() {
    let it = Fixture::new(json!({"connect_timeout": 10}));
    it.server.on("initialize", Reaction::Ignore);
    let failure = it.work("work", 0).await.unwrap_err();
    assert_eq!((failure.kind(), it.now()), (FailureKind::Unavailable, 10.0));

    // The next attempt is only a second away, so this call waits for it.
    it.server.heal();
    it.work("work", 0).await.unwrap();
    assert_eq!(it.server.times("work"), [11.0]);
}

#[tokio::test(start_paused = true)]
async fn the_era_probe_finds_a_modern_server() {
    let it = Fixture::new(json!({"protocol": "auto"}));
    it.work("work", 0).await.unwrap();
    assert_eq!(it.status().era.as_deref(), Some("modern"));
    assert!(it.server.times("initialize").is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_era_probe_falls_back_to_legacy_and_is_not_repeated() {
    let cases = [(Reaction::Ignore, 2.0, 1), (Reaction::Refuse, 0.0, 1), (Reaction::Exit, 0.0, 2)];
    for (reaction, initialized_at, starts) in cases {
        let it = Fixture::new(json!({"protocol": "auto"}));
        it.server.on("server/discover", reaction);
        it.advance_to(10).await;
        let status = it.status();
        assert_eq!((status.era.as_deref(), status.last_error), (Some("legacy"), None));
        assert_eq!(it.server.times("start").len(), starts);

        it.upstream.reconnect();
        it.work("work", 0).await.unwrap();
        assert_eq!(it.server.times("server/discover"), [0.0]);
        assert_eq!(it.server.times("initialize"), [initialized_at, 10.0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_server_backs_off_then_parks_and_heals_by_itself() {
    let it = Fixture::new(json!({}));
    it.server.on("start", Reaction::Exit);
    it.advance_to(1000).await;
    assert_eq!(it.status().state, ServerState::Parked);

    it.server.heal();
    it.advance_to(3000).await;
    assert_eq!(it.server.times("start"), [0.0, 1.0, 3.0, 7.0, 307.0, 907.0, 2107.0]);
    assert_eq!(it.status().state, ServerState::Connected);
}

#[tokio::test(start_paused = true)]
async fn a_call_wakes_a_parked_server_only_after_the_cooldown() {
    let it = Fixture::new(json!({}));
    it.server.on("start", Reaction::Exit);
    it.advance_to(10).await;
    it.server.heal();
    let failure = it.work("work", 0).await.unwrap_err();
    assert_eq!((failure.kind(), it.now()), (FailureKind::Unavailable, 10.0));
    assert_eq!(failure.retry_after().unwrap().as_secs_f64().round(), 27.0);

    it.advance_to(38).await;
    it.work("work", 0).await.unwrap();
    assert_eq!(it.server.times("start"), [0.0, 1.0, 3.0, 7.0, 38.0]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_dies_in_a_call_is_back_at_once_and_only_a_safe_call_is_repeated() {
    let it = Fixture::new(json!({"idempotent": ["read"]}));
    let fatal = json!({"seconds": 10, "exit": true});
    it.work("work", 0).await.unwrap();
    let failure = it.call("write", fatal.clone()).await.unwrap_err();
    assert_eq!(failure.kind(), FailureKind::OutcomeUnknown);

    it.work("work", 0).await.unwrap();
    it.call("read", fatal).await.unwrap_err();
    assert_eq!(it.server.times("write"), [0.0]);
    assert_eq!(it.server.times("read"), [10.0, 20.0]);
}

#[tokio::test(start_paused = true)]
async fn keepalive_pings_only_an_idle_server() {
    let it = Fixture::new(json!({"keepalive_interval": 60}));
    it.advance_to(130).await;
    it.work("work", 120).await.unwrap();
    it.advance_to(310).await;
    assert_eq!(it.server.times("ping"), [60.0, 120.0, 300.0]);
}

#[tokio::test(start_paused = true)]
async fn keepalive_replaces_a_frozen_server() {
    let it = Fixture::new(json!({"keepalive_interval": 60}));
    it.work("work", 0).await.unwrap();
    it.server.freeze();
    it.advance_to(130).await;
    // The ping and the list that confirms its silence each get `keepalive_timeout`.
    assert_eq!(it.server.times("end"), [120.0]);
    assert_eq!(it.server.times("start"), [0.0, 120.0]);
    assert_eq!(it.status().state, ServerState::Connected);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_refuses_or_ignores_pings_is_not_restarted() {
    for (reaction, pings, lists) in [
        (Reaction::Refuse, &[60.0, 120.0, 180.0][..], &[0.0][..]),
        (Reaction::Ignore, &[60.0], &[0.0, 90.0, 150.0]),
    ] {
        let it = Fixture::new(json!({"keepalive_interval": 60}));
        it.server.on("ping", reaction);
        it.advance_to(200).await;
        assert_eq!(it.server.times("ping"), pings);
        assert_eq!(it.server.times("tools/list"), lists);
        assert_eq!(it.server.times("start"), [0.0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_modern_server_is_kept_alive_with_discover() {
    let it = Fixture::new(json!({"protocol": "modern", "keepalive_interval": 60}));
    it.advance_to(130).await;
    assert_eq!(it.server.times("server/discover"), [0.0, 60.0, 120.0]);
    assert_eq!(it.server.times("start"), [0.0]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_server_is_stopped_until_the_next_call_and_stays_listed() {
    let it = Fixture::new(json!({"idle_timeout_seconds": 100}));
    it.work("work", 150).await.unwrap();
    it.advance_to(1000).await;
    assert_eq!(it.server.times("end"), [250.0]);
    assert_eq!((it.status().state, it.status().tools), (ServerState::Asleep, 1));

    it.work("work", 0).await.unwrap();
    assert_eq!(it.server.times("start"), [0.0, 1000.0]);
}

#[tokio::test(start_paused = true)]
async fn an_old_server_is_stopped_only_after_its_calls() {
    let it = Fixture::new(json!({"max_lifetime_seconds": 100}));
    it.work("work", 110).await.unwrap();
    it.advance_to(200).await;
    // The driver looks for a gap for one second in every six.
    assert_eq!(it.server.times("end"), [112.0]);
    assert_eq!(it.status().state, ServerState::Asleep);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_never_idle_is_still_replaced_and_no_call_is_lost() {
    let it = Fixture::new(json!({"max_lifetime_seconds": 100}));
    join_all((0..4).map(async |caller| {
        tokio::time::sleep(Duration::from_millis(100 + 200 * caller)).await;
        for _ in 0..350 {
            it.work("work", 1).await.unwrap();
        }
    }))
    .await;
    assert_eq!(it.server.times("work").len(), 4 * 350);
    assert_eq!(it.server.times("start").len(), 4);
}

#[tokio::test(start_paused = true)]
async fn draining_waits_for_calls_up_to_its_limit() {
    for (limit, ends_at, outcome) in
        [(60, 20.0, Ok(())), (5, 5.0, Err(FailureKind::OutcomeUnknown))]
    {
        let it = Fixture::new(json!({}));
        let shutdown = async {
            it.upstream.drain(seconds(limit)).await;
            it.upstream.stop().await;
        };
        let (called, ()) = tokio::join!(biased; it.work("work", 20), shutdown);
        assert_eq!((called.map_err(|failure| failure.kind()), it.now()), (outcome, ends_at));

        assert_eq!(it.work("work", 0).await.unwrap_err().kind(), FailureKind::Unavailable);
        it.advance_to(4000).await;
        assert_eq!(it.server.times("start"), [0.0]);
        assert_eq!(it.server.times("end"), [ends_at]);
    }
}
