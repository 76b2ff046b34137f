//! The tool list that MCP clients get under `expose: search` or `schema_dialect`. With neither set,
//! the servers' definitions pass untouched.

use std::sync::OnceLock;

use bytes::Bytes;
use mcpool_wire::{Era, json};
use serde_json::json;

use super::model_tools::{ToolRepairer, ToolSpec, ToolTarget};
use super::search::{CALL_TOOL, SEARCH_TOOL, fixed_tools};
use crate::catalog::{Catalog, CatalogEntry};
use crate::config::Exposure;
use crate::llm::repair;
use crate::upstream::ListKind;

/// The most withheld tools that are logged for one list.
const LOGGED_TOOLS: usize = 20;

/// The rewritten tool list of one catalog.
#[derive(Default)]
pub(super) struct RewrittenList {
    /// The serialised list, for each era.
    pub(super) arrays: [OnceLock<Bytes>; 2],
}

impl Catalog {
    /// The `tools` of a client's `tools/list`, as a JSON array. It is built once, on the calling
    /// thread; a thread that relays must use [`listed`](Self::listed).
    pub fn listed_tools(&self, era: Era) -> &Bytes {
        if !self.tool_cache.exposure.alters() {
            return self.array(ListKind::Tools, era);
        }
        self.tool_cache.rewritten.arrays[era as usize].get_or_init(|| self.rewrite_tools(era))
    }

    fn rewrite_tools(&self, era: Era) -> Bytes {
        let dialect = self.tool_cache.exposure.dialect.map(|provider| provider.dialect());
        let fixed = self.fixed().map(|spec| {
            let repaired = dialect.and_then(|dialect| repair(&spec.schema, dialect).ok());
            let read_only = json!({ "readOnlyHint": spec.target == ToolTarget::Search });
            let tool = json!({
                "name": spec.name,
                "description": spec.description,
                "inputSchema": repaired.map_or(spec.schema, |repaired| repaired.schema),
                "annotations": read_only,
            });
            Bytes::from(tool.to_string())
        });
        let (mut repairer, mut withheld) = (dialect.map(ToolRepairer::new), 0);
        let own = self.entries(ListKind::Tools).iter().filter(|entry| self.is_listed(entry));
        let own = own.filter_map(|entry| {
            let tool = self.definition(ListKind::Tools, entry, era);
            match repairer.as_mut().map(|repairer| repairer.repair(entry)) {
                None => Some(tool),
                Some(Ok(repaired)) => {
                    Some(json::with(&tool, "inputSchema", Some(repaired.schema.as_bytes())).into())
                }
                Some(Err(unfit)) => {
                    withheld += 1;
                    if withheld <= LOGGED_TOOLS {
                        tracing::warn!("the tool {} is withheld: {unfit}", entry.name());
                    }
                    None
                }
            }
        });
        json::array(fixed.chain(own)).into()
    }

    /// The input schema of `search_tools` or `call_tool`, in search mode.
    pub fn search_tool_schema(&self, name: &str) -> Option<serde_json::Value> {
        self.fixed().find(|spec| spec.name == name).map(|spec| spec.schema)
    }

    /// `search_tools` and `call_tool` in search mode, and otherwise nothing.
    fn fixed(&self) -> impl Iterator<Item = ToolSpec> {
        fixed_tools().into_iter().filter(|_| self.tool_cache.exposure.search)
    }

    /// Whether clients see this tool in the list, if its schema can be repaired.
    pub(super) fn is_listed(&self, tool: &CatalogEntry) -> bool {
        self.tool_cache.exposure.lists(tool.name(), self.server_of(tool), &tool.item.key)
    }
}

impl Exposure {
    /// Whether clients see the tool with this exposed name, server and own name in the list.
    pub(crate) fn lists(&self, name: &str, server: &str, own: &str) -> bool {
        let globs = &self.keep_listed;
        let is_kept = || globs.matches(name) || globs.matches(&format!("{server}__{own}"));
        !self.search
            || (!globs.is_empty() && is_kept() && ![SEARCH_TOOL, CALL_TOOL].contains(&name))
    }
}
