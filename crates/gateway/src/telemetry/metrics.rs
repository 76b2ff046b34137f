//! Counts and durations of calls, by agent and server. Recording a call takes no lock.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;

use super::CallOutcome;
use super::latency::{Latencies, LatencyCounters};

/// How many pairs of agent and server get series of their own. At about 30 series each, a scrape
/// stays under 10,000 lines however many agents exist.
pub(super) const MAX_PAIRS: usize = 256;
/// The `agent` and `server` label of all pairs beyond [`MAX_PAIRS`].
pub(super) const OTHER: &str = "(other)";

/// The upper bounds of the buckets, in microseconds: from a local echo to the default timeout.
pub(super) const BUCKET_BOUNDS: [u64; 17] = [
    250,
    500,
    1_000,
    2_500,
    5_000,
    10_000,
    25_000,
    50_000,
    100_000,
    250_000,
    500_000,
    1_000_000,
    2_500_000,
    5_000_000,
    10_000_000,
    60_000_000,
    300_000_000,
];

/// The counters of one pair of agent and server.
#[derive(Default)]
pub(super) struct Series {
    outcomes: [AtomicU64; CallOutcome::NAMES.len()],
    buckets: [AtomicU64; BUCKET_BOUNDS.len() + 1],
    micros: AtomicU64,
    latencies: LatencyCounters,
}

/// The values of one series, or the sum of several, at one time.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    pub outcomes: [u64; CallOutcome::NAMES.len()],
    /// Calls in each duration bucket, not cumulative. The last bucket has no upper bound.
    pub buckets: [u64; BUCKET_BOUNDS.len() + 1],
    pub micros: u64,
    pub latencies: Latencies,
}

impl Series {
    pub fn record(&self, outcome: CallOutcome, duration: Duration) {
        let micros = u64::try_from(duration.as_micros()).unwrap_or(u64::MAX);
        self.outcomes[outcome as usize].fetch_add(1, Relaxed);
        self.buckets[BUCKET_BOUNDS.partition_point(|bound| *bound < micros)].fetch_add(1, Relaxed);
        self.micros.fetch_add(micros, Relaxed);
        self.latencies.record(micros);
    }

    fn add_to(&self, mut sum: Snapshot) -> Snapshot {
        let totals = sum.outcomes.iter_mut().chain(&mut sum.buckets).chain([&mut sum.micros]);
        let own = self.outcomes.iter().chain(&self.buckets).chain([&self.micros]);
        totals.zip(own).for_each(|(total, count)| *total += count.load(Relaxed));
        self.latencies.add_to(&mut sum.latencies);
        sum
    }
}

/// The series by agent and then by server. Adding a pair copies the map.
#[derive(Clone, Default)]
struct SeriesMap {
    agents: HashMap<String, HashMap<String, Arc<Series>>>,
    pairs: usize,
}

/// All series of a gateway.
#[derive(Default)]
pub(super) struct Metrics {
    table: ArcSwap<SeriesMap>,
    other: Arc<Series>,
}

impl Metrics {
    /// The series of a pair, created on first use.
    pub fn series(&self, agent: &str, server: &str) -> Arc<Series> {
        loop {
            let table = self.table.load();
            if let Some(series) = table.agents.get(agent).and_then(|servers| servers.get(server)) {
                return series.clone();
            }
            if table.pairs >= MAX_PAIRS {
                return self.other.clone();
            }
            let mut grown = SeriesMap::clone(&table);
            grown.agents.entry(agent.into()).or_default().insert(server.into(), Arc::default());
            grown.pairs += 1;
            self.table.compare_and_swap(&*table, Arc::new(grown));
        }
    }

    /// A snapshot for each agent and server, sorted by their names.
    pub fn read(&self) -> Vec<(String, String, Snapshot)> {
        let table = self.table.load();
        let pairs = table.agents.iter().flat_map(|(agent, servers)| {
            servers.iter().map(move |(server, series)| (&**agent, &**server, series))
        });
        let mut snapshots: Vec<_> = pairs
            .chain((table.pairs >= MAX_PAIRS).then_some((OTHER, OTHER, &self.other)))
            .map(|(agent, server, series)| {
                (agent.to_owned(), server.to_owned(), series.add_to(Snapshot::default()))
            })
            .collect();
        snapshots.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
        snapshots
    }

    pub fn total(&self) -> Snapshot {
        let table = self.table.load();
        let all = table.agents.values().flat_map(HashMap::values).chain([&self.other]);
        all.fold(Snapshot::default(), |sum, series| series.add_to(sum))
    }
}

impl Snapshot {
    pub fn calls(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            outcomes: std::array::from_fn(|at| self.outcomes[at] - earlier.outcomes[at]),
            buckets: std::array::from_fn(|at| self.buckets[at] - earlier.buckets[at]),
            micros: self.micros.wrapping_sub(earlier.micros),
            latencies: self.latencies.since(&earlier.latencies),
        }
    }

    pub fn failures(&self) -> u64 {
        self.outcomes.iter().sum::<u64>() - self.outcomes[CallOutcome::Ok as usize]
    }
}
