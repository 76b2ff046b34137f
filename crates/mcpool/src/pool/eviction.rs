//! Keeping at most `pool.max_agents` agents warm.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::runtime::Handle;

use super::Shared;
use super::agent::AgentCore;

/// How often a pool that is over its size looks again for an agent that has gone idle.
const RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct WarmAgents {
    agents: HashMap<String, Weak<AgentCore>>,
    is_retrying: bool,
}

impl Shared {
    pub(super) fn warmed(self: &Arc<Self>, agent: &Arc<AgentCore>, runtime: &Handle) {
        self.warm.lock().agents.insert(agent.name.clone(), Arc::downgrade(agent));
        if self.evict() || std::mem::replace(&mut self.warm.lock().is_retrying, true) {
            return;
        }
        let shared = Arc::downgrade(self);
        runtime.spawn(async move {
            loop {
                tokio::time::sleep(RETRY).await;
                let Some(shared) = shared.upgrade() else { return };
                shared.warm.lock().is_retrying = false;
                if shared.evict() || std::mem::replace(&mut shared.warm.lock().is_retrying, true) {
                    return;
                }
            }
        });
    }

    /// Cools the least recently used idle agents, and says whether the rest now fit.
    fn evict(&self) -> bool {
        let max_agents = self.config.load().settings().max_agents;
        let mut warm = self.warm.lock();
        if warm.agents.len() <= max_agents {
            return true;
        }
        warm.agents.retain(|_, agent| {
            agent.upgrade().is_some_and(|agent| !agent.state.lock().views.is_empty())
        });
        let mut agents: Vec<_> = warm.agents.values().filter_map(Weak::upgrade).collect();
        agents.sort_by_cached_key(|agent| agent.state.lock().last_used);
        // The newest was warmed because it is wanted, though nothing may hold it yet.
        agents.pop();
        for agent in agents {
            let is_in_use = || agent.state.lock().views.values().any(|view| view.is_in_use());
            if warm.agents.len() > max_agents && !is_in_use() && !agent.listeners.has_subscribers()
            {
                warm.agents.remove(&agent.name);
                agent.cool();
            }
        }
        warm.agents.len() <= max_agents
    }
}
