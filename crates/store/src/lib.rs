//! What mcpool keeps on disk: the layout of its home, and its databases.

mod cache;
mod durable;
mod error;
mod home;
mod migrate;
mod sqlite;

pub use cache::CacheFile;
pub use durable::{AuditBatch, HeldMarks, Retention, Ruling, StoredApproval, Walk};
pub use durable::{
    Change, Changes, Page, Store, StoredAgent, StoredKey, StoredSession, Watch, now_ms,
};
pub use durable::{Conversation, StoredNode};
pub use error::StoreError;
pub use home::{Home, HomeError};
