//! Rules that are written in Rust, and the view of a call that they get.

use async_trait::async_trait;
use mcpool::BoxError;
use mcpool_wire::json::{self, Object};

use crate::caller::{displayed_session_id, principal_id};
use crate::input::RuleInput;
use crate::level::Level;

/// What a [`Check`] decides about a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// The check has no objection. Other rules may still deny the call.
    Allow,
    /// An operator must approve, for this reason.
    Ask(String),
    /// The caller's own user must approve, for this reason. If the caller cannot be asked, an
    /// operator is.
    AskCaller(String),
    /// The arguments, or from [`Check::after`] the result, become this JSON object.
    ///
    /// All rules and the other checks then judge the new value. Each check can rewrite once: if it
    /// is asked again because a later one has rewritten, this answer means `Allow`. So it does for
    /// a resource, which has no arguments.
    Rewrite(String),
    /// The call is denied for this reason, which the caller is told.
    Deny(String),
}

/// A rule that is written in Rust. It is asked about each call that no other rule denies.
/// An error denies the call.
#[async_trait]
pub trait Check: Send + Sync + 'static {
    /// Decides about a call before it is sent.
    async fn before(&self, call: &Call<'_>) -> Result<Decision, BoxError>;

    /// Decides about a call's result or error, which is JSON, before any redaction.
    async fn after(&self, _call: &Call<'_>, _result: &str) -> Result<Decision, BoxError> {
        Ok(Decision::Allow)
    }
}

/// A check, with the name under which it appears in the audit trail.
pub(crate) struct NamedCheck {
    pub name: String,
    pub check: Box<dyn Check>,
}

impl NamedCheck {
    /// Asks the check about the call, or about its result if `input` has one.
    pub async fn run(&self, input: &RuleInput<'_>) -> Result<Decision, BoxError> {
        let call = Call(input);
        match input.result {
            None => self.check.before(&call).await,
            Some(result) => self.check.after(&call, &String::from_utf8_lossy(result.json)).await,
        }
    }
}

/// A call, as a [`Check`] sees it.
pub struct Call<'a>(&'a RuleInput<'a>);

impl Call<'_> {
    /// The agent that makes the call.
    pub fn agent(&self) -> &str {
        self.0.agent
    }

    /// The authenticated caller, or `local`.
    pub fn principal(&self) -> &str {
        principal_id(self.0.context)
    }

    /// The person for whom the call is made.
    pub fn user(&self) -> Option<&str> {
        self.0.context.user.as_deref()
    }

    /// The session that the call belongs to.
    pub fn session(&self) -> Option<&str> {
        displayed_session_id(self.0.context)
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

/// The JSON members that describe a call to a webhook or an operator.
pub(crate) fn describe_call(input: &RuleInput) -> Object {
    let (call, subject) = (Call(input), input.subject);
    let optional = |text: Option<&str>| text.map_or(b"null".to_vec(), json::quote);
    Object::new()
        .text("phase", if input.result.is_some() { "result" } else { "call" })
        .text("agent", input.agent)
        .text("principal", call.principal())
        .raw("user", optional(call.user()))
        .raw("session", optional(call.session()))
        .text("kind", call.kind())
        .text("server", subject.server)
        .text("name", subject.name)
        .text("tool", subject.full_name())
        .raw("arguments", call.arguments())
}
