//! The threads that serve connections. Each has a runtime of its own, and a connection stays on one.
//!
//! A runtime that shares its tasks among threads moves a call from core to core, and wakes idle threads
//! to look for work. For a relay, that costs more than the calls themselves.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use tokio::runtime::{Builder, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

/// The threads besides the one that accepts. They end when this is dropped.
#[derive(Default)]
pub(crate) struct Workers {
    others: Vec<Worker>,
    /// Counts the connections that stay with the runtime that accepts.
    own_connections: Arc<()>,
}

struct Worker {
    runtime: Handle,
    connections: Arc<()>,
    _stop: DropGuard,
}

/// Counts a connection against its worker, until dropped.
pub(super) struct Assignment {
    /// The runtime that is to serve it. `None` for the one that accepted it.
    pub runtime: Option<Handle>,
    _counted: Arc<()>,
}

impl Workers {
    /// Starts one thread fewer than `count`, since the caller's own serves too.
    pub fn start(count: NonZeroUsize) -> io::Result<Self> {
        let others = (1..count.get()).map(Worker::start).collect::<io::Result<_>>()?;
        Ok(Self { others, ..Self::default() })
    }

    /// Chooses the worker with the fewest connections. A tie goes to the accepting thread, where the
    /// pipes of stdio servers are read.
    pub(super) fn assign(&self) -> Assignment {
        let others = self.others.iter().map(|it| (Some(&it.runtime), &it.connections));
        let all = [(None, &self.own_connections)].into_iter().chain(others);
        let least = all.min_by_key(|(_, connections)| Arc::strong_count(connections));
        let (runtime, connections) = least.unwrap_or((None, &self.own_connections));
        Assignment { runtime: runtime.cloned(), _counted: connections.clone() }
    }
}

impl Worker {
    fn start(number: usize) -> io::Result<Self> {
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
        let runtime = runtime.recv().map_err(io::Error::other)??;
        Ok(Self { runtime, connections: Arc::default(), _stop: stop.drop_guard() })
    }
}
