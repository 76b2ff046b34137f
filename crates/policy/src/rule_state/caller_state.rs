//! All the labels and counters that bind one caller, which may belong to several owners.

use std::ops::Deref;
use std::sync::Arc;

use mcpool::internal::intercept::CallerContext;
use mcpool_store::internal::LockedRuleState;
use mcpool_store::{Store, StoreError};
use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::cache::RuleStateCache;
use super::cell::RuleStateCell;
use super::owner::{StateOwner, StateScope, StateScopes};
use super::state::RuleState;

/// The states of one caller's owners.
#[derive(Clone)]
pub(crate) struct CallerState {
    /// The widest owner's first. Every call locks them in this order, so that none deadlocks.
    cells: SmallVec<[Arc<RuleStateCell>; 2]>,
    /// The position in `cells` for each scope that was loaded. Scopes may share an owner.
    positions: [usize; StateScope::WIDEST_FIRST.len()],
}

/// A caller's states, locked. It derefs to all of them together, which is what rules read.
pub(crate) struct StateGuard<'a> {
    guards: SmallVec<[MutexGuard<'a, RuleState>; 2]>,
    positions: [usize; StateScope::WIDEST_FIRST.len()],
    /// The states together as they were when locked, if there are several.
    merged: Option<RuleState>,
}

impl Deref for StateGuard<'_> {
    type Target = RuleState;

    fn deref(&self) -> &RuleState {
        self.merged.as_ref().unwrap_or(&self.guards[0])
    }
}

impl StateGuard<'_> {
    /// The state that a rule with this scope changes.
    pub fn of_scope(&mut self, scope: StateScope) -> &mut RuleState {
        &mut self.guards[self.positions[scope as usize]]
    }
}

impl CallerState {
    /// Loads the caller's state in each of `scopes`, and in its session.
    pub async fn load(
        cache: &RuleStateCache,
        agent: &Arc<str>,
        context: &CallerContext,
        scopes: StateScopes,
    ) -> Result<Self, StoreError> {
        let mut state = Self { cells: SmallVec::new(), positions: Default::default() };
        let mut owners = SmallVec::<[StateOwner; 4]>::new();
        for scope in StateScope::WIDEST_FIRST {
            if scope == StateScope::Session || scopes.contains(scope) {
                let owner = StateOwner::in_scope(scope, context);
                if owners.last() != Some(&owner) {
                    owners.push(owner);
                }
                state.positions[scope as usize] = owners.len() - 1;
            }
        }
        for owner in owners {
            state.cells.push(cache.get(agent, owner).await?);
        }
        Ok(state)
    }

    /// Locks the states. Hold the lock from reading a counter to changing it, so that concurrent
    /// calls cannot exceed a limit.
    pub fn lock(&self) -> StateGuard<'_> {
        let guards: SmallVec<[_; 2]> = self.cells.iter().map(|cell| cell.lock()).collect();
        let merged = (guards.len() > 1).then(|| RuleState::merged(guards.iter().map(|it| &**it)));
        StateGuard { guards, positions: self.positions, merged }
    }

    /// The cells that are copies from a shared store, each with its key there.
    fn copies(&self) -> impl Iterator<Item = (&RuleStateCell, &str)> {
        self.cells.iter().filter_map(|cell| Some((&**cell, cell.shared_key()?)))
    }

    /// Whether any state is a copy from a shared store, to [refresh](Self::refresh) before each use.
    pub fn is_copy(&self) -> bool {
        self.copies().next().is_some()
    }

    /// Reloads the copies from the shared store. With `for_update`, it also locks the stored states
    /// against every node until [`write_back`](Self::write_back).
    pub async fn refresh<'a>(
        &'a self,
        store: &'a Store,
        for_update: bool,
    ) -> Result<Option<LockedRuleState<'a>>, StoreError> {
        let (table, mut store_lock) = (store.rule_states(), None::<LockedRuleState>);
        for cell in &self.cells {
            let Some(key) = cell.shared_key() else { continue };
            let json = match &mut store_lock {
                Some(store_lock) => store_lock.lock_another(key).await?,
                None if for_update => {
                    store_lock.insert(table.lock(cell.agent(), key).await?).json().map(Into::into)
                }
                None => table.get(cell.agent(), key).await?,
            };
            *cell.lock() = RuleState::from_json(json.as_deref())?;
        }
        Ok(store_lock)
    }

    /// Saves the copies to the shared store if one has changed, and releases the store's lock.
    pub async fn write_back(&self, mut store_lock: LockedRuleState<'_>) -> Result<(), StoreError> {
        let has_changed = self.copies().any(|(cell, _)| cell.lock().version() > 0);
        let texts = self.copies().filter(|_| has_changed);
        let texts = texts.map(|(cell, key)| Ok((key, cell.lock().to_json()?)));
        let texts = texts.collect::<Result<Vec<_>, StoreError>>()?;
        let Some(((_, first), others)) = texts.split_first() else {
            store_lock.release().await;
            return Ok(());
        };
        for (key, text) in others {
            store_lock.save_another(key, text).await?;
        }
        store_lock.save(first).await
    }

    /// Returns once the states that this process saves are in the store.
    pub async fn save(&self, store: &Store) -> Result<(), StoreError> {
        for cell in &self.cells {
            cell.save(store).await?;
        }
        Ok(())
    }
}
