//! The requests in flight on one connection, and whose they are.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use mcpool_wire::{Kind, Message};
use tokio::time::Instant;

use crate::caller::ClientId;
use crate::net::Cause;
use crate::upstream::listing::ListedItem;

/// How long a server may take to notice a cancellation, and so may still ask a question for the
/// cancelled call.
const CANCEL_GRACE: Duration = Duration::from_secs(3);
const MAX_CANCELLED: usize = 4096;
/// The bounds of a request's unread messages. A call that does not keep up loses the rest.
const MAILBOX_MESSAGES: usize = 1024;
const MAILBOX_BYTES: usize = 4 << 20;

/// The client behind a call. mcpool's own requests have no owner.
#[derive(Clone)]
pub(crate) struct CallOwner {
    pub client: ClientId,
    pub tool: Option<Arc<ListedItem>>,
    /// Whether the call has the instance to itself.
    pub exclusive: bool,
    /// The id of the task that the call asks about.
    pub task: Option<String>,
}

/// The next thing that happened to a request.
pub(crate) enum RequestEvent {
    /// A notification or a question.
    Message(Message),
    /// The reply, or why none will come.
    End(Result<Message, Cause>),
}

/// What has arrived for one request, and the task to wake for more.
struct RequestSlot {
    owner: Option<CallOwner>,
    mailbox: VecDeque<Message>,
    mailbox_bytes: usize,
    end: Option<Result<Message, Cause>>,
    waker: Option<Waker>,
}

impl RequestSlot {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// The users whose calls a connection has carried.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum UsersSeen {
    #[default]
    None,
    One(Option<Arc<str>>),
    Several,
}

/// Why a message that names no request cannot be given to a call.
pub(crate) enum Unattributed {
    NoCall,
    /// The message might belong to several calls, of these tools.
    Ambiguous(Vec<Arc<ListedItem>>),
}

/// The requests in flight by id, and the calls that were lately cancelled.
#[derive(Default)]
pub(crate) struct InFlight {
    last_id: u64,
    slots: HashMap<u64, RequestSlot>,
    /// The lately cancelled calls, oldest first, each with the end of its [`CANCEL_GRACE`].
    cancelled: VecDeque<(u64, CallOwner, Instant)>,
    /// Until when a cancellation that did not fit in `cancelled` may still cause a question.
    forgotten_until: Option<Instant>,
    users: UsersSeen,
    closed: Option<Cause>,
}

impl InFlight {
    /// Adds a request and returns its id. A client's call comes with its owner and user.
    pub fn insert(&mut self, owner: Option<(CallOwner, &Option<Arc<str>>)>) -> Result<u64, Cause> {
        if let Some(cause) = &self.closed {
            return Err(cause.clone());
        }
        match (&self.users, &owner) {
            (UsersSeen::None, Some((_, user))) => self.users = UsersSeen::One((*user).clone()),
            (UsersSeen::One(known), Some((_, user))) if known != *user => {
                self.users = UsersSeen::Several
            }
            _ => {}
        }
        self.last_id += 1;
        let owner = owner.map(|(owner, _)| owner);
        self.slots.insert(
            self.last_id,
            RequestSlot {
                owner,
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

    /// Removes a request, and returns its unread messages. `cancelled_at` is set if the server may
    /// still be working on the request.
    pub fn remove(&mut self, id: u64, cancelled_at: Option<Instant>) -> VecDeque<Message> {
        let Some(slot) = self.slots.remove(&id) else { return VecDeque::new() };
        if let (Some(now), Some(owner), None) = (cancelled_at, slot.owner, slot.end) {
            self.expire(now);
            if self.cancelled.len() >= MAX_CANCELLED {
                self.forgotten_until = self.cancelled.pop_front().map(|(_, _, until)| until);
            }
            self.cancelled.push_back((id, owner, now + CANCEL_GRACE));
        }
        slot.mailbox
    }

    /// Ends a request. A reply to a cancelled call is dropped, but shows that the call can cause no
    /// more questions.
    pub fn finish(&mut self, id: u64, end: Result<Message, Cause>) {
        match self.slots.get_mut(&id) {
            Some(slot) => {
                slot.end.get_or_insert(end);
                slot.wake();
            }
            None => self.cancelled.retain(|(cancelled, ..)| *cancelled != id),
        }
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

    /// Whether `id` is a client's call, and not a request of mcpool's own.
    pub fn is_call(&self, id: u64) -> bool {
        self.slots.get(&id).is_some_and(|slot| slot.owner.is_some())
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
        &self.users
    }

    /// The one request that an error without an id can be about.
    pub fn only_request(&self) -> Option<u64> {
        let mut waiting = self.slots.iter().filter(|(_, slot)| slot.end.is_none());
        let (&id, slot) = waiting.next()?;
        (waiting.next().is_none() && (slot.owner.is_none() || self.cancelled.is_empty()))
            .then_some(id)
    }

    /// Finds the call that may take a message which names no request. That is the newest call, and
    /// only if all calls in flight or lately cancelled are one client's. Once the connection has
    /// carried several users' calls, the call must also be exclusive.
    pub fn attribute(&mut self, now: Instant) -> Result<(u64, ClientId), Unattributed> {
        self.expire(now);
        let (id, newest) = self.calls().max_by_key(|(id, _)| *id).ok_or(Unattributed::NoCall)?;
        let candidates = || {
            self.calls()
                .map(|(_, owner)| owner)
                .chain(self.cancelled.iter().map(|(_, owner, _)| owner))
        };
        let is_certain = candidates().all(|owner| owner.client == newest.client)
            && self.forgotten_until.is_none()
            && (self.users != UsersSeen::Several || newest.exclusive);
        match is_certain {
            true => Ok((id, newest.client)),
            false => Err(Unattributed::Ambiguous(
                candidates().filter_map(|owner| owner.tool.clone()).collect(),
            )),
        }
    }

    /// The call that is waiting on this task.
    pub fn waiting_on(&self, task: &str) -> Option<u64> {
        self.calls()
            .filter(|(_, owner)| owner.task.as_deref() == Some(task))
            .map(|(id, _)| id)
            .min()
    }

    /// Until when other clients' cancelled calls make this client's questions ambiguous.
    pub fn ambiguous_until(&mut self, client: ClientId, now: Instant) -> Option<Instant> {
        self.expire(now);
        let others = self.cancelled.iter().filter(|(_, owner, _)| owner.client != client);
        others.map(|(_, _, until)| *until).chain(self.forgotten_until).max()
    }

    /// The clients' calls that have not ended.
    fn calls(&self) -> impl Iterator<Item = (u64, &CallOwner)> {
        let waiting = self.slots.iter().filter(|(_, slot)| slot.end.is_none());
        waiting.filter_map(|(&id, slot)| Some((id, slot.owner.as_ref()?)))
    }

    fn expire(&mut self, now: Instant) {
        while self.cancelled.pop_front_if(|(_, _, until)| *until <= now).is_some() {}
        self.forgotten_until.take_if(|until| *until <= now);
    }
}
