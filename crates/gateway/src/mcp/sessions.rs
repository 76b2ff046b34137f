//! The legacy HTTP sessions: capped in number, and ended when idle.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use mcpool::Limits;

use super::outlet::Outlet;
use super::session::Session;
use crate::auth::{Access, Count, Counted};

const LONGEST_SWEEP: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error(
    "There are too many sessions and open streams. End some, try again later, or raise limits.client_sessions."
)]
pub(crate) struct TooManySessions;

#[derive(Default)]
pub(crate) struct Sessions {
    open: DashMap<String, (Arc<Session>, Counted)>,
    count: Arc<Count>,
}

impl Sessions {
    /// A place for one session, or for one modern client's standing stream.
    pub fn place(&self, limits: &Limits) -> Result<Counted, TooManySessions> {
        self.count.take(limits.client_sessions).ok_or(TooManySessions)
    }

    pub fn open(&self, access: Access, limits: &Limits) -> Result<Arc<Session>, TooManySessions> {
        let place = self.place(limits)?;
        let session = Session::new(access, Outlet::new()).map_err(|_| TooManySessions)?;
        self.open.insert(session.id.clone(), (session.clone(), place));
        Ok(session)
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
