//! Which node holds a conversation's processes, subscriptions and tasks: the first that needed
//! to, for as long as it lives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use mcpool::Limits;
use mcpool_store::StoreError;
use mcpool_store::internal::Conversation;
use tokio::time::{Instant, sleep};

use super::{Cluster, Node};
use crate::Shared;
use crate::auth::Access;
use crate::auth::tokens::expiry_after;
use crate::mcp::Session;

/// How often in one `limits.session_idle` a node reports the conversations that it has served.
const REPORTS: u32 = 4;
const RETRY: Duration = Duration::from_secs(5);

/// The owners that were lately asked for, and whether again since the last report.
#[derive(Default)]
pub(crate) struct Owners(DashMap<Conversation, (Arc<Node>, AtomicBool)>);

impl Owners {
    pub fn known(&self, conversation: &Conversation) -> Option<Arc<Node>> {
        let entry = self.0.get(conversation)?;
        entry.1.store(true, Ordering::Relaxed);
        (!entry.0.gone.is_cancelled()).then(|| entry.0.clone())
    }

    /// Forgets those that nobody asked for, and gives the others.
    fn take_used(&self) -> Vec<Conversation> {
        self.0.retain(|_, (_, was_used)| std::mem::take(was_used.get_mut()));
        self.0.iter().map(|entry| entry.key().clone()).collect()
    }
}

impl Cluster {
    /// The owner, which is this node if there was none. `None` if the list of nodes changed meanwhile.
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
            .claim(conversation, own.term, expiry_after(life(limits)))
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

/// How long the store keeps a conversation going: until its next report is due at the latest.
fn life(limits: &Limits) -> Duration {
    limits.session_idle + limits.session_idle / REPORTS
}

pub(crate) fn life_ms(limits: &Limits) -> i64 {
    life(limits).as_millis().try_into().unwrap_or(i64::MAX)
}

/// Reports the conversations in use, so that they expire only when no node serves them. Never ends.
pub(crate) async fn keep_conversations(shared: &Shared) {
    let limits = shared.pool.limits();
    let period = limits.session_idle / REPORTS;
    let (mut reported, mut wait) = (Instant::now(), period);
    loop {
        sleep(wait).await;
        let (Some(cluster), began) = (shared.cluster.get(), Instant::now()) else { continue };
        let mut used = cluster.owners.take_used();
        shared.sessions.for_each(|session| {
            if session.idle_since().is_none_or(|since| since >= reported) {
                used.extend([session.conversation(), conversation_of(&session.access)]);
            }
        });
        match shared.store.conversations().renew(used, expiry_after(life(limits))).await {
            Ok(ended) => {
                let has_ended = |it: &Session| ended.contains(&it.conversation());
                shared.sessions.end_where(has_ended);
                let _ = shared.store.conversations().prune().await;
                (reported, wait) = (began, period.saturating_sub(began.elapsed()));
            }
            Err(_) => wait = period.min(RETRY),
        }
    }
}
