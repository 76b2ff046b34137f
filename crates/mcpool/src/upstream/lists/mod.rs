//! A server's lists: fetched, cached for lazy servers, screened, and refreshed when they change.

mod cache;
mod cached_listing;
mod cipher;
mod fetch;
mod refresh;
mod screener;

pub use self::cache::CatalogCache;
pub(crate) use self::cache::MemoryCache;
pub(super) use self::cache::SharedCache;
pub(super) use self::cached_listing::CachedListing;
pub(crate) use self::cached_listing::{CachePlan, CacheSlot, Start};
pub(super) use self::refresh::ListRefresher;
pub(super) use self::screener::Screener;
