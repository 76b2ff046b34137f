//! The audit trail. Calls queue their records, and a task writes them in batches.

mod entry;
mod query;
mod settings;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use mcpool::internal::random_id;
use mcpool_store::internal::now_ms;
use mcpool_store::{Store, StoreError};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub(super) use self::entry::Entry;
pub use self::query::{AuditPage, AuditQuery};
pub(super) use self::settings::{Scope, Settings};

/// How long a record waits for others, and so what `kill -9` can lose.
const BATCH_WAIT: Duration = Duration::from_millis(200);
const RETRY_WAIT: Duration = Duration::from_secs(2);
/// A record's id is its batch's number times this, plus its place in the batch.
const BATCH_RECORDS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;

/// The audit trail. Clones share one.
#[derive(Clone)]
pub struct Audit(Arc<Inner>);

struct Inner {
    store: Store,
    settings: Mutex<Settings>,
    /// Bounded by `queued_bytes`.
    queue: UnboundedSender<String>,
    queued_bytes: AtomicUsize,
    /// The records that found no room since the last batch.
    lost: AtomicU64,
    is_scheduled: AtomicBool,
    backlog: tokio::sync::Mutex<Backlog>,
}

struct Backlog {
    queue: UnboundedReceiver<String>,
    /// Kept until the store has taken them.
    batches: VecDeque<String>,
    /// The id of the first, once it has been sent. The store may have it despite an error.
    sent_as: Option<String>,
}

impl Audit {
    /// The trail of every process that uses this store.
    #[doc(hidden)]
    pub fn new(store: Store) -> Self {
        let (queue, receiver) = unbounded_channel();
        Self(Arc::new(Inner {
            store,
            settings: Mutex::default(),
            queue,
            queued_bytes: AtomicUsize::new(0),
            lost: AtomicU64::new(0),
            is_scheduled: AtomicBool::new(false),
            backlog: Backlog { queue: receiver, batches: VecDeque::new(), sent_as: None }.into(),
        }))
    }

    /// Returns once every record so far is in the store.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let inner = self.0.clone();
        // In a task, so that a batch is never left both written and queued.
        tokio::spawn(async move { inner.write().await }).await.map_err(std::io::Error::other)?
    }

    pub(super) fn configure(&self, settings: Settings) {
        *self.0.settings.lock() = settings;
    }

    fn has_room(&self, settings: &Settings) -> bool {
        self.0.queued_bytes.load(Relaxed) < settings.buffer
    }

    /// Takes a line, or notes that one is lost.
    fn queue(&self, line: Option<String>) {
        let inner = &self.0;
        match line {
            Some(line) => {
                inner.queued_bytes.fetch_add(line.len(), Relaxed);
                let _ = inner.queue.send(line);
            }
            None if inner.lost.fetch_add(1, SeqCst) == 0 => {
                tracing::error!(target: crate::log_target::AUDIT,
                    "audit records are being lost: the store does not keep up, and audit.buffer is full"
                );
            }
            None => {}
        }
        if !inner.is_scheduled.load(SeqCst)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !inner.is_scheduled.swap(true, SeqCst)
        {
            runtime.spawn(inner.clone().write_soon());
        }
    }
}

impl Inner {
    async fn write_soon(self: Arc<Self>) {
        tokio::time::sleep(BATCH_WAIT).await;
        loop {
            self.is_scheduled.store(false, SeqCst);
            let Err(error) = self.write().await else { return };
            // One task goes on trying.
            if self.is_scheduled.swap(true, SeqCst) {
                return;
            }
            tracing::error!(target: crate::log_target::AUDIT, "audit records cannot be written, and are kept in memory: {error}");
            tokio::time::sleep(RETRY_WAIT).await;
        }
    }

    async fn write(&self) -> Result<(), StoreError> {
        let backlog = &mut *self.backlog.lock().await;
        let gap = Some(self.lost.swap(0, SeqCst)).filter(|lost| *lost > 0);
        let gap =
            gap.map(|lost| format!("{{\"at\":{},\"event\":\"gap\",\"lost\":{lost}}}\n", now_ms()));
        gap.iter().for_each(|gap| _ = self.queued_bytes.fetch_add(gap.len(), Relaxed));
        let (mut batch, mut count) = (String::new(), 0);
        for line in std::iter::from_fn(|| backlog.queue.try_recv().ok()).chain(gap) {
            batch.push_str(&line);
            count += 1;
            if count == BATCH_RECORDS || batch.len() >= BATCH_BYTES {
                backlog.batches.push_back(std::mem::take(&mut batch));
                count = 0;
            }
        }
        backlog.batches.extend((count > 0).then_some(batch));
        while let Some(batch) = backlog.batches.front() {
            let retention = self.settings.lock().retention;
            let id = backlog.sent_as.take().map_or_else(random_id, Ok)?;
            self.store
                .audit_batches()
                .add(backlog.sent_as.insert(id), batch.clone(), retention)
                .await?;
            backlog.sent_as = None;
            self.queued_bytes.fetch_sub(batch.len(), Relaxed);
            backlog.batches.pop_front();
        }
        Ok(())
    }
}
