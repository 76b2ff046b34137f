//! Bounded waits. A wait that times out panics with what it waited for and what it last saw.

use std::fmt::Debug;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

/// The longest that any wait lasts. A machine under heavy load stalls for seconds, not for this
/// long. The limit is below mcpool's default timeouts, so that none of them can mask a hang.
pub const WAIT_LIMIT: Duration = Duration::from_secs(120);

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A longer observation is reported by its two ends, of this many bytes each.
const REPORTED_BYTES: usize = 4000;

/// Awaits `future`, and panics naming `what` if it hangs. Where partial progress can be observed,
/// prefer [`within_observing`].
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    within_observing(what, future, || format_args!("no result")).await
}

/// Awaits `future`. If it hangs, panics with `what` and the state that `observe` then returns.
pub async fn within_observing<T, S: Debug>(
    what: &str,
    future: impl Future<Output = T>,
    observe: impl FnOnce() -> S,
) -> T {
    let outcome = timeout(WAIT_LIMIT, future).await;
    outcome.unwrap_or_else(|_| time_out(what, &observe()))
}

/// Polls `observe` until `accept` takes the observed value, and returns that value.
pub async fn until<S: Debug>(
    what: &str,
    mut observe: impl FnMut() -> S,
    accept: impl Fn(&S) -> bool,
) -> S {
    eventually(what, async || observe(), accept).await
}

/// As [`until`], for an observation that must be awaited.
pub async fn eventually<S: Debug>(
    what: &str,
    mut observe: impl AsyncFnMut() -> S,
    accept: impl Fn(&S) -> bool,
) -> S {
    retry(what, async || {
        let seen = observe().await;
        if accept(&seen) { Ok(seen) } else { Err(seen) }
    })
    .await
}

/// Repeats `attempt` until it succeeds. A timeout reports the last attempt's error.
pub async fn retry<T, E: Debug>(what: &str, attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    retry_for(WAIT_LIMIT, what, attempt).await
}

async fn retry_for<T, E: Debug>(
    limit: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let deadline = Instant::now() + limit;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(seen) if Instant::now() >= deadline => time_out(what, &seen),
            Err(_) => {}
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Fails the test for a wait that has reached its limit.
pub(crate) fn time_out(what: &str, last_seen: &dyn Debug) -> ! {
    let mut seen = format!("{last_seen:?}");
    if seen.len() > 3 * REPORTED_BYTES {
        let start = seen.floor_char_boundary(REPORTED_BYTES);
        let end = seen.ceil_char_boundary(seen.len() - REPORTED_BYTES);
        seen.replace_range(start..end, " […] ");
    }
    panic!("timed out waiting for {what}; last saw: {seen}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[should_panic(expected = "timed out waiting for a state; last saw: \"connecting\"")]
    async fn a_timeout_reports_the_last_observation() {
        retry_for(Duration::ZERO, "a state", async || Err::<(), _>("connecting")).await;
    }

    #[test]
    #[should_panic(expected = "éé […] éé")]
    fn a_long_observation_is_reported_by_its_ends() {
        time_out("a log", &"é".repeat(10 * REPORTED_BYTES));
    }
}
