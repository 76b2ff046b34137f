//! Reading the audit trail.

use std::ops::RangeInclusive;

use mcpool::internal::config::Globs;
use mcpool_store::StoreError;
use mcpool_store::internal::{AuditBatch, AuditCursor};
use mcpool_wire::json;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Audit, BATCH_RECORDS};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// The most batches in one read. Reads start small, and grow while they bring less than
/// `BYTES_PER_READ`, as they do where few calls are made at a time.
const MAX_BATCHES_PER_READ: u32 = 64;
const BYTES_PER_READ: usize = 2 << 20;
/// The distance between the ids of two batches' first records.
const IDS_PER_BATCH: i64 = BATCH_RECORDS as i64;

/// Which records to read. Each filter is a glob on the field of its name, in upper or lower case.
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
    /// The server.
    pub server: Option<String>,
    /// `<server>__<name>`.
    pub tool: Option<String>,
    /// `allow`, `deny` or `ask`.
    pub decision: Option<String>,
    /// The rule that decided.
    pub rule: Option<String>,
    /// How the call ended.
    pub outcome: Option<String>,
    /// `call`, `intent`, `approval`, `admin`, `auth` or `gap`.
    pub event: Option<String>,
    /// Only from this time on, in milliseconds since 1970.
    pub since: Option<i64>,
    /// Only before this time.
    pub until: Option<i64>,
    /// Only records in which some value contains this text.
    pub text: Option<String>,
    /// Only the records of exactly this user.
    #[doc(hidden)]
    #[serde(skip)]
    pub own_user: Option<String>,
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
    /// The `before` that gives what precedes, unless nothing does or `after` was given.
    pub earlier: Option<i64>,
}

/// A query with its globs compiled.
struct RecordFilter<'a> {
    query: &'a AuditQuery,
    globs: Vec<(&'static str, Globs)>,
    text: Option<String>,
}

impl<'a> RecordFilter<'a> {
    fn new(query: &'a AuditQuery) -> Self {
        let fields = [
            ("user", &query.user),
            ("agent", &query.agent),
            ("principal", &query.principal),
            ("session", &query.session),
            ("server", &query.server),
            ("tool", &query.tool),
            ("decision", &query.decision),
            ("rule", &query.rule),
            ("outcome", &query.outcome),
            ("event", &query.event),
        ];
        let globs = fields.into_iter().filter_map(|(field, glob)| {
            Some((field, Globs::new(vec![glob.as_ref()?.to_lowercase()])))
        });
        Self { query, globs: globs.collect(), text: query.text.as_deref().map(str::to_lowercase) }
    }

    /// The one user that the query is about, in lower case, by whom batches can be looked up.
    fn user(&self) -> Option<String> {
        let plain = self.query.user.as_ref().filter(|glob| !glob.contains(['*', '?', '[']));
        self.query.own_user.as_ref().or(plain).map(|user| user.to_lowercase())
    }

    /// Whether a record matches. A `gap` record stands for lost records that might have matched,
    /// so only `event` and the times filter it out.
    fn matches(&self, record: &[u8]) -> bool {
        let AuditQuery { since, until, own_user, .. } = self.query;
        let at = || json::get(record, "at").and_then(json::number::<i64>);
        let is_gap = || json::get(record, "event") == Some(b"\"gap\"");
        let matches = |(field, glob): &(&str, Globs)| match json::get_text(record, field) {
            Some(text) if text.chars().all(|it| it.is_ascii() && !it.is_ascii_uppercase()) => {
                glob.matches(&text)
            }
            Some(text) => glob.matches(&text.to_lowercase()),
            None => *field != "event" && is_gap(),
        };
        let contains = |wanted: &String| {
            let mut values = json::members(record).filter(|(_, value)| *value != b"null");
            values.any(|(_, value)| {
                json::text(value)
                    .unwrap_or_else(|| String::from_utf8_lossy(value))
                    .to_lowercase()
                    .contains(wanted)
            })
        };
        self.globs.iter().all(matches)
            && since.is_none_or(|since| at() >= Some(since))
            && until.is_none_or(|until| at() < Some(until))
            && own_user
                .as_ref()
                .is_none_or(|user| json::get_text(record, "user").as_deref() == Some(user))
            && self.text.as_ref().is_none_or(contains)
    }
}

/// The greatest id that a record of this batch can have.
pub(super) fn last_id_of_batch(number: i64) -> i64 {
    number.saturating_add(1).saturating_mul(IDS_PER_BATCH) - 1
}

impl Audit {
    /// Reads the trail, including what this process has queued. A page is short only if no more
    /// records match.
    pub async fn read(&self, query: &AuditQuery) -> Result<AuditPage, StoreError> {
        // A failure to write is logged, and must not stop the reading of what is in the store.
        let _ = self.flush().await;
        self.read_stored(query).await
    }

    /// The numbers of the batches that can hold the query's records.
    async fn batch_range(&self, query: &AuditQuery) -> Result<RangeInclusive<i64>, StoreError> {
        let table = self.0.store.audit_batches();
        let mut first = query.after.unwrap_or(0).max(0).saturating_add(1) / IDS_PER_BATCH;
        let mut last = query.before.unwrap_or(i64::MAX) / IDS_PER_BATCH;
        if let Some(since) = query.since {
            first = first.max(table.first_since(since).await?);
        }
        if let Some(until) = query.until {
            last = last.min(table.last_until(until).await?);
        }
        Ok(first..=last)
    }

    pub(super) async fn read_stored(&self, query: &AuditQuery) -> Result<AuditPage, StoreError> {
        let (filter, limit) =
            (RecordFilter::new(query), query.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT));
        let (after, before) = (query.after.unwrap_or(0).max(0), query.before.unwrap_or(i64::MAX));
        let (range, user, is_forward) =
            (self.batch_range(query).await?, filter.user(), query.after.is_some());
        let mut cursor = if is_forward {
            AuditCursor::Forward(*range.start())
        } else {
            AuditCursor::Backward(*range.end())
        };
        let mut page = AuditPage { records: Vec::new(), next: after, earlier: None };
        let (mut oldest, mut count) = (before, 2);
        'reading: loop {
            let batches = self.0.store.audit_batches().list(cursor, user.as_deref(), count).await?;
            for AuditBatch { number, records, .. } in &batches {
                if !range.contains(number) {
                    break 'reading;
                }
                let mut lines: Vec<_> = (number * IDS_PER_BATCH..).zip(records.lines()).collect();
                if !is_forward {
                    lines.reverse();
                }
                for (id, line) in lines.into_iter().filter(|(id, _)| after < *id && *id < before) {
                    page.next = page.next.max(id);
                    if !filter.matches(line.as_bytes()) {
                        continue;
                    }
                    // Going back, one match beyond the page shows that there is an earlier page.
                    if page.records.len() == limit {
                        page.earlier = Some(oldest);
                        break 'reading;
                    }
                    let record = RawValue::from_string(format!(
                        "{{\"id\":{id},{}",
                        line.get(1..).unwrap_or_default()
                    ));
                    page.records
                        .push(record.map_err(|error| StoreError::Damaged(error.to_string()))?);
                    oldest = id;
                    if is_forward && page.records.len() == limit {
                        break 'reading;
                    }
                }
                cursor = if is_forward {
                    AuditCursor::Forward(number + 1)
                } else {
                    AuditCursor::Backward(number - 1)
                };
                tokio::task::yield_now().await;
            }
            if batches.len() < count as usize {
                break;
            }
            if batches.iter().map(|batch| batch.records.len()).sum::<usize>() < BYTES_PER_READ {
                count = (count * 2).min(MAX_BATCHES_PER_READ);
            }
        }
        if !is_forward {
            page.records.reverse();
        }
        Ok(page)
    }
}
