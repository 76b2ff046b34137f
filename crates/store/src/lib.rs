//! What mcpool keeps: the layout of its [`Home`], its [`Store`] in SQLite or Postgres, and its
//! [`CacheFile`] of catalogs.

mod cache;
mod durable;
mod error;
mod home;
mod migrate;
mod sqlite;

pub use cache::CacheFile;
pub use durable::Store;
pub use error::StoreError;
pub use home::{Home, HomeError};

/// The rows that the gateway and the `mcpool` command read and write. Like the hidden methods that
/// take and give them, they are not part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::durable::{
        AuditBatch, Change, Changes, Conversation, HeldMarks, Page, Retention, Ruling, StoredAgent,
        StoredApproval, StoredKey, StoredNode, StoredSession, Walk, Watch, now_ms,
    };
}
