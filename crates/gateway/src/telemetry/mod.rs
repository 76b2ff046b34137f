//! Metrics and traces of the requests that go to servers.

mod exposition;
mod history;
mod latency;
mod metrics;
mod otlp;
mod span;
#[cfg(test)]
mod tests;
mod watched;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use mcpool::FailureKind;
use tokio::time::Instant;

pub(crate) use self::exposition::GatewayHealth;
use self::history::History;
pub(crate) use self::history::{ActivityPoint, ServerActivity};
use self::metrics::{Metrics, Series};
use self::otlp::Exporter;
pub use self::otlp::Otlp;
pub(crate) use self::span::CallInfo;
use self::span::Span;
pub(crate) use self::watched::WatchedCall;

/// How a call ended. If mcpool itself failed the call, the outcome is the kind of that failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallOutcome {
    Ok,
    /// The tool reported a failure of its own.
    ToolError,
    /// A JSON-RPC error.
    ProtocolError,
    /// The caller left or cancelled.
    Cancelled,
    Denied,
    Unavailable,
    Timeout,
    OutcomeUnknown,
    NeedsLogin,
    RateLimited,
    TooLarge,
}

impl CallOutcome {
    /// The values of the `outcome` label, in the order of the variants.
    const NAMES: [&str; 11] = [
        "ok",
        "tool_error",
        "protocol_error",
        "cancelled",
        "denied",
        "unavailable",
        "timeout",
        "outcome_unknown",
        "needs_login",
        "rate_limited",
        "too_large",
    ];
}

impl From<FailureKind> for CallOutcome {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Denied => Self::Denied,
            FailureKind::Timeout => Self::Timeout,
            FailureKind::OutcomeUnknown => Self::OutcomeUnknown,
            FailureKind::NeedsLogin => Self::NeedsLogin,
            FailureKind::RateLimited => Self::RateLimited,
            FailureKind::TooLarge => Self::TooLarge,
            _ => Self::Unavailable,
        }
    }
}

/// A gateway's call metrics, their recent history, and its trace exporter if it has one.
pub(crate) struct Telemetry {
    metrics: Metrics,
    history: History,
    exporter: Option<Arc<Exporter>>,
    refused_reloads: AtomicU64,
    /// Whether the config on disk is one that was refused.
    is_config_refused: AtomicBool,
}

impl Telemetry {
    pub fn new(otlp: Option<Otlp>) -> Self {
        Self {
            metrics: Metrics::default(),
            history: History::default(),
            exporter: otlp.map(Exporter::new),
            refused_reloads: 0.into(),
            is_config_refused: false.into(),
        }
    }

    pub fn count_reload(&self, is_refused: bool) {
        self.refused_reloads.fetch_add(is_refused.into(), Relaxed);
        self.is_config_refused.store(is_refused, Relaxed);
    }

    pub fn is_config_refused(&self) -> bool {
        self.is_config_refused.load(Relaxed)
    }

    /// Starts measuring a call.
    pub fn observe(&self, call: &CallInfo<'_>) -> Observation {
        Observation {
            series: self.metrics.series(call.agent, call.server),
            span: self.exporter.as_ref().and_then(|exporter| Span::begin(exporter, call)),
            watched: None,
            started: Instant::now(),
            outcome: CallOutcome::Cancelled,
        }
    }

    /// Sends the spans that are still waiting.
    pub async fn flush(&self) {
        if let Some(exporter) = &self.exporter {
            exporter.flush().await;
        }
    }
}

/// The measurement of a call in flight. It is recorded on drop, so an abandoned call counts too.
pub(crate) struct Observation {
    series: Arc<Series>,
    span: Option<Box<Span>>,
    /// Set to have the call listed among the latest when it ends.
    pub watched: Option<Box<WatchedCall>>,
    started: Instant,
    outcome: CallOutcome,
}

impl Observation {
    /// The W3C `traceparent` to send to the server, if this call is traced.
    pub fn traceparent(&self) -> Option<String> {
        self.span.as_ref().map(|span| span.traceparent())
    }

    pub fn end(mut self, outcome: CallOutcome) {
        self.outcome = outcome;
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let duration = self.started.elapsed();
        self.series.record(self.outcome, duration);
        if let Some(watched) = self.watched.take() {
            watched.end(self.outcome, duration);
        }
        if let Some(span) = self.span.take() {
            span.end(self.outcome, duration);
        }
    }
}
