//! The figures, as Markdown tables.

use std::fmt::{self, Display, Formatter};

use super::process::Memory;
use super::proxy::ProxyKind;
use super::workload::{Load, Workload};

/// The results of the workloads that run by default.
pub struct Report {
    proxies: Vec<ProxyKind>,
    pub relay: Vec<RelayResult>,
    pub gateway: Vec<GatewayRow>,
}

/// The samples of one workload that ran through each proxy.
pub struct RelayResult {
    pub workload: &'static Workload,
    pub proxies: Vec<ProxySamples>,
}

/// One proxy's samples of a workload, one for each round.
pub struct ProxySamples {
    pub kind: ProxyKind,
    pub micros: Vec<f64>,
    pub calls_per_second: Vec<f64>,
    pub memory: Vec<Memory>,
}

/// A figure that only mcpool has, such as the time to restart a server.
pub struct GatewayRow {
    pub name: &'static str,
    pub figure: &'static str,
    pub measured: String,
    pub target: Option<Target>,
}

/// What a figure should be, and whether it was.
pub struct Target {
    text: String,
    is_met: bool,
}

impl Target {
    pub fn new(text: String, is_met: bool) -> Self {
        Self { text, is_met }
    }
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

pub fn percentile_99(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) * 99 / 100]
}

pub fn median_memory(samples: &[Memory]) -> Memory {
    let of = |part: fn(&Memory) -> f64| median(&Vec::from_iter(samples.iter().map(part)));
    Memory { resident_mib: of(|it| it.resident_mib), private_mib: of(|it| it.private_mib) }
}

/// The cell of a table's "Met" column.
pub fn yes_or_no(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "**no**" }
}

impl Report {
    pub fn new(proxies: &[ProxyKind]) -> Self {
        Self { proxies: proxies.to_vec(), relay: Vec::new(), gateway: Vec::new() }
    }

    /// Writes the header of a table that has a column for each proxy, and then those in `last`.
    fn relay_header(&self, f: &mut Formatter<'_>, last: &[&str]) -> fmt::Result {
        let proxies = self.proxies.iter().map(|kind| kind.name());
        header(f, ["Workload", "Figure"].into_iter().chain(proxies).chain(last.iter().copied()))
    }
}

fn header<'a>(f: &mut Formatter<'_>, titles: impl IntoIterator<Item = &'a str>) -> fmt::Result {
    let titles: Vec<_> = titles.into_iter().collect();
    writeln!(f, "\n| {} |\n{}|", titles.join(" | "), "|---".repeat(titles.len()))
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.relay.is_empty() {
            self.relay_header(f, &["× nginx (range of rounds)", "Target", "Met"])?;
        }
        self.relay.iter().try_for_each(|result| result.time_row(f))?;

        let mut small_calls = self.relay.iter().filter(|it| it.workload.load == Load::Calls);
        if small_calls.clone().next().is_some() {
            self.relay_header(f, &[])?;
        }
        small_calls.try_for_each(|result| result.memory_row(f))?;

        if !self.gateway.is_empty() {
            header(f, ["Workload", "Figure", "mcpool", "Target", "Met"])?;
        }
        for GatewayRow { name, figure, measured, target } in &self.gateway {
            let (text, met) =
                target.as_ref().map_or(("", ""), |it| (&it.text, yes_or_no(it.is_met)));
            writeln!(f, "| {name} | {figure} | {measured} | {text} | {met} |")?;
        }
        Ok(())
    }
}

impl RelayResult {
    fn micros_of(&self, kind: ProxyKind) -> Option<&[f64]> {
        self.proxies.iter().find(|proxy| proxy.kind == kind).map(|proxy| &proxy.micros[..])
    }

    fn time_row(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "| {} | {} |", self.workload.name, self.workload.load.figure())?;
        for proxy in &self.proxies {
            match median(&proxy.micros) {
                micros @ ..1000.0 => write!(f, " {micros:.1} µs |")?,
                micros => write!(f, " {:.2} ms |", micros / 1000.0)?,
            }
        }
        let target = self.workload.target.map_or(String::new(), |it| it.to_string());
        let both = self.micros_of(ProxyKind::Mcpool).zip(self.micros_of(ProxyKind::Nginx));
        let Some((ours, nginx)) = both else { return writeln!(f, " | {target} | |") };
        // Both proxies meet the same noise within a round, so the ratio is taken for each round.
        let ratios: Vec<_> = ours.iter().zip(nginx).map(|(ours, nginx)| ours / nginx).collect();
        let low = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        let high = ratios.iter().copied().fold(0.0, f64::max);
        let ratio = median(&ratios);
        let met = self.workload.target.map_or("", |target| yes_or_no(ratio <= target));
        writeln!(f, " {ratio:.2} ({low:.2}–{high:.2}) | {target} | {met} |")
    }

    fn memory_row(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "| {} | Calls a second; resident memory |", self.workload.name)?;
        for proxy in &self.proxies {
            write!(
                f,
                " {:.0}; {} |",
                median(&proxy.calls_per_second),
                median_memory(&proxy.memory)
            )?;
        }
        writeln!(f)
    }
}
