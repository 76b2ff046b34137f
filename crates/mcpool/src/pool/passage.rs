//! What stands between a route and its server: the agent's gate, or the trust gate alone.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool_wire::json::Object;
use mcpool_wire::{Key, Message, Method};

use super::agent::Agent;
use super::interceptor::{CallerContext, Identity, Interceptor, Origin, PolicyRequest};
use super::plan::Plan;
use super::route::Route;
use super::view::View;
use crate::base::error::{Failure, FailureKind};
use crate::caller::{Caller, Proposal, require_consent};
use crate::catalog::Catalog;
use crate::config::{ServerConfig, Trust};
use crate::upstream::Reply;

/// Bounds what each of many tasks keeps of the call that made it.
const KEPT_ARGUMENT_BYTES: usize = 16 * 1024;

#[derive(Clone)]
pub(super) enum Guard {
    /// The gate sees to untrusted servers too, so that nobody is asked about a denied call.
    Interceptor(Arc<dyn Interceptor>, CallerContext),
    Trust,
}

impl Guard {
    pub fn pass<'a>(
        &'a self,
        route: &'a Route,
        request: &'a Message,
        caller: &'a dyn Caller,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        match self {
            Self::Interceptor(gate, caller_context) => {
                gate.intercept(PolicyRequest { route, caller_context, request, caller })
            }
            Self::Trust => Box::pin(async move {
                if route.needs_consent(request.method()) {
                    let arguments = match route.is_utility {
                        true => request.body(),
                        false => request.get(Key::Arguments).unwrap_or(b"{}"),
                    };
                    let (server, name, reason) =
                        (route.server(), route.name(), Proposal::UNTRUSTED);
                    require_consent(
                        caller,
                        Proposal { server, name, arguments, reason, has_run: false },
                    )
                    .await?;
                }
                route.forward(request, caller).await
            }),
        }
    }
}

impl Route {
    /// Whether the server's own claims count.
    pub fn is_trusted(&self) -> bool {
        self.config().trust == Trust::Full
    }

    /// Whether the trust gate holds a request of this method for the caller's approval.
    pub fn needs_consent(&self, method: Method) -> bool {
        let may_write =
            || method == Method::CallTool && !self.item().is_some_and(|it| it.read_only);
        !self.is_trusted() && (self.is_utility || may_write())
    }

    /// `text` without this server's secrets, or anything else that looks like a credential.
    pub fn redact(&self, text: &str) -> String {
        self.seat.upstream.redactor().redact(text)
    }

    /// What to keep of `request`, which has made a task.
    pub fn as_origin(&self, request: &Message) -> Arc<Origin> {
        let arguments = request.get(Key::Arguments).unwrap_or(b"{}");
        Arc::new(Origin {
            method: request.method(),
            name: self.name().to_owned(),
            item: self.item().cloned(),
            arguments: (arguments.len() <= KEPT_ARGUMENT_BYTES)
                .then(|| Bytes::copy_from_slice(arguments)),
        })
    }

    /// This route to a task, under the rules of the call that made the task.
    #[must_use]
    pub fn for_task_of(mut self, origin: Arc<Origin>) -> Self {
        self.origin = Some(origin);
        self
    }

    /// The call that made the task which this route leads to.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_deref()
    }

    pub(crate) fn for_utility(mut self) -> Self {
        self.is_utility = true;
        self
    }

    pub(super) async fn admit_subscription(&self, caller: &dyn Caller) -> Result<(), Failure> {
        let Some(Guard::Interceptor(gate, caller_context)) = &self.guard else { return Ok(()) };
        let params = Object::new().text("uri", self.name()).finish();
        let request = Message::from_frame(mcpool_wire::request(b"0", Method::Subscribe, &params));
        let request =
            request.map_err(|error| Failure::new(FailureKind::TooLarge, error.to_string()))?;
        gate.intercept_subscription(PolicyRequest {
            route: self,
            caller_context,
            request: &request,
            caller,
        })
        .await
    }
}

impl Agent {
    /// The same agent for an authenticated caller.
    #[doc(hidden)]
    #[must_use]
    pub fn with_identity(self, identity: Arc<Identity>) -> Self {
        Self { identity: Some(identity), ..self }
    }

    /// Whom this handle acts for.
    #[doc(hidden)]
    pub fn caller_context(&self) -> CallerContext {
        let (user, session) = (self.scope.user.clone(), self.scope.session.clone());
        CallerContext { identity: self.identity.clone(), user, session }
    }

    /// The catalog without what policy hides. Routes are looked up in the whole one, so that a
    /// call to a hidden tool is denied with the rule's reason, and audited.
    pub(super) fn sight(&self, view: &View) -> Arc<Catalog> {
        match view.plan.gate.as_ref().filter(|gate| gate.applies_to(self.identity.as_deref())) {
            Some(gate) => gate.visible_catalog(view.catalog(), &self.caller_context()),
            None => view.catalog(),
        }
    }

    pub(super) fn guard(&self, plan: &Plan, server: &ServerConfig) -> Option<Guard> {
        let is_untrusted = server.trust != Trust::Full;
        match &plan.gate {
            Some(gate) if is_untrusted || gate.applies_to(self.identity.as_deref()) => {
                Some(Guard::Interceptor(gate.clone(), self.caller_context()))
            }
            _ => is_untrusted.then_some(Guard::Trust),
        }
    }
}
