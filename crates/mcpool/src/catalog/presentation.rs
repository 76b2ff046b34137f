//! `expose: search` and `schema_dialect` for MCP clients: what they are listed, and what their
//! calls mean. With neither set, lists and calls pass untouched.

use std::sync::OnceLock;

use bytes::Bytes;
use foldhash::HashMap;
use mcpool_wire::{Era, json};
use serde_json::json;

use super::model_tools::{Candidate, Spec, Target};
use super::search::{CALL_TOOL, SEARCH_TOOL, fixed_tools};
use crate::base::provider::Provider;
use crate::catalog::Catalog;
use crate::llm::{Repaired, repair};
use crate::upstream::ListKind;

#[derive(Default)]
pub(super) struct Presentation {
    /// By name, for every tool that is listed and could be repaired.
    repairs: OnceLock<HashMap<String, Repaired>>,
    arrays: [OnceLock<Bytes>; 2],
}

impl Catalog {
    /// The `tools` that a client is listed, as a JSON array. It is built once.
    pub fn presented_tools(&self, era: Era) -> &Bytes {
        if !self.offer.exposure.alters() {
            return self.array(ListKind::Tools, era);
        }
        self.offer.presentation.arrays[era as usize].get_or_init(|| self.present_tools(era))
    }

    fn present_tools(&self, era: Era) -> Bytes {
        let fixed = self.fixed().map(|spec| {
            let read_only = json!({ "readOnlyHint": spec.target == Target::Search });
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
            let Some(provider) = self.offer.exposure.dialect else { return Some(tool) };
            let schema = self.repairs(provider).get(&name)?.schema.to_string();
            Some(json::with(&tool, "inputSchema", Some(schema.as_bytes())).into())
        });
        json::array(tools).into()
    }

    /// The input schema of `search_tools` or `call_tool`, in search mode.
    pub fn search_tool_schema(&self, name: &str) -> Option<serde_json::Value> {
        self.fixed().find(|spec| spec.name == name).map(|spec| spec.schema)
    }

    fn fixed(&self) -> impl Iterator<Item = Spec> {
        fixed_tools().into_iter().filter(|_| self.offer.exposure.search)
    }

    fn listed(&self) -> impl Iterator<Item = &Candidate> {
        let is_kept = |it: &Candidate| {
            self.keeps_listed(it) && ![SEARCH_TOOL, CALL_TOOL].contains(&&*it.name)
        };
        let own = self.candidates().iter().filter(|it| it.entry.is_some());
        own.filter(move |it| !self.offer.exposure.search || is_kept(it))
    }

    pub(crate) fn repairs(&self, provider: Provider) -> &HashMap<String, Repaired> {
        self.offer.presentation.repairs.get_or_init(|| {
            let specs = self.fixed().chain(self.listed().map(Candidate::spec));
            let repaired = specs.filter_map(|Spec { name, schema, .. }| {
                let repaired = repair(&schema, provider.dialect());
                let warn = |unfit: &_| tracing::warn!("the tool {name} is withheld: {unfit}");
                Some((name.clone(), repaired.inspect_err(warn).ok()?))
            });
            repaired.collect()
        })
    }
}
