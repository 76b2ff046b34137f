//! Moving Tokio's paused clock in one step stands for a pause of the process.

use std::pin::pin;

use futures_util::FutureExt;
use tokio::time::{advance, sleep};

use super::*;

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// When a deadline of `limit` passes, if the process is paused from `from` until `until`.
async fn passes_at(limit: f64, from: f64, until: f64) -> f64 {
    let start = Instant::now();
    let pausing = async {
        sleep(seconds(from)).await;
        advance(seconds(until - from)).await;
    };
    let waiting = Deadline::after(seconds(limit)).map(|()| start.elapsed());
    let (elapsed, ()) = tokio::join!(waiting, pausing);
    (elapsed.as_secs_f64() * 20.0).round() / 20.0
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_ends_well_before_the_end_adds_nothing() {
    assert_eq!(passes_at(30.0, 1.0, 29.0).await, 30.0);
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_ends_near_or_after_the_end_leaves_time_to_read() {
    assert_eq!(passes_at(30.0, 1.0, 29.9).await, 30.15);
    assert_eq!(passes_at(30.0, 29.9, 31.0).await, 32.0);
    assert_eq!(passes_at(30.0, 1.0, 1000.0).await, 1005.0);
    assert_eq!(passes_at(2.0, 1.0, 1000.0).await, 1002.0);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_passes_on_a_machine_that_always_lags() {
    let mut deadline = pin!(Deadline::after(seconds(1.0)));
    for _ in 0..=MAX_PAUSES {
        assert!(deadline.as_mut().now_or_never().is_none());
        advance(seconds(60.0)).await;
    }
    assert!(deadline.now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_limit_may_be_zero_or_too_large_for_the_clock() {
    let start = Instant::now();
    assert!(timeout(Duration::ZERO, sleep(seconds(0.1))).await.is_err());
    assert!(start.elapsed() < TOLERANCE);
    assert!(timeout(Duration::MAX, sleep(seconds(1e6))).await.is_ok());
}
