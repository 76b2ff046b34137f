//! An agent as the pool keeps it: its plan, and the views that are open.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::client_env::ClientEnv;
use super::listeners::Listeners;
use super::plan::{AgentPlan, ResolvedPlan};
use super::registry::{Registry, Scope};
use super::view::{View, idle_status};
use crate::config::AgentSpec;
use crate::upstream::{ServerStatus, Watcher};

/// One agent of a pool. All [`Agent`](super::Agent) handles of that name share it.
pub(super) struct RegisteredAgent {
    pub name: String,
    pub state: Mutex<AgentState>,
    pub listeners: Arc<Listeners>,
    /// The view of all callers, where no server is for one user or session. Calls find it here
    /// without a lock. It is weak, so that it does not count as being in use.
    shared_view: ArcSwap<Weak<View>>,
    created: Instant,
    /// When the agent was last used, in microseconds after `created`.
    last_used: AtomicU64,
}

/// A plan as it resolves in each client environment that has a view.
type ResolvedPlans = HashMap<Option<ClientEnv>, ResolvedPlan>;

/// The part of an agent that changes. Calls may take its lock, so no file is read under it.
pub(super) struct AgentState {
    /// The spec, if it was given at run time rather than by the config.
    pub runtime_spec: Option<AgentSpec>,
    /// `None` once the agent is removed.
    pub plan: Option<Arc<AgentPlan>>,
    /// Goes up whenever the views are replaced or the agent is removed. Whoever releases the lock to
    /// resolve a plan learns from it whether the result is out of date.
    pub generation: u64,
    /// The open views, by whom they serve. An agent that has a view is warm; one without is cold.
    pub views: HashMap<Scope, Arc<View>>,
}

impl RegisteredAgent {
    pub fn new(name: &str) -> Arc<Self> {
        let state =
            AgentState { runtime_spec: None, plan: None, generation: 0, views: HashMap::new() };
        Arc::new(Self {
            name: name.to_owned(),
            state: Mutex::new(state),
            listeners: Arc::default(),
            shared_view: ArcSwap::default(),
            created: Instant::now(),
            last_used: AtomicU64::new(0),
        })
    }

    /// The open view of `scope`, if that is the one which all callers share.
    pub fn shared_view(&self, scope: &Scope) -> Option<Arc<View>> {
        let view = self.shared_view.load().upgrade().filter(|view| !view.is_retired())?;
        (scope.narrowed(view.plan.narrowest_share) == view.scope).then_some(view)
    }

    /// Lets [`Self::shared_view`] find an open view, unless it is one user's, session's or editor's.
    pub fn offer_to_share(&self, view: &Arc<View>) {
        if view.scope == Scope::default() {
            self.shared_view.store(Arc::new(Arc::downgrade(view)));
        }
    }

    pub fn note_use(&self) {
        let now = u64::try_from(self.created.elapsed().as_micros()).unwrap_or(u64::MAX);
        self.last_used.store(now, Ordering::Relaxed);
    }

    pub fn last_used(&self) -> Instant {
        self.created + Duration::from_micros(self.last_used.load(Ordering::Relaxed))
    }

    /// Switches the agent to a new plan, unless it has been removed. The caller holds the pool's
    /// `changing`, so that no other plan is set meanwhile.
    pub fn replan(&self, registry: &Registry, plan: Arc<AgentPlan>) {
        let mut state = self.state.lock();
        let resolved = self.resolve(&mut state, &plan);
        let is_new = state.generation == 0;
        if is_new || state.plan.is_some() {
            self.replace_views(state, registry, plan, &resolved);
        }
    }

    /// Opens the views again under the plan in force, with their variables read anew.
    pub fn reopen_views(&self, registry: &Registry) {
        let mut state = self.state.lock();
        while let Some(plan) = state.plan.clone() {
            let generation = state.generation;
            let resolved = self.resolve(&mut state, &plan);
            if generation == state.generation {
                return self.replace_views(state, registry, plan, &resolved);
            }
        }
    }

    /// Opens one local client's views again, so that it leases the upstreams that suit it now.
    pub fn reopen_views_of(&self, registry: &Registry, client: &ClientEnv) {
        let mut state = self.state.lock();
        let (Some(plan), generation) = (state.plan.clone(), state.generation) else { return };
        let resolved = MutexGuard::unlocked(&mut state, || ResolvedPlan::new(&plan, Some(client)));
        if generation != state.generation {
            // All views have been opened again meanwhile.
            return;
        }
        let own = state.views.iter_mut().filter(|(it, _)| it.client_env.as_ref() == Some(client));
        let reopened = own.map(|(scope, view)| {
            let (listeners, runtime) = (self.listeners.clone(), view.runtime.clone());
            let new =
                View::open(registry, &self.name, scope.clone(), &resolved, listeners, runtime);
            new.start_like(view);
            std::mem::replace(view, new)
        });
        let old: Vec<_> = reopened.collect();
        drop(state);
        old.iter().for_each(|view| view.retire());
    }

    /// Resolves `plan` for every view, including those that open meanwhile. The lock is released
    /// while files are read.
    fn resolve(
        &self,
        state: &mut MutexGuard<'_, AgentState>,
        plan: &Arc<AgentPlan>,
    ) -> ResolvedPlans {
        let mut resolved = ResolvedPlans::new();
        loop {
            let mut missing: HashSet<_> = self.scopes(state).map(|it| it.client_env).collect();
            missing.retain(|client_env| !resolved.contains_key(client_env));
            if missing.is_empty() {
                return resolved;
            }
            let resolve =
                |it: Option<ClientEnv>| (it.clone(), ResolvedPlan::new(plan, it.as_ref()));
            MutexGuard::unlocked(state, || resolved.extend(missing.into_iter().map(resolve)));
        }
    }

    /// The scopes that get a view when the views are replaced: none while the agent is cold.
    fn scopes(&self, state: &AgentState) -> impl Iterator<Item = Scope> + use<> {
        let mut scopes: Vec<_> = state.views.keys().cloned().collect();
        if !scopes.is_empty() {
            scopes.extend(self.listeners.scopes());
        }
        scopes.into_iter()
    }

    /// Puts `plan` in force. The new views open before the old ones close, so that unchanged servers
    /// keep running.
    fn replace_views(
        &self,
        mut state: MutexGuard<'_, AgentState>,
        registry: &Registry,
        plan: Arc<AgentPlan>,
        resolved: &ResolvedPlans,
    ) {
        let scopes = self.scopes(&state).map(|scope| scope.narrowed(plan.narrowest_share));
        let old = std::mem::take(&mut state.views);
        if let Some(runtime) = old.values().next().map(|view| &view.runtime) {
            for scope in scopes {
                // A listener that has only just come opens its view on first use.
                let Some(resolved) = resolved.get(&scope.client_env) else { continue };
                state.views.entry(scope).or_insert_with_key(|scope| {
                    let (listeners, runtime) = (self.listeners.clone(), runtime.clone());
                    let view = View::open(
                        registry,
                        &self.name,
                        scope.clone(),
                        resolved,
                        listeners,
                        runtime,
                    );
                    match old.get(scope) {
                        Some(old) => view.start_like(old),
                        None => view.start_all(),
                    }
                    view
                });
            }
        }
        state.plan = Some(plan);
        state.generation += 1;
        drop(state);
        old.values().for_each(|view| view.retire());
        self.listeners.status_changed.notify_waiters();
    }

    /// Removes the plan, for good, and retires all views.
    pub fn mark_removed(&self) {
        let mut state = self.state.lock();
        state.plan = None;
        state.generation += 1;
        drop(state);
        self.retire_views();
        self.listeners.status_changed.notify_waiters();
    }

    /// Runs `change`, which replaces or removes the plan, and then has the calls that wait under the
    /// old plan checked again.
    pub fn change_plan(&self, change: impl FnOnce()) {
        let old = self.state.lock().plan.clone();
        change();
        old.inspect(|old| old.is_outdated.store(true, Ordering::Release));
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
        let (mut rows, mut positions) = (Vec::<(bool, ServerStatus)>::new(), HashMap::new());
        for (key, status) in views.iter().flat_map(|view| view.status(&self.name)) {
            let at = *positions.entry((key, status.name.clone())).or_insert(rows.len());
            match rows.get_mut(at) {
                Some((_, row)) => row.clients.extend(status.clients),
                None => rows.push((key.is_some(), status)),
            }
        }
        // A server that one client does without has no row for that, if another client has it.
        let running: HashSet<_> =
            rows.iter().filter(|it| it.0).map(|it| it.1.name.clone()).collect();
        rows.retain(|(is_copy, it)| *is_copy || it.error.is_some() || !running.contains(&it.name));
        rows.iter_mut().for_each(|(_, status)| status.clients.sort());
        rows.into_iter().map(|(_, status)| status).collect()
    }
}
