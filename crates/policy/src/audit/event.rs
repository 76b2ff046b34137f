//! Records that are not of calls: who changed what, and who signed in or was refused.

use std::net::IpAddr;

use mcpool_store::internal::now_ms;
use serde::Serialize;

use super::Audit;
use super::settings::AuditScope;

/// The most bytes of a text that a caller chose.
const MAX_TEXT_BYTES: usize = 1024;

/// An `admin` or `auth` record.
#[derive(Clone, Copy, Default, Serialize)]
pub struct AuditEvent<'a> {
    /// `admin` or `auth`.
    pub event: &'static str,
    /// Who acted, if that is known.
    pub principal: Option<&'a str>,
    /// The person behind the principal.
    pub user: Option<&'a str>,
    /// The agent that it concerns.
    pub agent: Option<&'a str>,
    /// What was done or tried, such as `createKey` or `signIn`.
    pub action: &'a str,
    /// What it was done to.
    pub target: Option<&'a str>,
    /// `ok`, or how it failed.
    pub outcome: &'a str,
    /// Why it was done or refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    /// Where the request came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// How many requests the record stands for, if it sums up a flood.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
}

impl Audit {
    /// Queues a record of an event, unless the audit trail is off.
    #[doc(hidden)]
    pub fn record_event(&self, event: AuditEvent) {
        #[derive(Serialize)]
        struct Line<'a> {
            at: i64,
            #[serde(flatten)]
            event: AuditEvent<'a>,
        }
        fn cut(text: &str) -> &str {
            &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
        }
        let settings = *self.0.settings.lock();
        if settings.scope != AuditScope::Nothing {
            let event = AuditEvent {
                target: event.target.map(cut),
                reason: event.reason.map(cut),
                ..event
            };
            let line =
                serde_json::to_string(&Line { at: now_ms(), event }).ok().map(|line| line + "\n");
            self.queue(line.filter(|_| self.has_room(&settings)));
        }
    }
}
