//! The state machines, with the time passed in.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::{Admission, Breaker, CallOwner, FailureClass, InFlight, Phase, Supervisor};
use crate::caller::ClientId;
use crate::config::{RetrySettings, ServerConfig};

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

#[test]
fn a_question_is_attributed_only_when_no_other_client_could_have_caused_it() {
    let clients = [ClientId::unique(), ClientId::unique()];
    let (mut attributed, mut refused) = (0, 0);
    for seed in 0..200 {
        let (mut rng, mut now, mut in_flight) =
            (Rng::with_seed(seed), Instant::now(), InFlight::default());
        let (mut running, mut cancelled) = (Vec::new(), Vec::new());
        for _ in 0..60 {
            now += Duration::from_millis(rng.u64(..1500));
            if running.is_empty() || rng.u8(..5) < 2 {
                let client = rng.choice(clients).unwrap();
                let owner = CallOwner { client, tool: None, exclusive: false, task: None };
                running.push((in_flight.insert(Some((owner, &None))).unwrap(), client));
            } else {
                let (id, client) = running.swap_remove(rng.usize(..running.len()));
                let cancelled_at = rng.bool().then_some(now);
                in_flight.remove(id, cancelled_at);
                cancelled.extend(cancelled_at.map(|at| (at, client)));
            }
            cancelled.retain(|(at, _)| now - *at < Duration::from_secs(3));
            let candidates: Vec<_> = running
                .iter()
                .map(|call| call.1)
                .chain(cancelled.iter().map(|call| call.1))
                .collect();
            let is_certain =
                !running.is_empty() && candidates.iter().all(|client| *client == candidates[0]);
            let call = in_flight.attribute(now).ok();
            assert_eq!(call.is_some(), is_certain);
            assert!(call.is_none_or(|call| running.contains(&call)));
            *(if is_certain { &mut attributed } else { &mut refused }) += 1;
        }
    }
    assert!(attributed > 1000 && refused > 1000);
}

#[test]
fn after_two_users_only_an_exclusive_call_gets_questions() {
    let (mut in_flight, now) = (InFlight::default(), Instant::now());
    let mut is_attributed = |user: &str, exclusive| {
        let owner = CallOwner { client: ClientId::unique(), tool: None, exclusive, task: None };
        let id = in_flight.insert(Some((owner, &Some(Arc::from(user))))).unwrap();
        (in_flight.attribute(now).is_ok(), in_flight.remove(id, None)).0
    };
    assert_eq!(
        [
            is_attributed("a", false),
            is_attributed("b", false),
            is_attributed("a", false),
            is_attributed("a", true)
        ],
        [true, false, false, true]
    );
}
