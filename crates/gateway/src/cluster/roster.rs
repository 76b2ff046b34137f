//! The list of live nodes, kept by heartbeats in the store.
//!
//! A node is declared dead when another node has seen its heartbeat unchanged several times in a
//! row. Failed reads do not count, so an outage of the store evicts nobody.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use mcpool::internal::net::PeerClient;
use mcpool_store::internal::StoredNode;
use mcpool_store::{Store, StoreError};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How many heartbeats a node may miss. Enough for one that is only overloaded, or is reconnecting
/// to the store.
const MISSED_HEARTBEATS: u32 = 5;
/// A node that has died is off the list within this time.
pub(crate) const FAILURE_DETECTION_TIME: Duration =
    HEARTBEAT_INTERVAL.saturating_mul(MISSED_HEARTBEATS + 3);
/// The time to connect to another node. Nodes share a network, so this allows for one lost packet.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A node during one term. A node that is evicted and registers again has a new term.
pub(crate) struct Node {
    pub id: String,
    pub term: i64,
    pub address: String,
    pub client: PeerClient,
    /// Cancelled when the term is over.
    pub gone: CancellationToken,
}

/// This node's copy of the list of live nodes.
pub(crate) struct Roster {
    pub own_id: Arc<str>,
    pub own_address: String,
    store: Store,
    nodes: ArcSwap<Vec<Arc<Node>>>,
    /// When the last successful read began. The lock serializes reads, so that an older list never
    /// replaces a newer one.
    read_at: Mutex<Option<Instant>>,
}

impl Roster {
    pub(super) fn new(store: Store, own_id: &str, own_address: String) -> Self {
        let (nodes, read_at) = Default::default();
        Self { own_id: own_id.into(), own_address, store, nodes, read_at }
    }

    pub fn is_own(&self, node: &Node) -> bool {
        node.id == *self.own_id
    }

    pub fn others(&self) -> Vec<Arc<Node>> {
        self.nodes.load().iter().filter(|node| !self.is_own(node)).cloned().collect()
    }

    /// Finds a live node. If none matches, reads the list again, as the node may just have joined.
    pub async fn find(
        &self,
        is_wanted: impl Fn(&Node) -> bool,
    ) -> Result<Option<Arc<Node>>, StoreError> {
        let known = || self.nodes.load().iter().find(|node| is_wanted(node)).cloned();
        if let Some(node) = known() {
            return Ok(Some(node));
        }
        let asked = Instant::now();
        let mut read_at = self.read_at.lock().await;
        if read_at.is_none_or(|read| read < asked) {
            self.read(&mut read_at).await?;
        }
        Ok(known())
    }

    /// Writes this node's heartbeat, and returns the nodes that the store lists.
    pub(super) async fn beat(&self) -> Result<Vec<StoredNode>, StoreError> {
        self.store.nodes().heartbeat(&self.own_id, &self.own_address).await?;
        self.read(&mut *self.read_at.lock().await).await
    }

    /// Writes heartbeats and evicts the nodes that have stopped writing theirs. Never returns.
    pub(super) async fn send_heartbeats(self: Arc<Self>) {
        let mut detector = FailureDetector::default();
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            // The store follower logs a failure of the store.
            let listed = self.beat().await.unwrap_or_default();
            let beats = listed.iter().map(|node| (&*node.id, node.beat));
            let silent = detector.observe(beats);
            for node in listed.iter().filter(|node| silent.contains(&node.id)) {
                tracing::warn!("the node {} at {} has stopped answering", node.id, node.address);
                let _ = self.store.nodes().remove(&node.id, node.beat).await;
            }
            if !silent.is_empty() {
                let _ = self.beat().await;
            }
        }
    }

    async fn read(&self, read_at: &mut Option<Instant>) -> Result<Vec<StoredNode>, StoreError> {
        let (began, listed) = (Instant::now(), self.store.nodes().list().await?);
        let old = self.nodes.load_full();
        let node = |StoredNode { id, term, address, .. }: &StoredNode| {
            old.iter().find(|node| node.term == *term).cloned().unwrap_or_else(|| {
                let (client, gone) =
                    (PeerClient::new(address, CONNECT_TIMEOUT), CancellationToken::new());
                Arc::new(Node {
                    id: id.clone(),
                    term: *term,
                    address: address.clone(),
                    client,
                    gone,
                })
            })
        };
        self.nodes.store(Arc::new(listed.iter().map(node).collect()));
        let is_over = |node: &&Arc<Node>| listed.iter().all(|it| it.term != node.term);
        old.iter().filter(is_over).for_each(|node| node.gone.cancel());
        *read_at = Some(began);
        Ok(listed)
    }
}

/// For each node, its last heartbeat and how many reads in a row have found that unchanged.
#[derive(Default)]
struct FailureDetector(HashMap<String, (i64, u32)>);

impl FailureDetector {
    /// Takes the heartbeats of one read, or none if the read failed. Returns the nodes that are
    /// dead.
    fn observe<'a>(&mut self, beats: impl Iterator<Item = (&'a str, i64)>) -> Vec<String> {
        let count = |(id, beat): (&str, i64)| {
            let same = self.0.get(id).filter(|(last, _)| *last == beat);
            (id.to_owned(), (beat, same.map_or(0, |(_, missed)| missed + 1)))
        };
        self.0 = beats.map(count).collect();
        let silent = self.0.iter().filter(|(_, (_, missed))| *missed >= MISSED_HEARTBEATS);
        silent.map(|(id, _)| id.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{FailureDetector, MISSED_HEARTBEATS};

    #[test]
    fn a_node_is_silent_only_after_readings_in_a_row_that_worked() {
        let mut detector = FailureDetector::default();
        for _outage in 0..2 {
            detector.observe([].into_iter());
            for beat in 0..i64::from(MISSED_HEARTBEATS) {
                assert!(detector.observe([("alive", beat), ("dead", 7)].into_iter()).is_empty());
            }
        }
        assert_eq!(detector.observe([("alive", 99), ("dead", 7)].into_iter()), ["dead"]);
    }
}
