//! Failures of a transport, each labelled with whether the request may have run.

use std::time::Duration;

use mcpool_wire::WireError;

/// What became of a request that got no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// The server cannot have seen the request.
    NotSent,
    /// The server saw the request and did not run it.
    Rejected,
    /// The request may have run.
    Unknown,
}

/// A failed request: why it failed, and whether it may have run.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub delivery: Delivery,
    pub cause: Cause,
}

/// Why a request or a connection failed. Each variant displays as a clause in which "it" is the
/// server. The text is not yet redacted.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Cause {
    /// Trying again cannot help: a missing program, a bad URL or certificate file.
    #[error("{0}")]
    Misconfigured(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("its process {0}")]
    Exited(String),
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("it refused the credentials (HTTP {0}); check `headers`, or run `mcpool login`")]
    Unauthorized(u16),
    /// The text says which credential is lacking, and what a person can do.
    #[error("{0}")]
    NeedsLogin(String),
    #[error("it no longer knows the session")]
    SessionExpired,
    #[error("it no longer speaks the agreed protocol revision")]
    RevisionChanged,
    #[error("it is limiting the rate of requests (HTTP 429)")]
    RateLimited(Option<Duration>),
    #[error("it answered HTTP {status}{detail}")]
    Status { status: u16, detail: String },
    #[error(
        "this URL is not an MCP endpoint: it answers with {0}; check the path, which often ends in /mcp"
    )]
    NotMcp(String),
    #[error("its reply was refused: {0}")]
    Malformed(WireError),
    #[error("large replies have used up limits.buffered_bytes")]
    OverBudget,
    #[error("it is not reading its input")]
    Backlog,
    #[error("it did not answer within {} s", .0.as_secs_f64())]
    Timeout(Duration),
    #[error("{0}")]
    Protocol(String),
    #[error("mcpool closed the connection")]
    Closed,
}

impl Cause {
    pub fn not_sent(self) -> Fault {
        Fault { delivery: Delivery::NotSent, cause: self }
    }

    pub fn rejected(self) -> Fault {
        Fault { delivery: Delivery::Rejected, cause: self }
    }

    pub fn unknown(self) -> Fault {
        Fault { delivery: Delivery::Unknown, cause: self }
    }

    /// The cause for closing a stream on which one message has grown far past the size limit.
    pub fn endless_message() -> Self {
        Self::Broken("a message went far past limits.message_bytes without ending".to_owned())
    }

    /// A broken connection. The text includes the error's sources, where the reason usually is.
    pub fn broken(error: &dyn std::error::Error) -> Self {
        let chain = std::iter::successors(Some(error), |error| error.source());
        Self::Broken(chain.take(3).map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
