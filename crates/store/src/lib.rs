//! What mcpool keeps: the layout of its [`Home`], its [`Store`] in SQLite or Postgres, and its
//! [`CacheFile`] of catalogs.
//!
//! Postgres needs the Cargo feature `postgres`, which is on by default.

mod backend;
mod cache;
mod database;
mod error;
mod home;
mod keyring;
mod store;
mod system;
mod tables;

pub use cache::CacheFile;
pub use error::StoreError;
pub use home::{Home, HomeError};
pub use store::Store;

/// The rows that mcpool's other crates read and write. Like the hidden methods of [`Store`] that
/// lead to their tables, they are not part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::store::variables::{Secrets, SecretsError, StoredSecrets};
    pub use crate::system::now_ms;
    pub use crate::tables::Page;
    pub use crate::tables::agents::StoredAgent;
    pub use crate::tables::api_keys::StoredKey;
    pub use crate::tables::approvals::{ApprovalDecision, ApprovalState, StoredApproval};
    pub use crate::tables::audit::{AuditBatch, AuditCursor, AuditIndex, Retention};
    pub use crate::tables::changes::{Change, Changes};
    pub use crate::tables::conversations::Conversation;
    pub use crate::tables::nodes::StoredNode;
    pub use crate::tables::quotas::{QuotaCharge, QuotaFilter, QuotaKey, QuotaUsage};
    pub use crate::tables::rule_state::LockedRuleState;
    pub use crate::tables::sessions::StoredSession;
    pub use crate::tables::sign_ins::StoredSignIn;
    pub use crate::tables::users::{StoredUser, Suspension};
}
