//! The cap on connections. At the cap, one that is only waiting for its client gives up its place.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Poll};
use std::time::Duration;

use foldhash::HashMap;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// One listener's open connections.
pub(super) struct Connections {
    limit: usize,
    /// Counts arrivals. It orders connections by their last use, with no look at a clock.
    arrivals: AtomicU64,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, Arc<Activity>>,
    /// The last use and the number of each that was waiting at the last look; the oldest is last.
    waiting: Vec<(u64, u64)>,
}

/// What one connection is doing.
#[derive(Default)]
pub(super) struct Activity {
    last_used: AtomicU64,
    /// How many requests it has ever carried.
    pub begun: AtomicU64,
    answering: AtomicUsize,
    arriving: AtomicUsize,
    /// The parts of responses that HTTP/2 has yet to send.
    pub unsent: AtomicUsize,
    pub is_blocked: AtomicBool,
    pub written: AtomicUsize,
    displaced: Notify,
}

impl Activity {
    pub fn is_between_requests(&self) -> bool {
        self.answering.load(Relaxed) == 0 && self.arriving.load(Relaxed) == 0
    }

    /// Resolves once nothing has happened for between one and two times `limit`.
    pub async fn idle_for(&self, limit: Duration) {
        let look = || (self.begun.load(Relaxed), self.written.load(Relaxed));
        loop {
            let before = look();
            tokio::time::sleep(limit).await;
            if look() == before && self.is_between_requests() && self.is_waiting() {
                return;
            }
        }
    }

    /// Whether closing it loses no call that has begun.
    fn is_waiting(&self) -> bool {
        self.answering.load(Relaxed) <= self.arriving.load(Relaxed)
            && self.unsent.load(Relaxed) == 0
            && !self.is_blocked.load(Relaxed)
    }
}

impl Connections {
    pub fn new(limit: usize) -> Arc<Self> {
        let limit = limit.min(spare_descriptors());
        Arc::new(Self { limit, arrivals: AtomicU64::new(0), table: Mutex::default() })
    }

    /// `None` if every place is taken by a connection with a request under way.
    pub fn admit(self: &Arc<Self>) -> Option<Place> {
        let number = self.arrivals.fetch_add(1, Relaxed) + 1;
        let mut table = self.table.lock();
        if table.open.len() >= self.limit {
            table.take_longest_waiting()?.displaced.notify_one();
        }
        let activity = Arc::new(Activity { last_used: number.into(), ..Activity::default() });
        table.open.insert(number, activity.clone());
        Some(Place { connections: self.clone(), number, activity })
    }
}

impl Table {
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
pub(super) struct Place {
    connections: Arc<Connections>,
    number: u64,
    pub activity: Arc<Activity>,
}

impl Place {
    /// Resolves when the connection must close, to make room.
    pub async fn displaced(&self) {
        loop {
            self.activity.displaced.notified().await;
            if self.activity.is_waiting() {
                return;
            }
            // A request came just then. It is served, and another connection goes if one can.
            let mut table = self.connections.table.lock();
            table.take_longest_waiting().inspect(|other| other.displaced.notify_one());
            table.open.insert(self.number, self.activity.clone());
        }
    }

    /// Notes a request. The body of its response must hold the mark.
    pub fn begin(&self) -> Mark {
        self.activity.begun.fetch_add(1, Relaxed);
        self.activity.last_used.store(self.connections.arrivals.load(Relaxed), Relaxed);
        Mark::new(&self.activity, |it| &it.answering)
    }

    /// Lets an HTTP/1 connection be displaced for as long as its request's body is arriving.
    pub fn receive<B: Body>(&self, body: B) -> Marked<B> {
        let mark = (!body.is_end_stream()).then(|| Mark::new(&self.activity, |it| &it.arriving));
        Marked { body, _mark: mark }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.connections.table.lock().open.remove(&self.number);
    }
}

type Counter = fn(&Activity) -> &AtomicUsize;

/// Adds one to a counter of an [`Activity`], until it is dropped.
pub(super) struct Mark(Arc<Activity>, Counter);

impl Mark {
    pub fn new(activity: &Arc<Activity>, counter: Counter) -> Self {
        counter(activity).fetch_add(1, Relaxed);
        Self(activity.clone(), counter)
    }

    pub fn on<B>(self, body: B) -> Marked<B> {
        Marked { body, _mark: Some(self) }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.1(&self.0).fetch_sub(1, Relaxed);
    }
}

/// A body that holds a [`Mark`].
pub(super) struct Marked<B> {
    body: B,
    _mark: Option<Mark>,
}

impl<B: Body + Unpin> Body for Marked<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_connection_is_idle_no_sooner_than_a_whole_limit_after_its_last_response() {
        let (place, limit) = (Connections::new(1).admit().unwrap(), Duration::from_millis(10));
        let request = place.begin();
        let answering = async {
            tokio::time::sleep(limit * 5 / 2).await;
            place.activity.written.fetch_add(1, Relaxed);
            drop(request);
            tokio::time::Instant::now()
        };
        let idle = async {
            place.activity.idle_for(limit).await;
            tokio::time::Instant::now()
        };
        let (idle, answered) = tokio::join!(idle, answering);
        assert!(idle >= answered + limit);
    }
}
