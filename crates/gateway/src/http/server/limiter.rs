//! The limit on connections. At the limit, a new connection evicts the one that has waited longest
//! for its client.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use hyper::body::Body;
use parking_lot::Mutex;

use super::activity::{Activity, ActivityGuard, GuardedBody};

/// Counts one listener's open connections against `limits.connections`.
pub(super) struct ConnectionLimiter {
    limit: usize,
    /// How many connections have arrived. It serves as a logical clock, which orders connections by
    /// their last use without reading the time.
    arrivals: AtomicU64,
    open_connections: Mutex<OpenConnections>,
}

#[derive(Default)]
struct OpenConnections {
    open: HashMap<u64, Arc<Activity>>,
    /// Candidates for eviction from the last scan, as last use and number. The oldest is last.
    waiting: Vec<(u64, u64)>,
}

impl ConnectionLimiter {
    pub fn new(limit: usize) -> Arc<Self> {
        let limit = limit.min(spare_descriptors());
        Arc::new(Self { limit, arrivals: AtomicU64::new(0), open_connections: Mutex::default() })
    }

    /// Admits a connection, evicting another if necessary. `None` if every open connection has a
    /// request under way.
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

/// How many file descriptors connections may use. A quarter is kept for servers, the store and
/// logs.
fn spare_descriptors() -> usize {
    #[cfg(unix)]
    if let Some(all) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return usize::try_from(all - all / 4).unwrap_or(usize::MAX);
    }
    usize::MAX
}

/// Counts one connection against the limit, until dropped.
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
            // A request arrived meanwhile. Serve it, and evict another connection if possible.
            let mut open_connections = self.connections.open_connections.lock();
            open_connections.take_longest_waiting().inspect(|other| other.evicted.notify_one());
            open_connections.open.insert(self.number, self.activity.clone());
        }
    }

    /// Records the start of a request. The body of its response must hold the returned guard.
    pub fn begin(&self) -> ActivityGuard {
        self.activity.begun.fetch_add(1, Relaxed);
        self.activity.last_used.store(self.connections.arrivals.load(Relaxed), Relaxed);
        ActivityGuard::new(&self.activity, |it| &it.answering)
    }

    /// Wraps an HTTP/1 request's body, so that the connection can be evicted while the body is
    /// still arriving.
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
