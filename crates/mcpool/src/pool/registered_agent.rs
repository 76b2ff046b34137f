//! An agent as the pool keeps it: its plan, and the views that are open.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::listeners::Listeners;
use super::plan::AgentPlan;
use super::registry::{Registry, Scope};
use super::view::{View, idle_status};
use crate::config::AgentSpec;
use crate::upstream::ServerStatus;

/// One agent of a pool. All [`Agent`](super::Agent) handles of that name share it.
pub(super) struct RegisteredAgent {
    pub name: String,
    pub state: Mutex<AgentState>,
    pub listeners: Arc<Listeners>,
}

/// The part of an agent that changes.
pub(super) struct AgentState {
    /// The spec, if it was given at run time rather than by the config.
    pub runtime_spec: Option<AgentSpec>,
    /// `None` once the agent is removed.
    pub plan: Option<Arc<AgentPlan>>,
    /// The open views, by whom they serve. An agent that has a view is warm; one without is cold.
    pub views: HashMap<Scope, Arc<View>>,
    pub last_used: Instant,
}

impl RegisteredAgent {
    pub fn new(name: &str) -> Arc<Self> {
        let state = AgentState {
            runtime_spec: None,
            plan: None,
            views: HashMap::new(),
            last_used: Instant::now(),
        };
        Arc::new(Self {
            name: name.to_owned(),
            state: Mutex::new(state),
            listeners: Arc::default(),
        })
    }

    /// Switches the agent to a new plan. The new views open before the old ones close, so that
    /// unchanged servers keep running.
    pub fn replan(&self, registry: &Registry, plan: Arc<AgentPlan>) {
        let mut state = self.state.lock();
        let old = std::mem::take(&mut state.views);
        if let Some(runtime) = old.values().next().map(|view| &view.runtime) {
            for scope in old
                .keys()
                .cloned()
                .chain(self.listeners.scopes())
                .map(|scope| scope.narrowed(plan.narrowest_share))
            {
                let open = || {
                    View::open(
                        registry,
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
        self.listeners.status_changed.notify_waiters();
    }

    /// Retires all views, which ends their leases on the agent's servers, and returns them.
    pub fn retire_views(&self) -> Vec<Arc<View>> {
        let views = std::mem::take(&mut self.state.lock().views);
        views.into_values().inspect(|view| view.retire()).collect()
    }

    /// The status of the servers while the agent is cold.
    pub fn idle_status(&self) -> Vec<ServerStatus> {
        let plan = self.state.lock().plan.clone();
        let servers = plan.iter().flat_map(|plan| &plan.servers);
        servers.map(|entry| idle_status(&self.name, entry, None)).collect()
    }

    /// The status of the servers in all views. An upstream that views share appears once.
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
