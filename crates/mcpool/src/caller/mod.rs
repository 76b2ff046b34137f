//! Whoever made a call, and so gets its progress and its questions.

mod consent;
mod handlers;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool_wire::{Era, LogLevel, Message, Method, RpcError, json};

pub(crate) use self::consent::require_consent;
pub use self::consent::{Consent, Proposal};
pub use self::handlers::{
    Approver, CallContext, Elicitation, Elicited, Elicitor, Handlers, Roots, Sampler,
};

/// Tells one client from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientId(u64);

impl ClientId {
    /// A new id. It is random, so that making one touches no shared counter.
    pub fn unique() -> Self {
        Self(fastrand::u64(..))
    }
}

/// What is known of a client.
#[derive(Clone, Debug)]
pub struct Client {
    /// Which client it is.
    pub id: ClientId,
    /// The person behind it, where one is known.
    pub user: Option<Arc<str>>,
    /// A modern client is handed a server's `input_required`; any other is asked.
    pub era: Era,
    /// Its declared capabilities, as JSON.
    pub capabilities: Bytes,
    /// Its name and version, as JSON.
    pub info: Option<Bytes>,
    /// The least severe log messages that it asked for.
    pub log_level: Option<LogLevel>,
    /// Its sampling is done, and paid for, by this process.
    pub samples_here: bool,
}

impl Client {
    /// A client that declares nothing.
    pub fn plain(user: Option<Arc<str>>) -> Self {
        let capabilities = Bytes::from_static(b"{}");
        Self {
            id: ClientId::unique(),
            user,
            era: Era::Legacy,
            capabilities,
            info: None,
            log_level: None,
            samples_here: false,
        }
    }

    /// Whether it declared the capability at the end of this chain of keys.
    pub fn declares(&self, path: &[&str]) -> bool {
        json::path(&self.capabilities, path).is_some_and(|value| value != b"false")
    }

    /// The capability that it would need for this question, and lacks.
    pub fn lacks(&self, question: &Question) -> Option<&'static [&'static str]> {
        let params = &question.params;
        let needed: &[&str] = match question.method {
            Method::Elicit if question.is_url() => &["elicitation", "url"],
            // An empty declaration means forms.
            Method::Elicit if self.declares(&["elicitation", "url"]) => &["elicitation", "form"],
            Method::Elicit => &["elicitation"],
            Method::Sample
                if json::get(params, "tools").or(json::get(params, "toolChoice")).is_some() =>
            {
                &["sampling", "tools"]
            }
            Method::Sample => &["sampling"],
            _ => &["roots"],
        };
        (!self.declares(needed)).then_some(needed)
    }
}

/// Elicitation, sampling or roots: a server asking its caller.
#[derive(Clone, Debug)]
pub struct Question {
    /// Which of the three it is.
    pub method: Method,
    /// Its `params`, as JSON.
    pub params: Bytes,
}

impl Question {
    /// Whether it asks the user to visit a URL.
    pub fn is_url(&self) -> bool {
        self.method == Method::Elicit
            && json::get_text(&self.params, "mode").as_deref() == Some("url")
    }
}

/// The `result` that answers a question, as JSON, or a refusal.
pub type Answer = Result<Bytes, RpcError>;

/// The client's end of a call.
pub trait Caller: Send + Sync {
    /// Who it is.
    fn client(&self) -> &Client;

    /// Takes a notification as the server wrote it. It must not wait.
    fn notify(&self, notification: &Message);

    /// Puts a question that the client declared it can take. Dropping the future withdraws it.
    fn ask(&self, question: Question) -> BoxFuture<'_, Answer>;

    /// Asks its own user whether a call may go on.
    fn approve<'a>(&'a self, proposal: Proposal<'a>) -> BoxFuture<'a, Consent> {
        Box::pin(proposal.put_to(self))
    }
}

/// A caller that wants only the result.
impl Caller for Client {
    fn client(&self) -> &Client {
        self
    }

    fn notify(&self, _: &Message) {}

    fn ask(&self, _: Question) -> BoxFuture<'_, Answer> {
        Box::pin(async {
            Err(RpcError::new(mcpool_wire::code::REFUSED, "The caller takes no questions."))
        })
    }
}
