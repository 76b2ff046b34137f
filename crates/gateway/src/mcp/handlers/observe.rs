//! Metrics and tracing for a request on its way to a server.

use mcpool::internal::calls::Route;
use mcpool_wire::{Key, Message, json};

use crate::mcp::context::RequestContext;
use crate::mcp::response::{Outcome, RequestError};
use crate::telemetry::{CallInfo, CallOutcome, Observation};

/// Starts measuring the request. If it is traced, also returns a copy to send instead, which names
/// mcpool's span as its parent.
pub(super) fn observe(
    context: RequestContext<'_>,
    route: &Route,
) -> (Observation, Option<Box<Message>>) {
    let observation = context.mcp.telemetry.observe(&CallInfo {
        agent: context.access.agent.name(),
        server: route.server(),
        name: route.name(),
        request: context.request,
        headers: context.headers,
    });
    let traced = observation.traceparent().and_then(|traceparent| {
        let meta = Some(context.request.get(Key::Meta).unwrap_or(b"{}"))
            .filter(|meta| json::is_object(meta))?;
        let meta = json::with(meta, "traceparent", Some(&json::quote(&traceparent)));
        Message::from_frame(context.request.edit().set(Key::Meta, &meta).finish()).ok()
    });
    (observation, traced.map(Box::new))
}

pub(super) fn call_outcome(outcome: &Outcome) -> CallOutcome {
    match outcome {
        Ok(response) if response.is_tool_error => CallOutcome::ToolError,
        Ok(response) if response.error_code.is_none() => CallOutcome::Ok,
        Err(RequestError::Failed(failure)) => failure.kind().into(),
        _ => CallOutcome::ProtocolError,
    }
}
