//! The limit on connections. At the limit, a new connection evicts the one that has waited longest
//! for its client.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use hyper::body::Body;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::activity::{Activity, ActivityGuard, GuardedBody};
use super::descriptors::DescriptorUsage;

/// How many evicted connections may be still closing while new ones are accepted.
const MAX_CLOSING: usize = 8;
/// The longest that accepting waits for them.
const CLOSING_WAIT: Duration = Duration::from_millis(50);

/// Counts one listener's open connections against `limits.connections`, and against the file
/// descriptors that are left for them.
pub(super) struct ConnectionLimiter {
    limit: usize,
    /// How many connections have arrived. It serves as a logical clock, which orders connections by
    /// their last use without reading the time.
    arrivals: AtomicU64,
    open_connections: Mutex<OpenConnections>,
    /// Notified when an evicted connection has closed.
    evicted_closed: Notify,
}

#[derive(Default)]
struct OpenConnections {
    /// The connections that have not been evicted.
    open: HashMap<u64, Arc<Activity>>,
    /// How many connections hold a socket, including evicted ones that have yet to close.
    sockets: usize,
    /// How many connections the descriptors allowed at the last count.
    room: Option<usize>,
    /// Candidates for eviction from the last scan, as last use and number. The oldest is last.
    waiting: Vec<(u64, u64)>,
}

impl ConnectionLimiter {
    pub fn new(limit: usize) -> Arc<Self> {
        let (arrivals, open_connections, evicted_closed) = Default::default();
        Arc::new(Self { limit, arrivals, open_connections, evicted_closed })
    }

    /// Keeps counting the process's descriptors, and evicts the connections that they leave no room
    /// for. Returns at once where the system sets no limit.
    pub async fn follow_descriptors(&self) {
        loop {
            let before = self.open_connections.lock().sockets;
            let Some(usage) = DescriptorUsage::count().await else { return };
            self.fit_into(usage, before);
            sleep(usage.lifetime()).await;
        }
    }

    /// Evicts connections to free some descriptors, after none was left.
    pub fn free_descriptors(&self) {
        if let Some(usage) = DescriptorUsage::exhausted() {
            self.fit_into(usage, 0);
        }
    }

    /// Sets the room for connections, and evicts those past it. `sockets_before` were open when the
    /// count began: one that has closed since must not pass for another kind of descriptor.
    fn fit_into(&self, usage: DescriptorUsage, sockets_before: usize) {
        let mut connections = self.open_connections.lock();
        let room = usage.room(connections.sockets.max(sockets_before));
        connections.room = Some(room);
        while connections.open.len() > room
            && let Some(longest_waiting) = connections.take_longest_waiting()
        {
            longest_waiting.evicted.notify_one();
        }
    }

    /// Waits while many evicted connections still hold their descriptors, so that a burst of new
    /// connections cannot use up those that are kept free.
    pub async fn wait_for_evictions(&self) {
        let closing = || {
            let connections = self.open_connections.lock();
            connections.sockets.saturating_sub(connections.open.len())
        };
        while closing() > MAX_CLOSING {
            if timeout(CLOSING_WAIT, self.evicted_closed.notified()).await.is_err() {
                return;
            }
        }
    }

    /// Admits a connection, evicting another if necessary. `None` if every open connection has a
    /// request under way.
    pub fn try_acquire(self: &Arc<Self>) -> Option<ConnectionPermit> {
        let number = self.arrivals.fetch_add(1, Relaxed) + 1;
        let mut open_connections = self.open_connections.lock();
        let limit = open_connections.room.map_or(self.limit, |room| room.min(self.limit));
        if open_connections.open.len() >= limit {
            open_connections.take_longest_waiting()?.evicted.notify_one();
        }
        let activity = Arc::new(Activity { last_used: number.into(), ..Activity::default() });
        open_connections.open.insert(number, activity.clone());
        open_connections.sockets += 1;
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
        let mut open_connections = self.connections.open_connections.lock();
        open_connections.sockets -= 1;
        if open_connections.open.remove(&self.number).is_none() {
            self.connections.evicted_closed.notify_one();
        }
    }
}
