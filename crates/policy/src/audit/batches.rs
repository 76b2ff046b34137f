//! Gathers records into batches, each of which becomes one row in the store.

use std::collections::HashSet;

use mcpool_store::internal::AuditIndex;
use mcpool_wire::json;

/// The most records in a batch. A record's id is its batch's number times this, plus its index.
pub(super) const BATCH_RECORDS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;
/// The size at which a batch is written without waiting for more. Writing makes several copies of
/// it, so this sets the memory of a busy gateway. Batches grow larger only while the store is behind.
const PROMPT_BYTES: usize = 128 << 10;

/// Records as lines of JSON, cut into batches.
#[derive(Default)]
pub(super) struct Batches {
    full: Vec<String>,
    open: String,
    open_records: usize,
}

impl Batches {
    /// Adds a record. Returns whether it has made its batch large enough to be written at once.
    pub fn push(&mut self, line: &str) -> bool {
        let before = self.open.len();
        self.open.push_str(line);
        self.open_records += 1;
        let is_due = before < PROMPT_BYTES && self.open.len() >= PROMPT_BYTES;
        if self.open_records == BATCH_RECORDS || self.open.len() >= BATCH_BYTES {
            self.full.push(std::mem::take(&mut self.open));
            self.open_records = 0;
        }
        is_due
    }

    /// Removes all batches, oldest first.
    pub fn take(&mut self) -> impl Iterator<Item = String> + use<> {
        let Self { full, open, .. } = std::mem::take(self);
        full.into_iter().chain((!open.is_empty()).then_some(open))
    }
}

/// What the store needs to find a batch by its users and its time.
pub(super) fn index_of(batch: &str) -> AuditIndex {
    let (mut users, mut concerns_all) = (HashSet::new(), false);
    for record in batch.lines().map(str::as_bytes) {
        // Only a `gap` record has no `user`, not even a null one.
        match json::get(record, "user") {
            Some(user) => _ = users.insert(user),
            None => concerns_all = true,
        }
    }
    AuditIndex {
        users: users.into_iter().filter_map(json::text).map(|user| user.to_lowercase()).collect(),
        concerns_all,
        oldest_at: batch
            .lines()
            .next()
            .and_then(|first| json::number(json::get(first.as_bytes(), "at")?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_keep_their_order_in_bounded_batches() {
        for padding in [0, 300, 20_000] {
            let lines = Vec::from_iter((0..5000).map(|at| format!("{at:padding$}\n")));
            let mut batches = Batches::default();
            let due = lines.iter().filter(|line| batches.push(line)).count();
            let taken = Vec::from_iter(batches.take());
            assert_eq!(taken.concat(), lines.concat());
            assert_eq!(due, taken.iter().filter(|it| it.len() >= PROMPT_BYTES).count());
            for batch in taken {
                assert!(batch.lines().count() <= BATCH_RECORDS);
                assert!(batch.len() <= BATCH_BYTES + padding);
            }
            assert_eq!(batches.take().count(), 0);
        }
    }
}
