//! One owner's state in memory, and how it is kept in step with the store.

use std::sync::Arc;

use mcpool_store::internal::LockedRuleState;
use mcpool_store::{Store, StoreError};
use parking_lot::{Mutex, MutexGuard};

use super::state::RuleState;

/// Where the authoritative copy of a state is.
pub(super) enum Persistence {
    /// In this process only.
    InMemory,
    /// In this process, which saves each change to the store under this key.
    Saved(String),
    /// Under this key in a store that other nodes change too. The cell is then one call's copy.
    Shared(String),
}

/// The state of one owner, behind a lock.
pub(crate) struct RuleStateCell {
    agent: Arc<str>,
    persistence: Persistence,
    state: Mutex<RuleState>,
    /// The version of the state that the store has.
    saved_version: tokio::sync::Mutex<u64>,
}

impl RuleStateCell {
    pub(super) fn new(agent: &Arc<str>, persistence: Persistence, state: RuleState) -> Arc<Self> {
        let (agent, state) = (agent.clone(), Mutex::new(state));
        Arc::new(Self { agent, persistence, state, saved_version: 0.into() })
    }

    /// Locks the state. Hold the lock from reading a counter to changing it, so that concurrent
    /// calls cannot exceed a limit.
    pub fn lock(&self) -> MutexGuard<'_, RuleState> {
        self.state.lock()
    }

    /// Whether this is a copy from a shared store, to [refresh](Self::refresh) before each use.
    pub fn is_copy(&self) -> bool {
        matches!(self.persistence, Persistence::Shared(_))
    }

    /// Reloads a copy from the shared store. With `for_update`, it also locks the stored state
    /// against every node until [`write_back`](Self::write_back).
    pub async fn refresh<'a>(
        &'a self,
        store: &'a Store,
        for_update: bool,
    ) -> Result<Option<LockedRuleState<'a>>, StoreError> {
        let Persistence::Shared(key) = &self.persistence else { return Ok(None) };
        let (state, store_lock) = match for_update {
            true => {
                let store_lock = store.rule_states().lock(&self.agent, key).await?;
                (RuleState::from_json(store_lock.json())?, Some(store_lock))
            }
            false => (
                RuleState::from_json(store.rule_states().get(&self.agent, key).await?.as_deref())?,
                None,
            ),
        };
        *self.lock() = state;
        Ok(store_lock)
    }

    /// Saves a copy to the shared store if it has changed, and releases the store's lock.
    pub async fn write_back(&self, store_lock: LockedRuleState<'_>) -> Result<(), StoreError> {
        let changed = Some(self.lock()).filter(|it| it.version() > 0).map(|it| it.to_json());
        match changed {
            Some(text) => store_lock.save(&text?).await?,
            None => store_lock.release().await,
        }
        Ok(())
    }

    /// Returns once the current state is in the store, if this process is the one that saves it.
    pub async fn save(self: &Arc<Self>, store: &Store) -> Result<(), StoreError> {
        let wanted = self.lock().version();
        let key = match &self.persistence {
            Persistence::Saved(key) if !self.has_saved(wanted) => key.clone(),
            _ => return Ok(()),
        };
        let (cell, store) = (self.clone(), store.clone());
        // In a task, so that a cancelled call cannot let an older write land after a newer one.
        let saving = tokio::spawn(async move {
            let mut saved_version = cell.saved_version.lock().await;
            if *saved_version < wanted {
                let state = cell.lock().clone();
                store.rule_states().save(&cell.agent, &key, &state.to_json()?).await?;
                *saved_version = state.version();
            }
            Ok(())
        });
        saving.await.map_err(std::io::Error::other)?
    }

    pub(super) fn has_unsaved_changes(&self) -> bool {
        !self.has_saved(self.lock().version())
    }

    fn has_saved(&self, version: u64) -> bool {
        version == 0 || self.saved_version.try_lock().is_ok_and(|saved| *saved >= version)
    }
}
