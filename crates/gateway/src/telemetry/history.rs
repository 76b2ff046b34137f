//! The last minutes of call rate and latency, for the dashboard's plots.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

use super::metrics::Reading;
use super::{Ending, Telemetry};

const STEP: Duration = Duration::from_secs(2);
const SPAN: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct History(Mutex<VecDeque<(Instant, Reading)>>);

/// The calls that ended between two readings.
#[derive(Debug, Serialize)]
pub(crate) struct Point {
    pub seconds_ago: f64,
    pub calls_per_second: f64,
    pub failures_per_second: f64,
    pub median_ms: Option<f64>,
    pub p95_ms: Option<f64>,
}

impl Telemetry {
    /// Never ends.
    pub async fn keep_history(&self) {
        loop {
            self.take_reading(Instant::now());
            tokio::time::sleep(STEP).await;
        }
    }

    fn take_reading(&self, now: Instant) {
        let mut readings = self.history.0.lock();
        if readings.back().is_none_or(|(at, _)| now >= *at + STEP) {
            readings.push_back((now, self.metrics.total()));
        }
        while readings.pop_front_if(|(at, _)| now > *at + SPAN).is_some() {}
    }

    /// Oldest first.
    pub fn activity(&self, now: Instant) -> Vec<Point> {
        // A gateway inside another server has no task that keeps its history.
        self.take_reading(now);
        let readings = self.history.0.lock();
        let point = |((from, before), (to, after)): (&(Instant, Reading), &(Instant, Reading))| {
            let (step, seconds) = (after.since(before), (*to - *from).as_secs_f64());
            let failures = step.endings.iter().sum::<u64>() - step.endings[Ending::Ok as usize];
            Point {
                seconds_ago: (now - *to).as_secs_f64(),
                calls_per_second: step.calls() as f64 / seconds,
                failures_per_second: failures as f64 / seconds,
                median_ms: step.quantile(0.5),
                p95_ms: step.quantile(0.95),
            }
        };
        readings.iter().zip(readings.iter().skip(1)).map(point).collect()
    }
}
