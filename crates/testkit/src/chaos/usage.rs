//! Samples the gateway's memory, descriptors and processes during a soak, and detects growth.

use std::fmt;
use std::time::Duration;

use crate::process;

const INTERVAL: Duration = Duration::from_secs(2);
/// The run is divided into this many equal parts. The first part is the warm-up.
const PARTS: usize = 5;
/// Each metric's name in the report, and how far its median may rise beyond 10% without counting as
/// growth.
const METRICS: [(&str, usize); 3] =
    [("resident KiB above flat", 0), ("descriptors above flat", 2), ("processes above flat", 1)];

/// The samples, each of resident KiB, open descriptors and descendant processes.
#[derive(Debug, Default)]
pub struct ResourceUsage(Vec<[usize; 3]>);

impl ResourceUsage {
    /// Samples the process for ever.
    pub async fn sample_forever(&mut self, pid: u32) -> ! {
        loop {
            let memory = process::resident_memory(pid) / 1024;
            self.0.push([memory, process::open_files(pid), descendants(pid)]);
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// The median and the maximum of one metric in one part of the run.
    fn summary(&self, part: usize, metric: usize) -> (usize, usize) {
        let samples = &self.0[part * self.0.len() / PARTS..(part + 1) * self.0.len() / PARTS];
        let mut values: Vec<_> = samples.iter().map(|sample| sample[metric]).collect();
        values.sort_unstable();
        (*values.get(values.len() / 2).unwrap_or(&0), *values.last().unwrap_or(&0))
    }

    /// For each metric, by how much the last part's median exceeds the limit that the second part
    /// sets.
    pub fn growth(&self) -> impl Iterator<Item = (&'static str, usize)> {
        METRICS.into_iter().enumerate().map(|(metric, (name, slack))| {
            let (early, late) = (self.summary(1, metric).0, self.summary(PARTS - 1, metric).0);
            (name, late.saturating_sub(early + early / 10 + slack))
        })
    }
}

fn descendants(pid: u32) -> usize {
    process::children(pid).into_iter().map(|child| 1 + descendants(child)).sum()
}

impl fmt::Display for ResourceUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Fifth | Resident MiB: median (most) | Descriptors | Processes |")?;
        writeln!(f, "|---|--:|--:|--:|")?;
        for part in 0..PARTS {
            let [memory, files, processes] = [0, 1, 2].map(|metric| self.summary(part, metric));
            let [median, most] = [memory.0, memory.1].map(|kib| kib as f64 / 1024.0);
            write!(f, "| {} | {median:.1} ({most:.1}) |", part + 1)?;
            writeln!(f, " {} ({}) | {} ({}) |", files.0, files.1, processes.0, processes.1)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rise_is_growth_and_a_warm_up_or_a_spike_is_not() {
        let sample =
            |at: usize| [20_000 + at.min(20) * 500, 100 + at, if at == 90 { 40 } else { 4 }];
        let grew = ResourceUsage((0..100).map(sample).collect());
        assert_eq!(
            Vec::from_iter(grew.growth().map(|(_, excess)| excess > 0)),
            [false, true, false]
        );
    }
}
