//! Pins: the definitions that a server first lists are recorded, and a new or changed definition is
//! withheld until a person accepts it.

mod definition;
mod diff;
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
use crate::base::deadline::timeout;
use crate::base::error::BoxError;
use crate::base::workers::Job;

/// The agent in the key of a server with `share: all`.
pub(crate) const ALL_AGENTS: &str = "*";

/// The limit on a store operation, so that a stuck store does not hold up a server for ever.
const STORE_TIMEOUT: Duration = Duration::from_secs(20);

/// The operations on pins, over a [`PinStore`].
#[derive(Clone)]
pub(crate) struct Pins(pub Arc<dyn PinStore>);

impl Pins {
    /// Records the definitions that a server offers. Returns the server's updated record, after its
    /// revision.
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

    /// The revision of a server's record, by which a change in another process is noticed.
    pub async fn revision(&self, key: &PinKey) -> Result<Option<i64>, BoxError> {
        timeout(STORE_TIMEOUT, self.0.revision(key)).await?
    }

    /// The pending changes of all servers.
    pub async fn changes(&self) -> Result<Vec<PinChange>, BoxError> {
        let mut changes = Vec::new();
        for key in self.0.keys().await? {
            if let (_, Some(record)) = self.load(&key).await? {
                changes
                    .extend(Job::Listing.run(move || Vec::from_iter(record.changes(&key))).await);
            }
        }
        Ok(changes)
    }

    /// Accepts the pending changes with these ids, and returns them.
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
        let is_large = Job::is_large(text.len());
        let record = Job::Listing.run_if(is_large, move || serde_json::from_str(&text)).await;
        Ok((Some(revision), Some(record.map_err(damaged)?)))
    }

    /// Loads a record, applies `change` and saves the result if it differs. `change` runs again if
    /// another process writes first.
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
                let is_large = record.as_ref().is_some_and(|it| Job::is_large(it.text_bytes()));
                let write = move || serde_json::to_string(&record).map(|text| (text, record));
                let (text, record) = Job::Listing.run_if(is_large, write).await?;
                if let Some(revision) = self.0.save(key, revision, &text).await? {
                    return Ok((Some(revision), record));
                }
                tokio::task::yield_now().await;
            }
        };
        timeout(STORE_TIMEOUT, attempts).await?
    }
}
