//! Pins: the first definitions seen of a server are recorded, and others wait for a person.

mod definition;
mod record;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::definition::Definition;
pub use self::record::PinChange;
pub(crate) use self::record::{ListingSource, PinRecord};
pub(crate) use self::store::MemoryPinStore;
pub use self::store::{PinKey, PinStore};
use crate::base::error::BoxError;

/// The agent in the key of a server with `share: all`.
pub(crate) const ALL_AGENTS: &str = "*";

/// A store that is stuck must not hold up a server for ever.
const STORE_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(crate) struct Pins(pub Arc<dyn PinStore>);

impl Pins {
    /// Records what a server offers. Gives its record as it then is, with the revision.
    pub async fn observe(
        &self,
        key: &PinKey,
        offered: &BTreeMap<String, Definition>,
        source: ListingSource,
    ) -> Result<(Option<i64>, PinRecord), BoxError> {
        let observe = |record: &mut Option<PinRecord>| {
            record.get_or_insert_with(|| PinRecord::first(offered)).observe(offered, source);
        };
        let (revision, record) = self.update(key, observe).await?;
        Ok((revision, record.unwrap_or_default()))
    }

    pub async fn revision(&self, key: &PinKey) -> Result<Option<i64>, BoxError> {
        tokio::time::timeout(STORE_LIMIT, self.0.revision(key)).await?
    }

    pub async fn changes(&self) -> Result<Vec<PinChange>, BoxError> {
        let mut changes = Vec::new();
        for key in self.0.keys().await? {
            if let (_, Some(record)) = self.load(&key).await? {
                changes.extend(record.changes(&key));
            }
        }
        Ok(changes)
    }

    pub async fn accept(&self, ids: &[&str]) -> Result<Vec<PinChange>, BoxError> {
        let mut all = Vec::new();
        for key in self.0.keys().await? {
            let mut accepted = None;
            self.update(&key, |record| accepted = record.as_mut().map(|it| it.accept(&key, ids)))
                .await?;
            all.extend(accepted.unwrap_or_default());
        }
        Ok(all)
    }

    async fn load(&self, key: &PinKey) -> Result<(Option<i64>, Option<PinRecord>), BoxError> {
        let Some((revision, text)) = self.0.load(key).await? else { return Ok((None, None)) };
        let damaged = |_| format!("the pins of the server {:?} are damaged", key.server());
        Ok((Some(revision), Some(serde_json::from_str(&text).map_err(damaged)?)))
    }

    /// `change` runs again if another process writes first.
    async fn update(
        &self,
        key: &PinKey,
        mut change: impl FnMut(&mut Option<PinRecord>),
    ) -> Result<(Option<i64>, Option<PinRecord>), BoxError> {
        let attempts = async {
            loop {
                let (revision, known) = self.load(key).await?;
                let mut record = known.clone();
                change(&mut record);
                if record == known {
                    return Ok((revision, record));
                }
                let text = serde_json::to_string(&record)?;
                if let Some(revision) = self.0.save(key, revision, &text).await? {
                    return Ok((Some(revision), record));
                }
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(STORE_LIMIT, attempts).await?
    }
}
