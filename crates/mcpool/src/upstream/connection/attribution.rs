//! Finds the call that a legacy server's question belongs to, and keeps that possible after
//! cancellations.

use std::sync::atomic::Ordering;
use std::time::Duration;

use mcpool_wire::{Key, Message, RpcError, code, json};
use tokio::time::{Instant, sleep};

use super::Connection;
use crate::caller::{Client, ClientId};
use crate::upstream::state::{InFlight, Unattributed};

/// How long after a cancellation an exclusive call waits for the server to answer the cancelled
/// call. Every queued call waits too, so this is about what starting a process costs.
const CANCEL_WAIT: Duration = Duration::from_millis(500);
/// How often a delayed question or call looks whether it may go on. Both are rare and short, so
/// polling spares every other call a wake-up.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

const AMBIGUOUS: &str = "mcpool cannot tell which client this question is for, as several share this server. \
    List the tool under `interactive` in mcpool's config.";
const AFTER_CANCELLATION: &str = "mcpool cannot tell whether this question is for another client's cancelled call. \
    Call the tool again, or set `share: session` in mcpool's config.";

impl Connection {
    /// Gives a question to its call: the call that waits on its task, the call on whose stream it
    /// came, or else the only client's newest call.
    pub(super) fn deliver_question(
        &self,
        question: &Message,
        stream_id: Option<u64>,
    ) -> Result<(), Unattributed> {
        let task = related_task(question);
        let is_open_task = task.as_deref().is_some_and(|task| self.tasks.contains(task));
        let mut in_flight = self.in_flight.lock();
        let stream_id = stream_id.filter(|id| !in_flight.is_own_request(*id));
        let call = match task {
            // Only the call that is starting a task can ask about a task that is not open yet.
            Some(task) => in_flight.waiting_on(&task).or(stream_id.filter(|_| !is_open_task)),
            None if stream_id.is_some() => stream_id,
            None => Some(in_flight.attribute_question(Instant::now())?.0),
        };
        let is_delivered = call.is_some_and(|id| in_flight.deliver(id, question));
        is_delivered.then_some(()).ok_or(Unattributed::NoCall)
    }

    /// Records why a question went to no call, and returns the refusal to send back.
    pub(super) fn refuse_question(&self, reason: Unattributed) -> RpcError {
        let server = &self.targets.server.label;
        match reason {
            Unattributed::NoCall => no_call(),
            Unattributed::Ambiguous(tools) => {
                tracing::warn!(
                    server,
                    "refused a question that could be for several clients; set `interactive`"
                );
                self.targets.interactive.add_candidates(&tools);
                RpcError::new(code::REFUSED, AMBIGUOUS)
            }
            Unattributed::Cancelled => {
                tracing::warn!(server, "refused a question that could be for a cancelled call");
                self.has_refused_after_cancellation.store(true, Ordering::Relaxed);
                RpcError::new(code::REFUSED, AFTER_CANCELLATION)
            }
        }
    }

    /// Passes an open question of a call that has ended to another call of the same client, which
    /// may have caused it. Refuses the question if there is no such call.
    pub fn reassign_question(&self, question: &Message, client: Option<ClientId>) {
        let next = |in_flight: &mut InFlight| match related_task(question) {
            Some(task) => in_flight.waiting_on(&task),
            None => {
                let (id, owner) = in_flight.attribute_question(Instant::now()).ok()?;
                (Some(owner) == client).then_some(id)
            }
        };
        let mut in_flight = self.in_flight.lock();
        if !next(&mut in_flight).is_some_and(|id| in_flight.deliver(id, question)) {
            drop(in_flight);
            self.answer(question.id(), &Err(no_call()));
        }
    }

    /// Passes a notification about a task to the call that waits on that task, whichever stream it
    /// came on.
    pub(super) fn deliver_to_task(&self, notification: &Message) {
        let mut in_flight = self.in_flight.lock();
        let call = notification.text(Key::TaskId).and_then(|task| in_flight.waiting_on(&task));
        // Questions in a notification would skip the server's settings. `tasks/get` has them too.
        if let Some(id) = call.filter(|_| notification.get(Key::InputRequests).is_none()) {
            in_flight.deliver(id, notification);
        }
    }

    /// Delays a question of the call `id` while it may be a late one of another caller's call. If
    /// the call ends meanwhile, it was not waiting for the answer, and its client is never asked.
    /// The delay is a guess, so it ends as soon as it holds up another call.
    pub async fn delay_question(&self, id: u64, is_exclusive: bool) {
        let Some(until) = self.in_flight.lock().questions_delayed_until(id) else { return };
        while Instant::now() < until && !(is_exclusive && self.has_queued_calls()) {
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Waits, before an exclusive call of `client`, until no cancelled call of another client can
    /// take its questions from it. Returns `false` if only a new connection would do: when the
    /// cancelled call is another user's, or when waiting any longer holds up other calls.
    pub async fn wait_out_cancellations(&self, client: &Client) -> bool {
        // Over Streamable HTTP, most servers ask on the call's own stream.
        let has_own_streams = self.transport.name() == "http";
        if has_own_streams && !self.has_refused_after_cancellation.load(Ordering::Relaxed) {
            return true;
        }
        let user = client.user_key();
        let wait = CANCEL_WAIT.min(self.targets.server.config.queue_timeout / 4);
        loop {
            let now = Instant::now();
            let blocking = self.in_flight.lock().blocking_cancellation(client.id, &user, now);
            let Some(cancellation) = blocking else { return true };
            if now >= cancellation.at + wait
                && (cancellation.is_other_users || self.has_queued_calls())
            {
                // Open tasks would end with the connection, so questions are refused instead.
                return !self.tasks.is_empty();
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Whether calls are waiting behind the exclusive one.
    fn has_queued_calls(&self) -> bool {
        self.targets.lifecycle.upgrade().is_some_and(|it| it.calls_in_flight() > 1)
    }
}

fn related_task(question: &Message) -> Option<std::borrow::Cow<'_, str>> {
    json::get_text(question.get(Key::RelatedTask)?, "taskId")
}

pub(super) fn no_call() -> RpcError {
    RpcError::new(code::REFUSED, "No client is waiting that could answer this question.")
}
