//! The store's tables, one to a file. Each file has the type of a row, and a handle whose methods
//! are the table's queries, in SQL that SQLite and Postgres both take.
//!
//! A new table needs a migration (`backend/migrate.rs`), a file here and a method of `Store` that
//! gives its handle. It may also belong in the two lists below.

pub(crate) mod agents;
pub(crate) mod api_keys;
pub(crate) mod approvals;
pub(crate) mod audit;
pub(crate) mod audit_sinks;
pub(crate) mod changes;
pub(crate) mod conversations;
pub(crate) mod nodes;
pub(crate) mod pins;
pub(crate) mod quotas;
pub(crate) mod rule_state;
pub(crate) mod sessions;
pub(crate) mod sign_ins;
pub(crate) mod tasks;
pub(crate) mod tokens;
pub(crate) mod users;

use crate::database::EncryptedColumn;

/// Every column that holds encrypted values.
pub(crate) const ENCRYPTED_COLUMNS: &[EncryptedColumn] = &[
    agents::ENCRYPTED,
    sessions::ENCRYPTED,
    tokens::ENCRYPTED,
    pins::ENCRYPTED,
    approvals::ENCRYPTED,
    tasks::ENCRYPTED,
    sign_ins::ENCRYPTED,
];

/// The tables that a copy into Postgres takes, besides `audit_counter`. The others describe running
/// processes, which do not move.
pub(crate) const COPIED_TABLES: &[&str] = &[
    "agents",
    "api_keys",
    "sessions",
    "marks",
    "pins",
    "tokens",
    "audit_batches",
    "audit_users",
    "audit_sinks",
    "tasks",
    "users",
    "sign_ins",
    "quotas",
];

/// Which part of a list to give. Lists are in the order of their ids.
#[derive(Clone, Copy, Debug)]
pub struct Page<'a> {
    /// The last id of the page before, or `""`.
    pub after: &'a str,
    /// The most items to give.
    pub limit: u32,
}
