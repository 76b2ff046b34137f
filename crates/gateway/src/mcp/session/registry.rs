//! The legacy HTTP sessions: capped in number, and ended when idle.

use std::sync::Arc;
use std::time::Duration;

use dashmap::{DashMap, Entry};
use mcpool::Limits;
use mcpool::internal::system::random_id;
use mcpool_store::StoreError;

use super::token::SessionToken;
use super::{Session, SessionId};
use crate::auth::{Access, Permit, PermitCounter};
use crate::cluster::Cluster;

/// The longest time between two sweeps for idle sessions.
const LONGEST_SWEEP: Duration = Duration::from_secs(30);
const DRAIN_INTERVAL: Duration = Duration::from_millis(50);

/// Why a session cannot be opened.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error(
        "There are too many sessions and open streams. End some, try again later, or raise limits.client_sessions."
    )]
    TooMany,
    #[error("The gateway could not make a session id: {0}")]
    Unnamed(#[from] StoreError),
}

/// The open sessions of this node, by [`Session::key`].
pub(crate) struct SessionRegistry {
    open: DashMap<String, (Arc<Session>, Permit)>,
    count: Arc<PermitCounter>,
    /// `limits.client_sessions`.
    limit: usize,
}

impl SessionRegistry {
    pub fn new(limits: &Limits) -> Self {
        Self { open: DashMap::new(), count: Arc::default(), limit: limits.client_sessions }
    }

    /// Counts one session, or one modern client's standing stream, against
    /// `limits.client_sessions`.
    pub fn acquire_permit(&self) -> Result<Permit, OpenError> {
        self.count.try_acquire(self.limit).ok_or(OpenError::TooMany)
    }

    /// Opens a session. In a cluster, a session opened with the parameters of its `initialize` gets
    /// a token, with which any node can serve it.
    pub fn open(
        &self,
        access: &Access,
        cluster: Option<&Cluster>,
        init_params: Option<&[u8]>,
    ) -> Result<Arc<Session>, OpenError> {
        let permit = self.acquire_permit()?;
        let node = cluster.map(|cluster| cluster.id().clone());
        let name = match cluster.zip(init_params) {
            Some((cluster, params)) => {
                let id = random_id().map_err(StoreError::from)?;
                let token = SessionToken::issue(&cluster.store, access, &id, params)?;
                SessionId { id, token: Some(token), node }
            }
            None => SessionId { node, ..SessionId::random().map_err(StoreError::from)? },
        };
        let session = Session::new(name, access.clone());
        self.open.insert(session.key().to_owned(), (session.clone(), permit));
        Ok(session)
    }

    /// Makes this node's copy of a session that began on another.
    pub fn resume(
        &self,
        name: SessionId,
        init_params: &[u8],
        access: Access,
    ) -> Result<(), OpenError> {
        let permit = self.acquire_permit()?;
        let key = name.token.clone().unwrap_or_default();
        // Create the session under the entry's lock, since dropping a duplicate would stop the
        // first copy's servers.
        let Entry::Vacant(entry) = self.open.entry(key) else { return Ok(()) };
        let session = Session::new(name, access);
        session.initialize(init_params);
        entry.insert((session.clone(), permit));
        if let (Some(initialized), Ok(now)) =
            (session.initialized.load_full(), session.access.agent.catalog_now())
        {
            initialized.watch.start_from(&now);
        }
        Ok(())
    }

    /// Finds a session, but only for the principal, user and agent that opened it.
    pub fn find(&self, id: &str, access: &Access) -> Option<Arc<Session>> {
        self.open
            .get(id)
            .map(|entry| entry.0.clone())
            .filter(|session| session.access.is_same_as(access))
    }

    pub fn end(&self, id: &str) {
        self.open.remove(id).inspect(|(_, (session, _))| session.end());
    }

    pub fn for_each(&self, mut visit: impl FnMut(&Session)) {
        self.open.iter().for_each(|entry| visit(&entry.0));
    }

    pub fn end_where(&self, is_due: impl Fn(&Session) -> bool) {
        let due: Vec<_> = self
            .open
            .iter()
            .filter(|entry| is_due(&entry.0))
            .map(|entry| entry.key().clone())
            .collect();
        due.iter().for_each(|id| self.end(id));
    }

    /// During shutdown, ends each session as soon as its calls have ended, because its standing
    /// stream would otherwise hold a connection open. Never returns.
    pub async fn drain(&self) {
        loop {
            self.end_where(|session| !session.is_busy());
            tokio::time::sleep(DRAIN_INTERVAL).await;
        }
    }

    /// Periodically ends the sessions that are idle or revoked. Never returns.
    pub async fn sweep(&self, idle: Duration) {
        loop {
            tokio::time::sleep((idle / 4).min(LONGEST_SWEEP)).await;
            self.end_where(|session| {
                session.access.is_revoked()
                    || session.idle_since().is_some_and(|since| since.elapsed() >= idle)
            });
        }
    }
}
