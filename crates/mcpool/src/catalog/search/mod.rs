//! Search mode and code mode: a few fixed tools stand in for all the others.

mod arguments;
mod definitions;
mod index;
#[cfg_attr(not(feature = "semantic-search"), path = "meaning/absent.rs")]
mod meaning;
mod ranking;
mod report;
#[cfg(test)]
mod tests;
mod unspaced;
mod words;

pub(crate) use self::arguments::{Query, code, inner_call, not_found};
pub(crate) use self::definitions::{
    CALL_TOOL, CODE_TOOL, READ_ONLY_TOOL, SEARCH_TOOL, fixed_names, fixed_tools,
};
pub(super) use self::index::Index;
pub(super) use self::meaning::CatalogVectors;
pub(crate) use self::meaning::{Meaning, Meanings};
pub(crate) use self::ranking::Search;
pub(crate) use self::report::Format;

/// How far the download of one of a model's files has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Download<'a> {
    /// The model's name at the hub.
    pub model: &'a str,
    /// The file's name.
    pub file: &'a str,
    /// The bytes so far.
    pub received: u64,
    /// The size of the file, if the hub has said.
    pub total: Option<u64>,
    /// Whether this is the last report about the file, which may have failed.
    pub has_ended: bool,
}

/// Where search by meaning keeps its files, and whom it tells of downloads.
#[derive(Clone, Default)]
pub(crate) struct SearchHost {
    pub dir: Option<std::path::PathBuf>,
    pub on_download: Option<std::sync::Arc<DownloadHandler>>,
}

type DownloadHandler = dyn Fn(Download<'_>) + Send + Sync;
