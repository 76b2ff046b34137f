//! The tool list that MCP clients get under `expose: search` or `schema_dialect`. With neither set,
//! the servers' definitions pass untouched.

use std::sync::OnceLock;

use bytes::Bytes;
use foldhash::HashMap;
use mcpool_wire::{Era, json};
use serde_json::json;

use super::model_tools::{ModelTool, ToolSpec, ToolTarget};
use super::search::{CALL_TOOL, SEARCH_TOOL, fixed_tools};
use crate::base::provider::Provider;
use crate::catalog::Catalog;
use crate::llm::{Repaired, repair};
use crate::upstream::ListKind;

/// The rewritten tool list of one catalog.
#[derive(Default)]
pub(super) struct RewrittenList {
    /// The repaired schema of each listed tool that could be repaired, by exposed name.
    repairs: OnceLock<HashMap<String, Repaired>>,
    /// The serialised list, for each era.
    arrays: [OnceLock<Bytes>; 2],
}

impl Catalog {
    /// The `tools` of a client's `tools/list`, as a JSON array. It is built once.
    pub fn listed_tools(&self, era: Era) -> &Bytes {
        if !self.tool_cache.exposure.alters() {
            return self.array(ListKind::Tools, era);
        }
        self.tool_cache.rewritten.arrays[era as usize].get_or_init(|| self.rewrite_tools(era))
    }

    fn rewrite_tools(&self, era: Era) -> Bytes {
        let fixed = self.fixed().map(|spec| {
            let read_only = json!({ "readOnlyHint": spec.target == ToolTarget::Search });
            let tool = json!({
                "name": spec.name,
                "description": spec.description,
                "inputSchema": spec.schema,
                "annotations": read_only,
            });
            (spec.name, Bytes::from(tool.to_string()))
        });
        let own = self.listed().filter_map(|it| it.entry.as_ref());
        let own = own.map(|it| (it.name().to_owned(), self.definition(ListKind::Tools, it, era)));
        let tools = fixed.chain(own).filter_map(|(name, tool)| {
            let Some(provider) = self.tool_cache.exposure.dialect else { return Some(tool) };
            let schema = self.repairs(provider).get(&name)?.schema.to_string();
            Some(json::with(&tool, "inputSchema", Some(schema.as_bytes())).into())
        });
        json::array(tools).into()
    }

    /// The input schema of `search_tools` or `call_tool`, in search mode.
    pub fn search_tool_schema(&self, name: &str) -> Option<serde_json::Value> {
        self.fixed().find(|spec| spec.name == name).map(|spec| spec.schema)
    }

    /// `search_tools` and `call_tool` in search mode, and otherwise nothing.
    fn fixed(&self) -> impl Iterator<Item = ToolSpec> {
        fixed_tools().into_iter().filter(|_| self.tool_cache.exposure.search)
    }

    /// The servers' tools that clients see in the list.
    fn listed(&self) -> impl Iterator<Item = &ModelTool> {
        let is_kept = |it: &ModelTool| {
            self.keeps_listed(it) && ![SEARCH_TOOL, CALL_TOOL].contains(&&*it.name)
        };
        let own = self.candidates().iter().filter(|it| it.entry.is_some());
        own.filter(move |it| !self.tool_cache.exposure.search || is_kept(it))
    }

    pub(crate) fn repairs(&self, provider: Provider) -> &HashMap<String, Repaired> {
        self.tool_cache.rewritten.repairs.get_or_init(|| {
            let specs = self.fixed().chain(self.listed().map(ModelTool::spec));
            let repaired = specs.filter_map(|ToolSpec { name, schema, .. }| {
                let repaired = repair(&schema, provider.dialect());
                let warn = |unfit: &_| tracing::warn!("the tool {name} is withheld: {unfit}");
                Some((name.clone(), repaired.inspect_err(warn).ok()?))
            });
            repaired.collect()
        })
    }
}
