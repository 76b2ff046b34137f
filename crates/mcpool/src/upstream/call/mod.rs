//! A call from start to end.
//!
//! A call first gets a `permit` on the primary or on one of the `replicas`. `retry` then gets it
//! one reply, in one `attempt` or more. If a modern server replies with questions, `rounds` deals
//! with them, and the call may be sent again with the answers. A call may start a `task`, whose
//! later requests go to the same process, and whose questions pass `task_questions`.

mod attempt;
mod permit;
mod replicas;
mod retry;
mod rounds;
mod task;
mod task_questions;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use mcpool_wire::{Era, Key, Kind, Message, Method, WireError, code, json};

use self::permit::CallPermit;
pub(super) use self::replicas::Replicas;
use self::retry::send_with_retries;
use self::rounds::{Round, next_round, unanswerable};
pub use self::task::TaskHandle;
use self::task_questions::{check_answers, screen_questions};
use super::instance::Instance;
use super::listing::ListedItem;
use super::questions::refused;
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
    /// The task that the request is about.
    pub task: Option<&'a TaskHandle>,
    pub caller: &'a dyn Caller,
    /// Set once the config under which the call was checked has been replaced.
    pub is_outdated: &'a AtomicBool,
}

impl Call<'_> {
    /// Whether the request is of a kind during which a server asks questions.
    fn may_ask(&self) -> bool {
        matches!(self.request.method(), Method::CallTool | Method::GetPrompt | Method::ReadResource)
    }
}

/// A server's reply, as it wrote it.
#[derive(Debug)]
pub struct Reply {
    /// A result or an error.
    pub message: Message,
    /// The era that the message is written in.
    pub era: Era,
    /// The task that the message announces.
    pub task: Option<Arc<TaskHandle>>,
}

/// Runs a call on the primary or a replica, through all its rounds of questions.
pub(super) async fn run(
    primary: &Arc<Instance>,
    replicas: &Replicas,
    call: Call<'_>,
) -> Result<Reply, Failure> {
    let permit = match call.task {
        None => {
            let is_interactive =
                call.may_ask() && call.name.is_some_and(|it| primary.interactive.contains(it));
            CallPermit::acquire(primary, Some(replicas), call.server, is_interactive).await?
        }
        Some(task) => match Box::pin(permit_for_task(task, primary, call)).await? {
            Some(permit) => permit,
            None => {
                let message = task::not_found().map_err(unreadable)?;
                return Ok(Reply { message, era: call.caller.client().era, task: None });
            }
        },
    };
    let instance = permit.instance();
    let mut continuation = None;
    for round in 0..=MAX_ROUNDS {
        let reply = send_with_retries(call, &permit, continuation.as_ref()).await?;
        if reply.era == Era::Legacy || !reply.message.has_result_type("input_required") {
            let has_questions =
                reply.message.get(Key::InputRequests).is_some() || asks_for_url(&reply, call);
            return match has_questions {
                true => Box::pin(screen_final_reply(reply, call, &permit)).await,
                false => Ok(reply),
            };
        }
        // Nobody should be asked for an answer that will not be used.
        if round == MAX_ROUNDS {
            break;
        }
        match Box::pin(next_round(&instance.server, &instance.questions, call, reply.message))
            .await?
        {
            Round::Return(message) => return Ok(Reply { message, era: Era::Modern, task: None }),
            Round::Continue(next) => continuation = Some(next),
        }
    }
    let message = format!(
        "The server {:?} was still asking questions after {MAX_ROUNDS} rounds, so the call was given up.",
        call.server
    );
    Err(Failure::new(FailureKind::Unavailable, message))
}

/// Gets a permit on the instance that runs a task. Returns `None` if the task's process is gone.
async fn permit_for_task(
    task: &TaskHandle,
    primary: &Arc<Instance>,
    call: Call<'_>,
) -> Result<Option<CallPermit>, Failure> {
    let Some(instance) = task.instance(primary) else { return Ok(None) };
    check_answers(task, call, &instance).await?;
    CallPermit::acquire(&instance, None, call.server, false).await.map(Some)
}

/// Whether the reply, or the failed task in it, is the error that asks the user to visit a URL.
fn asks_for_url(reply: &Reply, call: Call<'_>) -> bool {
    let task_error_code = || {
        let is_task = call.task.is_some() || reply.task.is_some();
        let error = is_task.then(|| json::get(reply.message.body(), "error"))??;
        json::number(json::get(error, "code")?)
    };
    reply.message.error_code().or_else(task_error_code) == Some(code::URL_ELICITATION_REQUIRED)
}

/// Applies the server's settings to the questions in a reply that starts no round: those of a task,
/// and those that a server puts where its era has none.
async fn screen_final_reply(
    reply: Reply,
    call: Call<'_>,
    permit: &CallPermit,
) -> Result<Reply, Failure> {
    let (server, message) = (&permit.instance().server, &reply.message);
    let refuse = |why: &str| Err(unanswerable(server, call.server, &refused(why)));
    if !server.config.elicitation.enabled && asks_for_url(&reply, call) {
        return refuse("elicitation/create is switched off for this server in mcpool's config.");
    }
    if message.kind() == Kind::Error {
        return Ok(reply);
    }
    let message = match (call.task, &reply.task) {
        (Some(task), _) => screen_questions(task, call, permit, message).await?,
        (None, Some(task)) => match screen_questions(task, call, permit, message).await {
            Ok(screened) => screened,
            // The task runs, so its client needs the id. The first poll reports the refusal.
            Err(_) => Message::from_frame(message.edit().remove(Key::InputRequests).finish())
                .map_err(unreadable)?,
        },
        _ if message.get(Key::ResultType).is_none() || message.has_result_type("complete") => {
            return Ok(reply);
        }
        _ => return refuse("It came in a result that cannot have questions."),
    };
    Ok(Reply { message, ..reply })
}

/// The failure for a message that mcpool made and cannot read back.
fn unreadable(error: WireError) -> Failure {
    Failure::new(FailureKind::Unavailable, error.to_string())
}
