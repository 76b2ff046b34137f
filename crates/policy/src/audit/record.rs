//! The audit record of one call, filled in as the call goes.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use mcpool::internal::intercept::{CallerContext, PolicyRequest};
use mcpool::internal::system::random_id;
use mcpool::{Failure, FailureKind};
use mcpool_store::StoreError;
use mcpool_store::internal::{ApprovalDecision, StoredApproval, now_ms};
use mcpool_wire::json::{self, Object};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::settings::{AuditScope, AuditSettings};
use super::{Audit, LiveCall};
use crate::budget::{self, Limits};
use crate::caller::{displayed_session_id, principal_id};
use crate::input::{Subject, SubjectKind};
use crate::redaction::redact;
use crate::rules::{Action, RuleLevels};

/// Larger arguments are recorded by their size alone.
const MAX_ARGUMENT_BYTES: usize = 16 * 1024;
const MAX_NAME_BYTES: usize = 512;
const MASK: &[u8] = b"\"[REDACTED]\"";
/// An argument is masked if its key contains one of these words, case and punctuation aside.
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

/// One line of the audit trail.
#[derive(Serialize)]
struct RecordLine<'a> {
    at: i64,
    event: &'static str,
    principal: &'a str,
    user: Option<&'a str>,
    agent: &'a str,
    session: Option<&'a str>,
    method: &'a str,
    server: &'a str,
    tool: &'a str,
    decision: Action,
    rule: Option<&'a str>,
    approver: Option<&'a str>,
    /// The approver's reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    outcome: &'a str,
    duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<&'a str>,
    /// The id that the records of one call share, if it has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Box<RawValue>>,
}

impl RecordLine<'_> {
    fn to_line(&self) -> Option<String> {
        let mut line = Vec::with_capacity(384);
        serde_json::to_writer(&mut line, self).ok()?;
        line.push(b'\n');
        String::from_utf8(line).ok()
    }
}

impl Audit {
    /// Writes the `approval` record of a call whose process has gone, and returns once it is in the
    /// store.
    pub(crate) async fn record_abandoned(
        &self,
        approval: &StoredApproval,
        decision: &ApprovalDecision,
    ) -> Result<(), StoreError> {
        let call = approval.request.as_bytes();
        let [principal, user, session, method, server, tool, kind, rule] =
            ["principal", "user", "session", "method", "server", "tool", "kind", "rule"]
                .map(|key| json::get_text(call, key));
        let (now, server) = (now_ms(), server.unwrap_or_default());
        // A URI may hold a secret of its server, which only the call's own process could mask.
        let is_uri = kind.as_deref() == Some(SubjectKind::Resource.name());
        let tool = tool.filter(|_| !is_uri).unwrap_or_else(|| format!("{server}__").into());
        let created_at = json::get(call, "created_at").and_then(json::number::<i64>);
        let record = RecordLine {
            at: now,
            event: "approval",
            principal: &principal.unwrap_or_default(),
            user: user.as_deref(),
            agent: &approval.agent,
            session: session.as_deref(),
            method: &method.unwrap_or_default(),
            server: &server,
            tool: &tool[..tool.floor_char_boundary(MAX_NAME_BYTES)],
            decision: Action::Ask,
            rule: rule.as_deref(),
            approver: Some(&decision.approver),
            reason: decision.note.as_deref(),
            outcome: "abandoned",
            duration_ms: created_at.map_or(0, |since| now.saturating_sub(since)) as f64,
            approval: Some(&approval.id),
            call: None,
            arguments: None,
        };
        self.queue(record.to_line());
        self.flush().await
    }
}

impl Audit {
    /// Records a request that failed before its name could be looked up, since `server` has never
    /// listed what it has.
    #[doc(hidden)]
    pub fn record_unrouted(
        &self,
        agent: &str,
        context: &CallerContext,
        method: &str,
        (server, name): (&str, &str),
        failure: FailureKind,
    ) {
        if self.live().is_watched() {
            let call = LiveCall::new(agent, context, method, (server, name));
            self.live().add(call, failure.as_str(), Duration::ZERO);
        }
        let settings = *self.0.settings.lock();
        if settings.scope == AuditScope::Nothing
            || (settings.scope == AuditScope::Intercepted && context.identity.is_none())
        {
            return;
        }
        let record = RecordLine {
            at: now_ms(),
            event: "call",
            principal: principal_id(context),
            user: context.user.as_deref(),
            agent,
            session: displayed_session_id(context),
            method,
            server,
            tool: &name[..name.floor_char_boundary(MAX_NAME_BYTES)],
            decision: Action::Allow,
            rule: None,
            approver: None,
            reason: None,
            outcome: failure.as_str(),
            duration_ms: 0.0,
            approval: None,
            call: None,
            arguments: None,
        };
        self.queue(self.has_room(&settings).then(|| record.to_line()).flatten());
    }
}

/// What a call's record takes along when the call is evaluated again under a new config.
pub(crate) struct RecordSoFar {
    started: Instant,
    /// The rule that asked for an approval, and who gave it.
    approval: Option<(String, String)>,
    id: OnceLock<Option<String>>,
}

/// The record of a call in flight. It is queued on drop, so that a cancelled call is recorded too.
pub(crate) struct CallRecord<'a> {
    audit: &'a Audit,
    settings: &'a AuditSettings,
    /// The caller's rules, whose `redact` patterns apply to the recorded arguments.
    rules: RuleLevels<'a>,
    agent: &'a str,
    request: PolicyRequest<'a>,
    subject: &'a Subject<'a>,
    arguments: Option<Cow<'a, [u8]>>,
    started: Instant,
    decision: Action,
    rule: Option<Cow<'a, str>>,
    approver: Option<String>,
    outcome: &'static str,
    /// The id that ties the call's records together. It is made with the first record that another
    /// will follow.
    id: OnceLock<Option<String>>,
    /// Whether the record has reserved room, and so is kept however full the buffer is by then.
    has_reserved_room: bool,
    /// Whether another record has taken the place of this one.
    is_handed_over: bool,
    _open: TaskTrackerToken,
}

impl<'a> CallRecord<'a> {
    pub fn begin(
        audit: &'a Audit,
        settings: &'a AuditSettings,
        rules: RuleLevels<'a>,
        agent: &'a str,
        request: PolicyRequest<'a>,
        subject: &'a Subject<'a>,
        arguments: Option<&'a [u8]>,
    ) -> Self {
        Self {
            audit,
            settings,
            rules,
            agent,
            request,
            subject,
            arguments: arguments.filter(|_| settings.arguments).map(Cow::Borrowed),
            started: Instant::now(),
            decision: Action::Allow,
            rule: None,
            approver: None,
            outcome: "cancelled",
            id: OnceLock::new(),
            has_reserved_room: false,
            is_handed_over: false,
            _open: audit.0.open_records.token(),
        }
    }

    /// Gives this record up for another, which must [take over](Self::take_over).
    pub fn hand_over(&mut self) -> RecordSoFar {
        self.is_handed_over = true;
        let approval = self.rule.take().map(Cow::into_owned).zip(self.approver.take());
        RecordSoFar { started: self.started, approval, id: std::mem::take(&mut self.id) }
    }

    pub fn take_over(&mut self, earlier: RecordSoFar) {
        (self.started, self.id) = (earlier.started, earlier.id);
        if let Some((rule, approver)) = earlier.approval {
            self.set_decision(Action::Ask, &rule);
            self.approver = Some(approver);
        }
    }

    /// With `on_overload: refuse`, reserves room for the record, or else fails the call.
    pub fn reserve_room(&mut self) -> Result<(), Failure> {
        let settings = self.settings;
        self.has_reserved_room = settings.refuses_on_overload && self.audit.has_room(settings);
        if self.has_reserved_room || !settings.refuses_on_overload {
            return Ok(());
        }
        let message =
            "The call did not run: it must be audited, and the audit trail is not keeping up.";
        Err(Failure::new(FailureKind::Unavailable, message)
            .with_retry_after(Duration::from_secs(1)))
    }

    /// Replaces the arguments after a rewrite, since the record holds what the server gets.
    pub fn set_arguments(&mut self, arguments: &[u8]) {
        if self.arguments.is_some() {
            self.arguments = Some(arguments.to_vec().into());
        }
    }

    /// Names the rule that allows the call, unless the record already names a rule.
    pub fn allowed_by(&mut self, rule: &'a str) {
        self.rule.get_or_insert(rule.into());
    }

    pub fn set_decision(&mut self, decision: Action, rule: &str) {
        (self.decision, self.rule) = (decision, Some(rule.to_owned().into()));
    }

    pub fn set_outcome(&mut self, outcome: &'static str) {
        self.outcome = outcome;
    }

    /// Writes an `approval` record, whatever the settings, and returns once it is in the store.
    pub async fn record_approval(
        &mut self,
        id: Option<&str>,
        decision: Option<&ApprovalDecision>,
        outcome: &str,
    ) -> Result<(), StoreError> {
        self.approver = decision.map(|it| it.approver.clone());
        let reason = decision.and_then(|it| it.note.as_deref());
        self.audit.queue(self.to_line("approval", outcome, id, reason));
        self.audit.flush().await
    }

    /// Writes an `intent` record for a call that is about to be sent, and returns once it is in the store.
    pub async fn record_intent(&self) -> Result<(), StoreError> {
        if !self.audit.has_room(self.settings) {
            return Err(StoreError::Silent);
        }
        self.audit.queue(self.to_line("intent", "sending", None, None));
        self.audit.flush().await
    }

    /// `<server>__<name>`, as it may be shown.
    fn tool(&self) -> Cow<'a, str> {
        let subject = self.subject;
        // A URI, or a name that was never listed, is the caller's own text and may hold a secret.
        match subject.definition.is_none() || subject.kind == SubjectKind::Resource {
            true => {
                let name = subject.full_name();
                Cow::Owned(
                    self.request.route.redact(&name[..name.floor_char_boundary(MAX_NAME_BYTES)]),
                )
            }
            false => Cow::Borrowed(subject.full_name()),
        }
    }

    fn to_live_call(&self) -> LiveCall {
        let (context, method) = (self.request.caller_context, self.request.request.method());
        LiveCall {
            decision: self.decision.name().to_owned(),
            rule: self.rule.as_deref().map(str::to_owned),
            ..LiveCall::new(self.agent, context, method.name(), (self.subject.server, &self.tool()))
        }
    }

    fn to_line(
        &self,
        event: &'static str,
        outcome: &str,
        approval: Option<&str>,
        reason: Option<&str>,
    ) -> Option<String> {
        let (subject, context) = (self.subject, self.request.caller_context);
        let tool = self.tool();
        let id = match event {
            "call" => self.id.get(),
            _ => Some(self.id.get_or_init(|| random_id().ok())),
        };
        let record = RecordLine {
            at: now_ms(),
            event,
            principal: principal_id(context),
            user: context.user.as_deref(),
            agent: self.agent,
            session: displayed_session_id(context),
            method: self.request.request.method().name(),
            server: subject.server,
            tool: &tool,
            decision: self.decision,
            rule: self.rule.as_deref(),
            approver: self.approver.as_deref(),
            reason,
            outcome,
            duration_ms: self.started.elapsed().as_micros() as f64 / 1000.0,
            approval,
            call: id.and_then(Option::as_deref),
            arguments: self
                .arguments
                .as_deref()
                .and_then(|raw| serde_json::from_slice(&self.redacted(raw)).ok()),
        };
        record.to_line()
    }

    /// The arguments as they are recorded: masked, and redacted by the caller's rules.
    fn redacted(&self, arguments: &[u8]) -> Vec<u8> {
        if arguments.len() > MAX_ARGUMENT_BYTES {
            return json::quote(&format!("({} bytes, too large to record)", arguments.len()));
        }
        let rules = self.rules.rules();
        let redactions: Vec<_> = rules.filter_map(|(_, rule)| rule.redaction.as_ref()).collect();
        // Wrapped as `data`, so that redaction skips no key for being one of the protocol's.
        let wrapped = Object::new().raw("data", self.masked(arguments)).finish();
        let (Ok(redacted), _) =
            budget::within(&Limits::SHORT, || redact(&wrapped, &redactions, None))
        else {
            return json::quote(&format!("({} bytes, too costly to redact)", arguments.len()));
        };
        json::get(&redacted.unwrap_or(wrapped), "data").unwrap_or(b"null").to_vec()
    }

    /// `raw` without the values of secret keys, and without the secrets that mcpool knows.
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
                json::quote(&self.request.route.redact(&json::text(raw).unwrap_or_default()))
            }
            _ => raw.to_vec(),
        }
    }
}

fn is_secret_key(key: &str) -> bool {
    let key = key.replace(['_', '-', ' '], "").to_lowercase();
    key.ends_with("token") || SECRET_KEYS.iter().any(|word| key.contains(word))
}

impl Drop for CallRecord<'_> {
    fn drop(&mut self) {
        let (settings, audit) = (self.settings, self.audit);
        if audit.live().is_watched() && !self.is_handed_over {
            audit.live().add(self.to_live_call(), self.outcome, self.started.elapsed());
        }
        if settings.scope != AuditScope::Nothing && !self.is_handed_over {
            let fits = self.has_reserved_room || audit.has_room(settings);
            audit.queue(fits.then(|| self.to_line("call", self.outcome, None, None)).flatten());
        }
    }
}
