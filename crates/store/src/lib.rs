//! What mcpool keeps on disk: the layout of its home, and its databases.

mod cache;
mod durable;
mod error;
mod home;
mod migrate;
mod sqlite;

pub use cache::CacheFile;
pub use durable::{AuditBatch, Retention, Ruling, StoredApproval, Walk};
pub use durable::{Change, Changes, Page, Store, StoredAgent, StoredKey, StoredSession, now_ms};
pub use error::StoreError;
pub use home::{Home, HomeError};
