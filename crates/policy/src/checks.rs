//! Rules that ask something else: a webhook, or the embedder's own code.

use std::time::Duration;

use async_trait::async_trait;
use mcpool::BoxError;
use mcpool::Failure;
use mcpool::internal::{Webhook, printable};
use mcpool_wire::json::{self, Object};

use super::flow::{Flow, id_of};
use super::rules::{Approver, Facts, Level, Placed, check_unambiguous, principal_of};
use super::shown_session;
use super::waiting::Ask;

/// The longest reason that is passed on from a webhook.
const REASON_BYTES: usize = 1024;

/// What a [`Check`] says of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// It has no objection. Other rules may.
    Allow,
    /// An operator must approve, for this reason.
    Ask(String),
    /// No, for this reason, which the caller is told.
    Deny(String),
}

/// A rule that is written in Rust. It is asked about each call that no other rule denies.
/// An error denies the call.
#[async_trait]
pub trait Check: Send + Sync + 'static {
    /// Judges a call before it is sent.
    async fn before(&self, call: &Call<'_>) -> Result<Decision, BoxError>;

    /// Judges its result or error, which is JSON, before any redaction.
    async fn after(&self, _call: &Call<'_>, _result: &str) -> Result<Decision, BoxError> {
        Ok(Decision::Allow)
    }
}

/// A call, as a [`Check`] sees it.
pub struct Call<'a>(&'a Facts<'a>);

impl Call<'_> {
    /// The agent that makes it.
    pub fn agent(&self) -> &str {
        self.0.agent
    }

    /// The authenticated caller, or `local`.
    pub fn principal(&self) -> &str {
        principal_of(self.0.caller_context)
    }

    /// The person behind it.
    pub fn user(&self) -> Option<&str> {
        self.0.caller_context.user.as_deref()
    }

    /// Its conversation.
    pub fn session(&self) -> Option<&str> {
        shown_session(self.0.caller_context)
    }

    /// `tool`, `prompt` or `resource`.
    pub fn kind(&self) -> &str {
        self.0.subject.kind.name()
    }

    /// The server's name.
    pub fn server(&self) -> &str {
        self.0.subject.server
    }

    /// The server's own name or URI for what is called.
    pub fn name(&self) -> &str {
        self.0.subject.name
    }

    /// The arguments as the server gets them: a JSON object in which no key repeats.
    pub fn arguments(&self) -> &str {
        self.0.arguments.and_then(|raw| str::from_utf8(raw).ok()).unwrap_or("{}")
    }

    /// The labels that the gateway's rules see.
    pub fn labels(&self) -> Vec<&str> {
        self.0.labels(Level::Gateway)
    }
}

/// The members that describe a call to a webhook or an operator.
pub(super) fn describe(facts: &Facts) -> Object {
    let (call, subject) = (Call(facts), facts.subject);
    let optional = |text: Option<&str>| text.map_or(b"null".to_vec(), json::quote);
    Object::new()
        .text("phase", if facts.result.is_some() { "result" } else { "call" })
        .text("agent", facts.agent)
        .text("principal", call.principal())
        .raw("user", optional(call.user()))
        .raw("session", optional(call.session()))
        .text("kind", call.kind())
        .text("server", subject.server)
        .text("name", subject.name)
        .text("tool", subject.full_name())
        .raw("arguments", call.arguments())
}

impl Flow<'_> {
    /// Asks the webhooks of these rules, then the embedder's checks if `with_checks`, and gives
    /// the approvals that they want.
    pub(super) async fn consult(
        &mut self,
        webhooks: &[Placed<'_>],
        with_checks: bool,
        facts: &Facts<'_>,
    ) -> Result<Vec<Ask>, Failure> {
        let mut asks = Vec::new();
        for &placed in webhooks {
            let (rule, Some((webhook, timeout))) = (placed.rule, &placed.rule.webhook) else {
                continue;
            };
            self.require_plain_arguments(&rule.name, facts)?;
            let decision = post(webhook, *timeout, placed, facts).await;
            self.progress.consulted.push(id_of(placed));
            let reason = self.heed(&rule.name, decision, rule.reason.as_deref())?;
            asks.extend(reason.map(|reason| Ask::of(placed, Some(reason))));
        }
        let core = &*self.gate.core;
        for (name, check) in core.checks.iter().filter(|_| with_checks) {
            self.require_plain_arguments(name, facts)?;
            let decision = match facts.result {
                None => check.before(&Call(facts)).await,
                Some(result) => {
                    check.after(&Call(facts), &String::from_utf8_lossy(result.json)).await
                }
            };
            let reason = self.heed(name, decision, None)?;
            asks.extend(
                reason.map(|reason| {
                    Ask::builtin(&format!("check:{name}"), &reason, Approver::Operator)
                }),
            );
        }
        asks.retain(|ask| !self.progress.granted.contains(&ask.id));
        Ok(asks)
    }

    /// Whoever reads the arguments whole must read them as the server will.
    pub(super) fn require_plain_arguments(
        &mut self,
        rule: &str,
        facts: &Facts,
    ) -> Result<(), Failure> {
        let checked = facts.known_arguments().and_then(check_unambiguous);
        checked.map_err(|fault| {
            self.refuse(rule, &format!("the rule {rule:?} cannot read its arguments ({fault})"))
        })
    }

    /// Gives the reason to ask, if the decision is to ask.
    fn heed(
        &mut self,
        rule: &str,
        decision: Result<Decision, BoxError>,
        fallback: Option<&str>,
    ) -> Result<Option<String>, Failure> {
        match decision {
            Ok(Decision::Allow) => Ok(None),
            Ok(Decision::Ask(reason)) => Ok(Some(reason)),
            Ok(Decision::Deny(reason)) => {
                Err(self.deny(rule, Some(&*reason).filter(|it| !it.is_empty()).or(fallback)))
            }
            Err(error) => {
                tracing::warn!(target: crate::log_target::CHECKS,
                    "the rule `{rule}` failed, so a call is denied: {}",
                    printable(&error.to_string())
                );
                Err(self
                    .refuse(rule, &format!("the rule {rule:?} got no decision, which denies it")))
            }
        }
    }
}

async fn post(
    webhook: &Webhook,
    timeout: Duration,
    placed: Placed<'_>,
    facts: &Facts<'_>,
) -> Result<Decision, BoxError> {
    let counters = facts.marks.map(|marks| marks.counters(placed.level)).unwrap_or_default();
    let body = describe(facts)
        .text("rule", &placed.rule.name)
        .raw("labels", json::array(facts.labels(placed.level).into_iter().map(json::quote)))
        .raw("counters", serde_json::to_vec(&counters)?)
        .maybe("result", facts.result.map(|result| result.json));
    let posted = tokio::time::timeout(timeout, webhook.post(body.finish())).await;
    let answer = posted
        .map_err(|_| format!("its webhook did not answer in {} s", timeout.as_secs_f64()))??;
    let answer: serde_json::Value =
        serde_json::from_slice(&answer).map_err(|_| "its webhook's answer is not JSON")?;
    let reason = answer["reason"].as_str().unwrap_or_default();
    let reason = printable(&reason[..reason.floor_char_boundary(REASON_BYTES)]).into_owned();
    match answer["action"].as_str() {
        Some("allow") => Ok(Decision::Allow),
        Some("ask") => Ok(Decision::Ask(reason)),
        Some("deny") => Ok(Decision::Deny(reason)),
        _ => Err("its webhook's answer has no `action` of allow, ask or deny".into()),
    }
}
