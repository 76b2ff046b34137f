//! What a host implements to answer servers' questions.

use async_trait::async_trait;
use serde_json::{Map, Value};

use crate::base::error::BoxError;

/// The call that a question or a report belongs to.
///
/// A legacy stdio server does not say which call it asks or logs for. If several calls of one session
/// are running there, this is the newest.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct CallContext {
    /// The agent that made the call.
    pub agent: String,
    /// The server that runs the call.
    pub server: String,
    /// The server's own name for the tool.
    pub tool: String,
    /// The arguments, as the JSON text that the server gets.
    pub arguments: String,
    /// The id that the model gave the call, if a model made it and its API has ids.
    pub call_id: Option<String>,
    /// For an [`Approver`]: why approval is needed.
    pub reason: Option<String>,
    /// For an [`Approver`]: whether the call has run, and a rule holds its result.
    pub has_run: bool,
}

/// Runs a model for a server.
#[async_trait]
pub trait Sampler: Send + Sync + 'static {
    /// Takes the `params` of MCP's `sampling/createMessage`, and gives its `result`.
    ///
    /// The request is already within the server's `sampling` settings. The first of its
    /// `modelPreferences.hints` is the model to use. A count of tokens in the result's
    /// `_meta["mcpool/tokens"]` is added to the server's status.
    async fn sample(&self, call: &CallContext, request: Value) -> Result<Value, BoxError>;

    /// Whether requests may carry `tools`.
    fn takes_tools(&self) -> bool {
        false
    }
}

/// A server's question to the user.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Elicitation {
    /// Fill in a form.
    #[non_exhaustive]
    Form {
        /// What the server says.
        message: String,
        /// A JSON Schema of an object with flat fields.
        schema: Value,
        /// The names of the fields, in the server's order.
        order: Vec<String>,
    },
    /// Visit a page. Only for an [`Elicitor`] that takes URLs.
    #[non_exhaustive]
    Url {
        /// What the server says.
        message: String,
        /// The page. Show it in full, and open it only if the user agrees.
        url: String,
    },
}

/// The user's answer to an [`Elicitation`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Elicited {
    /// The user agreed, and gave the form's fields (none for a URL). A field that is left out takes
    /// its default.
    Accept(Map<String, Value>),
    /// The user said no.
    Decline,
    /// The user did not choose.
    Cancel,
}

/// Puts a server's questions to the user.
#[async_trait]
pub trait Elicitor: Send + Sync + 'static {
    /// Asks the user. An error counts as declining. When the time is up the future is dropped,
    /// which counts as cancelling.
    async fn elicit(&self, call: &CallContext, asked: Elicitation) -> Result<Elicited, BoxError>;

    /// Whether this elicitor handles [`Elicitation::Url`].
    fn takes_urls(&self) -> bool {
        false
    }
}

/// Tells a server which folders it should work in.
#[async_trait]
pub trait Roots: Send + Sync + 'static {
    /// The folders, as absolute paths. A server's own `roots` setting takes precedence.
    async fn roots(&self, call: &CallContext) -> Result<Vec<std::path::PathBuf>, BoxError>;
}

/// Decides on calls to untrusted servers, and on those that a rule puts to the caller.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Whether the call may run. An error refuses it.
    async fn approve(&self, call: &CallContext) -> Result<bool, BoxError>;
}
