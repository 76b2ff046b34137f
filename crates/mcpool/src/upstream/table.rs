//! The requests in flight on one connection, and whose they are. No I/O, no clock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use mcpool_wire::{Kind, Message};
use tokio::time::Instant;

use super::listing::ListedItem;
use crate::caller::ClientId;
use crate::net::Cause;

/// How long a server may take to notice a cancellation, and so still ask on that call's behalf.
const CANCEL_GRACE: Duration = Duration::from_secs(3);
const MAX_CANCELLED: usize = 4096;
/// A call that does not keep up with its notifications loses the ones past these bounds.
const MAILBOX_MESSAGES: usize = 1024;
const MAILBOX_BYTES: usize = 4 << 20;

/// Whose call a request is. mcpool's own requests have no owner.
#[derive(Clone)]
pub(crate) struct Owner {
    pub client: ClientId,
    pub tool: Option<Arc<ListedItem>>,
    /// Whether it holds the upstream alone.
    pub exclusive: bool,
    /// The task that it asks about.
    pub task: Option<String>,
}

pub(crate) enum Event {
    /// A notification or a question.
    Message(Message),
    End(Result<Message, Cause>),
}

struct Slot {
    owner: Option<Owner>,
    mailbox: VecDeque<Message>,
    mailbox_bytes: usize,
    end: Option<Result<Message, Cause>>,
    waker: Option<Waker>,
}

impl Slot {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// The users whose calls a connection has carried.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum Users {
    #[default]
    None,
    One(Option<Arc<str>>),
    Several,
}

/// Why a message that names no request cannot be given to one.
pub(crate) enum Unclaimed {
    NoCall,
    /// With the tools of the calls that it might belong to.
    Ambiguous(Vec<Arc<ListedItem>>),
}

#[derive(Default)]
pub(crate) struct Table {
    last_id: u64,
    slots: HashMap<u64, Slot>,
    /// Oldest first, each with the end of its grace.
    cancelled: VecDeque<(u64, Owner, Instant)>,
    /// Until when a cancellation that did not fit in `cancelled` may still cause a question.
    forgotten_until: Option<Instant>,
    users: Users,
    closed: Option<Cause>,
}

impl Table {
    pub fn open(&mut self, owner: Option<(Owner, &Option<Arc<str>>)>) -> Result<u64, Cause> {
        if let Some(cause) = &self.closed {
            return Err(cause.clone());
        }
        match (&self.users, &owner) {
            (Users::None, Some((_, user))) => self.users = Users::One((*user).clone()),
            (Users::One(known), Some((_, user))) if known != *user => self.users = Users::Several,
            _ => {}
        }
        self.last_id += 1;
        let owner = owner.map(|(owner, _)| owner);
        self.slots.insert(
            self.last_id,
            Slot { owner, mailbox: VecDeque::new(), mailbox_bytes: 0, end: None, waker: None },
        );
        Ok(self.last_id)
    }

    pub fn poll(&mut self, id: u64, waker: &Waker) -> Poll<Event> {
        let Some(slot) = self.slots.get_mut(&id) else {
            return Poll::Ready(Event::End(Err(Cause::Closed)));
        };
        if let Some(message) = slot.mailbox.pop_front() {
            slot.mailbox_bytes -= message.bytes().len();
            return Poll::Ready(Event::Message(message));
        }
        if let Some(end) = slot.end.take() {
            self.slots.remove(&id);
            return Poll::Ready(Event::End(end));
        }
        if !slot.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            slot.waker = Some(waker.clone());
        }
        Poll::Pending
    }

    /// Removes a request, and gives back its unread messages. `cancelled_at` is set where the
    /// server may still be working on it.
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

    /// Ends a request. A late end is dropped, but shows that its call has stopped.
    pub fn finish(&mut self, id: u64, end: Result<Message, Cause>) {
        match self.slots.get_mut(&id) {
            Some(slot) => {
                slot.end.get_or_insert(end);
                slot.wake();
            }
            None => self.cancelled.retain(|(cancelled, ..)| *cancelled != id),
        }
    }

    /// Gives a request a notification or a question, and says whether it took it.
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

    /// Shows every call that a server withdrew a question; only the one that holds it acts.
    pub fn offer_to_calls(&mut self, withdrawal: &Message) {
        for id in self.calls().map(|(id, _)| id).collect::<Vec<_>>() {
            self.deliver(id, withdrawal);
        }
    }

    pub fn is_call(&self, id: u64) -> bool {
        self.slots.get(&id).is_some_and(|slot| slot.owner.is_some())
    }

    /// Ends every request, and all later ones.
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

    pub fn users(&self) -> &Users {
        &self.users
    }

    /// The one request that an error without an id can be about.
    pub fn only_request(&self) -> Option<u64> {
        let mut waiting = self.slots.iter().filter(|(_, slot)| slot.end.is_none());
        let (&id, slot) = waiting.next()?;
        (waiting.next().is_none() && (slot.owner.is_none() || self.cancelled.is_empty()))
            .then_some(id)
    }

    /// The call that may have a message which names no request: only if every call in flight or
    /// lately cancelled is one client's.
    pub fn claimant(&mut self, now: Instant) -> Result<(u64, ClientId), Unclaimed> {
        self.expire(now);
        let (id, newest) = self.calls().max_by_key(|(id, _)| *id).ok_or(Unclaimed::NoCall)?;
        let candidates = || {
            self.calls()
                .map(|(_, owner)| owner)
                .chain(self.cancelled.iter().map(|(_, owner, _)| owner))
        };
        let is_certain = candidates().all(|owner| owner.client == newest.client)
            && self.forgotten_until.is_none()
            && (self.users != Users::Several || newest.exclusive);
        match is_certain {
            true => Ok((id, newest.client)),
            false => Err(Unclaimed::Ambiguous(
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
    pub fn unsettled_until(&mut self, client: ClientId, now: Instant) -> Option<Instant> {
        self.expire(now);
        let others = self.cancelled.iter().filter(|(_, owner, _)| owner.client != client);
        others.map(|(_, _, until)| *until).chain(self.forgotten_until).max()
    }

    fn calls(&self) -> impl Iterator<Item = (u64, &Owner)> {
        let waiting = self.slots.iter().filter(|(_, slot)| slot.end.is_none());
        waiting.filter_map(|(&id, slot)| Some((id, slot.owner.as_ref()?)))
    }

    fn expire(&mut self, now: Instant) {
        while self.cancelled.pop_front_if(|(_, _, until)| *until <= now).is_some() {}
        self.forgotten_until.take_if(|until| *until <= now);
    }
}
