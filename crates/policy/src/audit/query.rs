//! Reading the audit trail.

use mcpool::internal::config::Globs;
use mcpool_store::StoreError;
use mcpool_store::internal::{AuditBatch, AuditCursor};
use mcpool_wire::json;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Audit, BATCH_RECORDS};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// The most bytes that are searched for one page. So a page may be short though more records match.
const MAX_SCANNED_BYTES: usize = 64 << 20;
const BATCHES_PER_READ: u32 = 16;
/// The distance between the ids of two batches' first records.
const IDS_PER_BATCH: i64 = BATCH_RECORDS as i64;

/// Which records to read. Each filter is a glob on the field of its name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AuditQuery {
    /// The agent.
    pub agent: Option<String>,
    /// The principal.
    pub principal: Option<String>,
    /// The user.
    pub user: Option<String>,
    /// The session.
    pub session: Option<String>,
    /// `<server>__<name>`.
    pub tool: Option<String>,
    /// `allow`, `deny` or `ask`.
    pub decision: Option<String>,
    /// The rule that decided.
    pub rule: Option<String>,
    /// How the call ended.
    pub outcome: Option<String>,
    /// `call`, `approval` or `gap`.
    pub event: Option<String>,
    /// Only from this time on, in milliseconds since 1970.
    pub since: Option<i64>,
    /// The oldest records after this id. Without it, the newest records are returned.
    pub after: Option<i64>,
    /// Only records before this id.
    pub before: Option<i64>,
    /// The most records: 100 by default, and at most 1000.
    pub limit: Option<usize>,
}

/// Some records, oldest first.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct AuditPage {
    /// Each is a JSON object.
    pub records: Vec<Box<RawValue>>,
    /// The `after` that gives what follows, now or later.
    pub next: i64,
    /// The `before` that gives what precedes, unless the start was reached or `after` was given.
    pub earlier: Option<i64>,
}

/// A query with its globs compiled.
struct RecordFilter<'a> {
    query: &'a AuditQuery,
    globs: Vec<(&'static str, Globs)>,
}

impl<'a> RecordFilter<'a> {
    fn new(query: &'a AuditQuery) -> Self {
        let fields = [
            ("agent", &query.agent),
            ("principal", &query.principal),
            ("user", &query.user),
            ("session", &query.session),
            ("tool", &query.tool),
            ("decision", &query.decision),
            ("rule", &query.rule),
            ("outcome", &query.outcome),
            ("event", &query.event),
        ];
        let globs = fields
            .into_iter()
            .filter_map(|(field, glob)| Some((field, Globs::new(vec![glob.clone()?]))));
        Self { query, globs: globs.collect() }
    }

    /// Whether a record matches. A `gap` record stands for lost records that might have matched,
    /// so only `event` and `since` filter it out.
    fn matches(&self, record: &[u8]) -> bool {
        let is_gap = json::get(record, "event") == Some(b"\"gap\"");
        let matches = |(field, glob): &(&str, Globs)| {
            (is_gap && *field != "event")
                || json::get_text(record, field).is_some_and(|text| glob.matches(&text))
        };
        self.query
            .since
            .is_none_or(|since| json::get(record, "at").and_then(json::number) >= Some(since))
            && self.globs.iter().all(matches)
    }
}

impl Audit {
    /// Reads the trail, including what this process has queued.
    pub async fn read(&self, query: &AuditQuery) -> Result<AuditPage, StoreError> {
        // A failure to write is logged, and must not stop the reading of what is in the store.
        let _ = self.flush().await;
        let (filter, limit) =
            (RecordFilter::new(query), query.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT));
        let (after, before) = (query.after.unwrap_or(0).max(0), query.before.unwrap_or(i64::MAX));
        let is_forward = query.after.is_some();
        let mut cursor = if is_forward {
            AuditCursor::Forward(after / IDS_PER_BATCH)
        } else {
            AuditCursor::Backward(before / IDS_PER_BATCH)
        };
        let (mut page, mut scanned) =
            (AuditPage { records: Vec::new(), next: after, earlier: None }, 0);
        'reading: loop {
            let batches = self.0.store.audit_batches().list(cursor, BATCHES_PER_READ).await?;
            for AuditBatch { number, written_at, records } in &batches {
                let mut lines: Vec<_> = (number * IDS_PER_BATCH..).zip(records.lines()).collect();
                if !is_forward {
                    lines.reverse();
                }
                for (id, line) in lines.into_iter().filter(|(id, _)| after < *id && *id < before) {
                    page.next = page.next.max(id);
                    if filter.matches(line.as_bytes()) {
                        let record = RawValue::from_string(format!(
                            "{{\"id\":{id},{}",
                            line.get(1..).unwrap_or_default()
                        ));
                        page.records
                            .push(record.map_err(|error| StoreError::Damaged(error.to_string()))?);
                    }
                    scanned += line.len();
                    if page.records.len() == limit || scanned >= MAX_SCANNED_BYTES {
                        page.earlier = Some(id).filter(|_| !is_forward);
                        break 'reading;
                    }
                }
                if !is_forward && query.since.is_some_and(|since| *written_at < since) {
                    break 'reading;
                }
                cursor = if is_forward {
                    AuditCursor::Forward(number + 1)
                } else {
                    AuditCursor::Backward(number - 1)
                };
                tokio::task::yield_now().await;
            }
            if batches.len() < BATCHES_PER_READ as usize {
                break;
            }
        }
        if !is_forward {
            page.records.reverse();
        }
        Ok(page)
    }
}
