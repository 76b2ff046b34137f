//! The last minutes of call rate and latency, for the dashboard's plots.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

use super::metrics::Snapshot;
use super::{CallOutcome, Telemetry};

const INTERVAL: Duration = Duration::from_secs(2);
const RETENTION: Duration = Duration::from_secs(300);

/// Snapshots of the metric totals, oldest first, taken at least `INTERVAL` apart.
#[derive(Default)]
pub(super) struct History(Mutex<VecDeque<(Instant, Snapshot)>>);

/// The rate and latency of the calls that ended between two snapshots.
#[derive(Debug, Serialize)]
pub(crate) struct ActivityPoint {
    pub seconds_ago: f64,
    pub calls_per_second: f64,
    pub failures_per_second: f64,
    pub median_ms: Option<f64>,
    pub p95_ms: Option<f64>,
}

impl Telemetry {
    /// Takes a snapshot at each interval. Never returns.
    pub async fn record_history(&self) {
        loop {
            self.take_snapshot(Instant::now());
            tokio::time::sleep(INTERVAL).await;
        }
    }

    fn take_snapshot(&self, now: Instant) {
        let mut snapshots = self.history.0.lock();
        if snapshots.back().is_none_or(|(at, _)| now >= *at + INTERVAL) {
            snapshots.push_back((now, self.metrics.total()));
        }
        while snapshots.pop_front_if(|(at, _)| now > *at + RETENTION).is_some() {}
    }

    /// The points to plot, oldest first.
    pub fn activity(&self, now: Instant) -> Vec<ActivityPoint> {
        // Take a snapshot here too, in case the background task is not running.
        self.take_snapshot(now);
        let snapshots = self.history.0.lock();
        let point =
            |((from, before), (to, after)): (&(Instant, Snapshot), &(Instant, Snapshot))| {
                let (step, seconds) = (after.since(before), (*to - *from).as_secs_f64());
                let failures =
                    step.outcomes.iter().sum::<u64>() - step.outcomes[CallOutcome::Ok as usize];
                ActivityPoint {
                    seconds_ago: (now - *to).as_secs_f64(),
                    calls_per_second: step.calls() as f64 / seconds,
                    failures_per_second: failures as f64 / seconds,
                    median_ms: step.quantile(0.5),
                    p95_ms: step.quantile(0.95),
                }
            };
        snapshots.iter().zip(snapshots.iter().skip(1)).map(point).collect()
    }
}
