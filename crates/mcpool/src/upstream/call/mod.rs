//! A call from start to end.
//!
//! A call first gets a `permit` on the primary or on one of the `replicas`. `retry` then gets it
//! one reply, in one `attempt` or more. If a modern server replies with questions, `rounds` deals
//! with them, and the call may be sent again with the answers.

mod attempt;
mod permit;
mod replicas;
mod retry;
mod rounds;

use std::sync::Arc;

use mcpool_wire::{Era, Message, Method};

use self::permit::CallPermit;
pub(super) use self::replicas::Replicas;
use self::retry::send_with_retries;
use self::rounds::{Round, next_round};
use super::instance::Instance;
use super::listing::ListedItem;
use crate::base::error::{Failure, FailureKind};
use crate::caller::Caller;

/// The most times that a modern server may come back with more questions.
const MAX_ROUNDS: u32 = 10;

/// A client's request, and where it is going.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub request: &'a Message,
    /// The server's name, as the caller knows it.
    pub server: &'a str,
    /// The server's own name, URI or task id for what the request names.
    pub name: Option<&'a str>,
    /// The tool's definition, as the caller saw it.
    pub tool: Option<&'a Arc<ListedItem>>,
    pub caller: &'a dyn Caller,
}

/// A server's reply, as it wrote it.
#[derive(Debug)]
pub struct Reply {
    /// A result or an error.
    pub message: Message,
    /// The era that the message is written in.
    pub era: Era,
}

/// Runs a call on the primary or a replica, through all its rounds of questions.
pub(super) async fn run(
    primary: &Arc<Instance>,
    replicas: &Replicas,
    call: Call<'_>,
) -> Result<Reply, Failure> {
    let may_ask = matches!(
        call.request.method(),
        Method::CallTool | Method::GetPrompt | Method::ReadResource
    );
    let is_interactive = may_ask && call.name.is_some_and(|it| primary.interactive.contains(it));
    let permit = CallPermit::acquire(primary, replicas, call.server, is_interactive).await?;
    let instance = permit.instance();
    let mut continuation = None;
    for round in 0..=MAX_ROUNDS {
        let reply = send_with_retries(call, &permit, continuation.as_ref()).await?;
        if reply.era == Era::Legacy || !reply.message.has_result_type("input_required") {
            return Ok(reply);
        }
        // Nobody should be asked for an answer that will not be used.
        if round == MAX_ROUNDS {
            break;
        }
        match Box::pin(next_round(&instance.server, &instance.questions, call, reply.message))
            .await?
        {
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
