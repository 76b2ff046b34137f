//! The cap on connections. At the cap, one that is only waiting for its client gives up its place.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use hyper::body::Body;
use parking_lot::Mutex;

use super::activity::{Activity, ActivityGuard, GuardedBody};

/// One listener's open connections.
pub(super) struct ConnectionLimiter {
    limit: usize,
    /// Counts arrivals. It orders connections by their last use, with no look at a clock.
    arrivals: AtomicU64,
    open_connections: Mutex<OpenConnections>,
}

#[derive(Default)]
struct OpenConnections {
    open: HashMap<u64, Arc<Activity>>,
    /// The last use and the number of each that was waiting at the last look; the oldest is last.
    waiting: Vec<(u64, u64)>,
}

impl ConnectionLimiter {
    pub fn new(limit: usize) -> Arc<Self> {
        let limit = limit.min(spare_descriptors());
        Arc::new(Self { limit, arrivals: AtomicU64::new(0), open_connections: Mutex::default() })
    }

    /// `None` if every place is taken by a connection with a request under way.
    pub fn try_acquire(self: &Arc<Self>) -> Option<ConnectionPermit> {
        let number = self.arrivals.fetch_add(1, Relaxed) + 1;
        let mut open_connections = self.open_connections.lock();
        if open_connections.open.len() >= self.limit {
            open_connections.take_longest_waiting()?.evicted.notify_one();
        }
        let activity = Arc::new(Activity { last_used: number.into(), ..Activity::default() });
        open_connections.open.insert(number, activity.clone());
        Some(ConnectionPermit { connections: self.clone(), number, activity })
    }
}

impl OpenConnections {
    fn take_longest_waiting(&mut self) -> Option<Arc<Activity>> {
        self.take_next_waiting().or_else(|| {
            let waiting = self.open.iter().filter(|(_, activity)| activity.is_waiting());
            self.waiting.extend(waiting.map(|(number, it)| (it.last_used.load(Relaxed), *number)));
            self.waiting.sort_unstable_by(|a, b| b.cmp(a));
            self.take_next_waiting()
        })
    }

    fn take_next_waiting(&mut self) -> Option<Arc<Activity>> {
        loop {
            let (last_used, number) = self.waiting.pop()?;
            let is_as_it_was =
                |it: &Arc<Activity>| it.is_waiting() && it.last_used.load(Relaxed) == last_used;
            if self.open.get(&number).is_some_and(is_as_it_was) {
                return self.open.remove(&number);
            }
        }
    }
}

/// A quarter of the process's descriptors is kept for servers, the store and logs.
fn spare_descriptors() -> usize {
    #[cfg(unix)]
    if let Some(all) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return usize::try_from(all - all / 4).unwrap_or(usize::MAX);
    }
    usize::MAX
}

/// One connection's place, until it is dropped.
pub(super) struct ConnectionPermit {
    connections: Arc<ConnectionLimiter>,
    number: u64,
    pub activity: Arc<Activity>,
}

impl ConnectionPermit {
    /// Resolves when the connection must close, to make room.
    pub async fn evicted(&self) {
        loop {
            self.activity.evicted.notified().await;
            if self.activity.is_waiting() {
                return;
            }
            // A request came just then. It is served, and another connection goes if one can.
            let mut open_connections = self.connections.open_connections.lock();
            open_connections.take_longest_waiting().inspect(|other| other.evicted.notify_one());
            open_connections.open.insert(self.number, self.activity.clone());
        }
    }

    /// Notes a request. The body of its response must hold the mark.
    pub fn begin(&self) -> ActivityGuard {
        self.activity.begun.fetch_add(1, Relaxed);
        self.activity.last_used.store(self.connections.arrivals.load(Relaxed), Relaxed);
        ActivityGuard::new(&self.activity, |it| &it.answering)
    }

    /// Lets an HTTP/1 connection be displaced for as long as its request's body is arriving.
    pub fn receive<B: Body>(&self, body: B) -> GuardedBody<B> {
        let guard =
            (!body.is_end_stream()).then(|| ActivityGuard::new(&self.activity, |it| &it.arriving));
        GuardedBody { body, _guard: guard }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.connections.open_connections.lock().open.remove(&self.number);
    }
}
