//! The requests in flight on one connection, and whose they are.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use foldhash::HashMap;
use mcpool_wire::{Kind, Message};
use tokio::time::Instant;

use super::history::{CallHistory, CallOwner, Cancellation, UsersSeen};
use crate::caller::{ClientId, UserKey};
use crate::net::Cause;
use crate::upstream::listing::ListedItem;

/// The most tools that a refusal names as those that may have asked.
const MAX_CANDIDATES: usize = 256;
/// The bounds of a request's unread messages. A call that does not keep up loses the rest.
const MAILBOX_MESSAGES: usize = 1024;
const MAILBOX_BYTES: usize = 4 << 20;

/// The next thing that happened to a request.
pub(crate) enum RequestEvent {
    /// A notification or a question.
    Message(Message),
    /// The reply, or why none will come.
    End(Result<Message, Cause>),
}

/// What has arrived for one request, and the task to wake for more.
struct RequestSlot {
    /// `None` for a request of mcpool's own, and once the reply has come.
    owner: Option<CallOwner>,
    has_question: bool,
    questions_delayed_until: Option<Instant>,
    mailbox: VecDeque<Message>,
    mailbox_bytes: usize,
    end: Option<Result<Message, Cause>>,
    waker: Option<Waker>,
}

impl RequestSlot {
    /// Whether the call has had a question that was surely its own.
    fn has_asked(&self, now: Instant) -> bool {
        self.has_question && self.questions_delayed_until.is_none_or(|until| until <= now)
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// Why a message that names no request cannot be given to a call.
pub(crate) enum Unattributed {
    NoCall,
    /// The message might belong to several clients' calls, of these tools.
    Ambiguous(Vec<Arc<ListedItem>>),
    /// The only call is exclusive, but the message might belong to a [`Cancellation`].
    Cancelled,
}

/// The requests in flight by id, and the calls before them.
#[derive(Default)]
pub(crate) struct InFlight {
    last_id: u64,
    slots: HashMap<u64, RequestSlot>,
    history: CallHistory,
    closed: Option<Cause>,
}

impl InFlight {
    /// Adds a request and returns its id. A client's call comes with its owner.
    pub fn insert(&mut self, owner: Option<CallOwner>) -> Result<u64, Cause> {
        if let Some(cause) = &self.closed {
            return Err(cause.clone());
        }
        if let Some(owner) = &owner {
            self.history.sent(&owner.user);
        }
        self.last_id += 1;
        self.slots.insert(
            self.last_id,
            RequestSlot {
                owner,
                has_question: false,
                questions_delayed_until: None,
                mailbox: VecDeque::new(),
                mailbox_bytes: 0,
                end: None,
                waker: None,
            },
        );
        Ok(self.last_id)
    }

    /// Takes a request's next event. Taking the last event removes the request.
    pub fn poll(&mut self, id: u64, waker: &Waker) -> Poll<RequestEvent> {
        let Some(slot) = self.slots.get_mut(&id) else {
            return Poll::Ready(RequestEvent::End(Err(Cause::Closed)));
        };
        if let Some(message) = slot.mailbox.pop_front() {
            slot.mailbox_bytes -= message.bytes().len();
            return Poll::Ready(RequestEvent::Message(message));
        }
        if let Some(end) = slot.end.take() {
            self.slots.remove(&id);
            return Poll::Ready(RequestEvent::End(end));
        }
        if !slot.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            slot.waker = Some(waker.clone());
        }
        Poll::Pending
    }

    /// Removes a request, and returns its unread messages. `is_running` says whether the server may
    /// still be working on the request.
    pub fn remove(&mut self, id: u64, is_running: bool, now: Instant) -> VecDeque<Message> {
        let Some(slot) = self.slots.remove(&id) else { return VecDeque::new() };
        let has_asked = slot.has_asked(now);
        match slot.owner.filter(|_| slot.end.is_none()) {
            Some(owner) if is_running => self.history.cancelled(id, owner, now),
            Some(owner) if !has_asked => self.history.ended(id, owner, now),
            _ => {}
        }
        slot.mailbox
    }

    /// Ends a request. A reply to a cancelled call is dropped, but shows that the call can cause no
    /// more questions.
    pub fn finish(&mut self, id: u64, end: Result<Message, Cause>, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return self.history.answered(id) };
        if let Some(owner) = slot.owner.take().filter(|_| !slot.has_asked(now)) {
            self.history.ended(id, owner, now);
        }
        slot.end.get_or_insert(end);
        slot.wake();
    }

    /// Puts a notification or a question in a request's mailbox. Returns `false` if the request has
    /// ended or the mailbox is full.
    pub fn deliver(&mut self, id: u64, message: &Message) -> bool {
        let Some(slot) = self.slots.get_mut(&id).filter(|slot| slot.end.is_none()) else {
            return false;
        };
        let is_heavy = slot.mailbox_bytes > MAILBOX_BYTES && message.kind() == Kind::Notification;
        if is_heavy || slot.mailbox.len() >= MAILBOX_MESSAGES {
            return false;
        }
        slot.has_question |= message.kind() == Kind::Request;
        slot.mailbox_bytes += message.bytes().len();
        slot.mailbox.push_back(message.clone());
        slot.wake();
        true
    }

    /// Gives every call the server's cancellation of a question. Only the call that holds the
    /// question acts on it.
    pub fn deliver_to_all_calls(&mut self, cancellation: &Message) {
        for id in self.calls().map(|(id, _)| id).collect::<Vec<_>>() {
            self.deliver(id, cancellation);
        }
    }

    /// Whether `id` is a request of mcpool's own that is in flight.
    pub fn is_own_request(&self, id: u64) -> bool {
        self.slots.get(&id).is_some_and(|slot| slot.owner.is_none() && slot.end.is_none())
    }

    /// Fails every request in flight, and all later requests.
    pub fn close(&mut self, cause: &Cause) {
        for slot in self.slots.values_mut() {
            slot.end.get_or_insert_with(|| Err(cause.clone()));
            slot.wake();
        }
        self.closed.get_or_insert_with(|| cause.clone());
    }

    pub fn closed(&self) -> Option<&Cause> {
        self.closed.as_ref()
    }

    pub fn users(&self) -> &UsersSeen {
        &self.history.users
    }

    /// The request that is waiting, if there is just one.
    pub fn only_request(&self) -> Option<u64> {
        let mut waiting = self.slots.iter().filter(|(_, slot)| slot.end.is_none());
        let (&id, _) = waiting.next()?;
        waiting.next().is_none().then_some(id)
    }

    /// Finds the call that may take a message which names no request. That is the newest call, and
    /// only if all calls in flight or lately cancelled are one client's. Once the connection has
    /// carried several users' calls, the call must also be exclusive.
    pub fn attribute(&self, now: Instant) -> Result<(u64, ClientId), Unattributed> {
        let (id, newest) = self.calls().max_by_key(|(id, _)| *id).ok_or(Unattributed::NoCall)?;
        let is_other = |owner: &CallOwner| owner.client != newest.client;
        // Before an exclusive call is sent, cancelled calls are waited for or stopped.
        let is_ambiguous = self.calls().any(|(_, owner)| is_other(owner))
            || (!newest.exclusive
                && (self.history.users == UsersSeen::Several
                    || self.history.lately_cancelled(now).any(is_other)));
        match is_ambiguous {
            true => Err(Unattributed::Ambiguous(self.candidate_tools(now))),
            false => Ok((id, newest.client)),
        }
    }

    /// As [`Self::attribute`], for a question, which no call gets while a [`Cancellation`] counts.
    /// If the question may be a late one of another caller, the call's questions are delayed.
    pub fn attribute_question(&mut self, now: Instant) -> Result<(u64, ClientId), Unattributed> {
        let (id, client) = self.attribute(now)?;
        let Some(RequestSlot { owner: Some(owner), questions_delayed_until: delayed, .. }) =
            self.slots.get_mut(&id)
        else {
            return Err(Unattributed::NoCall);
        };
        if self.history.blocking_cancellation(client, &owner.user, now).is_some() {
            return Err(Unattributed::Cancelled);
        }
        *delayed = (*delayed).max(self.history.late_until(owner, now));
        Ok((id, client))
    }

    pub fn questions_delayed_until(&self, id: u64) -> Option<Instant> {
        self.slots.get(&id)?.questions_delayed_until
    }

    /// The tools of the calls that may have caused a question.
    fn candidate_tools(&self, now: Instant) -> Vec<Arc<ListedItem>> {
        let owners = self.calls().map(|(_, owner)| owner).chain(self.history.possible_askers(now));
        owners.take(MAX_CANDIDATES).filter_map(|owner| owner.tool.clone()).collect()
    }

    /// The call that is waiting on this task.
    pub fn waiting_on(&self, task: &str) -> Option<u64> {
        self.calls()
            .filter(|(_, owner)| owner.task.as_deref() == Some(task))
            .map(|(id, _)| id)
            .min()
    }

    /// The cancellation that keeps questions from this client of this user, if there is one.
    pub fn blocking_cancellation(
        &self,
        client: ClientId,
        user: &UserKey,
        now: Instant,
    ) -> Option<Cancellation> {
        self.history.blocking_cancellation(client, user, now)
    }

    /// The clients' calls that have not ended.
    fn calls(&self) -> impl Iterator<Item = (u64, &CallOwner)> {
        let waiting = self.slots.iter().filter(|(_, slot)| slot.end.is_none());
        waiting.filter_map(|(&id, slot)| Some((id, slot.owner.as_ref()?)))
    }
}
