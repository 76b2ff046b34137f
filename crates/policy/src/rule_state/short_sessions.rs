//! Warns of a client that opens an MCP session for each call, as LangChain's does. What a rule keeps
//! for a session never binds such a client.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use dashmap::DashMap;
use mcpool::internal::intercept::CallerContext;
use mcpool::internal::text::printable;

use crate::caller::{mcp_session_id, principal_id};
use crate::log_target;

/// The most principals that are watched. The principals of one kind of client behave alike.
const MAX_PRINCIPALS: usize = 1024;

/// How many of one principal's reused sessions are remembered: more than a person has editors.
const MAX_REUSED_SESSIONS: usize = 16;

/// What is known of one principal's MCP sessions.
#[derive(Default)]
struct SessionUse {
    /// A session that has made no call since a rule kept something for it, and that rule.
    last_write: Option<(String, String)>,
    /// The latest sessions that have made a second call. They say nothing of other clients.
    reused: VecDeque<String>,
}

impl SessionUse {
    fn is_reused(&self, session: &str) -> bool {
        self.reused.iter().any(|it| it == session)
    }
}

/// Watches the sessions of one agent's principals, until it has warned once.
#[derive(Default)]
pub(crate) struct ShortSessions {
    /// Made on first use: an empty map takes memory for every core, and most agents never need it.
    by_principal: OnceLock<DashMap<String, SessionUse>>,
    has_warned: AtomicBool,
}

impl ShortSessions {
    /// Notes that `rule` has kept a label, a counter or a rate for the caller's session.
    pub fn note_write(&self, context: &CallerContext, rule: &str) {
        let (Some(session), principal) = (self.watched(context), principal_id(context)) else {
            return;
        };
        let by_principal = self.by_principal.get_or_init(DashMap::new);
        if !by_principal.contains_key(principal) && by_principal.len() < MAX_PRINCIPALS {
            by_principal.entry(principal.to_owned()).or_default();
        }
        if let Some(mut known) = by_principal.get_mut(principal)
            && !known.is_reused(session)
        {
            known.last_write.get_or_insert_with(|| (session.to_owned(), rule.to_owned()));
        }
    }

    /// Notes a call that rules judge by what was kept, and warns if it comes in another session than
    /// the principal's only call before.
    pub fn note_call(&self, agent: &str, context: &CallerContext) {
        let (Some(own), principal) = (self.watched(context), principal_id(context)) else { return };
        let Some(mut known) = self.by_principal.get().and_then(|it| it.get_mut(principal)) else {
            return;
        };
        if known.is_reused(own) {
            return;
        }
        let Some((session, rule)) = known.last_write.take() else { return };
        if session == own {
            known.reused.push_front(session);
            known.reused.truncate(MAX_REUSED_SESSIONS);
        } else if !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                target: log_target::RULE_FAULTS,
                "the rule `{rule}` may have no effect: it keeps its labels, counters or rate for \
                 one session, and the principal {} of the agent {} made its next call in another. \
                 If its client opens a session for each call, write `scope: user` in the rule (for \
                 a rate, `by: user`), or give the client a session token",
                printable(principal),
                printable(agent)
            );
        }
    }

    fn watched<'a>(&self, context: &'a CallerContext) -> Option<&'a str> {
        mcp_session_id(context).filter(|_| !self.has_warned.load(Ordering::Relaxed))
    }
}
