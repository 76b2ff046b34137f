//! The last minutes of call rate and latency, for the dashboard's plots.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::Instant;

use super::Telemetry;
use super::metrics::Snapshot;

const INTERVAL: Duration = Duration::from_secs(2);
const RETENTION: Duration = Duration::from_secs(300);

/// Snapshots of the metric totals, oldest first, taken at least `INTERVAL` apart.
#[derive(Default)]
pub(super) struct History(Mutex<VecDeque<(Instant, Snapshot)>>);

/// The rate and latency of the calls that ended between two snapshots.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(title = "ActivityPoint")]
pub(crate) struct ActivityPoint {
    /// When the later snapshot was taken.
    pub seconds_ago: f64,
    /// The rate of all calls.
    pub calls_per_second: f64,
    /// The rate of the calls whose outcome was not `ok`.
    pub failures_per_second: f64,
    /// The median duration, if there were calls.
    pub median_ms: Option<f64>,
    /// The 95th percentile of the duration.
    pub p95_ms: Option<f64>,
}

/// The calls of one agent to one server.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "ServerActivity")]
pub(crate) struct ServerActivity {
    /// The agent, or `(other)` for the sum of all pairs beyond the first 256.
    agent: String,
    /// The server.
    server: String,
    /// How many calls have ended.
    calls: u64,
    /// How many of them had an outcome other than `ok`.
    failures: u64,
    /// Their median duration.
    median_ms: Option<f64>,
    /// The 95th percentile of their duration.
    p95_ms: Option<f64>,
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

    /// The totals of each server that has been called.
    pub fn activity_by_server(&self) -> Vec<ServerActivity> {
        let totals = self.metrics.read().into_iter().map(|(agent, server, total)| ServerActivity {
            agent,
            server,
            calls: total.calls(),
            failures: total.failures(),
            median_ms: total.latencies.quantile(0.5),
            p95_ms: total.latencies.quantile(0.95),
        });
        totals.collect()
    }

    /// The points to plot, oldest first.
    pub fn activity(&self, now: Instant) -> Vec<ActivityPoint> {
        // Take a snapshot here too, in case the background task is not running.
        self.take_snapshot(now);
        let snapshots = self.history.0.lock();
        let point =
            |((from, before), (to, after)): (&(Instant, Snapshot), &(Instant, Snapshot))| {
                let (step, seconds) = (after.since(before), (*to - *from).as_secs_f64());
                ActivityPoint {
                    seconds_ago: (now - *to).as_secs_f64(),
                    calls_per_second: step.calls() as f64 / seconds,
                    failures_per_second: step.failures() as f64 / seconds,
                    median_ms: step.latencies.quantile(0.5),
                    p95_ms: step.latencies.quantile(0.95),
                }
            };
        snapshots.iter().zip(snapshots.iter().skip(1)).map(point).collect()
    }
}
