//! Whoever made a call, and so gets its progress and its questions.

mod approval;
mod handlers;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool_wire::{Era, Message, Method, RpcError, json};

pub(crate) use self::approval::require_approval;
pub use self::approval::{ApprovalPrompt, CallerDecision};
pub use self::handlers::{
    Approver, CallContext, Elicitation, Elicited, Elicitor, Handlers, LogLevel, LogMessage,
    Progress, Roots, Sampler,
};
pub(crate) use crate::base::user_key::UserKey;

/// Tells one client from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientId(u64);

impl ClientId {
    /// A new id. It is random, so that making one touches no shared counter.
    pub fn unique() -> Self {
        Self(fastrand::u64(..))
    }

    /// The id that everything with these names has.
    pub(crate) fn named(names: impl std::hash::Hash, hasher: &std::hash::RandomState) -> Self {
        Self(std::hash::BuildHasher::hash_one(hasher, names))
    }
}

/// What mcpool knows of a client.
#[derive(Clone, Debug)]
pub struct Client {
    /// The client's id.
    pub id: ClientId,
    /// The user behind the client, where one is known.
    pub user: Option<Arc<str>>,
    /// The id of the client's principal, unless that is the operator.
    pub principal: Option<Arc<str>>,
    /// Whether the client lasts for many calls, as a legacy session, a stdio connection or a
    /// session of the library does. Any other request is a client of its own.
    pub is_session: bool,
    /// The client's era. A modern client is handed a server's `input_required` result; a legacy
    /// client is sent the questions.
    pub era: Era,
    /// The client's declared capabilities, as JSON.
    pub capabilities: Bytes,
    /// The client's name and version, as JSON.
    pub info: Option<Bytes>,
    /// The least severe level of log messages that the client asked for.
    pub log_level: Option<mcpool_wire::LogLevel>,
    /// What takes the place of the server's `timeout`, for a call made in this process.
    pub timeout: Option<std::time::Duration>,
    /// Set when a request has passed its checks and goes to its server, for a caller that must know
    /// whether a request that it gave up on may have run.
    pub is_forwarded: Option<Arc<AtomicBool>>,
    /// Whether this process does the client's sampling, and pays for it.
    pub samples_in_process: bool,
    /// Whether a script of the client makes the call. It needs the final result, so in either era the
    /// client is sent the questions, and is given no task.
    pub is_script: bool,
}

impl Client {
    /// A client that declares nothing.
    pub fn plain(user: Option<Arc<str>>) -> Self {
        let capabilities = Bytes::from_static(b"{}");
        Self {
            id: ClientId::unique(),
            user,
            principal: None,
            is_session: false,
            era: Era::Legacy,
            capabilities,
            info: None,
            log_level: None,
            timeout: None,
            is_forwarded: None,
            samples_in_process: false,
            is_script: false,
        }
    }

    pub(crate) fn user_key(&self) -> UserKey {
        match (&self.user, &self.principal) {
            (Some(user), _) => UserKey::User(user.clone()),
            (None, Some(principal)) => UserKey::Principal(principal.clone()),
            (None, None) => UserKey::Operator,
        }
    }

    /// Whether the client declared the capability at the end of this chain of keys.
    pub fn declares(&self, path: &[&str]) -> bool {
        json::path(&self.capabilities, path).is_some_and(|value| value != b"false")
    }

    /// The capability that the client needs for this question and has not declared, if any.
    pub fn missing_capability(&self, question: &Question) -> Option<&'static [&'static str]> {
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
    /// The method: elicitation, sampling or roots.
    pub method: Method,
    /// The request's `params`, as JSON.
    pub params: Bytes,
    /// What stays in use until the question is answered.
    pub holds: Holds,
}

/// What an open question keeps in use on a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    /// No call is running for it.
    Nothing,
    /// One of the server's `max_concurrent_calls`.
    Call,
    /// The whole process, for which other calls must wait.
    Process,
}

impl Question {
    /// A question that keeps no other client waiting.
    pub fn new(method: Method, params: Bytes) -> Self {
        Self { method, params, holds: Holds::Nothing }
    }

    /// Whether the question asks the user to visit a URL.
    pub fn is_url(&self) -> bool {
        self.method == Method::Elicit
            && json::get_text(&self.params, "mode").as_deref() == Some("url")
    }
}

/// The `result` that answers a question, as JSON, or a refusal.
pub type Answer = Result<Bytes, RpcError>;

/// The key in a sampling result's `_meta` under which a sampler says how many tokens it used.
pub(crate) const TOKENS_KEY: &str = "mcpool/tokens";

/// The client's end of a call.
pub trait Caller: Send + Sync {
    /// The client that made the call.
    fn client(&self) -> &Client;

    /// Receives a notification as the server wrote it. This must not block.
    fn notify(&self, notification: &Message);

    /// Asks a question that the client declared it can answer. Dropping the future withdraws the
    /// question.
    fn ask(&self, question: Question) -> BoxFuture<'_, Answer>;

    /// Asks the client's own user whether a call may go on.
    fn approve<'a>(&'a self, prompt: ApprovalPrompt<'a>) -> BoxFuture<'a, CallerDecision> {
        Box::pin(prompt.elicit_from(self))
    }

    /// Resolves once the client has gone without cancelling its call.
    fn gone(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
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
