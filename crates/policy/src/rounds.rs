//! A modern server's questions make one call into several requests. The later ones are judged
//! again, but are not approved, counted or rated again.

use std::time::Duration;

use dashmap::DashMap;
use mcpool_wire::{Key, Message, json};
use tokio::time::Instant;

use super::marks::Marks;
use super::rules::{Facts, Level, principal_of};
use crate::binding::Binding;

/// A call that is not remembered is only asked about and counted again.
const MAX_REMEMBERED: usize = 16_384;

/// A rule's level and name. The trust gate and rules in Rust have no level.
pub(super) type RuleId = (Option<Level>, String);

/// What a call has been through.
#[derive(Default)]
pub(super) struct Progress {
    pub consulted: Vec<RuleId>,
    pub granted: Vec<RuleId>,
    pub rated: Vec<RuleId>,
    /// The marks as they were before the call changed them, if it did. Its later rounds are
    /// judged by these, so that it does not count against itself.
    pub unmarked: Option<Box<Marks>>,
}

#[derive(Default)]
pub(super) struct Rounds(DashMap<[u8; 32], (Instant, Progress)>);

impl Rounds {
    /// Remembers a call if `reply` asks its client to come back.
    pub fn suspend(&self, facts: &Facts, reply: &Message, mut progress: Progress, life: Duration) {
        let is_fresh =
            progress.granted.is_empty() && progress.rated.is_empty() && progress.unmarked.is_none();
        if is_fresh || !reply.has_result_type("input_required") {
            return;
        }
        let now = Instant::now();
        if self.0.len() >= MAX_REMEMBERED {
            self.0.retain(|_, (expiry, _)| now < *expiry);
        }
        progress.consulted.clear();
        if self.0.len() < MAX_REMEMBERED {
            self.0.insert(key(facts, reply), (now + life, progress));
        }
    }

    /// The progress of the call that `request` continues, once.
    pub fn resume(&self, facts: &Facts, request: &Message) -> Progress {
        let continues = request.get(Key::RequestState).or(request.get(Key::InputResponses));
        let known = continues.and_then(|_| self.0.remove(&key(facts, request)));
        known
            .filter(|(_, (expiry, _))| Instant::now() < *expiry)
            .map(|(_, (_, progress))| progress)
            .unwrap_or_default()
    }
}

fn key(facts: &Facts, message: &Message) -> [u8; 32] {
    let (caller_context, subject) = (facts.caller_context, facts.subject);
    let state = message.get(Key::RequestState).and_then(json::text).unwrap_or_default();
    let (user, session) = (
        caller_context.user.as_deref().unwrap_or_default(),
        caller_context.session.as_deref().unwrap_or_default(),
    );
    let names = [
        principal_of(caller_context),
        user,
        facts.agent,
        session,
        subject.kind.name(),
        subject.server,
        subject.name,
        &state,
    ];
    Binding::new(&names, facts.arguments.unwrap_or_default()).digest()
}
