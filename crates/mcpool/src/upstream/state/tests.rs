//! The state machines, with the time passed in.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::{Admission, Breaker, CallOwner, FailureClass, InFlight, Phase, Supervisor};
use crate::caller::Client;
use crate::config::{RetrySettings, ServerConfig};
use crate::net::Cause;

fn defaults() -> ServerConfig {
    ServerConfig::from_json("s", &serde_json::json!({"command": "s"})).unwrap()
}

fn started(jitter: bool, now: Instant) -> Supervisor {
    let mut supervisor =
        Supervisor::new(RetrySettings { jitter, ..defaults().retry }, Rng::with_seed(1));
    supervisor.wake(now);
    supervisor
}

/// The seconds before each of the next attempts, when all of them fail.
fn retry_delays(
    supervisor: &mut Supervisor,
    now: &mut Instant,
    attempts: usize,
    flaps: bool,
) -> Vec<u64> {
    let step = |_| {
        if flaps {
            supervisor.connected();
        }
        supervisor.failed(FailureClass::Transient, *now);
        let wait = supervisor.next_attempt().map_or(Duration::ZERO, |at| at - *now);
        *now += wait;
        supervisor.tick(*now);
        wait.as_secs()
    };
    (0..attempts).map(step).collect()
}

#[test]
fn a_server_that_never_connects_parks_and_is_probed_ever_less_often() {
    let mut now = Instant::now();
    assert_eq!(
        retry_delays(&mut started(false, now), &mut now, 9, false),
        [1, 2, 4, 300, 600, 1200, 2400, 3600, 3600]
    );
}

#[test]
fn a_flapping_server_parks_and_a_served_request_resets_the_backoff() {
    let mut now = Instant::now();
    let mut supervisor = started(false, now);
    assert_eq!(retry_delays(&mut supervisor, &mut now, 7, true), [1, 2, 4, 8, 16, 300, 600]);
    supervisor.connected();
    supervisor.mark_healthy();
    assert_eq!(retry_delays(&mut supervisor, &mut now, 3, false), [0, 1, 2]);
}

#[test]
fn refused_credentials_get_one_grace_reconnect() {
    let now = Instant::now();
    let mut supervisor = started(false, now);
    supervisor.connected();
    supervisor.mark_healthy();
    supervisor.failed(FailureClass::Unauthorized, now);
    assert_eq!(supervisor.phase(), Phase::Connecting);
    supervisor.connected();
    supervisor.failed(FailureClass::Unauthorized, now);
    assert!(matches!(supervisor.phase(), Phase::Parked { .. }));
    supervisor.reconnect();
    assert_eq!((supervisor.phase(), supervisor.failures()), (Phase::Connecting, 0));
}

#[test]
fn no_amount_of_waking_makes_a_restart_storm_and_no_failure_is_final() {
    for seed in 0..100 {
        let (mut rng, mut now) = (Rng::with_seed(seed), Instant::now());
        let (mut supervisor, end, mut attempts) =
            (started(true, now), now + Duration::from_secs(3600), 0);
        while now < end {
            now += Duration::from_millis(rng.u64(..2000));
            supervisor.wake(now);
            if supervisor.phase() == Phase::Connecting {
                attempts += 1;
                if rng.bool() {
                    supervisor.connected();
                }
                let classes = [
                    FailureClass::Transient,
                    FailureClass::Permanent,
                    FailureClass::Unauthorized,
                    FailureClass::Expired,
                ];
                supervisor.failed(rng.choice(classes).unwrap(), now);
                assert!(
                    supervisor.phase() == Phase::Connecting || supervisor.next_attempt().is_some()
                );
            }
        }
        assert!((9..=16).contains(&attempts), "seed {seed}: {attempts} attempts in an hour");
    }
}

#[test]
fn the_breaker_admits_one_trial_at_a_time_and_never_sticks() {
    let settings = defaults().breaker;
    for seed in 0..200 {
        let (mut rng, mut now, mut breaker) =
            (Rng::with_seed(seed), Instant::now(), Breaker::new(settings));
        let mut strikes = 0;
        for _ in 0..200 {
            now += Duration::from_secs(rng.u64(..40));
            let admission = breaker.admit(now);
            assert_eq!(admission == Admission::Pass, strikes < settings.strikes);
            match admission {
                Admission::Refused(until) => {
                    assert!(until.is_some_and(|until| until <= now + settings.open_for));
                    continue;
                }
                Admission::Trial => assert_eq!(breaker.admit(now), Admission::Refused(None)),
                Admission::Pass => {}
            }
            match rng.u8(..5) {
                0 => (breaker.reset(), strikes = 0).0,
                1 => {}
                _ => (breaker.strike(now), strikes += 1).0,
            }
            breaker.trial_ended(now);
        }
    }
}

fn owner(client: &Client, exclusive: bool) -> Option<CallOwner> {
    let (user, is_session) = (client.user_key(), client.is_session);
    let client = client.id;
    Some(CallOwner { client, user, is_session, tool: None, exclusive, may_ask: true, task: None })
}

#[test]
fn a_question_is_attributed_only_when_no_other_client_could_have_caused_it() {
    let (mut attributed, mut refused) = (0, 0);
    for seed in 0..200 {
        let is_one_user = seed % 2 == 0;
        let clients = [Client::plain(None), Client::plain((!is_one_user).then(|| "b".into()))];
        let (mut rng, mut now, mut in_flight) =
            (Rng::with_seed(seed), Instant::now(), InFlight::default());
        let (mut running, mut cancelled) = (Vec::new(), Vec::new());
        for _ in 0..60 {
            now += Duration::from_millis(rng.u64(..5000));
            if running.is_empty() || rng.u8(..5) < 2 {
                let client = rng.choice(&clients).unwrap();
                running.push((
                    in_flight.insert(owner(client, !is_one_user || rng.bool())).unwrap(),
                    client.id,
                ));
            } else {
                let (call, is_cancelled) =
                    (running.swap_remove(rng.usize(..running.len())), rng.bool());
                in_flight.remove(call.0, is_cancelled, now);
                cancelled.extend(is_cancelled.then_some((call.0, call.1, now)));
            }
            if !cancelled.is_empty() && rng.u8(..3) == 0 {
                let (id, ..) = cancelled.swap_remove(rng.usize(..cancelled.len()));
                in_flight.finish(id, Err(Cause::Closed), now);
            }
            cancelled.retain(|call| !is_one_user || now - call.2 < Duration::from_secs(3));
            let is_certain = !running.is_empty()
                && running.iter().all(|call| call.1 == running[0].1)
                && cancelled.iter().all(|call| call.1 == running[0].1);
            let call = in_flight.attribute_question(now).ok();
            assert_eq!(call.is_some(), is_certain);
            assert!(call.is_none_or(|call| running.contains(&call)));
            *(if is_certain { &mut attributed } else { &mut refused }) += 1;
        }
    }
    assert!(attributed > 1000 && refused > 1000);
}

#[test]
fn after_two_users_or_principals_only_an_exclusive_call_gets_questions() {
    let of_user = |name: &str| Client::plain(Some(Arc::from(name)));
    let of_principal = |id: &str| Client { principal: Some(Arc::from(id)), ..Client::plain(None) };
    for (a, b) in [
        (of_user("a"), of_user("b")),
        (of_principal("a"), of_principal("b")),
        (of_user("a"), of_principal("a")),
    ] {
        let (mut in_flight, now) = (InFlight::default(), Instant::now());
        let is_attributed = |(client, exclusive)| {
            let id = in_flight.insert(owner(client, exclusive)).unwrap();
            (in_flight.attribute_question(now).is_ok(), in_flight.remove(id, false, now)).0
        };
        let calls = [(&a, false), (&b, false), (&a, false), (&a, true)];
        assert_eq!(calls.map(is_attributed), [true, false, false, true]);
    }
}
