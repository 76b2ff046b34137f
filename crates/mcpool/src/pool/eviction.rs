//! Keeping at most `pool.max_agents` agents warm. A warm agent has open views, and so its servers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::registered_agent::RegisteredAgent;

/// How often a pool that has too many warm agents looks again for one that has gone idle.
const RETRY: Duration = Duration::from_millis(500);

/// The warm agents of a pool, of which the least recently used idle ones are evicted.
#[derive(Default)]
pub(super) struct WarmAgents(Mutex<WarmSet>);

#[derive(Default)]
struct WarmSet {
    agents: HashMap<String, Weak<RegisteredAgent>>,
    max_agents: usize,
    /// Whether a task is waiting to try the eviction again.
    is_retrying: bool,
}

impl WarmAgents {
    pub fn set_limit(&self, max_agents: usize) {
        self.0.lock().max_agents = max_agents;
    }

    /// Records that `agent` has opened a view, and evicts other agents if there are too many.
    pub fn insert(self: &Arc<Self>, agent: &Arc<RegisteredAgent>, runtime: &Handle) {
        let mut warm = self.0.lock();
        warm.agents.insert(agent.name.clone(), Arc::downgrade(agent));
        if warm.evict() || std::mem::replace(&mut warm.is_retrying, true) {
            return;
        }
        drop(warm);
        let this = Arc::downgrade(self);
        runtime.spawn(async move {
            loop {
                tokio::time::sleep(RETRY).await;
                let Some(this) = this.upgrade() else { return };
                let mut warm = this.0.lock();
                if warm.evict() {
                    warm.is_retrying = false;
                    return;
                }
            }
        });
    }
}

impl WarmSet {
    /// Closes the views of the least recently used idle agents, and says whether the rest fit.
    fn evict(&mut self) -> bool {
        if self.agents.len() <= self.max_agents {
            return true;
        }
        self.agents.retain(|_, agent| {
            agent.upgrade().is_some_and(|agent| !agent.state.lock().views.is_empty())
        });
        let mut agents: Vec<_> = self.agents.values().filter_map(Weak::upgrade).collect();
        agents.sort_by_cached_key(|agent| agent.last_used());
        // The newest agent was warmed because it is wanted, though no call may hold it yet.
        agents.pop();
        for agent in agents {
            let is_in_use = || agent.state.lock().views.values().any(|view| view.is_in_use());
            if self.agents.len() > self.max_agents
                && !is_in_use()
                && !agent.listeners.has_subscribers()
            {
                self.agents.remove(&agent.name);
                agent.retire_views();
            }
        }
        self.agents.len() <= self.max_agents
    }
}
