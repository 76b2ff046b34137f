//! The record of one call, filled in as the call goes.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use mcpool::internal::PolicyRequest;
use mcpool::{Failure, FailureKind};
use mcpool_store::StoreError;
use mcpool_store::internal::now_ms;
use mcpool_wire::json::{self, Object};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Scope;
use crate::gate::AgentGate;
use crate::rules::{Action, Kind, Redaction, Subject, principal_of, redact};
use crate::shown_session;

/// Larger arguments are recorded by their size alone.
const ARGUMENT_BYTES: usize = 16 * 1024;
const NAME_BYTES: usize = 512;
const MASK: &[u8] = b"\"[REDACTED]\"";
/// A key that holds one of these, case and punctuation aside, has its value masked.
const SECRET_KEYS: &[&str] = &[
    "password",
    "passwd",
    "secret",
    "apikey",
    "privatekey",
    "credential",
    "authorization",
    "cookie",
];

#[derive(Serialize)]
struct Record<'a> {
    at: i64,
    event: &'static str,
    principal: &'a str,
    user: Option<&'a str>,
    agent: &'a str,
    session: Option<&'a str>,
    method: &'static str,
    server: &'a str,
    tool: &'a str,
    decision: Action,
    rule: Option<&'a str>,
    approver: Option<&'a str>,
    outcome: &'a str,
    duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Box<RawValue>>,
}

/// It is queued on drop, so that a cancelled call is recorded too.
pub(crate) struct Entry<'a> {
    gate: &'a AgentGate,
    passage: PolicyRequest<'a>,
    subject: &'a Subject<'a>,
    arguments: Option<Cow<'a, [u8]>>,
    started: Instant,
    decision: Action,
    rule: Option<Cow<'a, str>>,
    approver: Option<String>,
    outcome: &'static str,
    /// Whether room was promised to it, so that it is kept however full the buffer is by then.
    has_place: bool,
    _open: TaskTrackerToken,
}

impl<'a> Entry<'a> {
    pub fn begin(
        gate: &'a AgentGate,
        passage: PolicyRequest<'a>,
        subject: &'a Subject<'a>,
        arguments: Option<&'a [u8]>,
    ) -> Self {
        Self {
            gate,
            passage,
            subject,
            arguments: arguments.filter(|_| gate.top.audit.arguments).map(Cow::Borrowed),
            started: Instant::now(),
            decision: Action::Allow,
            rule: None,
            approver: None,
            outcome: "cancelled",
            has_place: false,
            _open: gate.core.calls.token(),
        }
    }

    pub fn check_room(&mut self) -> Result<(), Failure> {
        let settings = &self.gate.top.audit;
        self.has_place = settings.refuses_on_overload && self.gate.core.audit.has_room(settings);
        if self.has_place || !settings.refuses_on_overload {
            return Ok(());
        }
        let message =
            "The call did not run: it must be audited, and the audit trail is not keeping up.";
        Err(Failure::new(FailureKind::Unavailable, message)
            .with_retry_after(Duration::from_secs(1)))
    }

    /// The record has the arguments that the server gets.
    pub fn rewrite(&mut self, arguments: &[u8]) {
        if self.arguments.is_some() {
            self.arguments = Some(arguments.to_vec().into());
        }
    }

    pub fn allowed_by(&mut self, rule: &'a str) {
        self.rule.get_or_insert(rule.into());
    }

    pub fn decide(&mut self, decision: Action, rule: &str) {
        (self.decision, self.rule) = (decision, Some(rule.to_owned().into()));
    }

    pub fn end(&mut self, outcome: &'static str) {
        self.outcome = outcome;
    }

    /// Returns once the record is on the disk. It is written whatever the settings.
    pub async fn record_approval(
        &mut self,
        id: Option<&str>,
        approver: Option<&str>,
        outcome: &str,
    ) -> Result<(), StoreError> {
        self.approver = approver.map(str::to_owned);
        let audit = &self.gate.core.audit;
        audit.queue(self.line("approval", outcome, id));
        audit.flush().await
    }

    fn line(&self, event: &'static str, outcome: &str, approval: Option<&str>) -> Option<String> {
        let (subject, caller_context) = (self.subject, self.passage.caller_context);
        // A URI, or a name that was never listed, is the caller's own text.
        let tool = match subject.definition.is_none() || subject.kind == Kind::Resource {
            true => {
                let name = subject.full_name();
                Cow::Owned(self.passage.route.redact(&name[..name.floor_char_boundary(NAME_BYTES)]))
            }
            false => Cow::Borrowed(subject.full_name()),
        };
        let record = Record {
            at: now_ms(),
            event,
            principal: principal_of(caller_context),
            user: caller_context.user.as_deref(),
            agent: &self.gate.agent,
            session: shown_session(caller_context),
            method: self.passage.request.method().name(),
            server: subject.server,
            tool: &tool,
            decision: self.decision,
            rule: self.rule.as_deref(),
            approver: self.approver.as_deref(),
            outcome,
            duration_ms: self.started.elapsed().as_micros() as f64 / 1000.0,
            approval,
            arguments: self
                .arguments
                .as_deref()
                .and_then(|raw| serde_json::from_slice(&self.redacted(raw)).ok()),
        };
        let mut line = Vec::with_capacity(384);
        serde_json::to_writer(&mut line, &record).ok()?;
        line.push(b'\n');
        String::from_utf8(line).ok()
    }

    fn redacted(&self, arguments: &[u8]) -> Vec<u8> {
        if arguments.len() > ARGUMENT_BYTES {
            return json::quote(&format!("({} bytes, too large to record)", arguments.len()));
        }
        let rules = self.gate.levels(self.passage.caller_context).rules();
        let redactions: Vec<&Redaction> =
            rules.filter_map(|(_, rule)| rule.redaction.as_ref()).collect();
        // As data, so that no key is taken for one of the protocol's.
        let wrapped = Object::new().raw("data", self.masked(arguments)).finish();
        let redacted = redact(&wrapped, &redactions).unwrap_or(wrapped);
        json::get(&redacted, "data").unwrap_or(b"null").to_vec()
    }

    fn masked(&self, raw: &[u8]) -> Vec<u8> {
        match raw.first() {
            Some(b'{') => {
                let add = |all: Object, (key, value)| match is_secret_key(
                    &json::text(key).unwrap_or_default(),
                ) {
                    true => all.member(key, MASK),
                    false => all.member(key, &self.masked(value)),
                };
                json::members(raw).fold(Object::new(), add).finish()
            }
            Some(b'[') => json::array(json::elements(raw).map(|item| self.masked(item))),
            Some(b'"') => {
                json::quote(&self.passage.route.redact(&json::text(raw).unwrap_or_default()))
            }
            _ => raw.to_vec(),
        }
    }
}

fn is_secret_key(key: &str) -> bool {
    let key = key.replace(['_', '-', ' '], "").to_lowercase();
    key.ends_with("token") || SECRET_KEYS.iter().any(|word| key.contains(word))
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let (settings, audit) = (&self.gate.top.audit, &self.gate.core.audit);
        if settings.scope != Scope::Nothing {
            let fits = self.has_place || audit.has_room(settings);
            audit.queue(fits.then(|| self.line("call", self.outcome, None)).flatten());
        }
    }
}
