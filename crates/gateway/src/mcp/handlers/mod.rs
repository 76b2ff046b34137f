//! One handler for each MCP method, and the dispatch between them.

mod lists;
mod modern_call;
mod observe;
mod relay;
mod roots;
mod run_code;
mod subscriptions;
mod tasks;
mod translate;
mod unlisted;

use futures_util::FutureExt;
use mcpool::internal::calls::ListKind;
use mcpool::{Failure, FailureKind};
use mcpool_wire::json::Object;
use mcpool_wire::{Era, Key, LogLevel, Method, RpcError, code};

use super::context::RequestContext;
use super::modern;
use super::response::{Outcome, PendingRequest, RequestError, Response};

/// Handles a request, and turns any error into its response.
pub(super) async fn respond(context: RequestContext<'_>) -> Response {
    context.offload_if_large(context.request.bytes().len()).await;
    let work = std::pin::pin!(async {
        match context.request.method() {
            _ if context.access.agent.has_local_client() => {
                roots::with_roots(context).boxed().await
            }
            Method::CallTool => relay::relay_named(context, ListKind::Tools).await,
            // Boxed, so that the rarer methods do not make every call's future large.
            _ => Box::pin(dispatch(context)).await,
        }
    });
    let outcome =
        context.access.until_revoked(work).await.unwrap_or_else(|revoked| Err(revoked.into()));
    let outcome = match outcome {
        Err(RequestError::Failed(failure)) if failure.kind() == FailureKind::NeedsLogin => {
            let linked = context.mcp.login_links.with_link(&context.access.agent, failure);
            Err(linked.boxed().await.into())
        }
        outcome => outcome,
    };
    let held = outcome.and_then(|response| {
        let frame = context.mcp.reply_budget.hold(response.frame).ok_or_else(over_budget)?;
        Ok(Response { frame, ..response })
    });
    held.unwrap_or_else(|error| match error {
        RequestError::Rpc(error) => Response::error(&error, context.request.id()),
        RequestError::Failed(failure) => {
            PendingRequest::of(context.request, context.client.era).failed(&failure)
        }
    })
}

fn over_budget() -> Failure {
    let message = "The call ran, but large messages that clients have not read have used up \
                   limits.buffered_bytes.";
    Failure::new(FailureKind::TooLarge, message)
}

/// Handles a request of any method.
async fn dispatch(context: RequestContext<'_>) -> Outcome {
    let is_modern = context.client.era == Era::Modern;
    match (context.request.method(), context.initialized) {
        (Method::CallTool, _) => relay::relay_named(context, ListKind::Tools).await,
        (Method::ListTools, _) => lists::list(context, ListKind::Tools).await,
        (Method::ListPrompts, _) => lists::list(context, ListKind::Prompts).await,
        (Method::ListResources, _) => lists::list(context, ListKind::Resources).await,
        (Method::ListTemplates, _) => lists::list(context, ListKind::Templates).await,
        (Method::GetPrompt, _) => relay::relay_named(context, ListKind::Prompts).await,
        (Method::ReadResource, _) => relay::read_resource(context).await,
        (Method::Complete, _) => relay::complete(context).await,
        (Method::GetTask | Method::CancelTask, _) | (Method::TaskResult, Some(_)) => {
            tasks::relay_task(context).await
        }
        (Method::UpdateTask, _) if is_modern => tasks::relay_task(context).await,
        (Method::ListTasks, Some(_)) => tasks::list_tasks(context).await,
        (Method::Discover, _) if is_modern => lists::discover(context).await,
        (Method::Listen, _) if is_modern => subscriptions::listen(context).await,
        (Method::Initialize, Some(initialized)) => lists::initialize(context, initialized).await,
        (Method::Ping, _) if !is_modern => Ok(context.result(Object::new())),
        (Method::Subscribe, Some(initialized)) => {
            subscriptions::subscribe(context, &initialized.watch, &context.required(Key::Uri)?)
                .await?;
            Ok(context.result(Object::new()))
        }
        (Method::Unsubscribe, Some(initialized)) => {
            initialized.watch.unsubscribe(&context.required(Key::Uri)?);
            Ok(context.result(Object::new()))
        }
        (Method::SetLevel, Some(initialized)) => {
            let level = LogLevel::of(context.request).ok_or_else(modern::unknown_level)?;
            *initialized.legacy_client.log_level.lock() = Some(level);
            initialized.watch.set_log_level(level).await;
            Ok(context.result(Object::new()))
        }
        _ => Err(RpcError::new(
            code::METHOD_NOT_FOUND,
            format!("Method not found in the {} era.", context.client.era.name()),
        )
        .into()),
    }
}
