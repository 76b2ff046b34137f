//! The hook through which policy sees every request. The rules themselves are in `mcpool-policy`.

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

/// An authenticated principal.
#[derive(Clone, Default)]
pub struct Identity {
    /// The principal's id.
    pub principal: String,
    /// Whether the principal is whoever runs the gateway: the admin, or a local caller that needs
    /// no credential. Both count as one user of a shared process.
    pub is_operator: bool,
    /// The claims of its JWT, as JSON.
    pub claims: Option<Bytes>,
    /// Policy's own record of the principal's session, if that was made through the admin API and
    /// so outlives this process.
    pub stored_session: Option<Arc<dyn Any + Send + Sync>>,
}

/// Whom an [`Agent`](crate::Agent) handle acts for.
#[derive(Clone, Default)]
pub struct CallerContext {
    /// `None` for a caller in this process, and for one that showed no credential.
    pub identity: Option<Arc<Identity>>,
    /// The user's name.
    pub user: Option<Arc<str>>,
    /// The session's id.
    pub session: Option<Arc<str>>,
}

/// Makes the interceptors of a pool's agents.
pub trait InterceptorFactory: Any + Send + Sync {
    /// The interceptor of one agent. A new one is made whenever the config or the spec changes.
    fn interceptor(
        self: Arc<Self>,
        config: &Arc<Config>,
        agent: &str,
        spec: &AgentSpec,
    ) -> Arc<dyn Interceptor>;
}

/// Sees the requests of one agent's callers before they reach a server, and the replies after.
pub trait Interceptor: Any + Send + Sync {
    /// Whether this caller's requests are intercepted. Requests to untrusted servers always are.
    fn applies_to(&self, identity: Option<&Identity>) -> bool;

    /// The part of `catalog` that this caller may see.
    fn visible_catalog(
        &self,
        catalog: Arc<Catalog>,
        caller_context: &CallerContext,
    ) -> Arc<Catalog>;

    /// Whether this caller is denied the resource that `server` has under `uri`, at any time.
    fn hides_resource(
        &self,
        server: &str,
        is_trusted: bool,
        uri: &str,
        caller_context: &CallerContext,
    ) -> bool;

    /// Evaluates a request, sends it with [`PolicyRequest::forward`] if it is allowed, and
    /// evaluates the reply. A request that turns out [outdated](Failure::is_outdated) must be
    /// evaluated again, on the [renewed](Route::renewed) route.
    fn intercept<'a>(&'a self, passage: PolicyRequest<'a>)
    -> BoxFuture<'a, Result<Reply, Failure>>;

    /// Evaluates a request to subscribe. The caller of this method then makes the subscription.
    fn intercept_subscription<'a>(
        &'a self,
        passage: PolicyRequest<'a>,
    ) -> BoxFuture<'a, Result<(), Failure>>;

    /// Forgets a session that will make no more calls.
    fn end_session(&self, session: &str);
}

/// A request as an [`Interceptor`] gets it.
#[derive(Clone, Copy)]
pub struct PolicyRequest<'a> {
    /// The tool, prompt or resource that the request is for.
    pub route: &'a Route,
    /// The principal, user and session that made the request.
    pub caller_context: &'a CallerContext,
    /// What the caller sent.
    pub request: &'a Message,
    /// The receiver of the request's progress and questions.
    pub caller: &'a dyn Caller,
}

impl PolicyRequest<'_> {
    /// Sends a request to the server with no further checks.
    pub async fn forward(&self, request: &Message, caller: &dyn Caller) -> Result<Reply, Failure> {
        self.route.forward(request, caller).await
    }
}

/// The call that made a task, whose rules apply to the task's result.
pub struct TaskOrigin {
    /// The call's method.
    pub method: Method,
    /// The server's own name or URI for what was called.
    pub name: String,
    /// What the server listed.
    pub item: Option<Arc<ListedItem>>,
    /// The call's arguments, or `None` if they were too large to keep.
    pub arguments: Option<Bytes>,
}

/// The interceptor of an agent in a pool with no policy attached: none, or [`DenyAll`] if the
/// config has rules or audit.
pub(crate) fn without_policy(config: &Config, spec: &AgentSpec) -> Option<Arc<dyn Interceptor>> {
    let has_rules = |spec: &AgentSpec| {
        spec.section("policies").is_some_and(|rules| rules.items().is_none_or(|it| !it.is_empty()))
    };
    let has_audit = config.section("audit").is_some_and(|audit| audit.flag() != Some(false));
    let is_wanted =
        has_audit || has_rules(spec) || config.agent(DEFAULT_AGENT).is_some_and(has_rules);
    is_wanted.then(|| Arc::new(DenyAll) as _)
}

/// Denies every request. Rules that nothing enforces must not pass for rules that allow.
struct DenyAll;

impl DenyAll {
    fn refuse<'a, T: Send + 'a>() -> BoxFuture<'a, Result<T, Failure>> {
        let message = "The call did not run: the config has `policies` or `audit`, and this program \
                       has attached no `mcpool_gateway::policy::Policy` to its pool to apply them.";
        Box::pin(std::future::ready(Err(Failure::new(FailureKind::Denied, message))))
    }
}

impl Interceptor for DenyAll {
    fn applies_to(&self, _: Option<&Identity>) -> bool {
        true
    }

    fn visible_catalog(&self, catalog: Arc<Catalog>, _: &CallerContext) -> Arc<Catalog> {
        catalog
    }

    fn hides_resource(&self, _: &str, _: bool, _: &str, _: &CallerContext) -> bool {
        true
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
