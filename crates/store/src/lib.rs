//! What mcpool keeps on disk: the layout of its home, and its databases.

mod cache;
mod error;
mod home;
mod migrate;
mod sqlite;

pub use cache::CacheFile;
pub use error::StoreError;
pub use home::{Home, HomeError};
