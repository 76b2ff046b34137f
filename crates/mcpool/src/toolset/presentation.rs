//! `expose: search` and `schema_dialect` for MCP clients: what they are listed, and what their
//! calls mean. With neither set, lists and calls pass untouched.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use foldhash::HashMap;
use mcpool_wire::{Era, json};
use serde_json::json;

use super::offer::{Candidate, Spec, Target};
use super::schema::{Repaired, repair};
use super::search::{self, CALL_TOOL, SEARCH_TOOL, fixed_tools};
use super::{Provider, off_runtime};
use crate::catalog::Catalog;
use crate::error::Error;
use crate::pool::Agent;
use crate::upstream::ListKind;

#[derive(Default)]
pub(super) struct Presentation {
    /// By name, for every tool that is listed and could be repaired.
    repairs: OnceLock<HashMap<String, Repaired>>,
    arrays: [OnceLock<Bytes>; 2],
}

/// What a client's `tools/call` means.
#[derive(Debug)]
pub enum Presented {
    /// A call of the tool with this exposed name, with these arguments as JSON.
    Call {
        /// The exposed name.
        name: String,
        /// The arguments.
        arguments: Vec<u8>,
    },
    /// Nothing for a server: this is the result.
    Answered {
        /// What to say.
        text: String,
        /// Whether it is a refusal.
        is_error: bool,
    },
}

impl Presented {
    fn text(text: String, is_error: bool) -> Self {
        Self::Answered { text, is_error }
    }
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

    fn repairs(&self, provider: Provider) -> &HashMap<String, Repaired> {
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

#[doc(hidden)]
impl Agent {
    /// Works out what a call means, for an agent that [presents](Self::presents_tools) its tools.
    /// The result has still to be routed, so filters and policy apply to the real tool.
    pub async fn unpresent(&self, name: &str, arguments: &[u8]) -> Result<Presented, Error> {
        let exposure = self.exposure()?;
        let mut arguments = arguments.to_vec();
        if let Some(provider) = exposure.dialect {
            let catalog = self.catalog_with(name).await?;
            if let Some(undo) = catalog.repairs(provider).get(name).and_then(|it| it.undo.as_ref())
            {
                arguments = undo.apply_to_text(arguments);
            }
        }
        let presented = match name {
            SEARCH_TOOL if exposure.search => match search::query(&arguments) {
                Ok(query) => {
                    let catalog = indexed(self.catalog(None).await?).await?;
                    Presented::text(catalog.search(&query, |it| it.entry.is_some()), false)
                }
                Err(fault) => Presented::text(fault, true),
            },
            CALL_TOOL if exposure.search => match search::inner_call(&arguments, self.json_depth())
            {
                Ok((name, arguments)) => match self.route(ListKind::Tools, &name).await {
                    Err(Error::UnknownTool(_)) => Presented::text(search::not_found(&name), true),
                    _ => Presented::Call { name, arguments },
                },
                Err(fault) => Presented::text(fault, true),
            },
            _ => Presented::Call { name: name.to_owned(), arguments },
        };
        Ok(presented)
    }

    /// The catalog, once the server that has this tool has listed it.
    async fn catalog_with(&self, name: &str) -> Result<Arc<Catalog>, Error> {
        let _ = self.route(ListKind::Tools, name).await;
        self.catalog_now()
    }
}

/// Indexing thousands of tools takes long enough to stall other calls.
async fn indexed(catalog: Arc<Catalog>) -> Result<Arc<Catalog>, Error> {
    if catalog.is_indexed() {
        return Ok(catalog);
    }
    off_runtime(move || {
        catalog.search("", |_| false);
        catalog
    })
    .await
}
