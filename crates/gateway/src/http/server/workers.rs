//! The threads that serve connections. Each has a runtime of its own, and only as many are used as the
//! load needs.
//!
//! A call is cheapest on a thread that has many: it handles several for each wake-up, and shares no cache
//! lines. So all connections stay on the thread that accepts them until that is nearly full. Then they
//! are spread over more threads, and are gathered again when the load falls.

use std::future::poll_fn;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::runtime::{Builder, Handle};
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

/// How often the threads' load is measured.
const PERIOD: Duration = Duration::from_millis(250);
/// More threads are used once those in use are busy for this share of the time.
const FULL: f64 = 0.9;
/// One thread fewer is used if the others would then be busy for less than this share. It is far below
/// [`FULL`], so that connections do not move back and forth.
const ROOMY: f64 = 0.7;

/// The threads besides the one that accepts. They end when this is dropped.
#[derive(Default)]
pub(crate) struct Workers {
    others: Vec<(Handle, DropGuard)>,
}

/// Which thread serves each connection of one listener.
pub(super) struct Placement {
    /// The first is the one that accepts.
    runtimes: Vec<Handle>,
    /// How many of them serve connections now.
    in_use: AtomicUsize,
    connections: AtomicUsize,
}

impl Workers {
    /// Starts one thread fewer than `count`, since the caller's own serves too.
    pub fn start(count: NonZeroUsize) -> io::Result<Self> {
        Ok(Self { others: (1..count.get()).map(start_thread).collect::<io::Result<_>>()? })
    }

    /// A placement for a listener on the current runtime.
    pub(super) fn placement(&self) -> Arc<Placement> {
        let others = self.others.iter().map(|(runtime, _)| runtime.clone());
        let runtimes = [Handle::current()].into_iter().chain(others).collect();
        Arc::new(Placement { runtimes, in_use: 1.into(), connections: 0.into() })
    }
}

impl Placement {
    /// Runs the future that serves a connection.
    pub fn spawn(self: &Arc<Self>, serving: BoxFuture<'static, ()>) {
        self.clone().run_on(0, self.connections.fetch_add(1, Relaxed), serving);
    }

    /// Polls a connection on one thread until it belongs on another, which it notices when it next wakes.
    fn run_on(
        self: Arc<Self>,
        thread: usize,
        connection: usize,
        mut serving: BoxFuture<'static, ()>,
    ) {
        self.runtimes[thread].clone().spawn(async move {
            let next_thread = poll_fn(|context| match connection % self.in_use.load(Relaxed) {
                right if right == thread => serving.as_mut().poll(context).map(|()| None),
                other => Poll::Ready(Some(other)),
            });
            if let Some(thread) = next_thread.await {
                self.run_on(thread, connection, serving);
            }
        });
    }

    /// Keeps fitting the number of threads in use to the load. Returns at once if there is no choice.
    pub async fn follow_load(&self) {
        while self.runtimes.len() > 1 {
            let (start, before) = (Instant::now(), self.time_worked().await);
            sleep(PERIOD).await;
            let load =
                self.time_worked().await.saturating_sub(before).div_duration_f64(start.elapsed());
            let needed = threads_needed(self.in_use.load(Relaxed), load);
            self.in_use.store(needed.min(self.runtimes.len()), Relaxed);
        }
    }

    /// How long all the threads together have worked.
    async fn time_worked(&self) -> Duration {
        let times = self.runtimes.iter().map(|runtime| runtime.spawn(async { own_time_worked() }));
        join_all(times).await.into_iter().flatten().sum()
    }
}

/// This thread's CPU time. A thread that is only waiting for a core does not count as full, since
/// another thread would wait too.
#[cfg(unix)]
fn own_time_worked() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// How long this thread has not slept.
#[cfg(not(unix))]
fn own_time_worked() -> Duration {
    Handle::current().metrics().worker_total_busy_duration(0)
}

/// How many threads to use next, if `in_use` of them together had the work of `load` full threads.
fn threads_needed(in_use: usize, load: f64) -> usize {
    match in_use {
        _ if load > FULL * in_use as f64 => in_use + in_use.div_ceil(2),
        2.. if load < ROOMY * (in_use - 1) as f64 => in_use - 1,
        _ => in_use,
    }
}

/// Starts a thread with a runtime, which ends when the guard is dropped.
fn start_thread(number: usize) -> io::Result<(Handle, DropGuard)> {
    let (built, runtime) = std::sync::mpsc::channel();
    let stop = CancellationToken::new();
    let stopped = stop.clone().cancelled_owned();
    std::thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
        match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = built.send(Ok(runtime.handle().clone()));
                runtime.block_on(stopped);
                runtime.shutdown_background();
            }
            Err(error) => drop(built.send(Err(error))),
        }
    })?;
    Ok((runtime.recv().map_err(io::Error::other)??, stop.drop_guard()))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};

    use super::super::socket::MovableSocket;
    use super::*;

    #[test]
    fn threads_are_added_when_full_and_given_up_with_room_to_spare() {
        let cases = [
            (1, 0.0, 1),
            (1, 0.85, 1),
            (1, 0.95, 2),
            (2, 1.0, 2),
            (2, 0.6, 1),
            (8, 7.9, 12),
            (8, 1.0, 7),
        ];
        for (in_use, load, needed) in cases {
            assert_eq!(threads_needed(in_use, load), needed, "{in_use} threads at {load}");
        }
    }

    #[tokio::test]
    async fn a_connection_moves_between_threads_and_loses_nothing() {
        let workers = Workers::start(NonZeroUsize::new(2).unwrap()).unwrap();
        let (placement, listener) =
            (workers.placement(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let mut socket = MovableSocket::new(listener.accept().await.unwrap().0);
        placement.spawn(Box::pin(async {}));
        placement.spawn(Box::pin(async move {
            while let Ok(byte) = socket.read_u8().await {
                let is_on_worker = std::thread::current().name() == Some("worker-1");
                socket.write_all(&[byte, is_on_worker.into()]).await.unwrap();
            }
        }));
        for in_use in [1, 2, 1, 2, 1] {
            placement.in_use.store(in_use, Relaxed);
            // It may answer more on its old thread, if it has not slept in between.
            for byte in 0..=u8::MAX {
                client.write_u8(byte).await.unwrap();
                let [echoed, is_on_worker] = client.read_u16().await.unwrap().to_be_bytes();
                assert_eq!(echoed, byte);
                if is_on_worker == u8::from(in_use == 2) {
                    break;
                }
                assert!(byte < u8::MAX, "it did not move");
                sleep(Duration::from_millis(1)).await;
            }
        }
    }
}
