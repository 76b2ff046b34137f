//! The states that this process holds in memory.

use std::sync::Arc;

use dashmap::DashMap;
use mcpool_store::{Store, StoreError};
use tokio::sync::OnceCell;

use super::cell::{Persistence, RuleStateCell};
use super::owner::StateOwner;
use super::state::RuleState;

/// At each multiple of this many states, those that can be reloaded from the store are evicted.
const CACHED_STATES: usize = 20_000;

/// A cell that the first call to need it loads.
type LazyRuleStateCell = Arc<OnceCell<Arc<RuleStateCell>>>;

/// The states in memory, by agent and owner.
pub(crate) struct RuleStateCache {
    store: Store,
    cells: DashMap<(Arc<str>, StateOwner), LazyRuleStateCell>,
}

impl RuleStateCache {
    pub fn new(store: Store) -> Self {
        Self { store, cells: DashMap::new() }
    }

    /// The store that the states are loaded from and saved to.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The state of one owner, loaded if need be. A state in a shared store is never cached: each
    /// call gets an empty copy to refresh.
    pub async fn get(
        &self,
        agent: &Arc<str>,
        owner: StateOwner,
    ) -> Result<Arc<RuleStateCell>, StoreError> {
        let store = &self.store;
        if store.is_shared()
            && let Some(store_key) = owner.store_key(store)
        {
            let persistence = Persistence::Shared(store_key);
            return Ok(RuleStateCell::new(agent, persistence, RuleState::default()));
        }
        let key = (agent.clone(), owner);
        if let Some(cell) = self.cells.get(&key).and_then(|lazy| lazy.get().cloned()) {
            return Ok(cell);
        }
        self.evict_if_full();
        let store_key = key.1.store_key(store);
        let lazy = self.cells.entry(key).or_default().clone();
        let load = async || {
            let text = match &store_key {
                Some(store_key) => store.rule_states().get(agent, store_key).await?,
                None => None,
            };
            let persistence = store_key.map_or(Persistence::InMemory, Persistence::Saved);
            Ok(RuleStateCell::new(agent, persistence, RuleState::from_json(text.as_deref())?))
        };
        lazy.get_or_try_init(load).await.cloned()
    }

    fn evict_if_full(&self) {
        let count = self.cells.len();
        if count == 0 || !count.is_multiple_of(CACHED_STATES) {
            return;
        }
        let is_needed =
            |cell: &Arc<RuleStateCell>| Arc::strong_count(cell) > 1 || cell.has_unsaved_changes();
        self.cells
            .retain(|_, lazy| Arc::strong_count(lazy) > 1 || lazy.get().is_some_and(is_needed));
    }

    /// Forgets the state of a connection that has ended.
    pub fn end_connection(&self, agent: &Arc<str>, session: &str) {
        self.cells.remove(&(agent.clone(), StateOwner::Connection(session.to_owned())));
    }

    /// Clears the state of one of an agent's owners, or of all, here and in the store.
    pub async fn clear(&self, agent: &str, owner: Option<&StateOwner>) -> Result<(), StoreError> {
        match owner.map(|owner| owner.store_key(&self.store)) {
            Some(None) => {}
            store_key => {
                self.store.rule_states().remove(agent, store_key.flatten().as_deref()).await?
            }
        }
        match owner {
            Some(owner) => drop(self.cells.remove(&(agent.into(), owner.clone()))),
            None => self.cells.retain(|(own, _), _| **own != *agent),
        }
        Ok(())
    }
}
