//! A catalog's tools as a model gets them, with utility tools and search. Each part is worked out
//! on first use, once for all who share the catalog.

use std::sync::{Arc, OnceLock};

use mcpool_wire::json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::search::{CatalogVectors, Index};
use super::tool_list::RewrittenList;
use super::utility::Utility;
use crate::base::text::visible;
use crate::base::tool_result::to_value;
use crate::catalog::{Catalog, CatalogEntry, Naming, short_hash};
use crate::config::Exposure;
use crate::llm::{MAX_SCHEMA_BYTES, SchemaDialect};
use crate::upstream::{ListKind, RepairBudget, RepairOutcome};

/// The longest name that every provider takes.
const NAME_LENGTH: usize = 64;

/// What has been derived from a catalog's tools so far, and the settings that it is derived with.
pub(crate) struct ToolCache {
    pub(crate) exposure: Arc<Exposure>,
    naming: Naming,
    candidates: OnceLock<Vec<ModelTool>>,
    index: OnceLock<Index>,
    pub(super) vectors: CatalogVectors,
    pub(super) rewritten: RewrittenList,
    /// Held by the job that derives a part of the catalog.
    pub(super) turn: Arc<tokio::sync::Mutex<()>>,
}

impl ToolCache {
    /// An empty cache with the same settings, for a catalog of other tools.
    pub(crate) fn emptied(&self) -> Self {
        Self::new(self.exposure.clone(), self.naming.clone())
    }

    pub(crate) fn new(exposure: Arc<Exposure>, naming: Naming) -> Self {
        let (candidates, index, vectors, rewritten, turn) = Default::default();
        Self { exposure, naming, candidates, index, vectors, rewritten, turn }
    }
}

/// What a tool name that a model sees stands for. Saved toolsets hold this, and name suffixes are
/// hashed from its `Debug` text, so its variants and fields keep their names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum ToolTarget {
    Tool { server: String, tool: String },
    Utility { server: String, utility: Utility },
    Search,
    Call,
    ReadOnlyCall,
    Code,
}

impl ToolTarget {
    pub fn server(&self) -> Option<&str> {
        match self {
            Self::Tool { server, .. } | Self::Utility { server, .. } => Some(server),
            Self::Search | Self::Call | Self::ReadOnlyCall | Self::Code => None,
        }
    }
}

/// A tool before any provider's rules are applied to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolSpec {
    pub name: String,
    pub target: ToolTarget,
    pub description: String,
    pub schema: Value,
}

/// A tool that a model could be given. Its definition stays unparsed until it is needed.
pub(crate) struct ModelTool {
    pub name: String,
    pub target: ToolTarget,
    /// The catalog's entry, or `None` for a utility tool.
    pub entry: Option<CatalogEntry>,
}

impl ModelTool {
    pub fn spec(&self) -> ToolSpec {
        let server = self.target.server().unwrap_or_default();
        let (description, schema) = match (&self.entry, &self.target) {
            (_, ToolTarget::Utility { utility, .. }) => utility.definition(server),
            (Some(CatalogEntry { item, .. }), _) => {
                let said = ["description", "title"].iter().find_map(|key| {
                    let text = visible(&json::get_text(&item.raw, key)?).into_owned();
                    (!text.trim().is_empty()).then_some(text)
                });
                let generated =
                    || format!("The tool {} of the server {server}.", visible(&item.key));
                let schema = json::get(&item.raw, "inputSchema").map(|schema| {
                    let is_short = schema.len() <= MAX_SCHEMA_BYTES;
                    if is_short { to_value(schema) } else { json!({ "type": "object" }) }
                });
                (said.unwrap_or_else(generated), schema.unwrap_or_default())
            }
            (None, _) => Default::default(),
        };
        ToolSpec { name: self.name.clone(), target: self.target.clone(), description, schema }
    }

    /// The tool without its description and schema.
    pub fn bare_spec(&self) -> ToolSpec {
        let (description, schema) = Default::default();
        ToolSpec { name: self.name.clone(), target: self.target.clone(), description, schema }
    }

    /// The tool object that search indexes. It has the server's own name, whatever the prefix.
    fn document(&self) -> Value {
        match (&self.entry, &self.target) {
            (_, ToolTarget::Utility { utility, .. }) => {
                json!({ "name": utility.name(), "description": self.spec().description })
            }
            (Some(CatalogEntry { item, .. }), _) if item.raw.len() > MAX_SCHEMA_BYTES => {
                json!({ "name": item.key, "description": json::get_text(&item.raw, "description") })
            }
            (entry, _) => entry.as_ref().map(|entry| to_value(&entry.item.raw)).unwrap_or_default(),
        }
    }
}

/// Repairs the schemas of a catalog's tools, each within its server's budget.
pub(crate) struct ToolRepairer {
    dialect: SchemaDialect,
    budgets: foldhash::HashMap<usize, RepairBudget>,
}

impl ToolRepairer {
    pub fn new(dialect: SchemaDialect) -> Self {
        Self { dialect, budgets: Default::default() }
    }

    /// Repairs the next tool. Tools must come in the catalog's order.
    pub fn repair(&mut self, tool: &CatalogEntry) -> RepairOutcome {
        self.budgets.entry(tool.source).or_default().repair(&tool.item, self.dialect)
    }
}

impl Catalog {
    /// The servers' own tools in the catalog's order, then the utilities. Tools that are only for
    /// the pages of an App are left out.
    pub(crate) fn candidates(&self) -> &[ModelTool] {
        self.tool_cache.candidates.get_or_init(|| {
            let own = self.entries(ListKind::Tools).iter().filter(|it| it.item.app.is_for_model);
            let own = own.map(|entry| {
                let (server, tool) = (self.server_of(entry).to_owned(), entry.item.key.clone());
                let (name, entry) = (entry.name().to_owned(), Some(entry.clone()));
                ModelTool { name, target: ToolTarget::Tool { server, tool }, entry }
            });
            let mut all: Vec<ModelTool> = own.collect();
            let mut utility_names = foldhash::HashSet::default();
            for source in self.shown_sources() {
                for utility in Utility::offered_by(source) {
                    let target =
                        ToolTarget::Utility { server: source.config.name.clone(), utility };
                    let wanted =
                        self.tool_cache.naming.spell(source.config.name_prefix(), utility.name());
                    let name = free_name(&wanted, &target, |name| {
                        self.find(ListKind::Tools, name).is_some() || utility_names.contains(name)
                    });
                    utility_names.insert(name.clone());
                    all.push(ModelTool { name, target, entry: None });
                }
            }
            all
        })
    }

    /// Whether a tool is listed although the agent is in search mode.
    pub(crate) fn keeps_listed(&self, candidate: &ModelTool) -> bool {
        let globs = &self.tool_cache.exposure.keep_listed;
        let as_in_rules = || match &candidate.target {
            ToolTarget::Tool { server, tool } => globs.matches(&format!("{server}__{tool}")),
            _ => false,
        };
        !globs.is_empty() && (globs.matches(&candidate.name) || as_in_rules())
    }

    /// The index of the candidates' words. It is built once, on the calling thread.
    pub(super) fn index(&self) -> &Index {
        let documents = self.candidates().iter();
        let documents = documents.map(|it| (it.target.server().unwrap_or_default(), it.document()));
        self.tool_cache.index.get_or_init(|| Index::new(documents))
    }

    pub(crate) fn is_indexed(&self) -> bool {
        self.tool_cache.index.get().is_some()
    }
}

/// A name for `target`: `wanted` if that is short enough and free, else `wanted` with a suffix that
/// depends on the target alone.
pub(crate) fn free_name(
    wanted: &str,
    target: &ToolTarget,
    is_taken: impl Fn(&str) -> bool,
) -> String {
    let stem = &wanted[..wanted.floor_char_boundary(NAME_LENGTH - 9)];
    let suffixed =
        (0_u64..).map(|salt| format!("{stem}_{}", short_hash(&format!("{target:?}{salt}"))));
    let mut names = std::iter::once(wanted.to_owned()).chain(suffixed);
    names.find(|name| name.len() <= NAME_LENGTH && !is_taken(name)).unwrap_or_default()
}
