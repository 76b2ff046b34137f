//! Warns of a client that opens an MCP session for each call, as LangChain's does. What a rule keeps
//! for a session never binds such a client.

use std::sync::atomic::{AtomicBool, Ordering};

use dashmap::DashMap;
use mcpool::internal::intercept::CallerContext;
use mcpool::internal::text::printable;

use crate::caller::{mcp_session_id, principal_id};
use crate::log_target;

/// The most principals that are watched. The principals of one kind of client behave alike.
const MAX_PRINCIPALS: usize = 1024;

/// What is known of one principal's MCP sessions.
enum SessionUse {
    /// The rule kept something for this session, which has made no call since.
    OneCall { session: String, rule: String },
    /// A session has made a second call.
    Reused,
}

/// Watches the sessions of one agent's principals, until it has warned once.
#[derive(Default)]
pub(crate) struct ShortSessions {
    by_principal: DashMap<String, SessionUse>,
    has_warned: AtomicBool,
}

impl ShortSessions {
    /// Notes that `rule` has kept a label, a counter or a rate for the caller's session.
    pub fn note_write(&self, context: &CallerContext, rule: &str) {
        let (Some(session), principal) = (self.watched(context), principal_id(context)) else {
            return;
        };
        if !self.by_principal.contains_key(principal) && self.by_principal.len() < MAX_PRINCIPALS {
            let first = SessionUse::OneCall { session: session.to_owned(), rule: rule.to_owned() };
            self.by_principal.insert(principal.to_owned(), first);
        }
    }

    /// Notes a call that rules judge by what was kept, and warns if it comes in another session than
    /// the principal's only call before.
    pub fn note_call(&self, agent: &str, context: &CallerContext) {
        let (Some(own), principal) = (self.watched(context), principal_id(context)) else { return };
        let Some(mut known) = self.by_principal.get_mut(principal) else { return };
        if let SessionUse::OneCall { session, rule } =
            std::mem::replace(&mut *known, SessionUse::Reused)
            && session != own
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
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
