//! [`Agent`], the handle through which a caller uses a named set of servers.
//!
//! This file says whom a handle acts for. `lookup` finds what a name means, `calls` and `request` make requests,
//! `servers` changes, probes and logs in to the agent's servers, `accounts` has users' own logins, and `local_client` serves an editor.
//! `fixed_tools` answers `search_tools` and the tools beside it, and `code` runs a model's script.

mod accounts;
mod calls;
#[cfg_attr(not(feature = "code-mode"), path = "code/absent.rs")]
mod code;
mod fixed_tools;
mod inventory;
mod local_client;
mod lookup;
mod request;
mod servers;

use std::fmt;
use std::sync::Arc;

use parking_lot::MutexGuard;
use tokio::runtime::Handle;

pub(super) use self::code::ScriptPermits;
pub use self::fixed_tools::ResolvedCall;
pub use self::inventory::{OfferedTool, ToolState};
pub use self::request::{Canceller, Request};
use super::PoolState;
use super::events::Events;
use super::interceptor::{CallerContext, Identity};
use super::plan::{AgentPlan, ResolvedPlan};
use super::registered_agent::RegisteredAgent;
use super::registry::Scope;
use super::view::View;
use crate::base::error::Error;
use crate::base::thread_safe::thread_safe;
use crate::caller::Handlers;
use crate::catalog::Catalog;
use crate::config::{Exposure, Share, Trust};
use crate::upstream::ServerStatus;

/// A handle on an agent, for one user and session. It is cheap to clone.
///
/// The agent's servers start when it is first listed or warmed. A call before that starts only its
/// own server.
#[derive(Clone)]
pub struct Agent {
    pub(super) pool: Arc<PoolState>,
    pub(super) registered: Arc<RegisteredAgent>,
    pub(super) scope: Scope,
    pub(super) handlers: Handlers,
    pub(super) identity: Option<Arc<Identity>>,
    /// The principal of `identity` unless that is the operator, in a form that clients can share.
    pub(super) principal: Option<Arc<str>>,
}

thread_safe!(Agent: pool registered scope handlers identity principal);

impl Agent {
    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.registered.name
    }

    /// The same agent for one user, who gets their own copy of each server with `share: user`.
    #[must_use]
    pub fn for_user(&self, user: impl Into<Arc<str>>) -> Self {
        Self { scope: Scope { user: Some(user.into()), ..self.scope.clone() }, ..self.clone() }
    }

    /// The same agent for one session, which gets its own copy of each server with `share: session`
    /// until [`end_session`](Self::end_session). A session is one client, so a server's question
    /// gets through while the session's other calls run.
    #[must_use]
    pub fn for_session(&self, session: impl Into<Arc<str>>) -> Self {
        Self {
            scope: Scope { session: Some(session.into()), ..self.scope.clone() },
            ..self.clone()
        }
    }

    /// The same agent, with handlers for the questions and approvals of the calls made through it.
    #[must_use]
    pub fn with_handlers(&self, handlers: Handlers) -> Self {
        Self { handlers, ..self.clone() }
    }

    /// The same agent for an authenticated caller.
    #[doc(hidden)]
    #[must_use]
    pub fn with_identity(self, identity: Arc<Identity>) -> Self {
        let principal = (!identity.is_operator).then(|| identity.principal.as_str().into());
        Self { principal, identity: Some(identity), ..self }
    }

    /// The authenticated caller that this handle acts for.
    #[doc(hidden)]
    pub fn identity(&self) -> Option<&Arc<Identity>> {
        self.identity.as_ref()
    }

    /// The user that this handle is for.
    #[doc(hidden)]
    pub fn user(&self) -> Option<&str> {
        self.scope.user.as_deref()
    }

    /// Whom this handle acts for.
    #[doc(hidden)]
    pub fn caller_context(&self) -> CallerContext {
        let (user, session) = (self.scope.user.clone(), self.scope.session.clone());
        CallerContext { identity: self.identity.clone(), user, session }
    }

    pub(crate) fn handlers(&self) -> &Handlers {
        &self.handlers
    }

    /// Whether `expose` or `schema_dialect` is set.
    #[doc(hidden)]
    pub fn rewrites_tools(&self) -> bool {
        let alters = |plan: &Arc<AgentPlan>| plan.presentation.exposure.alters();
        match self.registered.shared_view(&self.scope) {
            Some(view) => alters(&view.plan),
            None => {
                self.scope.client_env.as_ref().is_none_or(|client| client.server().is_none())
                    && self.registered.state.lock().plan.as_ref().is_some_and(alters)
            }
        }
    }

    pub(crate) fn exposure(&self) -> Result<Arc<Exposure>, Error> {
        Ok(self.view()?.presentation.exposure.clone())
    }

    /// Whether a server has `share: session`.
    #[doc(hidden)]
    pub fn has_session_servers(&self) -> bool {
        self.registered
            .state
            .lock()
            .plan
            .as_ref()
            .is_some_and(|plan| plan.narrowest_share == Share::Session)
    }

    pub(crate) fn json_depth(&self) -> usize {
        self.pool.registry.deps.io.limits.json_depth
    }

    /// The session that this handle is for.
    pub fn session(&self) -> Option<&str> {
        self.scope.session.as_deref()
    }

    /// Stops this session's own servers, once their calls have ended.
    pub fn end_session(&self) {
        let interceptor =
            self.registered.state.lock().plan.as_ref().and_then(|plan| plan.interceptor.clone());
        if let (Some(interceptor), Some(session)) = (interceptor, &self.scope.session) {
            interceptor.end_session(session);
        }
        let view = self
            .scope
            .session
            .as_ref()
            .and_then(|_| self.registered.state.lock().views.remove(&self.scope));
        view.inspect(|view| view.retire());
    }

    /// Starts the servers without waiting for them. The caller must be in a Tokio runtime.
    pub fn warm(&self) -> Result<(), Error> {
        self.view().map(drop)
    }

    /// The status of the agent's servers. Asking starts no server.
    pub fn status(&self) -> Vec<ServerStatus> {
        self.registered.status()
    }

    /// The changes from now on, as this handle's user and session see them. Asking starts no
    /// server.
    pub fn events(&self) -> Events {
        Events::of(self.clone())
    }

    /// The catalog without what policy hides. Routes are looked up in the whole one, so that a
    /// call to a hidden tool is denied with the rule's reason, and audited.
    pub(super) fn visible_catalog(&self, view: &View) -> Arc<Catalog> {
        match view
            .plan
            .interceptor
            .as_ref()
            .filter(|interceptor| interceptor.applies_to(self.identity.as_deref()))
        {
            Some(interceptor) => {
                interceptor.visible_catalog(view.catalog(), &self.caller_context())
            }
            None => view.catalog(),
        }
    }

    /// Whether policy denies this handle the resource that the server at `at` has under `uri`.
    pub(super) fn hides_resource(&self, view: &View, at: usize, uri: &str) -> bool {
        let config = &view.servers[at].config;
        view.plan.interceptor.as_ref().is_some_and(|interceptor| {
            let is_trusted = config.trust == Trust::Full;
            interceptor.hides_resource(&config.name, is_trusted, uri, &self.caller_context())
        })
    }

    /// This handle's view, if it is open.
    pub(super) fn warm_view(&self) -> Option<Arc<View>> {
        let state = self.registered.state.lock();
        state
            .views
            .get(
                &self.scope.narrowed(
                    state.plan.as_ref().map_or(Share::Agent, |plan| plan.narrowest_share),
                ),
            )
            .cloned()
    }

    /// This handle's view. It is opened, and its servers are started, on first use.
    pub(super) fn view(&self) -> Result<Arc<View>, Error> {
        self.unstarted_view().inspect(|view| view.start_all())
    }

    /// This handle's view, whose servers may not have been started.
    pub(super) fn unstarted_view(&self) -> Result<Arc<View>, Error> {
        self.registered.note_use();
        if let Some(view) = self.registered.shared_view(&self.scope) {
            return Ok(view);
        }
        let (mut state, mut prepared) = (self.registered.state.lock(), None);
        let (scope, resolved) = loop {
            let plan = state.plan.as_ref().ok_or_else(|| self.removed_error())?;
            let scope = self.scope.narrowed(plan.narrowest_share);
            if let Some(view) = state.views.get(&scope) {
                self.registered.offer_to_share(view);
                return Ok(view.clone());
            }
            match prepared {
                Some((generation, resolved)) if generation == state.generation => {
                    break (scope, resolved);
                }
                _ => {}
            }
            let (plan, generation) = (plan.clone(), state.generation);
            let resolve = || ResolvedPlan::new(&plan, scope.client_env.as_ref());
            prepared = Some((generation, MutexGuard::unlocked(&mut state, resolve)));
        };
        let runtime = Handle::try_current().map_err(|_| {
            Error::InvalidRequest("starting servers needs a Tokio runtime".to_owned())
        })?;
        let view = View::open(
            &self.pool.registry,
            &self.registered.name,
            scope.clone(),
            &resolved,
            self.registered.listeners.clone(),
            runtime,
        );
        state.views.insert(scope, view.clone());
        drop(state);
        self.pool.warm.insert(&self.registered, &view.runtime);
        Ok(view)
    }

    fn removed_error(&self) -> Error {
        Error::UnknownAgent(self.registered.name.clone())
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Agent").field(&self.registered.name).finish()
    }
}
