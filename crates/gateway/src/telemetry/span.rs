//! One call as a span in its caller's trace. Spans never hold arguments, results or URIs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use mcpool_wire::{Key, Message, Method, json};
use serde_json::{Value, json};

use super::CallOutcome;
use super::otlp::{Exporter, attributes};

const KIND_SERVER: u8 = 2;
const STATUS_ERROR: u8 = 2;
/// The longest name kept in a span. A name that is not in the catalog comes from the caller, and
/// may have any length.
const NAME_CHARS: usize = 128;
/// The longest `tracestate` kept, which is what W3C Trace Context requires a service to carry.
const STATE_BYTES: usize = 512;

/// Describes a call for metrics and traces.
pub(crate) struct CallInfo<'a> {
    pub agent: &'a str,
    pub server: &'a str,
    /// The server's own name for the tool or prompt.
    pub name: &'a str,
    pub request: &'a Message,
    pub headers: Option<&'a HeaderMap>,
}

impl CallInfo<'_> {
    /// The caller's trace context and `tracestate`: from `_meta`, or else from the HTTP headers.
    fn caller(&self) -> Option<(TraceContext, Option<String>)> {
        let meta = self.request.get(Key::Meta).unwrap_or_default();
        let in_meta = |key: &str| json::get_text(meta, key).map(String::from);
        let in_headers = |key: &str| Some(self.headers?.get(key)?.to_str().ok()?.to_owned());
        let read = |field: &dyn Fn(&str) -> Option<String>| {
            let state = field("tracestate").filter(|state| state.len() <= STATE_BYTES);
            Some((TraceContext::parse(&field("traceparent")?)?, state))
        };
        read(&in_meta).or_else(|| read(&in_headers))
    }
}

/// A parsed W3C `traceparent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TraceContext {
    pub trace: u128,
    pub span: u64,
    pub is_sampled: bool,
}

impl TraceContext {
    pub fn parse(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.split('-');
        let mut hex = |digits| {
            let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let field = fields.next().filter(|it| it.len() == digits && it.bytes().all(is_hex))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        // Only a later version may have more fields.
        let is_whole = version != 0xff && (version > 0 || fields.next().is_none());
        let context = Self { trace, span: span.try_into().ok()?, is_sampled: flags & 1 == 1 };
        (is_whole && trace != 0 && span != 0).then_some(context)
    }
}

/// The span of a call in flight.
pub(super) struct Span {
    exporter: Arc<Exporter>,
    trace: u128,
    id: u64,
    parent: Option<u64>,
    state: Option<String>,
    started: SystemTime,
    method: Method,
    agent: String,
    server: String,
    name: String,
}

impl Span {
    /// Starts a span if the call is sampled. The caller's decision counts first, then the
    /// configured ratio.
    pub fn begin(exporter: &Arc<Exporter>, call: &CallInfo<'_>) -> Option<Box<Self>> {
        let (parent, state) = call.caller().unzip();
        let is_sampled = parent.map_or_else(|| exporter.samples(), |parent| parent.is_sampled);
        is_sampled.then(|| {
            Box::new(Self {
                exporter: exporter.clone(),
                trace: parent.map_or_else(|| fastrand::u128(1..), |parent| parent.trace),
                id: fastrand::u64(1..),
                parent: parent.map(|parent| parent.span),
                state: state.flatten(),
                started: SystemTime::now(),
                method: call.request.method(),
                agent: call.agent.to_owned(),
                server: call.server.to_owned(),
                name: call.name.chars().take(NAME_CHARS).collect(),
            })
        })
    }

    pub fn traceparent(&self) -> String {
        format!("00-{:032x}-{:016x}-01", self.trace, self.id)
    }

    pub fn end(self, outcome: CallOutcome, duration: Duration) {
        self.exporter.push(self.to_json(outcome, duration).to_string());
    }

    /// Encodes the span for OTLP, with the names of OpenTelemetry's conventions for MCP.
    fn to_json(&self, outcome: CallOutcome, duration: Duration) -> Value {
        let method = self.method.name();
        let named = match self.method {
            Method::CallTool => Some(("gen_ai.tool.name", &*self.name)),
            Method::GetPrompt => Some(("gen_ai.prompt.name", &*self.name)),
            _ => None,
        };
        let error = (outcome != CallOutcome::Ok)
            .then(|| ("error.type", CallOutcome::NAMES[outcome as usize]));
        let own = [
            ("mcp.method.name", method),
            ("mcpool.agent", &self.agent),
            ("mcpool.server", &self.server),
        ];
        let start = self.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        json!({
            "traceId": format!("{:032x}", self.trace),
            "spanId": format!("{:016x}", self.id),
            "parentSpanId": self.parent.map(|id| format!("{id:016x}")).unwrap_or_default(),
            "traceState": self.state.as_deref().unwrap_or_default(),
            "name": named.map_or(method.to_owned(), |(_, name)| format!("{method} {name}")),
            "kind": KIND_SERVER,
            "startTimeUnixNano": start.as_nanos().to_string(),
            "endTimeUnixNano": (start + duration).as_nanos().to_string(),
            "attributes": attributes(own.into_iter().chain(named).chain(error)),
            "status": {"code": if error.is_some() { STATUS_ERROR } else { 0 }},
        })
    }
}
