//! The metrics in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};
use std::sync::atomic::Ordering::Relaxed;

use mcpool::{ServerState, ServerStatus};
use mcpool_policy::internal::AuditHealth;

use super::metrics::{BUCKET_BOUNDS, MAX_PAIRS, OTHER};
use super::{CallOutcome, Telemetry};

/// What a scrape reports of the gateway besides its calls and servers.
pub(crate) struct GatewayHealth {
    pub refused_credentials: u64,
    /// `None` if the store did not answer.
    pub waiting_approvals: Option<i64>,
    pub audit: AuditHealth,
}

impl Telemetry {
    pub fn render_health(&self, health: &GatewayHealth) -> String {
        let GatewayHealth { refused_credentials, waiting_approvals, audit } = health;
        let metrics = [
            (
                "reloads_refused_total",
                "Changes of the config that had an error.",
                Some(self.refused_reloads.load(Relaxed)),
            ),
            (
                "config_refused",
                "1 while an earlier config runs in place of one with an error.",
                Some(self.is_config_refused.load(Relaxed).into()),
            ),
            (
                "credentials_refused_total",
                "Requests and sign-ins that were refused.",
                Some(*refused_credentials),
            ),
            (
                "approvals_waiting",
                "Calls that wait for an approver, on all nodes.",
                waiting_approvals.map(i64::unsigned_abs),
            ),
            (
                "audit_backlog_bytes",
                "Audit records that wait for the store.",
                Some(audit.backlog_bytes as u64),
            ),
            ("audit_lost_total", "Audit records that found the buffer full.", Some(audit.lost)),
            (
                "audit_sink_failures_total",
                "Deliveries to an audit sink that failed.",
                Some(audit.sink_failures),
            ),
            (
                "store_up",
                "1 if the store answered during this scrape.",
                Some(waiting_approvals.is_some().into()),
            ),
        ];
        let text = fmt::from_fn(|out| {
            metrics.iter().try_for_each(|(name, help, value)| {
                family(
                    out,
                    name,
                    if name.ends_with("_total") { "counter" } else { "gauge" },
                    help,
                )?;
                value.map_or(Ok(()), |value| writeln!(out, "mcpool_{name} {value}"))
            })
        });
        text.to_string()
    }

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

const GAUGES: [Gauge; 7] = [
    ("upstreams_connected", "Upstreams that are serving.", |server| {
        matches!(server.state, ServerState::Connected | ServerState::Suspect).into()
    }),
    ("upstreams_down", "Upstreams that are reconnecting, parked or invalid.", |server| {
        (server.error.is_some() && !server.awaits_user).into()
    }),
    (
        "upstreams_awaiting_user",
        "Upstreams that wait for a person to connect their account.",
        |server| server.awaits_user.into(),
    ),
    ("tools_withheld", "Changed tools that a pin withholds until they are accepted.", |server| {
        server.withheld.len() as u64
    }),
    ("breakers_open", "Upstreams whose breaker is not closed.", |server| {
        (server.breaker != "closed" && !server.awaits_user).into()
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
