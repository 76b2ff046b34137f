//! One owner's state in memory, and how it is kept in step with the store.

use std::sync::Arc;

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

    pub(super) fn agent(&self) -> &str {
        &self.agent
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, RuleState> {
        self.state.lock()
    }

    /// The state's key in the shared store, if this cell is one call's copy.
    pub(super) fn shared_key(&self) -> Option<&str> {
        match &self.persistence {
            Persistence::Shared(key) => Some(key),
            _ => None,
        }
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
