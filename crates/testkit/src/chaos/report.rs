//! Compares what the clients saw with what the servers did.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

use super::callers::{CallRecord, CallerLog, Outcome};
use super::privacy::Observation;
use super::usage::ResourceUsage;
use super::{Settings, Target};
use crate::Event;

/// The findings of a run, which print as a Markdown table.
#[derive(Debug)]
pub struct Report {
    settings: Settings,
    took: Duration,
    peak_memory: usize,
    slowest: Duration,
    faults: BTreeMap<&'static str, usize>,
    outcomes: BTreeMap<String, usize>,
    /// What became of questions, task results and instructions, other than leaks.
    observations: BTreeMap<Observation, usize>,
    violations: Vec<(&'static str, usize)>,
    usage: Option<ResourceUsage>,
}

fn tally<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

impl Report {
    pub(super) fn new(
        settings: Settings,
        took: Duration,
        peak_memory: usize,
        faults: Vec<&'static str>,
    ) -> Self {
        Self {
            settings,
            took,
            peak_memory,
            slowest: Duration::ZERO,
            faults: tally(faults),
            outcomes: BTreeMap::new(),
            observations: BTreeMap::new(),
            violations: Vec::new(),
            usage: None,
        }
    }

    pub(super) fn add_violation(&mut self, promise: &'static str, times: usize) {
        self.violations.push((promise, times));
    }

    pub(super) fn add_usage(&mut self, usage: ResourceUsage) {
        self.violations.extend(usage.growth());
        self.usage = Some(usage);
    }

    /// Counts the outcomes of the calls, and the violations that the servers' ledgers reveal.
    pub(super) fn audit(&mut self, targets: &[Target], logs: &[CallerLog]) {
        let mut runs = HashMap::<String, usize>::new();
        for target in targets {
            for event in target.server.ledger().events() {
                if let Event::Ran(text) = event {
                    *runs.entry(text.clone()).or_default() += 1;
                }
            }
        }
        let calls = || logs.iter().flat_map(|log| &log.calls);
        let runs = |call: &CallRecord| runs.get(&call.text).copied().unwrap_or_default();
        let count =
            |wrong: &dyn Fn(&CallRecord) -> bool| calls().filter(|call| wrong(call)).count();

        self.slowest = calls().map(|call| call.took).max().unwrap_or_default();
        self.outcomes = tally(calls().map(|call| match &call.outcome {
            Outcome::Answered if runs(call) > 1 => {
                "answered after a safe retry or a question".to_owned()
            }
            Outcome::Failed(kind) => format!("failed as `{kind}`"),
            other => format!("{other:?}").to_lowercase(),
        }));
        let strays: usize = logs.iter().map(|log| log.strays).sum();
        let unavailable = Outcome::Failed("unavailable".to_owned());
        let findings = [
            ("writes run twice", count(&|call| call.is_write && runs(call) > 1)),
            (
                "writes that ran but were reported `unavailable`",
                count(&|call| call.is_write && call.outcome == unavailable && runs(call) > 0),
            ),
            (
                "answers to calls that never ran",
                count(&|call| call.outcome == Outcome::Answered && runs(call) == 0),
            ),
            (
                "replies or progress to the wrong caller",
                strays + count(&|call| call.outcome == Outcome::Misdelivered),
            ),
            ("calls that never returned", count(&|call| call.outcome == Outcome::NeverReturned)),
            ("protocol errors", count(&|call| matches!(call.outcome, Outcome::Error(_)))),
        ];
        self.violations.extend(findings);
        self.observations = tally(logs.iter().flat_map(|log| log.observations.iter().copied()));
        for leak in Observation::LEAKS {
            let times = self.observations.remove(&leak).unwrap_or_default();
            self.add_violation(leak.name(), times);
        }
    }

    /// Whether no guarantee was broken, in a run that had faults and answered calls, and that put
    /// questions, task results and instructions to the test.
    pub fn is_clean(&self) -> bool {
        let is_meaningful = !self.faults.is_empty()
            && self.outcomes.contains_key("answered")
            && Observation::EXPECTED.iter().all(|it| self.observations.contains_key(it));
        is_meaningful && self.violations.iter().all(|(_, times)| *times == 0)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { calls, clients, seed, .. } = self.settings;
        writeln!(f, "{calls} calls from {clients} clients, seed {seed}, in {:.1?}.", self.took)?;
        let memory = self.peak_memory as f64 / f64::from(1 << 20);
        writeln!(f, "Slowest call: {:.1?}. Peak memory: {memory:.0} MiB.\n", self.slowest)?;
        writeln!(f, "| What | Count |\n|---|--:|")?;
        for (fault, times) in &self.faults {
            writeln!(f, "| a server was {fault} | {times} |")?;
        }
        for (outcome, times) in &self.outcomes {
            writeln!(f, "| calls {outcome} | {times} |")?;
        }
        for (observation, times) in &self.observations {
            writeln!(f, "| {} | {times} |", observation.name())?;
        }
        for (promise, times) in &self.violations {
            writeln!(f, "| **{promise}** | {times} |")?;
        }
        self.usage.iter().try_for_each(|usage| write!(f, "\n{usage}"))
    }
}
