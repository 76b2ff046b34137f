//! The audit trail. Calls queue their records, and a background task writes them in batches.

mod batches;
mod event;
mod live;
mod push;
mod query;
mod record;
mod settings;
mod sink;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use mcpool::internal::build::thread_safe;
use mcpool::internal::system::random_id;
use mcpool::{Config, ConfigError};
use mcpool_store::internal::now_ms;
use mcpool_store::{Store, StoreError};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use self::batches::{BATCH_RECORDS, Batches, index_of};
pub use self::event::AuditEvent;
pub use self::live::{LiveCall, LiveCalls};
pub use self::query::{AuditPage, AuditQuery};
pub(crate) use self::record::{CallRecord, RecordSoFar};
pub(crate) use self::settings::{AuditScope, AuditSettings};
pub(crate) use self::sink::Sink;
use crate::log_target;

/// How long a record waits for others to join its batch. `kill -9` can lose that much of the trail.
const BATCH_WAIT: Duration = Duration::from_millis(200);
const RETRY_WAIT: Duration = Duration::from_secs(2);

/// The audit trail. Clones share one trail.
#[derive(Clone)]
pub struct Audit(Arc<AuditWriter>);

thread_safe!(Audit: 0);

/// The state of this process's part of the trail.
pub struct AuditHealth {
    /// Which calls are recorded: `all`, `default` or `off`.
    pub scope: &'static str,
    /// The size of the records that wait for the store.
    pub backlog_bytes: usize,
    /// How many records found the buffer full.
    pub lost: u64,
    /// How many deliveries to a sink have failed.
    pub sink_failures: u64,
}

/// Queues records, and writes them to the store.
struct AuditWriter {
    store: Store,
    settings: Mutex<AuditSettings>,
    /// `queued_bytes` bounds the queue.
    queue: Mutex<Batches>,
    /// Notified when enough records are queued to be written at once.
    filled: Notify,
    queued_bytes: AtomicUsize,
    sinks: tokio::sync::watch::Sender<Arc<Vec<Sink>>>,
    sink_failures: AtomicU64,
    /// How many records were lost before the last batch.
    lost_earlier: AtomicU64,
    /// How many records have found the buffer full since the last batch.
    lost: AtomicU64,
    /// Whether a background task is due to write.
    is_scheduled: AtomicBool,
    /// Counts the calls whose records are yet to be queued.
    open_records: TaskTracker,
    backlog: tokio::sync::Mutex<Backlog>,
    live: LiveCalls,
}

/// The records that are not yet in the store.
#[derive(Default)]
struct Backlog {
    /// Batches are kept here until the store has taken them.
    batches: VecDeque<String>,
    /// The id under which the first batch was sent, if it was. A retry reuses the id, since the
    /// store may have taken the batch despite an error.
    first_batch_id: Option<String>,
}

impl Audit {
    /// The trail of every process that uses this store.
    #[doc(hidden)]
    pub fn new(store: Store) -> Self {
        Self(Arc::new(AuditWriter {
            store,
            settings: Mutex::default(),
            queue: Mutex::default(),
            filled: Notify::new(),
            queued_bytes: AtomicUsize::new(0),
            sinks: Default::default(),
            sink_failures: AtomicU64::new(0),
            lost_earlier: AtomicU64::new(0),
            lost: AtomicU64::new(0),
            is_scheduled: AtomicBool::new(false),
            open_records: TaskTracker::new(),
            live: LiveCalls::default(),
            backlog: Default::default(),
        }))
    }

    /// Returns once every record so far is in the store.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let writer = self.0.clone();
        // In a task, so that a batch is never left both written and queued.
        tokio::spawn(async move { writer.write().await }).await.map_err(std::io::Error::other)?
    }

    /// Applies a config's `audit` section.
    #[doc(hidden)]
    pub fn configure(&self, config: &Config) -> Result<(), ConfigError> {
        *self.0.settings.lock() = AuditSettings::read(config)?;
        self.0.sinks.send_replace(Arc::new(Sink::read_all(config)?));
        Ok(())
    }

    /// What is recorded, and how the writing goes.
    #[doc(hidden)]
    pub fn health(&self) -> AuditHealth {
        let writer = &self.0;
        AuditHealth {
            scope: match writer.settings.lock().scope {
                AuditScope::All => "all",
                AuditScope::Intercepted => "default",
                AuditScope::Nothing => "off",
            },
            backlog_bytes: writer.queued_bytes.load(Relaxed),
            lost: writer.lost_earlier.load(Relaxed) + writer.lost.load(Relaxed),
            sink_failures: writer.sink_failures.load(Relaxed),
        }
    }

    /// The latest calls of this process, audited or not.
    #[doc(hidden)]
    pub fn live(&self) -> &LiveCalls {
        &self.0.live
    }

    /// Returns once every call has ended and queued its record.
    pub(crate) async fn wait_for_open_records(&self) {
        self.0.open_records.close();
        self.0.open_records.wait().await;
    }

    fn has_room(&self, settings: &AuditSettings) -> bool {
        self.0.queued_bytes.load(Relaxed) < settings.buffer
    }

    /// Queues a record, or with `None` counts one as lost.
    fn queue(&self, line: Option<String>) {
        let writer = &self.0;
        match line {
            Some(line) => {
                writer.queued_bytes.fetch_add(line.len(), Relaxed);
                if writer.queue.lock().push(&line) {
                    writer.filled.notify_one();
                }
            }
            None if writer.lost.fetch_add(1, SeqCst) == 0 => {
                tracing::error!(
                    target: log_target::AUDIT,
                    "audit records are being lost: the store does not keep up, and \
                     audit.buffer is full"
                );
            }
            None => {}
        }
        if !writer.is_scheduled.load(SeqCst)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !writer.is_scheduled.swap(true, SeqCst)
        {
            runtime.spawn(writer.clone().write_soon());
        }
    }
}

impl AuditWriter {
    /// The background task: waits for a batch to gather, and writes until it succeeds.
    async fn write_soon(self: Arc<Self>) {
        let _ = tokio::time::timeout(BATCH_WAIT, self.filled.notified()).await;
        loop {
            self.is_scheduled.store(false, SeqCst);
            let Err(error) = self.write().await else { return };
            // Only one task retries.
            if self.is_scheduled.swap(true, SeqCst) {
                return;
            }
            tracing::error!(
                target: log_target::AUDIT,
                "audit records cannot be written, and are kept in memory: {error}"
            );
            tokio::time::sleep(RETRY_WAIT).await;
        }
    }

    /// Writes everything that is queued, and a `gap` record if any records were lost.
    async fn write(&self) -> Result<(), StoreError> {
        let backlog = &mut *self.backlog.lock().await;
        let gap = Some(self.lost.swap(0, SeqCst)).filter(|lost| *lost > 0);
        self.lost_earlier.fetch_add(gap.unwrap_or(0), Relaxed);
        if let Some(lost) = gap {
            let line = format!("{{\"at\":{},\"event\":\"gap\",\"lost\":{lost}}}\n", now_ms());
            self.queued_bytes.fetch_add(line.len(), Relaxed);
            self.queue.lock().push(&line);
        }
        backlog.batches.extend(self.queue.lock().take());
        while let Some(batch) = backlog.batches.front() {
            let retention = self.settings.lock().retention;
            let id = backlog.first_batch_id.take().map_or_else(random_id, Ok)?;
            self.store
                .audit_batches()
                .add(backlog.first_batch_id.insert(id), batch.clone(), &index_of(batch), retention)
                .await?;
            backlog.first_batch_id = None;
            self.queued_bytes.fetch_sub(batch.len(), Relaxed);
            backlog.batches.pop_front();
        }
        Ok(())
    }
}
