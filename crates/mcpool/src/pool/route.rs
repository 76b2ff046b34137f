//! A route: one tool, prompt, resource or task on one server. Every request to a server leaves
//! through [`Route::send`].

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpool_wire::{Kind, Message};

use super::agent::Agent;
use super::checks::RequestCheck;
use super::fallback_sampler::WithFallbackSampler;
use super::interceptor::{CallerContext, TaskOrigin};
use super::view::{ServerHandle, View};
use crate::base::error::Failure;
use crate::base::thread_safe::thread_safe;
use crate::caller::Caller;
use crate::config::ServerConfig;
use crate::upstream::{Call, ListedItem, Reply, TaskHandle};

/// How long a question may stay open where the server's settings say nothing.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(300);

/// What a route leads to: an item that the server listed, or a bare name.
#[derive(Clone)]
pub(super) enum RouteTarget {
    Listed(Arc<ListedItem>),
    Unlisted(String),
}

/// The way to one tool, prompt, resource or task. It holds a lease on the server's upstream.
#[derive(Clone)]
pub struct Route {
    pub(super) handle: Arc<ServerHandle>,
    target: RouteTarget,
    /// The view that made the route. It is weak, so that a long call keeps only its own server
    /// alive through a reload.
    view: Weak<View>,
    /// The server's position in the view.
    pub(super) server_index: usize,
    /// What a request must pass first. `None` if there are no rules and the server is trusted.
    pub(super) check: Option<RequestCheck>,
    /// The task that this route leads to, and the call that made it.
    pub(super) task: Option<(Arc<TaskHandle>, Arc<TaskOrigin>)>,
    /// Whom the route is for.
    pub(super) caller_context: CallerContext,
    /// Whether a utility tool, such as `read_resource`, makes the request. It is then checked like
    /// a tool of the server.
    pub(super) is_utility: bool,
}

thread_safe!(Route: handle target view server_index check task caller_context is_utility);

impl Route {
    pub(super) fn new(
        agent: &Agent,
        view: &View,
        server_index: usize,
        target: RouteTarget,
    ) -> Self {
        let (handle, caller_context) = (view.servers[server_index].clone(), agent.caller_context());
        let check = RequestCheck::of(&handle, &caller_context);
        Self {
            handle,
            target,
            view: view.this.clone(),
            server_index,
            check,
            caller_context,
            task: None,
            is_utility: false,
        }
    }

    pub(super) fn with_target(self, target: RouteTarget) -> Self {
        Self { target, ..self }
    }

    /// The server's name.
    pub fn server(&self) -> &str {
        &self.handle.config.name
    }

    /// The server's own name, URI or task id.
    pub fn name(&self) -> &str {
        match &self.target {
            RouteTarget::Listed(item) => &item.key,
            RouteTarget::Unlisted(name) => name,
        }
    }

    /// What the server listed, unless the name is forwarded unlisted.
    pub fn item(&self) -> Option<&Arc<ListedItem>> {
        match &self.target {
            RouteTarget::Listed(item) => Some(item),
            RouteTarget::Unlisted(_) => None,
        }
    }

    pub(crate) fn config(&self) -> &ServerConfig {
        &self.handle.config
    }

    /// Why the server has no connection, as the failure of a call.
    pub(crate) fn unavailable(&self) -> Failure {
        self.handle.upstream.unavailable(self.server())
    }

    /// The upstream's key, which is equal exactly for routes to the same upstream.
    pub fn upstream_key(&self) -> [u8; 32] {
        self.handle.key
    }

    /// A digest of which remote server the route leads to, which is the same in every process.
    /// `None` for a child.
    pub fn remote_identity(&self) -> Option<[u8; 32]> {
        self.handle.upstream.remote_identity()
    }

    /// How long a question from this server may stay open.
    pub fn question_timeout(&self) -> Duration {
        self.handle.config.elicitation.timeout.unwrap_or(QUESTION_TIMEOUT)
    }

    /// Checks a client's request and sends it. The reply carries mcpool's request id, not the
    /// client's.
    pub async fn send(&self, request: &Message, caller: &dyn Caller) -> Result<Reply, Failure> {
        match self.check_and_forward(request, caller).await {
            Err(failure) if failure.is_outdated() => {
                Box::pin(self.send_renewed(request, caller)).await
            }
            outcome => outcome,
        }
    }

    /// Sends a request if it passes the checks of the plan that made this route.
    pub(super) async fn check_and_forward(
        &self,
        request: &Message,
        caller: &dyn Caller,
    ) -> Result<Reply, Failure> {
        match &self.check {
            None => self.forward(request, caller).await,
            Some(check) => check.send(self, request, caller).await,
        }
    }

    /// Sends a request that has passed its checks, and aliases the resource links in the reply.
    pub(crate) async fn forward(
        &self,
        request: &Message,
        caller: &dyn Caller,
    ) -> Result<Reply, Failure> {
        if let Some(is_forwarded) = &caller.client().is_forwarded {
            is_forwarded.store(true, Ordering::Relaxed);
        }
        let method = request.method();
        let tool = self.item().filter(|_| method == mcpool_wire::Method::CallTool);
        let call = Call {
            request,
            server: self.server(),
            name: method.name_key().map(|_| self.name()),
            tool,
            task: self.task.as_ref().map(|(task, _)| &**task),
            caller,
            is_outdated: &self.handle.plan.is_outdated,
        };
        let sampling_view = self.view.upgrade().filter(|view| view.plan.sampler.is_some());
        let sampler_plan = sampling_view.map(|view| (view.plan.clone(), view.agent.clone()));
        let wrapped = sampler_plan.as_ref().and_then(|(plan, agent)| {
            WithFallbackSampler::new(caller, plan.sampler.as_ref()?, agent, self, request)
        });
        let call = wrapped.as_ref().map_or(call, |caller| Call { caller, ..call });
        let mut reply = self.handle.upstream.call(call).await?;
        if reply.message.kind() == Kind::Result
            && let Some(view) = self.view.upgrade()
            && view.may_need_aliases(self.server_index, method, &reply.message)
        {
            reply.message =
                Box::pin(view.alias_links(self.server_index, method, reply.message)).await?;
        }
        Ok(reply)
    }
}
