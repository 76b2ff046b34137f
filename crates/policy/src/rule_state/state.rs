//! The labels and counters themselves.

use std::collections::{BTreeMap, BTreeSet};

use mcpool_store::StoreError;
use serde::{Deserialize, Serialize};

use crate::level::Level;

/// What the rules of one level have set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct LevelState {
    labels: BTreeSet<String>,
    counters: BTreeMap<String, i64>,
}

/// The labels and counters of one owner, by level.
///
/// A rule writes only its own level's, and reads those of the levels above too. So a lower level
/// cannot clear a label that a higher level depends on, nor set a label that a higher level trusts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RuleState {
    levels: [LevelState; 3],
    #[serde(skip)]
    version: u64,
}

impl RuleState {
    /// Parses the stored form. An owner with nothing stored has an empty state.
    pub(super) fn from_json(text: Option<&str>) -> Result<Self, StoreError> {
        let state = text.map(serde_json::from_str).transpose();
        Ok(state.map_err(|error| StoreError::Damaged(error.to_string()))?.unwrap_or_default())
    }

    pub(super) fn to_json(&self) -> Result<String, StoreError> {
        Ok(serde_json::to_string(self).map_err(std::io::Error::from)?)
    }

    /// Several owners' states as one: all their labels, and the sum of each counter.
    pub(super) fn merged<'a>(states: impl Iterator<Item = &'a Self>) -> Self {
        let mut merged = Self::default();
        for state in states {
            for (all, own) in merged.levels.iter_mut().zip(&state.levels) {
                all.labels.extend(own.labels.iter().cloned());
                for (name, count) in &own.counters {
                    let sum = all.counters.entry(name.clone()).or_default();
                    *sum = sum.saturating_add(*count);
                }
            }
        }
        merged
    }

    /// The number of changes since the state was loaded.
    pub(super) fn version(&self) -> u64 {
        self.version
    }

    /// The labels that a rule of this level sees.
    pub fn labels(&self, level: Level) -> impl Iterator<Item = &str> {
        self.levels[..=level as usize].iter().flat_map(|own| &own.labels).map(String::as_str)
    }

    /// The counters that a rule of this level sees. A level's own counter hides a higher level's
    /// counter of the same name.
    pub fn counters(&self, level: Level) -> BTreeMap<&str, i64> {
        let all = self.levels[..=level as usize].iter().flat_map(|own| &own.counters);
        all.map(|(name, count)| (name.as_str(), *count)).collect()
    }

    /// Removes and sets labels of one level, and adds `amounts` to its counters.
    pub fn update(
        &mut self,
        level: Level,
        label: &[String],
        unlabel: &[String],
        amounts: &[(&str, i64)],
    ) {
        let own = &mut self.levels[level as usize];
        let mut has_changed = !amounts.is_empty();
        unlabel.iter().for_each(|label| has_changed |= own.labels.remove(label));
        label.iter().for_each(|label| has_changed |= own.labels.insert(label.clone()));
        for (name, amount) in amounts {
            let count = own.counters.entry((*name).to_owned()).or_default();
            *count = count.saturating_add(*amount);
        }
        self.version += u64::from(has_changed);
    }
}
