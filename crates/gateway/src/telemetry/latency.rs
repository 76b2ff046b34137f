//! Call durations in buckets that are fine enough to read percentiles from.
//!
//! Prometheus's buckets are up to six times as wide as their lower bound. These are an eighth of
//! it at most, so the middle of one is within 7% of every duration in it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Each doubling of the duration is split into `1 << STEP_BITS` buckets.
const STEP_BITS: u32 = 3;
/// The longest duration that is told apart, in microseconds: over an hour.
const MAX_MICROS: u64 = u32::MAX as u64;
const BUCKETS: usize = bucket_of(MAX_MICROS) + 1;

const fn bucket_of(micros: u64) -> usize {
    let shift = (micros | 1).ilog2().saturating_sub(STEP_BITS);
    ((shift << STEP_BITS) as u64 + (micros >> shift)) as usize
}

/// The middle of a bucket, in microseconds.
fn middle_of(bucket: usize) -> f64 {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    ((bucket - (shift << STEP_BITS)) as f64 + 0.5) * (1_u64 << shift) as f64
}

/// Counts calls by their duration, without a lock.
pub(super) struct LatencyCounters([AtomicU64; BUCKETS]);

/// The counts at one time.
#[derive(Clone)]
pub(super) struct Latencies([u64; BUCKETS]);

impl Default for LatencyCounters {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; BUCKETS])
    }
}

impl Default for Latencies {
    fn default() -> Self {
        Self([0; BUCKETS])
    }
}

impl LatencyCounters {
    pub fn record(&self, micros: u64) {
        self.0[bucket_of(micros.min(MAX_MICROS))].fetch_add(1, Relaxed);
    }

    pub fn add_to(&self, sum: &mut Latencies) {
        sum.0.iter_mut().zip(&self.0).for_each(|(total, count)| *total += count.load(Relaxed));
    }
}

impl Latencies {
    pub fn since(&self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] - earlier.0[at]))
    }

    /// A quantile of the call duration, in milliseconds. `None` if there were no calls.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = (share * self.0.iter().sum::<u64>() as f64).max(1.0);
        let mut seen = 0;
        let bucket = self.0.iter().position(|count| {
            seen += count;
            seen as f64 >= rank
        });
        bucket.map(|bucket| middle_of(bucket) / 1e3)
    }
}
