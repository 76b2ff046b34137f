//! A queue that runs a few jobs at a time on blocking threads, and lets nobody take all its places.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinError;

/// Jobs that take turns.
///
/// A job takes a permit of its source, of its owner, and of the queue, in that order. Each
/// semaphore serves in order of arrival, so an owner's sources take turns, and one place is always
/// left to other owners.
pub struct JobQueue {
    jobs_per_owner: usize,
    all: Arc<Semaphore>,
    /// The semaphore of each owner and source that has a job.
    groups: Mutex<HashMap<Vec<String>, Weak<Semaphore>>>,
}

impl JobQueue {
    /// A queue that runs `jobs_per_owner` jobs of one owner at once, and one more in all.
    pub fn new(jobs_per_owner: usize) -> Self {
        let all = Arc::new(Semaphore::new(jobs_per_owner + 1));
        Self { jobs_per_owner, all, groups: Mutex::default() }
    }

    /// Waits for a turn. The first name of `source`, if any, is the job's owner. Further names tell
    /// the owner's sources apart, each of which runs one job at a time.
    pub async fn enter(&self, source: &[&str]) -> JobPermit {
        let semaphores = [
            (source.len() > 1).then(|| self.semaphore(source, 1)),
            source.get(..1).map(|owner| self.semaphore(owner, self.jobs_per_owner)),
            Some(self.all.clone()),
        ];
        let mut permits = Vec::new();
        for semaphore in semaphores.into_iter().flatten() {
            // No semaphore is ever closed.
            permits.extend(semaphore.acquire_owned().await);
        }
        JobPermit(permits.into())
    }

    fn semaphore(&self, group: &[&str], permits: usize) -> Arc<Semaphore> {
        let group: Vec<String> = group.iter().map(|name| (*name).to_owned()).collect();
        let mut groups = self.groups.lock();
        groups.get(&group).and_then(Weak::upgrade).unwrap_or_else(|| {
            if groups.len() == groups.capacity() {
                groups.retain(|_, semaphore| semaphore.strong_count() > 0);
            }
            let semaphore = Arc::new(Semaphore::new(permits));
            groups.insert(group, Arc::downgrade(&semaphore));
            semaphore
        })
    }
}

/// A place in a [`JobQueue`], which is given back on drop.
pub struct JobPermit(Arc<[OwnedSemaphorePermit]>);

impl JobPermit {
    /// Runs `work` on a blocking thread. It fails if `work` panics, or the runtime shuts down.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        // The thread holds the permits too, since it may outlive a cancelled caller.
        let permits = self.0.clone();
        let job = move || {
            let _permits = permits;
            work()
        };
        tokio::task::spawn_blocking(job).await
    }
}
