//! Several gateways on one store: which nodes are alive, and which node owns each conversation.

mod address;
mod owners;
mod peers;
mod roster;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use mcpool::internal::system::random_id;
use mcpool_store::internal::now_ms;
use mcpool_store::{Store, StoreError};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::address::{parse_address, reachable};
pub(crate) use self::owners::{
    OwnerCache, RENEWALS_PER_IDLE_LIMIT, conversation_of, conversation_ttl, conversation_ttl_ms,
};
pub(crate) use self::peers::PEER_PATH;
pub(crate) use self::roster::{FAILURE_DETECTION_TIME, Node, Roster};

/// How long the proof on a forwarded request is valid, and so how far the nodes' clocks may differ.
const HOP_PROOF_TTL: Duration = Duration::from_secs(300);
const NODE_TOKEN_AAD: &str = "node";

/// This gateway's membership of a cluster.
pub(crate) struct Cluster {
    pub roster: Arc<Roster>,
    pub owners: OwnerCache,
    pub store: Store,
    heartbeats: AbortOnDropHandle<()>,
}

impl Cluster {
    /// Registers this node under `address`, and starts its heartbeats.
    pub async fn join(store: &Store, address: String) -> Result<Self, StoreError> {
        let id = &random_id()?[..12];
        let roster = Arc::new(Roster::new(store.clone(), id, address.clone()));
        roster.beat().await?;
        tracing::info!("this is the node {id}, which other nodes reach at {address}");
        Ok(Self {
            owners: OwnerCache::default(),
            store: store.clone(),
            heartbeats: AbortOnDropHandle::new(tokio::spawn(roster.clone().send_heartbeats())),
            roster,
        })
    }

    /// Removes this node from the store, so that the others take over without waiting for its
    /// heartbeats to stop.
    pub async fn leave(&self) {
        self.heartbeats.abort();
        let _ = self.store.nodes().remove(self.id(), i64::MAX).await;
    }

    pub fn id(&self) -> &Arc<str> {
        &self.roster.own_id
    }

    /// This node's id, encrypted, which tells other nodes who issued a `requestState`. It is
    /// encrypted anew each time, as the key may have been rotated.
    pub fn node_token(&self) -> Option<String> {
        self.store.encrypt(NODE_TOKEN_AAD, self.id()).ok()
    }

    /// Decrypts a token from [`node_token`](Self::node_token) of any node in this cluster.
    pub fn node_id_in_token(&self, node_token: &str) -> Option<String> {
        self.store.decrypt(NODE_TOKEN_AAD, node_token).ok()
    }

    /// The `Mcpool-Hop` header, which proves to `node` alone that a request comes from another
    /// node. The caller's own credential is forwarded too, so the proof grants nothing by itself.
    pub fn hop_proof(&self, node: &Node) -> Option<HeaderValue> {
        let proof = self.store.encrypt("hop", &format!("{} {}", node.id, now_ms())).ok()?;
        HeaderValue::try_from(proof).ok()
    }

    pub fn verify_hop_proof(&self, proof: &HeaderValue) -> Result<(), HopError> {
        let plain = proof.to_str().ok().and_then(|proof| self.store.decrypt("hop", proof).ok());
        let (node, at) =
            plain.as_deref().and_then(|it| it.split_once(' ')).ok_or(HopError::Forged)?;
        let age = at.parse().map_or(u64::MAX, |at| now_ms().abs_diff(at));
        match (Duration::from_millis(age) <= HOP_PROOF_TTL, node == &**self.id()) {
            (false, _) => Err(HopError::Stale),
            (true, false) => Err(HopError::Misdirected),
            (true, true) => Ok(()),
        }
    }
}

/// Why an `Mcpool-Hop` header is rejected.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HopError {
    #[error("Mcpool-Hop is for nodes that share MCPOOL_SECRET_KEY; leave the header out.")]
    Forged,
    #[error("Mcpool-Hop is too old or too new; set the nodes' clocks.")]
    Stale,
    #[error("This request is for another node; check each node's --advertise.")]
    Misdirected,
}
