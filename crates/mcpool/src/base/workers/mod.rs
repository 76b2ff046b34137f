//! Runs work whose cost depends on a server's or a client's input away from the threads that relay.

mod offload;
mod queue;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use tokio::task::JoinError;

pub use self::offload::{Offloadable, offload};
pub use self::queue::JobQueue;

/// How many jobs of one kind and owner run at once. Each may hold several copies of a large message.
const JOBS_PER_OWNER: usize = 3;

/// The most JSON that is read in place. The densest text of this size takes some 3 ms to scan.
const INLINE_BYTES: usize = 512 * 1024;

/// The queue of each kind of job. They belong to the process, as the cores that they ration do.
static QUEUES: LazyLock<[JobQueue; Job::Poll as usize + 1]> =
    LazyLock::new(|| std::array::from_fn(|_| JobQueue::new(JOBS_PER_OWNER)));

/// A kind of costly work. Each kind has its own queue, so a backlog of one delays no other.
#[derive(Clone, Copy)]
pub enum Job {
    /// Scanning a large message.
    Message,
    /// Parsing, screening or storing one server's lists.
    Listing,
    /// Building a catalog, or what is derived from one.
    Catalog,
    /// Checking or converting one call's arguments or result.
    Call,
    /// Searching for tools.
    Search,
    /// Polling an [`Offloadable`]. The future may wait for any other kind, but never for this one.
    Poll,
}

impl Job {
    /// Whether a text of this many bytes is too long to scan on a thread that relays.
    pub fn is_large(bytes: usize) -> bool {
        bytes > INLINE_BYTES
    }

    /// Runs `work` on a blocking thread when its turn comes. Work that has begun runs to its end,
    /// even if the future is dropped. It is for work of which one source has only one at a time.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> T {
        unwind(self.try_run(&[], work).await).await
    }

    /// Like [`run`](Self::run), for work of which one server or principal can start any amount.
    /// That `owner` leaves a place to others.
    pub async fn run_for<T: Send + 'static>(
        self,
        owner: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        unwind(self.try_run(&[owner], work).await).await
    }

    /// Like [`run`](Self::run) if `is_costly`. Otherwise `work` runs in place.
    pub async fn run_if<T: Send + 'static>(
        self,
        is_costly: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        // Boxed, so that the future of an ordinary call does not grow.
        if is_costly { Box::pin(self.run(work)).await } else { work() }
    }

    /// Runs `work` for a `source`, as [`JobQueue::enter`] takes it. A panic becomes the error.
    pub(crate) async fn try_run<T: Send + 'static>(
        self,
        source: &[&str],
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        QUEUES[self as usize].enter(source).await.run(work).await
    }
}

/// A job's output. A panic continues in the caller, as if the job had run in place.
async fn unwind<T>(outcome: Result<T, JoinError>) -> T {
    let panic = match outcome {
        Ok(output) => return output,
        Err(error) => error.try_into_panic().ok(),
    };
    match panic {
        Some(panic) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        None => std::future::pending().await,
    }
}
