//! The tool list that MCP clients get under `expose` or `schema_dialect`. With neither set,
//! the servers' definitions pass untouched.

use std::sync::OnceLock;

use bytes::Bytes;
use mcpool_wire::{Era, json};
use serde_json::json;

use super::model_tools::{ToolRepairer, ToolSpec, ToolTarget};
use super::search::{fixed_names, fixed_tools};
use crate::catalog::{Catalog, CatalogEntry};
use crate::config::{Expose, Exposure};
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
            let read_only = matches!(spec.target, ToolTarget::Search | ToolTarget::ReadOnlyCall);
            let tool = json!({
                "name": spec.name,
                "description": spec.description,
                "inputSchema": repaired.map_or(spec.schema, |repaired| repaired.schema),
                "annotations": { "readOnlyHint": read_only },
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

    /// The input schema of a fixed tool, such as `search_tools`.
    pub fn search_tool_schema(&self, name: &str) -> Option<serde_json::Value> {
        self.fixed().find(|spec| spec.name == name).map(|spec| spec.schema)
    }

    /// The tools that stand in for those which are not listed.
    fn fixed(&self) -> impl Iterator<Item = ToolSpec> {
        fixed_tools(self.tool_cache.exposure.mode, &Vec::from_iter(self.shown_servers()))
            .into_iter()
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
        self.mode == Expose::All
            || (!globs.is_empty() && is_kept() && !fixed_names(self.mode).contains(&name))
    }
}
