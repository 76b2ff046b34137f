//! What can go wrong with a call.

use std::time::Duration;

use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, RpcError, code};

/// Any error: what the traits that a host implements fail with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why mcpool itself failed a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// A rule or a person refused the call.
    Denied,
    /// The server could not serve the call, which did not run or is safe to repeat.
    Unavailable,
    /// The server took too long.
    Timeout,
    /// The call may have run, so it was not sent again.
    OutcomeUnknown,
    /// The server wants other credentials.
    NeedsLogin,
    /// There were too many calls.
    RateLimited,
    /// The request or its result passed a limit.
    TooLarge,
}

impl FailureKind {
    /// The name in `_meta["mcpool/error"].kind`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Unavailable => "unavailable",
            Self::Timeout => "timeout",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::NeedsLogin => "needs_login",
            Self::RateLimited => "rate_limited",
            Self::TooLarge => "too_large",
        }
    }
}

/// A call that mcpool itself failed. It displays as a sentence that a model can act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    kind: FailureKind,
    message: String,
    retry_after: Option<Duration>,
    server: Option<Box<str>>,
    is_outdated: bool,
}

impl Failure {
    /// A failure of this kind.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, server: None, is_outdated: false }
    }

    /// The failure of a request that was checked under a config which has since been replaced.
    pub(crate) fn outdated() -> Self {
        let message = "The call did not run: the config changed while it waited. Try again.";
        Self { is_outdated: true, ..Self::new(FailureKind::Unavailable, message) }
    }

    /// Whether the request may go on once it has passed the checks of the config in force.
    #[doc(hidden)]
    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    pub(crate) fn about(self, server: &str) -> Self {
        Self { server: Some(server.into()), ..self }
    }

    /// The server that failed the call or wants a login, where one did.
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    /// Adds when to try again, to the message too.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.message += &format!(" Try again in {} s.", wait.as_secs_f64().ceil().max(1.0));
        self.retry_after = Some(wait);
        self
    }

    /// Why the call failed.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// When to try again, where that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

/// How a failure is written in MCP.
#[doc(hidden)]
impl Failure {
    /// The kind and the time to wait, as the JSON of a result's `_meta` or an error's `data`.
    pub(crate) fn details(kind: FailureKind, retry_after: Option<Duration>) -> Object {
        let wait = retry_after.map(|wait| wait.as_millis().max(1).to_string());
        let error = Object::new().text("kind", kind.as_str()).maybe("retry_after_ms", wait);
        Object::new().raw("mcpool/error", error.finish())
    }

    /// The failure as the JSON of a tool's result, which is what a model reads.
    pub fn to_tool_result(&self, era: Era) -> Vec<u8> {
        let text = Object::new().text("type", "text").text("text", &self.message);
        Object::new()
            .raw("content", json::array([text.finish()]))
            .raw("isError", "true")
            .raw("_meta", Self::details(self.kind, self.retry_after).finish())
            .maybe("resultType", (era == Era::Modern).then_some("\"complete\""))
            .finish()
    }

    /// The failure as a JSON-RPC error.
    pub fn to_rpc_error(&self) -> RpcError {
        RpcError::new(code::INTERNAL_ERROR, self.message.clone())
            .with_data(Self::details(self.kind, self.retry_after))
    }
}

/// An error of the pool.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No agent has this name.
    #[error("there is no agent {0:?}; add it under `agents`")]
    UnknownAgent(String),
    /// The config file defines this agent, so it cannot be put at run time.
    #[error("the agent {0:?} comes from the config file; change it there, or use another name")]
    ConfiguredAgent(String),
    /// The agent has no server of this name.
    #[error("there is no server {0:?}; the status lists the servers")]
    UnknownServer(String),
    /// No such tool is listed.
    #[error("there is no tool {0:?}; list the tools to see their names")]
    UnknownTool(String),
    /// No such prompt is listed.
    #[error("there is no prompt {0:?}; list the prompts to see their names")]
    UnknownPrompt(String),
    /// No server has resources, or none could have this one.
    #[error("there is no resource {0:?}; list the resources to see their URIs")]
    UnknownResource(String),
    /// A [`Canceller`](crate::Canceller) cancelled the request, which may have run.
    #[error("the request was cancelled")]
    Cancelled,
    /// A toolset has more tools than its provider takes in one request.
    #[error(
        "{provider} takes at most {most} tools, and there are {count}; \
         set `expose: search`, or narrow them with `tools.include`"
    )]
    #[non_exhaustive]
    TooManyTools {
        /// The provider.
        provider: crate::base::provider::Provider,
        /// How many tools there are.
        count: usize,
        /// How many tools the provider takes.
        most: usize,
    },
    /// The model in `search` cannot be used, so searches go by words alone.
    #[error("search by meaning is not available, since {0}")]
    Search(String),
    /// The request is not one that a server could be sent.
    #[error("{0}")]
    InvalidRequest(String),
    /// The server answered with a JSON-RPC error.
    #[error("{message} (code {code})")]
    #[non_exhaustive]
    Server {
        /// The JSON-RPC code.
        code: i64,
        /// The server's error message.
        message: String,
        /// The error's `data`, as JSON text, without the server's secrets.
        data: Option<String>,
    },
    /// mcpool failed the call.
    #[error(transparent)]
    Failed(#[from] Failure),
}
