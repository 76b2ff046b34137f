//! Which node owns a conversation, and so holds its processes, subscriptions and tasks. The first
//! node to receive a request that needs an owner becomes the owner, until that node dies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use mcpool::Limits;
use mcpool_store::StoreError;
use mcpool_store::internal::Conversation;

use super::{Cluster, Node};

use crate::auth::Access;
use crate::auth::tokens::expiry_after;

/// How often in one `limits.session_idle` a node renews the conversations that it has served.
pub(crate) const RENEWALS_PER_IDLE_LIMIT: u32 = 4;

/// The owners of recently used conversations, each with whether it was used since the last renewal.
#[derive(Default)]
pub(crate) struct OwnerCache(DashMap<Conversation, (Arc<Node>, AtomicBool)>);

impl OwnerCache {
    /// The cached owner, if it is still alive.
    pub fn known(&self, conversation: &Conversation) -> Option<Arc<Node>> {
        let entry = self.0.get(conversation)?;
        entry.1.store(true, Ordering::Relaxed);
        (!entry.0.gone.is_cancelled()).then(|| entry.0.clone())
    }

    /// Returns the conversations used since the last call, and forgets the others.
    pub fn take_used(&self) -> Vec<Conversation> {
        self.0.retain(|_, (_, was_used)| std::mem::take(was_used.get_mut()));
        self.0.iter().map(|entry| entry.key().clone()).collect()
    }
}

impl Cluster {
    /// The conversation's owner. This node claims a conversation that has none. `None` if the list
    /// of nodes changed meanwhile.
    pub async fn owner_of(
        &self,
        conversation: &Conversation,
        limits: &Limits,
    ) -> Result<Option<Arc<Node>>, StoreError> {
        if let Some(owner) = self.owners.known(conversation) {
            return Ok(Some(owner));
        }
        let Some(own) = self.roster.find(|node| self.roster.is_own(node)).await? else {
            return Ok(None);
        };
        let term = self
            .store
            .conversations()
            .claim(conversation, own.term, expiry_after(conversation_ttl(limits)))
            .await?;
        let owner = self.roster.find(|node| node.term == term).await?;
        if let Some(owner) = &owner {
            self.owners.0.insert(conversation.clone(), (owner.clone(), true.into()));
        }
        Ok(owner)
    }
}

/// The conversation whose servers a caller uses.
pub(crate) fn conversation_of(access: &Access) -> Conversation {
    Conversation::new(access.agent.name(), access.agent.session().unwrap_or_default())
}

/// How long the store keeps a conversation without renewal: the idle limit plus one renewal period.
pub(crate) fn conversation_ttl(limits: &Limits) -> Duration {
    limits.session_idle + limits.session_idle / RENEWALS_PER_IDLE_LIMIT
}

pub(crate) fn conversation_ttl_ms(limits: &Limits) -> i64 {
    conversation_ttl(limits).as_millis().try_into().unwrap_or(i64::MAX)
}
