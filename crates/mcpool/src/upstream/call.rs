//! A call from start to end: its turn, its rounds of questions, and when it may be sent again.

use std::sync::Arc;

use mcpool_wire::{Era, Key, Message, Method, code, json};
use tokio::time::{Instant, sleep_until};

use super::connection::Connection;
use super::exchange::Exchange;
use super::listing::{ListKind, ListedItem};
use super::questions::{Continuation, Round};
use super::turns::Turn;
use super::{Core, Upstream};
use crate::base::error::{Failure, FailureKind};
use crate::caller::Caller;
use crate::config::Trust;
use crate::net::{Cause, Delivery, Fault};

/// The most times that a modern server may come back with more questions.
const MAX_ROUNDS: u32 = 10;
/// The most times that a request which never left is tried again.
const MAX_UNSENT: u32 = 3;

/// A client's request, and where it is going.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub request: &'a Message,
    /// The server's name, as the caller knows it.
    pub server: &'a str,
    /// The server's own name, URI or task id for what the request names.
    pub name: Option<&'a str>,
    pub tool: Option<&'a Arc<ListedItem>>,
    pub caller: &'a dyn Caller,
}

/// A server's reply, as it wrote it.
#[derive(Debug)]
pub struct Reply {
    /// A result or an error.
    pub message: Message,
    /// The era that it is written in.
    pub era: Era,
}

impl Upstream {
    pub async fn call(&self, call: Call<'_>) -> Result<Reply, Failure> {
        let asks = matches!(
            call.request.method(),
            Method::CallTool | Method::GetPrompt | Method::ReadResource
        );
        let turn = self.turn(call.server, call.name.filter(|_| asks)).await?;
        let mut continuation = None;
        for round in 0..=MAX_ROUNDS {
            let reply = turn.core.deliver(call, &turn, continuation.as_ref()).await?;
            if reply.era == Era::Legacy || !reply.message.has_result_type("input_required") {
                return Ok(reply);
            }
            // Nobody should be asked for an answer that will not be used.
            if round == MAX_ROUNDS {
                break;
            }
            match Box::pin(turn.core.next_round(call, reply.message)).await? {
                Round::Return(message) => return Ok(Reply { message, era: Era::Modern }),
                Round::Continue(next) => continuation = Some(next),
            }
        }
        let message = format!(
            "The server {:?} was still asking questions after {MAX_ROUNDS} rounds, so the call was given up.",
            call.server
        );
        Err(Failure::new(FailureKind::Unavailable, message))
    }
}

impl Core {
    /// Gets one reply, sending the request at most once unless a second time is known to be safe.
    async fn deliver(
        self: &Arc<Self>,
        call: Call<'_>,
        turn: &Turn,
        continuation: Option<&Continuation>,
    ) -> Result<Reply, Failure> {
        let (mut unsent, mut may_repair, mut may_repeat) = (0, true, true);
        loop {
            let admitted = self.admit(call.server).await?;
            let connection = &*admitted.connection;
            if turn.is_exclusive || call.caller.client().log_level.is_some() {
                Box::pin(connection.prepare_for(call, turn.is_exclusive)).await;
            }
            // A server that slept may have come back with another definition.
            let tool = self.current_tool(call)?;
            let call = Call { tool: tool.as_ref().or(call.tool), ..call };
            let sent_at = Instant::now();
            let exchange = Exchange {
                core: self,
                connection,
                call,
                continuation,
                is_exclusive: turn.is_exclusive,
            };
            let fault = match exchange.run(sent_at).await {
                Ok(reply) => match reply.error_code().filter(|_| may_repair) {
                    Some(code::UNSUPPORTED_VERSION) if lists_revisions(&reply) => {
                        Cause::RevisionChanged.rejected()
                    }
                    Some(code::HEADER_MISMATCH)
                        if connection.era() == Era::Modern && connection.link.pipe().is_none() =>
                    {
                        may_repair = false;
                        Box::pin(self.relist(connection, ListKind::Tools.bit())).await;
                        continue;
                    }
                    _ => {
                        self.served(connection);
                        return Ok(Reply { message: reply, era: connection.era() });
                    }
                },
                Err(fault) => fault,
            };
            self.call_failed(connection, &fault, sent_at);
            let is_safe = self.is_safe_to_repeat(call);
            let tries_again = match (fault.delivery, &fault.cause) {
                (
                    _,
                    Cause::Timeout(_)
                    | Cause::Malformed(_)
                    | Cause::OverBudget
                    | Cause::NeedsLogin(_),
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
                return Err(self.failure(call.server, &fault, is_safe));
            }
        }
    }

    /// The tool's definition now, if it differs from the one that the caller saw.
    /// Every call of a tool comes through here, so this is where a pin stops it.
    fn current_tool(&self, call: Call<'_>) -> Result<Option<Arc<ListedItem>>, Failure> {
        let name = call.name.filter(|_| call.request.method() == Method::CallTool);
        let state = self.state.lock();
        let Some((name, listing)) = name.zip(state.listing.as_ref()) else { return Ok(None) };
        listing.check_pin(call.server, name)?;
        let is_new = |now: &&Arc<ListedItem>| call.tool.is_none_or(|seen| !Arc::ptr_eq(seen, now));
        Ok(listing.list(ListKind::Tools).find(name).filter(is_new).cloned())
    }

    fn is_safe_to_repeat(&self, call: Call<'_>) -> bool {
        match call.request.method() {
            Method::CallTool => {
                let says_so = call.tool.is_some_and(|tool| tool.read_only || tool.idempotent);
                (says_so && self.config.trust == Trust::Full)
                    || call.name.is_some_and(|name| self.config.idempotent.matches(name))
            }
            Method::ReadResource
            | Method::GetPrompt
            | Method::Complete
            | Method::GetTask
            | Method::TaskResult => true,
            _ => false,
        }
    }

    fn failure(&self, server: &str, fault: &Fault, is_safe: bool) -> Failure {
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
                self.sanitize(&fault.cause)
            ),
        )
        .about(server);
        match (kind, &fault.cause) {
            (_, Cause::RateLimited(Some(wait))) => failure.with_retry_after(*wait),
            (FailureKind::Unavailable, _) => {
                failure.with_retry_after(std::time::Duration::from_secs(1))
            }
            _ => failure,
        }
    }
}

/// A legacy server may use the same code for an error of its own, after the call has run.
fn lists_revisions(error: &Message) -> bool {
    error.get(Key::Data).is_some_and(|data| json::get(data, "supported").is_some())
}

impl Connection {
    async fn prepare_for(&self, call: Call<'_>, is_exclusive: bool) {
        let client = call.caller.client();
        if let Some(level) = client.log_level {
            self.lower_log_level(level).await;
        }
        let unsettled =
            is_exclusive.then(|| self.table.lock().unsettled_until(client.id, Instant::now()));
        if let Some(until) = unsettled.flatten() {
            sleep_until(until).await;
        }
    }
}
