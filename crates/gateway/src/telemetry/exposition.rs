//! The metrics in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use mcpool::{ServerState, ServerStatus};

use super::metrics::{BUCKET_BOUNDS, MAX_PAIRS, OTHER};
use super::{CallOutcome, Telemetry};

impl Telemetry {
    pub fn render(&self, servers: &[ServerStatus]) -> String {
        let text = fmt::from_fn(|out| {
            family(out, "build_info", "gauge", "The version of mcpool.")?;
            writeln!(out, "mcpool_build_info{{version=\"{}\"}} 1", env!("CARGO_PKG_VERSION"))?;
            self.write_calls(out)?;
            write_servers(out, servers)?;
            let Some(exporter) = &self.exporter else { return Ok(()) };
            family(out, "spans_dropped_total", "counter", "Spans that the collector never got.")?;
            writeln!(out, "mcpool_spans_dropped_total {}", exporter.dropped())
        });
        text.to_string()
    }

    fn write_calls(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let snapshots = self.metrics.read();
        family(out, "calls_total", "counter", "Tool calls, prompts and reads, by outcome.")?;
        for (agent, server, snapshot) in &snapshots {
            let pair = labels(agent, server);
            // Zeros too, or Prometheus would see no increase in the first failure.
            for (outcome, count) in CallOutcome::NAMES.iter().zip(snapshot.outcomes) {
                writeln!(out, "mcpool_calls_total{{{pair},outcome=\"{outcome}\"}} {count}")?;
            }
        }
        family(out, "call_duration_seconds", "histogram", "From routing a call to its reply.")?;
        for (agent, server, snapshot) in &snapshots {
            let (name, pair, mut count) =
                ("mcpool_call_duration_seconds", labels(agent, server), 0);
            let bounds = BUCKET_BOUNDS.iter().map(|bound| (*bound as f64 / 1e6).to_string());
            for (bound, within) in bounds.chain(["+Inf".to_owned()]).zip(snapshot.buckets) {
                count += within;
                writeln!(out, "{name}_bucket{{{pair},le=\"{bound}\"}} {count}")?;
            }
            writeln!(out, "{name}_sum{{{pair}}} {}", snapshot.micros as f64 / 1e6)?;
            writeln!(out, "{name}_count{{{pair}}} {count}")?;
        }
        Ok(())
    }
}

/// A gauge's name, its help text, and the function that gives one upstream's part of its value.
type Gauge = (&'static str, &'static str, fn(&ServerStatus) -> u64);

const GAUGES: [Gauge; 5] = [
    ("upstreams_connected", "Upstreams that are serving.", |server| {
        matches!(server.state, ServerState::Connected | ServerState::Suspect).into()
    }),
    ("upstreams_down", "Upstreams that are reconnecting, parked or invalid.", |server| {
        server.error.is_some().into()
    }),
    ("breakers_open", "Upstreams whose breaker is not closed.", |server| {
        (server.breaker != "closed").into()
    }),
    ("upstream_restarts", "Connections that the present upstreams made after their first.", |it| {
        it.restarts
    }),
    ("calls_in_flight", "Calls that are running or waiting for their turn.", |server| {
        server.calls_in_flight as u64
    }),
];

fn write_servers(out: &mut Formatter<'_>, servers: &[ServerStatus]) -> fmt::Result {
    // Sum over upstreams: a server that is not shared has one for each user or session.
    let mut pairs = BTreeMap::<_, [u64; GAUGES.len()]>::new();
    let mut active_first: Vec<_> = servers.iter().collect();
    active_first.sort_by_key(|server| server.state == ServerState::Asleep);
    for server in active_first {
        let pair = (&*server.agent, &*server.name);
        let has_room = pairs.len() < MAX_PAIRS || pairs.contains_key(&pair);
        let sums = pairs.entry(if has_room { pair } else { (OTHER, OTHER) }).or_default();
        sums.iter_mut().zip(GAUGES).for_each(|(sum, (.., share))| *sum += share(server));
    }
    for (at, (name, help, _)) in GAUGES.into_iter().enumerate() {
        family(out, name, "gauge", help)?;
        for ((agent, server), sums) in &pairs {
            writeln!(out, "mcpool_{name}{{{}}} {}", labels(agent, server), sums[at])?;
        }
    }
    Ok(())
}

/// Writes the `HELP` and `TYPE` lines of a metric family.
fn family(out: &mut Formatter<'_>, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(out, "# HELP mcpool_{name} {help}\n# TYPE mcpool_{name} {kind}")
}

fn labels(agent: &str, server: &str) -> String {
    let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("agent=\"{}\",server=\"{}\"", escaped(agent), escaped(server))
}
