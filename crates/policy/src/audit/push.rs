//! Pushes the stored trail to its sinks. The store remembers how far each has got, so a record is
//! delivered at least once, whichever process wrote it and whichever crashes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use mcpool::BoxError;
use mcpool::internal::text::printable;
use mcpool::internal::time::timeout;

use super::query::last_id_of_batch;
use super::{Audit, AuditQuery, Sink};
use crate::log_target;

const POLL: Duration = Duration::from_millis(250);
const MAX_RETRY_WAIT: Duration = Duration::from_secs(10);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long other processes leave a sink to one that is delivering, or that died meanwhile.
const LEASE: Duration = Duration::from_secs(15);
const RECORDS_PER_DELIVERY: usize = 500;
/// Collectors refuse a request of a few MiB, and a record with its arguments may have 16 KiB.
const BYTES_PER_DELIVERY: usize = 256 << 10;

impl Audit {
    /// Pushes records to the sinks of the config in force. Never returns.
    #[doc(hidden)]
    pub async fn push_to_sinks(&self) {
        let mut configured = self.0.sinks.subscribe();
        loop {
            let sinks = configured.borrow_and_update().clone();
            let pushing = join_all(sinks.iter().map(|sink| self.keep_pushing(sink)));
            tokio::select! {
                _ = configured.changed() => {}
                _ = pushing, if !sinks.is_empty() => {}
            }
        }
    }

    async fn keep_pushing(&self, sink: &Sink) {
        let mut retry_wait = None;
        loop {
            match self.push_some(sink).await {
                Ok(true) => retry_wait = None,
                Ok(false) => tokio::time::sleep(POLL).await,
                Err(error) => {
                    self.0.sink_failures.fetch_add(1, Relaxed);
                    if retry_wait.is_none() {
                        let (sink, error) = (&sink.label, error.to_string());
                        tracing::error!(target: log_target::AUDIT, "the audit sink {sink} failed, and is tried again: {}", printable(&error));
                    }
                    let wait =
                        retry_wait.map_or(POLL, |wait: Duration| (wait * 2).min(MAX_RETRY_WAIT));
                    tokio::time::sleep(*retry_wait.insert(wait)).await;
                }
            }
        }
    }

    /// Delivers the next records, and says whether there may be more to do at once.
    async fn push_some(&self, sink: &Sink) -> Result<bool, BoxError> {
        let (table, batches) = (self.0.store.audit_sinks(), self.0.store.audit_batches());
        let Some(pushed) = table.pushed(&sink.id).await? else {
            let start = last_id_of_batch(batches.last_written_before(sink.configured_at).await?);
            table.add(&sink.id, start).await?;
            return Ok(true);
        };
        let query = AuditQuery {
            after: Some(pushed),
            limit: Some(RECORDS_PER_DELIVERY),
            ..AuditQuery::default()
        };
        let mut records = self.read_stored(&query).await?.records;
        let mut bytes = 0;
        records.retain(|record| {
            let is_first = bytes == 0;
            bytes += record.get().len();
            is_first || bytes <= BYTES_PER_DELIVERY
        });
        let last = records.last().and_then(|it| mcpool_wire::json::get(it.get().as_bytes(), "id"));
        let Some(last) = last.and_then(mcpool_wire::json::number) else { return Ok(false) };
        if !table.lease(&sink.id, pushed, LEASE).await? {
            return Ok(false);
        }
        let delivered = timeout(DELIVERY_TIMEOUT, sink.deliver(&records)).await;
        let delivered =
            delivered.unwrap_or_else(|_| Err("it did not take them in time".to_owned()));
        table.release(&sink.id, if delivered.is_ok() { last } else { pushed }).await?;
        Ok(delivered.map(|()| true)?)
    }
}
