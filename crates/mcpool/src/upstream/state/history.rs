//! The calls that a connection carried before, which may still cause a question or a log message.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::caller::{ClientId, UserKey};
use crate::upstream::listing::ListedItem;

/// For how long a call counts as lately ended or cancelled. That covers a message which was on its
/// way, or which a server sends just after its reply.
const LATELY: Duration = Duration::from_secs(3);
/// For how long a cancelled call that has had no reply delays the questions of its user's other
/// sessions.
const CANCELLED_DELAYS_FOR: Duration = Duration::from_secs(60);
const MAX_CANCELLED: usize = 4096;

/// The client behind a call. mcpool's own requests have no owner.
#[derive(Clone)]
pub(crate) struct CallOwner {
    pub client: ClientId,
    pub user: UserKey,
    /// See [`Client::is_session`](crate::caller::Client::is_session).
    pub is_session: bool,
    pub tool: Option<Arc<ListedItem>>,
    /// Whether the call has the instance to itself.
    pub exclusive: bool,
    /// Whether the call can cause a question that names no call, on a process that other sessions
    /// may use.
    pub may_ask: bool,
    /// The id of the task that the call asks about.
    pub task: Option<String>,
}

impl CallOwner {
    /// Whether nothing shows the two calls to be different callers'. Without sessions, only their
    /// users can.
    fn may_be_same_caller(&self, other: &Self) -> bool {
        self.client == other.client
            || (!self.is_session && !other.is_session && self.user == other.user)
    }
}

/// The users whose calls a connection has carried.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum UsersSeen {
    #[default]
    None,
    One(UserKey),
    Several,
}

/// Another client's cancelled call, which the server has not answered and may still ask about. A
/// server that has stopped such a call looks the same as one that goes on with it.
#[derive(Clone, Copy)]
pub(crate) struct Cancellation {
    pub at: Instant,
    /// Whether the call was another user's. It then counts until the server answers it, and
    /// otherwise only while it is recent.
    pub is_other_users: bool,
}

/// A call that is no longer in flight, and since when.
struct PastCall {
    id: u64,
    owner: CallOwner,
    at: Instant,
}

impl PastCall {
    fn is_recent(&self, now: Instant) -> bool {
        now < self.at + LATELY
    }
}

/// What a connection remembers of the calls that are no longer in flight.
#[derive(Default)]
pub(super) struct CallHistory {
    pub users: UsersSeen,
    /// The cancelled calls that the server has not answered, oldest first. Time alone removes none
    /// that may ask, since another user's call may come at any time.
    cancelled: VecDeque<PastCall>,
    /// When the last call that may ask, but did not fit in `cancelled`, was cancelled.
    forgotten: Option<Instant>,
    /// The last call to end without having asked, and the last such call of another caller.
    ended: [Option<PastCall>; 2],
}

impl CallHistory {
    pub fn sent(&mut self, user: &UserKey) {
        match &self.users {
            UsersSeen::None => self.users = UsersSeen::One(user.clone()),
            UsersSeen::One(known) if known != user => self.users = UsersSeen::Several,
            _ => {}
        }
    }

    /// Records that a call ended without having asked a question.
    pub fn ended(&mut self, id: u64, owner: CallOwner, at: Instant) {
        if !owner.may_ask {
            return;
        }
        if self.ended[0].as_ref().is_some_and(|last| !last.owner.may_be_same_caller(&owner)) {
            self.ended.swap(0, 1);
        }
        self.ended[0] = Some(PastCall { id, owner, at });
    }

    pub fn cancelled(&mut self, id: u64, owner: CallOwner, at: Instant) {
        let is_harmless = |call: &mut PastCall| !call.owner.may_ask && !call.is_recent(at);
        while self.cancelled.pop_front_if(is_harmless).is_some() {}
        if self.cancelled.len() >= MAX_CANCELLED {
            let dropped = self.cancelled.pop_front().filter(|call| call.owner.may_ask);
            self.forgotten = dropped.map(|call| call.at).or(self.forgotten);
        }
        self.cancelled.push_back(PastCall { id, owner, at });
    }

    /// Records a reply to a request that is not in flight. If that was a cancelled call, it can now
    /// cause no more questions.
    pub fn answered(&mut self, id: u64) {
        if let Some(at) = self.cancelled.iter().rposition(|call| call.id == id) {
            self.cancelled.remove(at);
        }
    }

    /// The unanswered calls that were lately cancelled.
    pub fn lately_cancelled(&self, now: Instant) -> impl Iterator<Item = &CallOwner> {
        let recent = self.cancelled.iter().rev().take_while(move |call| call.is_recent(now));
        recent.map(|call| &call.owner)
    }

    /// The cancellation that keeps questions from this client of this user, if there is one.
    pub fn blocking_cancellation(
        &self,
        client: ClientId,
        user: &UserKey,
        now: Instant,
    ) -> Option<Cancellation> {
        let is_others = |call: &&PastCall| call.owner.may_ask && call.owner.client != client;
        let mut others = self.cancelled.iter().rev().filter(is_others);
        let is_only_user = matches!(&self.users, UsersSeen::One(known) if known == user);
        let foreign = others.clone().find(|call| call.owner.user != *user).map(|call| call.at);
        if let Some(at) = foreign.or(self.forgotten.filter(|_| !is_only_user)) {
            return Some(Cancellation { at, is_other_users: true });
        }
        let own = others.next().filter(|call| call.is_recent(now))?;
        Some(Cancellation { at: own.at, is_other_users: false })
    }

    /// Until when to delay a question that may be a late one, of another caller than `owner`.
    pub fn late_until(&self, owner: &CallOwner, now: Instant) -> Option<Instant> {
        let is_others =
            |call: &PastCall| call.owner.may_ask && !call.owner.may_be_same_caller(owner);
        let cancelled = self.cancelled.iter().rev();
        if cancelled.take_while(|call| now < call.at + CANCELLED_DELAYS_FOR).any(is_others) {
            return Some(now + LATELY);
        }
        let mut ended = self.ended.iter().flatten();
        ended.find(|call| call.is_recent(now) && is_others(call)).map(|call| call.at + LATELY)
    }

    /// The past calls that may have asked a question just now, for the operator to look into.
    pub fn possible_askers(&self, now: Instant) -> impl Iterator<Item = &CallOwner> {
        let ended = self.ended.iter().flatten().filter(move |call| call.is_recent(now));
        let owners = ended.map(|call| &call.owner).chain(self.lately_cancelled(now));
        owners.filter(|owner| owner.may_ask)
    }
}
