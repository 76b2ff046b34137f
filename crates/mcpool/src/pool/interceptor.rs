//! The place of policy on the way to a server. The rules themselves live in `mcpool-policy`.

use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool_wire::{Message, Method};

use crate::base::error::{Failure, FailureKind};
use crate::caller::Caller;
use crate::catalog::Catalog;
use crate::config::{AgentSpec, Config, DEFAULT_AGENT};
use crate::pool::Route;
use crate::upstream::{ListedItem, Reply};

/// Who has authenticated.
#[derive(Clone, Default)]
pub struct Identity {
    /// The principal's id.
    pub principal: String,
    /// The claims of its JWT, as JSON.
    pub claims: Option<Bytes>,
    /// Set if its session was made through the API, and so outlives this process.
    pub stored_session: Option<Arc<dyn Any + Send + Sync>>,
}

/// Whom an [`Agent`](crate::Agent) handle acts for.
#[derive(Clone, Default)]
pub struct CallerContext {
    /// `None` for a caller in this process, and for one that showed no credential.
    pub identity: Option<Arc<Identity>>,
    /// The person.
    pub user: Option<Arc<str>>,
    /// The conversation.
    pub session: Option<Arc<str>>,
}

/// Makes the gates of a pool's agents.
pub trait InterceptorFactory: Any + Send + Sync {
    /// The gate of one agent. It is asked again whenever the config or the spec changes.
    fn interceptor(
        self: Arc<Self>,
        config: &Arc<Config>,
        agent: &str,
        spec: &AgentSpec,
    ) -> Arc<dyn Interceptor>;
}

/// Stands between one agent's callers and its servers.
pub trait Interceptor: Send + Sync {
    /// Whether this caller's requests must pass. Those that the trust gate holds always do.
    fn applies_to(&self, identity: Option<&Identity>) -> bool;

    /// What this caller may know of.
    fn visible_catalog(
        &self,
        catalog: Arc<Catalog>,
        caller_context: &CallerContext,
    ) -> Arc<Catalog>;

    /// Judges a request, sends it with [`PolicyRequest::forward`], and judges its reply.
    fn intercept<'a>(&'a self, passage: PolicyRequest<'a>)
    -> BoxFuture<'a, Result<Reply, Failure>>;

    /// Judges a subscription, which the caller then makes.
    fn intercept_subscription<'a>(
        &'a self,
        passage: PolicyRequest<'a>,
    ) -> BoxFuture<'a, Result<(), Failure>>;

    /// The session will make no more calls.
    fn end_session(&self, session: &str);
}

/// A request at the gate.
#[derive(Clone, Copy)]
pub struct PolicyRequest<'a> {
    /// Where it is going.
    pub route: &'a Route,
    /// Whose it is.
    pub caller_context: &'a CallerContext,
    /// What the caller sent.
    pub request: &'a Message,
    /// Who gets its progress and its questions.
    pub caller: &'a dyn Caller,
}

impl PolicyRequest<'_> {
    /// Sends a request on, past the gate.
    pub async fn forward(&self, request: &Message, caller: &dyn Caller) -> Result<Reply, Failure> {
        self.route.forward(request, caller).await
    }
}

/// The call that made a task, whose rules apply to the task's result.
pub struct Origin {
    /// What kind of call it was.
    pub method: Method,
    /// The server's own name or URI for what was called.
    pub name: String,
    /// What the server listed.
    pub item: Option<Arc<ListedItem>>,
    /// `None` if they were too large to keep.
    pub arguments: Option<Bytes>,
}

/// The gate of an agent in a pool that has no engine.
pub(crate) fn without_engine(config: &Config, spec: &AgentSpec) -> Option<Arc<dyn Interceptor>> {
    let has_rules = |spec: &AgentSpec| {
        spec.section("policies").is_some_and(|rules| rules.items().is_none_or(|it| !it.is_empty()))
    };
    let has_audit = config.section("audit").is_some_and(|audit| audit.flag() != Some(false));
    let is_wanted =
        has_audit || has_rules(spec) || config.agent(DEFAULT_AGENT).is_some_and(has_rules);
    is_wanted.then(|| Arc::new(Shut) as _)
}

/// Rules that nothing enforces must not pass for rules that allow.
struct Shut;

impl Shut {
    fn refuse<'a, T: Send + 'a>() -> BoxFuture<'a, Result<T, Failure>> {
        let message = "The call did not run: the config has `policies` or `audit`, and this program \
                       has attached no `mcpool_gateway::policy::Policy` to its pool to apply them.";
        Box::pin(std::future::ready(Err(Failure::new(FailureKind::Denied, message))))
    }
}

impl Interceptor for Shut {
    fn applies_to(&self, _: Option<&Identity>) -> bool {
        true
    }

    fn visible_catalog(&self, catalog: Arc<Catalog>, _: &CallerContext) -> Arc<Catalog> {
        catalog
    }

    fn intercept<'a>(&'a self, _: PolicyRequest<'a>) -> BoxFuture<'a, Result<Reply, Failure>> {
        Self::refuse()
    }

    fn intercept_subscription<'a>(
        &'a self,
        _: PolicyRequest<'a>,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Self::refuse()
    }

    fn end_session(&self, _: &str) {}
}
