//! Relays a modern client's call, which may pause for questions and continue in a later request.
//!
//! A modern server asks by returning a result, so only its `requestState` needs protecting. A
//! legacy server asks in the middle of a live call, which is paused until the client answers.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mcpool::internal::calls::{Caller, Offloadable, Reply, Route};
use mcpool::{Failure, FailureKind};
use mcpool_policy::internal::CallDigest;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Key, Message, Method, RpcError, code};
use tokio_util::task::AbortOnDropHandle;

use super::tasks::final_response;
use super::translate::translate;
use crate::cluster::Cluster;
use crate::mcp::context::RequestContext;
use crate::mcp::questions::{
    Attachment, PausedCall, QuestionBridge, RequestState, RunningCall, input_requests,
};
use crate::mcp::response::{Outcome, Response};

/// Starts a call, or continues the one that the request's `requestState` stands for.
pub(super) async fn relay_modern(context: RequestContext<'_>, route: &Route) -> Outcome {
    let mut rewritten = None;
    if context.request.get(Key::RequestState).is_some() {
        prepare_digest(context).await;
        match context
            .mcp
            .request_states
            .redeem(&context.required(Key::RequestState)?, &call_digest(context, Some(route)))?
        {
            RequestState::Paused(call) => return resume(context, Some(route), call).await,
            RequestState::Relayed(state) => {
                let request = context.request.edit().set(Key::RequestState, &state).finish();
                rewritten = Some(Message::from_frame(request).map_err(RpcError::from)?);
            }
        }
    }
    let request = rewritten.as_ref().unwrap_or(context.request);
    // A client without capabilities is never asked a question, so its call is never paused.
    if context.client.capabilities.as_ref() == b"{}" {
        return finish_call(context, route, &route.send(request, &context).await?).await;
    }
    let bridge = bridge(context);
    let (own_route, request, caller) = (route.clone(), request.clone(), bridge.clone());
    run_until_question(
        context,
        Some(route),
        bridge,
        RunningCall::Inline(Box::pin(async move { own_route.send(&request, &*caller).await })),
    )
    .await
}

/// Starts a script, or continues the one that the request's `requestState` stands for. Whichever era
/// its servers speak, a script is paused for their questions, and so never starts again.
pub(super) async fn run_script(
    context: RequestContext<'_>,
    start: impl FnOnce(Arc<dyn Caller>) -> BoxFuture<'static, Result<Reply, Failure>>,
) -> Outcome {
    if context.request.get(Key::RequestState).is_none() {
        let bridge = bridge(context);
        let running = RunningCall::Inline(start(bridge.clone()));
        return run_until_question(context, None, bridge, running).await;
    }
    prepare_digest(context).await;
    let state = context.required(Key::RequestState)?;
    match context.mcp.request_states.redeem(&state, &call_digest(context, None)) {
        Ok(RequestState::Paused(script)) => resume(context, None, script).await,
        _ => Err(RpcError::invalid_params(
            "The requestState stands for no script that waits. Calls of the script may have run; \
             check before you run it again.",
        )
        .into()),
    }
}

fn bridge(context: RequestContext<'_>) -> Arc<QuestionBridge> {
    let input_closed = context.session.map(|session| session.input_closed.clone());
    QuestionBridge::new(context.client.clone(), attachment(context), input_closed)
}

/// Gives a paused call the request's answers, and waits for it again.
async fn resume(context: RequestContext<'_>, route: Option<&Route>, call: PausedCall) -> Outcome {
    let PausedCall { bridge, running, _permit: permit } = call;
    drop(permit);
    bridge.attach(Some(attachment(context)));
    bridge.answer(context.request.get(Key::InputResponses).unwrap_or(b"{}"));
    run_until_question(context, route, bridge, running).await
}

/// Waits for the call's result. If a question comes first, pauses the call and answers with
/// `input_required`. A script has no `route`.
async fn run_until_question(
    context: RequestContext<'_>,
    route: Option<&Route>,
    bridge: Arc<QuestionBridge>,
    mut running: RunningCall,
) -> Outcome {
    let questions = tokio::select! {
        biased;
        result = running.end() => {
            let reply = result?;
            // A paused call ran in a task of its own, and so has not moved this request.
            context.offload_if_large(reply.message.bytes().len()).await;
            return match route {
                Some(route) => finish_call(context, route, &reply).await,
                None => Ok(translate(context, &reply, &[])),
            };
        }
        questions = bridge.questions() => questions,
    };
    let limit = context.mcp.limits.parked_calls;
    let permit = context.access.principal.paused.try_acquire(limit).ok_or_else(|| {
        let message = format!(
            "The call asked a question and was cancelled, as {limit} calls already await this \
             caller's answers (limits.parked_calls)."
        );
        Failure::new(FailureKind::RateLimited, message)
    })?;
    bridge.attach(None);
    let running = match running {
        RunningCall::Inline(call) => {
            let access = context.access.clone();
            let call = async move { access.until_revoked(call).await? };
            let task = tokio::spawn(Offloadable::new(Box::pin(call)));
            RunningCall::Spawned(AbortOnDropHandle::new(task))
        }
        spawned => spawned,
    };
    let paused = RequestState::Paused(PausedCall { bridge, running, _permit: permit });
    prepare_digest(context).await;
    let state = issue(context, paused, route)?;
    Ok(input_required(context, &questions, Some(&state)))
}

/// Turns the server's reply into the response, wrapping any `requestState` in mcpool's own.
async fn finish_call(context: RequestContext<'_>, route: &Route, reply: &Reply) -> Outcome {
    if reply.message.error_code() == Some(code::URL_ELICITATION_REQUIRED) {
        return require_url_visits(context, reply);
    }
    let state = reply
        .message
        .get(Key::RequestState)
        .filter(|_| reply.message.has_result_type("input_required"));
    let Some(state) = state else { return Ok(final_response(context, route, reply).await) };
    prepare_digest(context).await;
    let own_state = issue(context, RequestState::Relayed(state.to_vec()), Some(route))?;
    Ok(translate(context, reply, &[(Key::RequestState, &json::quote(&own_state))]))
}

/// Translates a legacy server's "URL elicitation required" error into `input_required`. The
/// client's retry is a new call.
fn require_url_visits(context: RequestContext<'_>, reply: &Reply) -> Outcome {
    let required = reply
        .message
        .get(Key::Data)
        .and_then(|data| json::get(data, "elicitations"))
        .unwrap_or_default();
    let was_declined = json::members(context.request.get(Key::InputResponses).unwrap_or_default())
        .any(|(_, response)| json::get_text(response, "action").as_deref() != Some("accept"));
    if was_declined || json::elements(required).next().is_none() {
        return Ok(translate(context, reply, &[]));
    }
    if !context.client.declares(&["elicitation", "url"]) {
        let missing = RpcError::new(
            code::MISSING_CAPABILITY,
            "The server needs the user to visit a URL, which this client did not declare.",
        );
        return Err(missing
            .with_data(Object::new().raw("requiredCapabilities", r#"{"elicitation":{"url":{}}}"#))
            .into());
    }
    let visits = json::elements(required)
        .zip(1..)
        .map(|(params, number)| (format!("url{number}"), Method::Elicit, params));
    Ok(input_required(context, &input_requests(visits), None))
}

fn input_required(context: RequestContext<'_>, requests: &[u8], state: Option<&str>) -> Response {
    let result = Object::new().text("resultType", "input_required").raw("inputRequests", requests);
    mcpool_wire::result(
        context.request.id(),
        &result.maybe("requestState", state.map(json::quote)).finish(),
    )
    .into()
}

/// Whether the request's `requestState` was issued for a call along this route.
pub(super) fn has_request_state_for(context: RequestContext<'_>, route: &Route) -> bool {
    context.request.text(Key::RequestState).is_some_and(|state| {
        context.mcp.request_states.is_for(&state, &call_digest(context, Some(route)))
    })
}

fn issue(
    context: RequestContext<'_>,
    content: RequestState,
    route: Option<&Route>,
) -> Result<String, RpcError> {
    let node_token = context.mcp.cluster.get().and_then(Cluster::node_token);
    context.mcp.request_states.issue(
        content,
        &call_digest(context, route),
        route.map_or(context.mcp.limits.code_timeout, Route::question_timeout),
        node_token.as_deref(),
    )
}

fn attachment(context: RequestContext<'_>) -> Attachment {
    Attachment { queue: context.queue.clone(), token: context.request.share(Key::ProgressToken) }
}

/// Leaves the thread that relays if [`call_digest`] may take long. It reads the arguments once for
/// each level of their nesting.
pub(super) async fn prepare_digest(context: RequestContext<'_>) {
    let bytes = context.request.get(Key::Arguments).map_or(0, <[u8]>::len);
    context.offload_if_large(bytes.saturating_mul(context.mcp.limits.json_depth)).await;
}

/// Identifies the call by its caller, target and arguments, so that a `requestState` fits no other.
fn call_digest(context: RequestContext<'_>, route: Option<&Route>) -> CallDigest {
    let (agent, session) =
        (&context.access.agent, context.access.agent.session().unwrap_or_default());
    let names = [
        &*context.access.principal.id,
        agent.name(),
        session,
        context.request.method().name(),
        route.map_or("", Route::server),
        route.map_or("", Route::name),
    ];
    CallDigest::new(&names, context.request.get(Key::Arguments).unwrap_or(b"{}"))
}
