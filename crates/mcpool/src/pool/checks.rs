//! The checks between a route and its server: the agent's interceptor, or the trust check alone.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool_wire::json::Object;
use mcpool_wire::{Key, Message, Method};

use super::interceptor::{CallerContext, Interceptor, PolicyRequest, TaskOrigin};
use super::route::Route;
use super::view::ServerHandle;
use crate::base::error::{Failure, FailureKind};
use crate::caller::{ApprovalPrompt, Caller, require_approval};
use crate::config::Trust;
use crate::upstream::{Reply, TaskHandle};

/// The most bytes of arguments that a task keeps from the call that made it.
const KEPT_ARGUMENT_BYTES: usize = 16 * 1024;

/// What a request must pass before it is sent.
#[derive(Clone)]
pub(super) enum RequestCheck {
    /// The agent's interceptor. It does the trust check too, so that nobody is asked to approve a
    /// call that a rule denies.
    Interceptor(Arc<dyn Interceptor>),
    /// The trust check alone: a call to an untrusted server needs the caller's approval.
    Trust,
}

impl Route {
    /// Whether the agent's interceptor sees the requests on this route.
    pub fn is_intercepted(&self) -> bool {
        matches!(self.check, Some(RequestCheck::Interceptor(_)))
    }
}

impl RequestCheck {
    /// What this caller's requests must pass on their way to `server`, if anything.
    pub fn of(server: &ServerHandle, caller: &CallerContext) -> Option<Self> {
        let is_untrusted = server.config.trust != Trust::Full;
        match &server.plan.interceptor {
            Some(interceptor)
                if is_untrusted || interceptor.applies_to(caller.identity.as_deref()) =>
            {
                Some(Self::Interceptor(interceptor.clone()))
            }
            _ => is_untrusted.then_some(Self::Trust),
        }
    }

    /// Checks `request`, and sends it along `route` if it passes.
    pub fn send<'a>(
        &'a self,
        route: &'a Route,
        request: &'a Message,
        caller: &'a dyn Caller,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        match self {
            Self::Interceptor(interceptor) => {
                let caller_context = &route.caller_context;
                interceptor.intercept(PolicyRequest { route, caller_context, request, caller })
            }
            Self::Trust => Box::pin(async move {
                if route.needs_approval(request.method()) {
                    let arguments = match route.is_utility {
                        true => request.body(),
                        false => request.get(Key::Arguments).unwrap_or(b"{}"),
                    };
                    let (server, name, reason) =
                        (route.server(), route.name(), ApprovalPrompt::UNTRUSTED);
                    require_approval(
                        caller,
                        ApprovalPrompt { server, name, arguments, reason, has_run: false },
                    )
                    .await?;
                }
                route.forward(request, caller).await
            }),
        }
    }
}

impl Route {
    /// Whether the server is trusted, so that its annotations, such as `readOnlyHint`, are
    /// believed.
    pub fn is_trusted(&self) -> bool {
        self.config().trust == Trust::Full
    }

    /// Whether the trust check holds a request of this method for the caller's approval.
    pub fn needs_approval(&self, method: Method) -> bool {
        let may_write =
            || method == Method::CallTool && !self.item().is_some_and(|it| it.read_only);
        !self.is_trusted() && (self.is_utility || may_write())
    }

    /// `text` without this server's secrets, or anything else that looks like a credential.
    pub fn redact(&self, text: &str) -> String {
        self.handle.upstream.redactor().redact(text)
    }

    /// What a task must remember of `request`, the call that made it.
    pub fn task_origin(&self, request: &Message) -> Arc<TaskOrigin> {
        let arguments = request.get(Key::Arguments).unwrap_or(b"{}");
        Arc::new(TaskOrigin {
            method: request.method(),
            name: self.name().to_owned(),
            item: self.item().cloned(),
            arguments: (arguments.len() <= KEPT_ARGUMENT_BYTES)
                .then(|| Bytes::copy_from_slice(arguments)),
        })
    }

    /// This route to the process that runs `task`, under the rules of the call that made it.
    #[must_use]
    pub fn for_task_of(mut self, origin: Arc<TaskOrigin>, task: Arc<TaskHandle>) -> Self {
        self.task = Some((task, origin));
        self
    }

    /// The call that made the task which this route leads to.
    pub fn origin(&self) -> Option<&TaskOrigin> {
        self.task.as_ref().map(|(_, origin)| &**origin)
    }

    /// This route, for a request that a utility tool makes.
    pub(crate) fn for_utility(mut self) -> Self {
        self.is_utility = true;
        self
    }

    /// Asks the interceptor whether `caller` may subscribe to this resource.
    pub(super) async fn check_subscription(&self, caller: &dyn Caller) -> Result<(), Failure> {
        let Some(RequestCheck::Interceptor(interceptor)) = &self.check else {
            return Ok(());
        };
        let params = Object::new().text("uri", self.name()).finish();
        let request = Message::from_frame(mcpool_wire::request(b"0", Method::Subscribe, &params));
        let request =
            request.map_err(|error| Failure::new(FailureKind::TooLarge, error.to_string()))?;
        interceptor
            .intercept_subscription(PolicyRequest {
                route: self,
                caller_context: &self.caller_context,
                request: &request,
                caller,
            })
            .await
    }
}
