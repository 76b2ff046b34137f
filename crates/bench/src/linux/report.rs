//! The figures, as Markdown tables.

use std::fmt::{self, Display, Formatter};

use super::proxy::Kind;
use super::workload::{MEMORY_TARGET, Workload};

pub struct Report {
    proxies: Vec<Kind>,
    pub relay: Vec<RelayRow>,
    pub lifecycle: Vec<LifecycleRow>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    /// In microseconds.
    Time,
    /// In MiB.
    Memory,
}

pub struct RelayRow {
    pub workload: &'static Workload,
    pub figure: Figure,
    /// For each proxy, one sample a round.
    pub samples: Vec<(Kind, Vec<f64>)>,
}

pub struct LifecycleRow {
    pub name: &'static str,
    pub figure: &'static str,
    pub measured: String,
    pub target: String,
    pub met: bool,
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

fn verdict(met: bool) -> &'static str {
    if met { "yes" } else { "**no**" }
}

impl Report {
    pub fn new(proxies: &[Kind]) -> Self {
        Self { proxies: proxies.to_vec(), relay: Vec::new(), lifecycle: Vec::new() }
    }

    fn relay_table(&self, f: &mut Formatter<'_>, figure: Figure, last: &[&str]) -> fmt::Result {
        let rows: Vec<_> = self.relay.iter().filter(|row| row.figure == figure).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let proxies = self.proxies.iter().map(|kind| kind.name());
        header(f, ["Workload", "Figure"].into_iter().chain(proxies).chain(last.iter().copied()))?;
        rows.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}

fn header<'a>(f: &mut Formatter<'_>, titles: impl IntoIterator<Item = &'a str>) -> fmt::Result {
    let titles: Vec<_> = titles.into_iter().collect();
    writeln!(f, "\n| {} |\n{}|", titles.join(" | "), "|---".repeat(titles.len()))
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.relay_table(f, Figure::Time, &["× nginx (range of rounds)", "Target", "Met"])?;
        self.relay_table(f, Figure::Memory, &["Target", "Met"])?;
        if !self.lifecycle.is_empty() {
            header(f, ["Workload", "Figure", "mcpool", "Target", "Met"])?;
        }
        for LifecycleRow { name, figure, measured, target, met } in &self.lifecycle {
            writeln!(f, "| {name} | {figure} | {measured} | {target} | {} |", verdict(*met))?;
        }
        Ok(())
    }
}

impl RelayRow {
    fn of(&self, kind: Kind) -> Option<&[f64]> {
        self.samples.iter().find(|(each, _)| *each == kind).map(|(_, samples)| &samples[..])
    }

    fn time(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, " {} |", self.workload.load.figure())?;
        for (_, samples) in &self.samples {
            match median(samples) {
                micros @ ..1000.0 => write!(f, " {micros:.1} µs |")?,
                micros => write!(f, " {:.2} ms |", micros / 1000.0)?,
            }
        }
        let target = self.workload.target;
        let Some((ours, nginx)) = self.of(Kind::Mcpool).zip(self.of(Kind::Nginx)) else {
            return write!(f, " | {target:.1} | |");
        };
        // Within a round both met the same noise, so the ratio is taken there.
        let ratios: Vec<_> = ours.iter().zip(nginx).map(|(ours, nginx)| ours / nginx).collect();
        let low = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        let high = ratios.iter().copied().fold(0.0, f64::max);
        let ratio = median(&ratios);
        write!(f, " {ratio:.2} ({low:.2}–{high:.2}) | {target:.1} | {} |", verdict(ratio <= target))
    }

    fn memory(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, " Resident memory |")?;
        for (_, samples) in &self.samples {
            write!(f, " {:.1} MiB |", median(samples))?;
        }
        let met = self.of(Kind::Mcpool).map_or("", |ours| verdict(median(ours) < MEMORY_TARGET));
        write!(f, " under {MEMORY_TARGET} MiB | {met} |")
    }
}

impl Display for RelayRow {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "| {} |", self.workload.name)?;
        match self.figure {
            Figure::Time => self.time(f),
            Figure::Memory => self.memory(f),
        }
    }
}
