//! The trait for storing pins, and its in-memory default.

use std::collections::BTreeMap;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::base::error::BoxError;

/// The agent and the server that a record of pins belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PinKey {
    agent: String,
    server: String,
}

impl PinKey {
    /// The key of one server of one agent.
    pub fn new(agent: impl Into<String>, server: impl Into<String>) -> Self {
        Self { agent: agent.into(), server: server.into() }
    }

    /// The agent, or `*` for a server with `share: all`.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// The server.
    pub fn server(&self) -> &str {
        &self.server
    }
}

/// Keeps the definitions that pinned servers may offer: one opaque record for each server.
///
/// Each record has a revision, which differs after every write. While the store fails, no tool is
/// pinned or accepted.
#[async_trait]
pub trait PinStore: Send + Sync + 'static {
    /// The key of every record.
    async fn keys(&self) -> Result<Vec<PinKey>, BoxError>;

    /// A record's revision and text.
    async fn load(&self, key: &PinKey) -> Result<Option<(i64, String)>, BoxError>;

    /// A record's revision alone. It is polled while one of the server's tools is withheld.
    async fn revision(&self, key: &PinKey) -> Result<Option<i64>, BoxError> {
        Ok(self.load(key).await?.map(|(revision, _)| revision))
    }

    /// Writes a record if it is still at the revision `replacing`, or still absent if that is
    /// `None`. Returns the new revision, or `None` if another write came first.
    async fn save(
        &self,
        key: &PinKey,
        replacing: Option<i64>,
        record: &str,
    ) -> Result<Option<i64>, BoxError>;
}

/// The default store, which lives as long as its pool.
#[derive(Default)]
pub(crate) struct MemoryPinStore(Mutex<BTreeMap<PinKey, (i64, String)>>);

#[async_trait]
impl PinStore for MemoryPinStore {
    async fn keys(&self) -> Result<Vec<PinKey>, BoxError> {
        Ok(self.0.lock().keys().cloned().collect())
    }

    async fn load(&self, key: &PinKey) -> Result<Option<(i64, String)>, BoxError> {
        Ok(self.0.lock().get(key).cloned())
    }

    async fn revision(&self, key: &PinKey) -> Result<Option<i64>, BoxError> {
        Ok(self.0.lock().get(key).map(|(revision, _)| *revision))
    }

    async fn save(
        &self,
        key: &PinKey,
        replacing: Option<i64>,
        record: &str,
    ) -> Result<Option<i64>, BoxError> {
        let mut records = self.0.lock();
        if records.get(key).map(|(revision, _)| *revision) != replacing {
            return Ok(None);
        }
        let revision = replacing.unwrap_or(0) + 1;
        records.insert(key.clone(), (revision, record.to_owned()));
        Ok(Some(revision))
    }
}
