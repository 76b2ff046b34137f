//! Notifications of writes, which save a reader the wait for its next poll.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::sync::broadcast::{Receiver, Sender};
use tokio::task::AbortHandle;

use crate::backend::{Backend, postgres};

/// How many notifications a watcher may fall behind. One that misses more is simply woken.
const BUFFERED: usize = 64;

/// Broadcasts the subjects of committed writes to this process's watchers.
pub(super) struct Notifier {
    sender: Sender<Arc<str>>,
    /// The task that passes on other nodes' notifications. The first watcher starts it.
    postgres_listener: OnceLock<AbortHandle>,
}

impl Notifier {
    pub fn sender(&self) -> Sender<Arc<str>> {
        self.sender.clone()
    }

    pub fn watch(&self, backend: &Backend, subject: String) -> WriteWatcher {
        if let Backend::Postgres(pool) = backend {
            let listen = || tokio::spawn(postgres::listen(pool.clone(), self.sender()));
            self.postgres_listener.get_or_init(|| listen().abort_handle());
        }
        WriteWatcher { subject, notifications: self.sender.subscribe() }
    }
}

impl Default for Notifier {
    fn default() -> Self {
        Self { sender: Sender::new(BUFFERED), postgres_listener: OnceLock::new() }
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        self.postgres_listener.get().inspect(|task| task.abort());
    }
}

/// Wakes a reader when its subject may have been written: by this process, or on Postgres by any.
/// A notification can be lost, so the reader also polls.
pub struct WriteWatcher {
    subject: String,
    notifications: Receiver<Arc<str>>,
}

impl WriteWatcher {
    /// Returns once a notification has come since the last call, or after `poll`.
    pub async fn wait(&mut self, poll: Duration) {
        let notified = async {
            loop {
                match self.notifications.recv().await {
                    Ok(subject) if *subject != self.subject => {}
                    Err(RecvError::Closed) => std::future::pending().await,
                    _ => break,
                }
            }
        };
        let _ = tokio::time::timeout(poll, notified).await;
        // The caller's next read covers all the notifications so far.
        while matches!(self.notifications.try_recv(), Ok(_) | Err(TryRecvError::Lagged(_))) {}
    }
}
