//! The legacy HTTP sessions: capped in number, and ended when idle.

use std::sync::Arc;
use std::time::Duration;

use dashmap::{DashMap, Entry};
use mcpool::Limits;
use mcpool::internal::random_id;
use mcpool_store::StoreError;

use super::passport::Passport;
use super::session::{Name, Session};
use crate::Shared;
use crate::auth::{Access, Count, Counted};

const LONGEST_SWEEP: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error(
        "There are too many sessions and open streams. End some, try again later, or raise limits.client_sessions."
    )]
    TooMany,
    #[error("The gateway could not make a session id: {0}")]
    Unnamed(#[from] StoreError),
}

#[derive(Default)]
pub(crate) struct Sessions {
    open: DashMap<String, (Arc<Session>, Counted)>,
    count: Arc<Count>,
}

impl Sessions {
    /// A place for one session, or for one modern client's standing stream.
    pub fn place(&self, limits: &Limits) -> Result<Counted, OpenError> {
        self.count.take(limits.client_sessions).ok_or(OpenError::TooMany)
    }

    /// With the parameters of its `initialize`, it can move between the nodes of a cluster.
    pub fn open(
        shared: &Shared,
        access: &Access,
        greeting: Option<&[u8]>,
    ) -> Result<Arc<Session>, OpenError> {
        let place = shared.sessions.place(shared.pool.limits())?;
        let mut name = Name::random().map_err(StoreError::from)?;
        if let Some(cluster) = shared.cluster.get() {
            if let Some(params) = greeting {
                name.id = random_id().map_err(StoreError::from)?;
                name.passport = Some(Passport::issue(&shared.store, access, &name.id, params)?);
            }
            name.node = Some(cluster.id().clone());
        }
        let session = Session::new(name, access.clone());
        shared.sessions.open.insert(session.key().to_owned(), (session.clone(), place));
        Ok(session)
    }

    /// Makes this node's copy of a session that began on another.
    pub fn resume(
        &self,
        name: Name,
        greeting: &[u8],
        access: Access,
        limits: &Limits,
    ) -> Result<(), OpenError> {
        let place = self.place(limits)?;
        let key = name.passport.clone().unwrap_or_default();
        // Under the entry's lock, since dropping a second copy would stop the first one's servers.
        let Entry::Vacant(entry) = self.open.entry(key) else { return Ok(()) };
        let session = Session::new(name, access);
        session.greet(greeting);
        entry.insert((session.clone(), place));
        if let (Some(greeted), Ok(now)) =
            (session.greeted.load_full(), session.access.agent.catalog_now())
        {
            greeted.watch.start_from(&now);
        }
        Ok(())
    }

    /// A session is found only by the principal that opened it, and only at its own agent.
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

    /// Ends idle sessions, forever.
    pub async fn sweep(&self, idle: Duration) {
        loop {
            tokio::time::sleep((idle / 4).min(LONGEST_SWEEP)).await;
            self.end_where(|session| {
                session.access.has_ended()
                    || session.idle_since().is_some_and(|since| since.elapsed() >= idle)
            });
        }
    }
}
