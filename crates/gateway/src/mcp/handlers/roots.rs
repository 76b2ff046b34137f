//! Asks an editor for its roots before a request goes to a server that wants them.

use mcpool_wire::json::{self, Object};
use mcpool_wire::{Key, Message, Method, RpcError};

use super::dispatch;
use crate::mcp::context::RequestContext;
use crate::mcp::questions::input_requests;
use crate::mcp::response::Outcome;

/// The key of mcpool's own question among a modern client's `inputRequests`.
const QUESTION_KEY: &str = "mcpool-roots";

/// Handles a local client's request once the client's roots are known.
pub(super) async fn with_roots(context: RequestContext<'_>) -> Outcome {
    let (agent, request) = (&context.access.agent, context.request);
    let is_relayed =
        matches!(request.method(), Method::CallTool | Method::GetPrompt | Method::ReadResource);
    let responses = request.get(Key::InputResponses);
    let is_retry = responses.or(request.get(Key::RequestState)).is_some();
    let mut first_try = None;
    if is_relayed && !is_retry {
        agent.leave_others_roots();
    }
    match (
        context.session.zip(context.initialized),
        responses.and_then(|it| json::get(it, QUESTION_KEY)),
    ) {
        _ if !is_relayed => {}
        (Some((session, _)), _) => session.confirm_roots().await,
        (None, Some(answer)) => {
            agent.set_roots(Some(answer)).await;
            let frame = request.edit().remove(Key::InputResponses).finish();
            first_try = Some(Message::from_frame(frame).map_err(RpcError::from)?);
        }
        (None, None) if !is_retry && context.client.declares(&["roots"]) && agent.needs_roots() => {
            let question = (QUESTION_KEY.to_owned(), Method::ListRoots, &b"{}"[..]);
            let result = Object::new()
                .text("resultType", "input_required")
                .raw("inputRequests", input_requests([question].into_iter()));
            return Ok(mcpool_wire::result(request.id(), &result.finish()).into());
        }
        (None, None) => {}
    }
    dispatch(RequestContext { request: first_try.as_ref().unwrap_or(request), ..context }).await
}
