//! MCP Apps in a catalog: which server a page belongs to, and which tool a page means.
//!
//! A page is written for its own server. It names that server's tools as the server does, and the
//! host passes such a call on without saying which page made it.

use foldhash::HashMap;

use super::{Catalog, CatalogList, CatalogServer};
use crate::upstream::{ListKind, PAGE_SCHEME};

/// The server that each page's plain URI leads to: the first that lists it, or else the first with a
/// tool that links to it. Servers need not list their pages.
pub(super) fn page_owners(tools: &CatalogList, resources: &CatalogList) -> HashMap<String, usize> {
    let mut owners = HashMap::default();
    for tool in &tools.entries {
        for page in tool.item.app.pages.iter().filter(|page| page.starts_with(PAGE_SCHEME)) {
            let listed = resources.index.get(&**page).map(|at| resources.entries[*at].source);
            owners.entry(page.clone()).or_insert(listed.unwrap_or(tool.source));
        }
    }
    owners
}

impl CatalogServer {
    /// Whether the server has an App: a tool that links to a page, or that is only for pages.
    pub(super) fn has_app(&self) -> bool {
        let mut tools = self.listing.iter().flat_map(|it| &it.list(ListKind::Tools).items);
        tools.any(|tool| !tool.app.pages.is_empty() || !tool.app.is_for_model)
    }

    /// Whether a page of this server could mean a tool by `name`. A tool that is withheld counts, so
    /// that a call to it never reaches another server.
    pub(crate) fn has_tool_for_pages(&self, name: &str) -> bool {
        let Some(listing) = &self.listing else { return false };
        let all = listing.screened.unscreened.as_ref().unwrap_or(listing).list(ListKind::Tools);
        all.find(name).is_some_and(|tool| tool.app.is_for_pages) && self.has_app()
    }
}

impl Catalog {
    /// The alias for a link of the server at `source` to a page, if the link needs one.
    pub(super) fn alias_page(&self, source: usize, uri: &str) -> Option<String> {
        let owner = self.page_owners.get(uri).copied().or_else(|| self.owner(uri));
        self.alias_if_taken(source, uri, owner)
    }
}
