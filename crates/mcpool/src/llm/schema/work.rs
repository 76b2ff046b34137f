//! The budget of work for one schema.
//!
//! Work is counted in the bytes of JSON that the passes copy, not in time, so that a schema has the
//! same fate on every machine.

use super::UnrepairableSchema;

/// The longest schema, as JSON: some 250,000 tokens. Parsed, it takes up to 30 times as much memory.
pub(crate) const MAX_SCHEMA_BYTES: usize = 1 << 20;
/// The work that one schema may take beyond its [allowance](Work::allowance). Inlining a recursive
/// schema takes up to half of it.
pub(crate) const EXTRA_WORK: usize = 1 << 20;

/// The work done on one schema, and its limit.
pub(crate) struct Work {
    spent: usize,
    limit: usize,
}

impl Work {
    pub fn new(limit: usize) -> Self {
        Self { spent: 0, limit }
    }

    /// The whole budget of a schema of this length.
    pub(super) fn for_schema(bytes: usize) -> Result<Self, UnrepairableSchema> {
        match bytes <= MAX_SCHEMA_BYTES {
            true => Ok(Self::new(Self::allowance(bytes) + EXTRA_WORK)),
            false => Err(UnrepairableSchema::TooLong),
        }
    }

    /// The work that covers a schema of this length whose references do not multiply.
    pub fn allowance(bytes: usize) -> usize {
        4 * bytes + 1024
    }

    /// The work so far. After a failure it is past the limit.
    pub fn spent(&self) -> usize {
        self.spent
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), UnrepairableSchema> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent <= self.limit { Ok(()) } else { Err(UnrepairableSchema::TooCostly) }
    }
}
