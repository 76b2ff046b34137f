//! Counting and tracing a request on its way to a server.

use mcpool::internal::Route;
use mcpool_wire::{Key, Message, json};

use super::{Exchange, Outcome, Refusal};
use crate::telemetry::{Ending, Observation, Subject};

impl Exchange<'_> {
    /// Also gives the request to send instead, if it must name mcpool's span as its parent.
    pub(super) fn observe(self, route: &Route) -> (Observation, Option<Box<Message>>) {
        let observation = self.shared.telemetry.observe(&Subject {
            agent: self.access.agent.name(),
            server: route.server(),
            name: route.name(),
            request: self.request,
            headers: self.headers,
        });
        let traced = observation.traceparent().and_then(|traceparent| {
            let meta = Some(self.request.get(Key::Meta).unwrap_or(b"{}"))
                .filter(|meta| json::is_object(meta))?;
            let meta = json::with(meta, "traceparent", Some(&json::quote(&traceparent)));
            Message::from_frame(self.request.edit().set(Key::Meta, &meta).finish()).ok()
        });
        (observation, traced.map(Box::new))
    }
}

pub(super) fn ending(outcome: &Outcome) -> Ending {
    match outcome {
        Ok(response) if response.is_tool_error => Ending::ToolError,
        Ok(response) if response.error_code.is_none() => Ending::Ok,
        Err(Refusal::Failed(failure)) => failure.kind().into(),
        _ => Ending::ProtocolError,
    }
}
