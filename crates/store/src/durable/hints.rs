//! Word that something was written, which saves a reader the wait for its next poll.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::sync::broadcast::{Receiver, Sender};
use tokio::task::AbortHandle;

use super::{Database, Store, postgres};

/// A reader that misses more than these reads the store, as after any hint.
const BUFFERED: usize = 64;

pub(super) struct Hints {
    pub sender: Sender<Arc<str>>,
    listening: OnceLock<AbortHandle>,
}

impl Default for Hints {
    fn default() -> Self {
        Self { sender: Sender::new(BUFFERED), listening: OnceLock::new() }
    }
}

impl Drop for Hints {
    fn drop(&mut self) {
        self.listening.get().inspect(|task| task.abort());
    }
}

/// Tells when something may have been written: by this process, or on Postgres by any. Word can be
/// lost, so its reader also polls.
pub struct Watch {
    subject: String,
    hints: Receiver<Arc<str>>,
}

impl Store {
    /// It needs a Tokio runtime.
    pub(super) fn watch_for(&self, subject: String) -> Watch {
        let Hints { sender, listening } = &self.0.hints;
        if let Database::Postgres(pool) = &self.0.database {
            let listen = || tokio::spawn(postgres::listen(pool.clone(), sender.clone()));
            listening.get_or_init(|| listen().abort_handle());
        }
        Watch { subject, hints: sender.subscribe() }
    }
}

impl Watch {
    /// Returns once there has been word since the last time, or after `poll`.
    pub async fn wait(&mut self, poll: Duration) {
        let hearing = async {
            loop {
                match self.hints.recv().await {
                    Ok(subject) if *subject != self.subject => {}
                    Err(RecvError::Closed) => std::future::pending().await,
                    _ => break,
                }
            }
        };
        let _ = tokio::time::timeout(poll, hearing).await;
        // One read serves all the word so far.
        while matches!(self.hints.try_recv(), Ok(_) | Err(TryRecvError::Lagged(_))) {}
    }
}
