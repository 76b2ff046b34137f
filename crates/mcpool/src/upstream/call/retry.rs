//! Decides when a call may be sent again. A call never runs twice by accident.

use std::sync::atomic::Ordering;
use std::time::Duration;

use mcpool_wire::{Key, Message, Method, code, json};
use tokio::time::Instant;

use super::attempt::Attempt;
use super::permit::CallPermit;
use super::rounds::Continuation;
use super::{Call, Reply, TaskHandle};
use crate::base::error::{Failure, FailureKind};
use crate::config::{ServerConfig, Trust};
use crate::net::{Cause, Delivery, Fault};
use crate::upstream::connection::Connection;
use crate::upstream::listing::ListKind;
use crate::upstream::server_info::ServerInfo;

/// The most times that a request which was never sent is tried again.
const MAX_UNSENT: u32 = 3;

/// Gets one reply. A request that was not sent is retried. A rejected request is retried once, if
/// the cause can be repaired. A request that may have run is retried once, only if that is safe.
pub(super) async fn send_with_retries(
    call: Call<'_>,
    permit: &CallPermit,
    continuation: Option<&Continuation>,
) -> Result<Reply, Failure> {
    let (instance, is_exclusive) = (permit.instance(), permit.is_exclusive());
    let (config, lifecycle) = (&*instance.server.config, &*instance.lifecycle);
    let (mut unsent, mut may_repair, mut may_repeat) = (0, true, true);
    loop {
        let admitted = lifecycle.admit(call.server).await?;
        let connection = &*admitted.connection;
        let needs_preparing = is_exclusive || call.caller.client().log_level.is_some();
        if needs_preparing && !Box::pin(prepare(connection, call, permit)).await {
            continue;
        }
        // This is after every wait for a permit or a connection. A continuation is of a call that
        // has begun, and so must not start again.
        if continuation.is_none() && call.is_outdated.load(Ordering::Acquire) {
            return Err(Failure::outdated());
        }
        // Every call of a tool comes through here, so this is where a pin stops it. A server that
        // slept may also have come back with another definition of the tool.
        let tool = match call.name.filter(|_| call.request.method() == Method::CallTool) {
            Some(name) => instance.lists.screener().check_tool(call.server, name, call.tool)?,
            None => None,
        };
        let call = Call { tool: tool.as_ref().or(call.tool), ..call };
        let sent_at = Instant::now();
        let limits = &instance.questions;
        let attempt = Attempt { config, limits, connection, call, continuation, is_exclusive };
        let outcome = match call.task {
            None => attempt.run(sent_at).await,
            Some(task) => Box::pin(task.run(&attempt, sent_at)).await,
        };
        let fault = match outcome {
            Ok(reply) => match reply.error_code().filter(|_| may_repair) {
                Some(code::UNSUPPORTED_VERSION) if lists_revisions(&reply) => {
                    Cause::RevisionChanged.rejected()
                }
                Some(code::HEADER_MISMATCH) if connection.mirrors_headers() => {
                    may_repair = false;
                    instance.lists.refresh(connection, ListKind::Tools.bit()).await;
                    continue;
                }
                // The error may be a tool's own, or have come after the tool ran.
                _ if connection.may_report_lost_session(&reply)
                    && Box::pin(connection.has_lost_session()).await =>
                {
                    Cause::SessionExpired.unknown()
                }
                _ => {
                    lifecycle.call_succeeded(connection);
                    let task =
                        TaskHandle::announced_by(&reply, call, instance, &admitted.connection);
                    return Ok(Reply { message: reply, era: connection.era(), task });
                }
            },
            Err(fault) => fault,
        };
        lifecycle.call_failed(connection, &fault, sent_at);
        let is_safe = is_safe_to_repeat(config, call);
        let tries_again = match (fault.delivery, &fault.cause) {
            (
                _,
                Cause::Timeout(_) | Cause::Malformed(_) | Cause::OverBudget | Cause::NeedsLogin(_),
            ) => false,
            (Delivery::NotSent, _) => {
                unsent += 1;
                unsent <= MAX_UNSENT
            }
            (
                Delivery::Rejected,
                Cause::SessionExpired | Cause::RevisionChanged | Cause::Unauthorized(401),
            ) => std::mem::take(&mut may_repair),
            (Delivery::Rejected, _) => false,
            (Delivery::Unknown, _) => is_safe && std::mem::take(&mut may_repeat),
        };
        if !tries_again {
            return Err(to_failure(&instance.server, call.server, &fault, is_safe));
        }
    }
}

/// Whether running the call twice does no harm, according to its method, the operator or a trusted
/// server.
fn is_safe_to_repeat(config: &ServerConfig, call: Call<'_>) -> bool {
    match call.request.method() {
        Method::CallTool => {
            let says_so = call.tool.is_some_and(|tool| tool.read_only || tool.idempotent);
            (says_so && config.trust == Trust::Full)
                || call.name.is_some_and(|name| config.idempotent.matches(name))
        }
        Method::ReadResource
        | Method::GetPrompt
        | Method::Complete
        | Method::GetTask
        | Method::TaskResult => true,
        _ => false,
    }
}

/// Describes a fault to the caller, and says whether the call may have run.
fn to_failure(info: &ServerInfo, server: &str, fault: &Fault, is_safe: bool) -> Failure {
    let kind = match &fault.cause {
        Cause::Timeout(_) => FailureKind::Timeout,
        Cause::Malformed(error) if error.is_limit() => FailureKind::TooLarge,
        Cause::OverBudget | Cause::Status { status: 413, .. } => FailureKind::TooLarge,
        Cause::Unauthorized(_) | Cause::NeedsLogin(_) => FailureKind::NeedsLogin,
        Cause::RateLimited(_) => FailureKind::RateLimited,
        _ if fault.delivery == Delivery::Unknown && !is_safe => FailureKind::OutcomeUnknown,
        _ => FailureKind::Unavailable,
    };
    let advice = match fault.delivery {
        Delivery::NotSent | Delivery::Rejected => "The call did not run.",
        Delivery::Unknown if is_safe => "The call is safe to repeat.",
        Delivery::Unknown => {
            "The call may or may not have taken effect; check before repeating it."
        }
    };
    let failure = Failure::new(
        kind,
        format!(
            "The call to the server {server:?} failed: {}. {advice}",
            info.sanitize(&fault.cause)
        ),
    )
    .about(server);
    match (kind, &fault.cause) {
        (_, Cause::RateLimited(Some(wait))) => failure.with_retry_after(*wait),
        (FailureKind::Unavailable, _) => failure.with_retry_after(Duration::from_secs(1)),
        _ => failure,
    }
}

/// Whether an "unsupported version" error lists the supported revisions. Without the list, it may
/// be a legacy server's own error with the same code, sent after the call ran.
fn lists_revisions(error: &Message) -> bool {
    error.get(Key::Data).is_some_and(|data| json::get(data, "supported").is_some())
}

/// Applies the caller's log level. Returns `false` if the connection was retired, to be rid of other
/// clients' cancelled calls that keep questions from this call.
async fn prepare(connection: &Connection, call: Call<'_>, permit: &CallPermit) -> bool {
    let (client, instance) = (call.caller.client(), permit.instance());
    if permit.is_exclusive() && !connection.wait_out_cancellations(client).await {
        tracing::warn!(
            server = instance.server.label,
            "restarting: the server has not answered a cancelled call, which may still ask a question"
        );
        instance.lifecycle.recycle(connection, false);
        return false;
    }
    if let Some(level) = client.log_level {
        connection.lower_log_level(level).await;
    }
    true
}
