//! A named set of servers.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use mcpool_wire::json::Object;
use mcpool_wire::{Kind, Message, Method};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::Shared;
use super::interceptor::Identity;
use super::listeners::Listeners;
use super::plan::Plan;
use super::registry::Scope;
use super::route::Route;
use super::view::{View, idle_status};
use crate::base::error::{Error, Failure, FailureKind};
use crate::base::tool_result::ToolResult;
use crate::caller::{Caller, Client, Handlers};
use crate::catalog::Tool;
use crate::config::{AgentSpec, Exposure, Share};
use crate::upstream::{ListKind, ServerStatus};

pub(super) struct AgentCore {
    pub name: String,
    pub state: Mutex<AgentState>,
    pub listeners: Arc<Listeners>,
}

pub(super) struct AgentState {
    /// The spec, if it was given at run time rather than by the config.
    pub put: Option<AgentSpec>,
    /// `None` once the agent is removed.
    pub plan: Option<Arc<Plan>>,
    /// An agent with a view is warm.
    pub views: HashMap<Scope, Arc<View>>,
    pub last_used: Instant,
}

impl AgentCore {
    pub fn new(name: &str) -> Arc<Self> {
        let state =
            AgentState { put: None, plan: None, views: HashMap::new(), last_used: Instant::now() };
        Arc::new(Self {
            name: name.to_owned(),
            state: Mutex::new(state),
            listeners: Arc::default(),
        })
    }

    /// New views are opened before the old ones go, so that unchanged servers run on.
    pub fn replan(&self, shared: &Shared, plan: Arc<Plan>) {
        let mut state = self.state.lock();
        let old = std::mem::take(&mut state.views);
        if let Some(runtime) = old.values().next().map(|view| &view.runtime) {
            for scope in old
                .keys()
                .cloned()
                .chain(self.listeners.scopes())
                .map(|scope| scope.narrowed(plan.narrowest))
            {
                let open = || {
                    View::open(
                        shared,
                        &self.name,
                        scope.clone(),
                        plan.clone(),
                        self.listeners.clone(),
                        runtime.clone(),
                    )
                };
                state.views.entry(scope.clone()).or_insert_with(open);
            }
        }
        state.plan = Some(plan);
        drop(state);
        old.values().for_each(|view| view.retire());
        self.listeners.stirred.notify_waiters();
    }

    /// Lets go of the agent's servers, and gives back its views.
    pub fn cool(&self) -> Vec<Arc<View>> {
        let views = std::mem::take(&mut self.state.lock().views);
        views.into_values().inspect(|view| view.retire()).collect()
    }

    /// The servers as they are while the agent is cold.
    pub fn idle_status(&self) -> Vec<ServerStatus> {
        let plan = self.state.lock().plan.clone();
        let servers = plan.iter().flat_map(|plan| &plan.servers);
        servers.map(|entry| idle_status(&self.name, entry, None)).collect()
    }

    pub fn status(&self) -> Vec<ServerStatus> {
        let mut views: Vec<_> = self.state.lock().views.values().cloned().collect();
        if views.is_empty() {
            return self.idle_status();
        }
        views.sort_by(|a, b| {
            (&a.scope.user, &a.scope.session).cmp(&(&b.scope.user, &b.scope.session))
        });
        let mut shown = HashSet::new();
        let rows = views.iter().flat_map(|view| view.status(&self.name));
        rows.filter(|(key, status)| shown.insert((*key, status.name.clone())))
            .map(|(_, status)| status)
            .collect()
    }
}

/// A handle on an agent, for one user and session. It is cheap to clone.
///
/// The agent's servers start when it is first used.
#[derive(Clone)]
pub struct Agent {
    pub(super) shared: Arc<Shared>,
    pub(super) core: Arc<AgentCore>,
    pub(super) scope: Scope,
    pub(super) handlers: Handlers,
    pub(super) identity: Option<Arc<Identity>>,
}

impl Agent {
    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.core.name
    }

    /// The same agent for one user, who gets their own copy of each server with `share: user`.
    #[must_use]
    pub fn for_user(&self, user: impl Into<Arc<str>>) -> Self {
        Self { scope: Scope { user: Some(user.into()), ..self.scope.clone() }, ..self.clone() }
    }

    /// The same agent for one conversation, which gets its own copy of each server with
    /// `share: session` until [`end_session`](Self::end_session).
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

    pub(crate) fn handlers(&self) -> &Handlers {
        &self.handlers
    }

    /// Whether `expose: search` or `schema_dialect` is set.
    #[doc(hidden)]
    pub fn presents_tools(&self) -> bool {
        self.core.state.lock().plan.as_ref().is_some_and(|plan| plan.exposure.alters())
    }

    pub(crate) fn exposure(&self) -> Result<Arc<Exposure>, Error> {
        Ok(self.view()?.plan.exposure.clone())
    }

    /// Whether a server has `share: session`.
    #[doc(hidden)]
    pub fn has_session_servers(&self) -> bool {
        self.core.state.lock().plan.as_ref().is_some_and(|plan| plan.narrowest == Share::Session)
    }

    pub(crate) fn json_depth(&self) -> usize {
        self.shared.registry.deps.io.limits.json_depth
    }

    /// The session that this handle is for.
    pub fn session(&self) -> Option<&str> {
        self.scope.session.as_deref()
    }

    /// Stops this session's own servers, once their calls have ended.
    pub fn end_session(&self) {
        let gate = self.core.state.lock().plan.as_ref().and_then(|plan| plan.gate.clone());
        if let (Some(gate), Some(session)) = (gate, &self.scope.session) {
            gate.end_session(session);
        }
        let view = self
            .scope
            .session
            .as_ref()
            .and_then(|_| self.core.state.lock().views.remove(&self.scope));
        view.inspect(|view| view.retire());
    }

    /// Starts the servers without waiting for them. It needs a Tokio runtime.
    pub fn warm(&self) -> Result<(), Error> {
        self.view().map(drop)
    }

    /// The tools of all servers, in a stable order. A server that is down keeps its tools listed.
    pub async fn list_tools(&self) -> Vec<Tool> {
        let Ok(catalog) = self.catalog(Some(ListKind::Tools)).await else { return Vec::new() };
        catalog.entries(ListKind::Tools).iter().map(|entry| Tool::new(&catalog, entry)).collect()
    }

    /// Calls the tool that `server` calls `tool`. Dropping the future cancels the call.
    ///
    /// A result that reports the tool's own failure is `Ok`; see [`ToolResult::is_error`].
    pub async fn call_tool(
        &self,
        server: &str,
        tool: &str,
        arguments: impl Serialize,
    ) -> Result<ToolResult, Error> {
        let arguments = serde_json::to_vec(&arguments)
            .map_err(|error| Error::InvalidRequest(error.to_string()))?;
        let route = self.route_within(server, ListKind::Tools, tool).await?;
        self.call_handled(&route, &arguments, None).await
    }

    /// A client of this handle's user that takes no questions.
    #[doc(hidden)]
    pub fn plain_client(&self) -> Client {
        Client::plain(self.scope.user.clone())
    }

    /// Calls a tool with arguments that are JSON text.
    #[doc(hidden)]
    pub async fn call_routed(
        &self,
        route: &Route,
        arguments: &[u8],
        caller: &dyn Caller,
    ) -> Result<ToolResult, Error> {
        let bounds = self.shared.registry.deps.io.bounds();
        let arguments = if arguments == b"null" { b"{}" } else { arguments.trim_ascii() };
        if arguments.len() > bounds.bytes {
            return Err(Failure::new(
                FailureKind::TooLarge,
                mcpool_wire::WireError::TooLarge(bounds.bytes).to_string(),
            )
            .into());
        }
        let invalid = |reason: &dyn fmt::Display| {
            Error::InvalidRequest(format!("the arguments cannot be sent: {reason}"))
        };
        mcpool_wire::json::validate(arguments, bounds.depth).map_err(|error| invalid(&error))?;
        if !mcpool_wire::json::is_object(arguments) {
            return Err(invalid(&"they must be a JSON object"));
        }
        let params = Object::new().text("name", route.name()).raw("arguments", arguments).finish();
        self.request_routed(route, Method::CallTool, &params, caller).await
    }

    pub(crate) async fn request_routed(
        &self,
        route: &Route,
        method: Method,
        params: &[u8],
        caller: &dyn Caller,
    ) -> Result<ToolResult, Error> {
        let request =
            Message::from_frame(mcpool_wire::request(b"0", method, params)).map_err(|error| {
                Error::InvalidRequest(format!("the arguments cannot be sent: {error}"))
            })?;
        let reply = route.send(&request, caller).await?.message;
        match reply.kind() {
            Kind::Result => Ok(ToolResult::new(&reply, route.seat.upstream.redactor())),
            _ => {
                let error = mcpool_wire::RpcError::of(&reply);
                Err(Error::Server {
                    code: error.code,
                    message: route.seat.upstream.sanitize(&error.message),
                })
            }
        }
    }

    /// Wakes a parked server or rebuilds a live one, for every user and session. Calls in flight
    /// on it fail.
    pub fn reconnect(&self, server: &str) -> Result<(), Error> {
        let (plan, was_cold) = {
            let state = self.core.state.lock();
            (state.plan.clone().ok_or_else(|| self.gone())?, state.views.is_empty())
        };
        if !plan.servers.iter().any(|entry| entry.name() == server) {
            return Err(Error::UnknownServer(server.to_owned()));
        }
        if was_cold {
            self.warm()?;
        }
        let upstreams = || {
            let views: Vec<_> = self.core.state.lock().views.values().cloned().collect();
            let seats = views.iter().filter_map(|view| view.seats.get(view.seat_named(server)?));
            seats.map(|seat| (seat.key, seat.upstream.clone())).collect::<HashMap<_, _>>()
        };
        let before = upstreams();
        // Variables are read again, since a new secret is a common reason to reconnect.
        self.core.replan(&self.shared, plan);
        let after = upstreams();
        if after.is_empty() {
            return self.route_to(server, "").map(drop);
        }
        for (key, upstream) in after {
            if before.contains_key(&key) { upstream.reconnect() } else { upstream.wake() }
        }
        Ok(())
    }

    /// The agent's servers. It starts none.
    pub fn status(&self) -> Vec<ServerStatus> {
        self.core.status()
    }

    pub(super) fn warm_view(&self) -> Option<Arc<View>> {
        let state = self.core.state.lock();
        state
            .views
            .get(
                &self
                    .scope
                    .narrowed(state.plan.as_ref().map_or(Share::Agent, |plan| plan.narrowest)),
            )
            .cloned()
    }

    pub(super) fn view(&self) -> Result<Arc<View>, Error> {
        let mut state = self.core.state.lock();
        state.last_used = Instant::now();
        let plan = state.plan.as_ref().ok_or_else(|| self.gone())?;
        let scope = self.scope.narrowed(plan.narrowest);
        if let Some(view) = state.views.get(&scope) {
            return Ok(view.clone());
        }
        let runtime = Handle::try_current().map_err(|_| {
            Error::InvalidRequest("starting servers needs a Tokio runtime".to_owned())
        })?;
        let view = View::open(
            &self.shared,
            &self.core.name,
            scope.clone(),
            plan.clone(),
            self.core.listeners.clone(),
            runtime,
        );
        state.views.insert(scope, view.clone());
        drop(state);
        self.shared.warmed(&self.core, &view.runtime);
        Ok(view)
    }

    fn gone(&self) -> Error {
        Error::UnknownAgent(self.core.name.clone())
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Agent").field(&self.core.name).finish()
    }
}
