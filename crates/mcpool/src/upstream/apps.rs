//! What a tool's `_meta` says about MCP Apps: the pages that show its results, and who may call it.

use mcpool_wire::json;

/// The scheme of an App's pages.
pub(crate) const PAGE_SCHEME: &str = "ui://";
/// The paths at which a tool, or its result, names a page. The second is an earlier spelling, and
/// the third is ChatGPT's.
pub(crate) const PAGE_LINKS: [&[&str]; 3] = [
    &["_meta", "ui", "resourceUri"],
    &["_meta", "ui/resourceUri"],
    &["_meta", "openai/outputTemplate"],
];

/// A tool's part in an App.
#[derive(Debug, PartialEq)]
pub(crate) struct AppRole {
    /// The URIs that the tool links to.
    pub pages: Vec<String>,
    pub is_for_model: bool,
    pub is_for_pages: bool,
}

impl AppRole {
    pub(super) fn of(tool: &[u8]) -> Self {
        let Some(meta) = json::get(tool, "_meta") else {
            return Self { pages: Vec::new(), is_for_model: true, is_for_pages: true };
        };
        let visibility = json::path(meta, &["ui", "visibility"]);
        let is_for = |who| {
            visibility
                .is_none_or(|it| json::elements(it).chain([it]).any(|it| json::is_text(it, who)))
        };
        let is_private = json::get_text(meta, "openai/visibility").as_deref() == Some("private");
        let links = PAGE_LINKS.iter().filter_map(|path| json::text(json::path(meta, &path[1..])?));
        Self {
            pages: links.map(Into::into).collect(),
            is_for_model: is_for("model") && !is_private,
            is_for_pages: is_for("app"),
        }
    }
}
