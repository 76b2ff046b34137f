//! What becomes of a request that is still waiting when its agent gets a new config or spec.
//!
//! The request keeps its upstream, as a call in flight does, but must pass the new checks.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use mcpool_wire::{Message, Method};

use super::checks::RequestCheck;
use super::interceptor::Interceptor;
use super::route::Route;
use super::view::ServerHandle;
use crate::base::error::{Failure, FailureKind};
use crate::caller::Caller;
use crate::config::ServerEntry;
use crate::upstream::{ListKind, Reply};

/// Why the config in force has no route for a request. It displays as a clause for the caller.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum RouteRemoved {
    /// The agent was removed.
    #[error("its agent was removed while it waited")]
    Agent,
    /// The server was removed or disabled, or its config became invalid.
    #[error("its server was removed or disabled while it waited")]
    Server,
    /// The server's `tools` now leave out what the request names.
    #[error("the server's `tools` setting came to exclude it while it waited")]
    Item,
}

impl Route {
    /// Fails, as [outdated](Failure::is_outdated), if the config that made this route has been
    /// replaced.
    pub fn require_current(&self) -> Result<(), Failure> {
        match self.handle.plan.is_outdated.load(Ordering::Acquire) {
            true => Err(Failure::outdated()),
            false => Ok(()),
        }
    }

    /// This route under the config in force, for a request of this method.
    pub fn renewed(&self, method: Method) -> Result<Self, RouteRemoved> {
        let agent = self.handle.plan.agent.upgrade().ok_or(RouteRemoved::Agent)?;
        let plan = agent.state.lock().plan.clone().ok_or(RouteRemoved::Agent)?;
        let config = match plan.servers.iter().find(|entry| entry.name() == self.server()) {
            // Only the view has this entry's variables expanded, so a change to it ends the request.
            Some(ServerEntry::Valid(config)) if config.has_variable_switches() => {
                let is_unchanged = config.is_written_as(&self.handle.config);
                is_unchanged.then(|| self.handle.config.clone()).ok_or(RouteRemoved::Server)?
            }
            Some(ServerEntry::Valid(config)) if config.enabled => config.clone(),
            _ => return Err(RouteRemoved::Server),
        };
        let kind = match method {
            Method::CallTool => Some(ListKind::Tools),
            Method::GetPrompt => Some(ListKind::Prompts),
            Method::ReadResource => Some(ListKind::Resources),
            _ => None,
        };
        if kind.is_some_and(|kind| !config.exposes(kind, self.name())) {
            return Err(RouteRemoved::Item);
        }
        let (upstream, key) = (self.handle.upstream.clone(), self.handle.key);
        let mut route = self.clone();
        route.handle = Arc::new(ServerHandle { config, upstream, key, plan });
        route.check = RequestCheck::of(&route.handle, &route.caller_context);
        Ok(route)
    }

    /// The agent's interceptor under the config that made this route.
    pub fn interceptor(&self) -> Option<&dyn Interceptor> {
        self.handle.plan.interceptor.as_deref()
    }

    /// Sends a request that was outdated on this route. An interceptor does this by itself, since it
    /// knows which of its steps the request has already been through.
    pub(super) async fn send_renewed(
        &self,
        request: &Message,
        caller: &dyn Caller,
    ) -> Result<Reply, Failure> {
        let (mut route, mut is_approved) = (self.clone(), false);
        loop {
            is_approved |= route.check.is_some() && route.needs_approval(request.method());
            route = route.renewed(request.method()).map_err(|why| {
                Failure::new(FailureKind::Denied, format!("The call did not run: {why}."))
            })?;
            route.check.take_if(|check| is_approved && matches!(check, RequestCheck::Trust));
            match route.check_and_forward(request, caller).await {
                Err(failure) if failure.is_outdated() => {}
                outcome => return outcome,
            }
        }
    }
}
