//! The tools of one conversation, each at the position and under the name that the model first saw.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::builder::ToolsetOptions;
use crate::base::provider::Provider;
use crate::base::tool_result::to_value;
use crate::catalog::search::fixed_tools;
use crate::catalog::{Catalog, ModelTool, ToolRepairer, ToolSpec, ToolTarget, free_name};
use crate::config::Expose;
use crate::llm::{Repaired, SchemaValidator, Undo, repair};
use crate::upstream::RepairOutcome;

/// What a refresh did, by the names that the model sees.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// The tools that were appended.
    pub added: Vec<String>,
    /// The tools that are gone.
    pub removed: Vec<String>,
    /// The tools that got a new definition.
    pub changed: Vec<String>,
}

impl Changes {
    /// Whether the definitions are as they were.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A tool that a provider would refuse.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Withheld {
    /// The tool's exposed name.
    pub name: String,
    /// Why the provider would refuse the tool.
    pub reason: String,
}

/// A toolset's names, order and definitions, to keep with a conversation. It holds no credential.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedToolset {
    tools: Vec<ToolSpec>,
}

/// What becomes of a definition that its server has changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnChange {
    Keep,
    Replace,
}

/// One listed tool, in the provider's format.
pub(super) struct ListedTool {
    pub spec: ToolSpec,
    pub definition: Value,
    /// How to turn the model's arguments back into the server's, if the schema was repaired.
    pub undo: Option<Arc<Undo>>,
    /// The validator of `spec.schema`, compiled on first use.
    pub validator: OnceLock<SchemaValidator>,
}

impl ListedTool {
    /// `repaired` is the outcome for a tool of the catalog. Any other tool is repaired here.
    fn new(
        spec: ToolSpec,
        repaired: Option<&RepairOutcome>,
        provider: Provider,
    ) -> Result<Arc<Self>, Withheld> {
        let outcome = match repaired {
            Some(outcome) => outcome.clone().map(|it| {
                let schema = to_value(it.schema.as_bytes());
                (Repaired { schema, strict: it.strict, undo: None }, it.undo.clone())
            }),
            None => repair(&spec.schema, provider.dialect()).map(|mut input| {
                let undo = input.undo.take().map(Arc::new);
                (input, undo)
            }),
        };
        let (input, undo) = outcome
            .map_err(|unfit| Withheld { name: spec.name.clone(), reason: unfit.to_string() })?;
        let definition = provider.define(&spec.name, &spec.description, &input);
        Ok(Arc::new(Self { spec, definition, undo, validator: OnceLock::new() }))
    }
}

/// A conversation's tools in order, and those that were left out.
#[derive(Clone, Default)]
pub(super) struct ToolList {
    pub listed: Vec<Arc<ListedTool>>,
    pub withheld: Vec<Withheld>,
}

impl ToolList {
    pub fn restore(saved: SavedToolset, provider: Provider) -> Self {
        let tools =
            saved.tools.into_iter().filter_map(|spec| ListedTool::new(spec, None, provider).ok());
        Self { listed: tools.collect(), withheld: Vec::new() }
    }

    pub fn save(&self) -> SavedToolset {
        SavedToolset {
            tools: self.listed.iter().map(|listed_tool| listed_tool.spec.clone()).collect(),
        }
    }

    pub fn named(&self, name: &str) -> Option<&Arc<ListedTool>> {
        self.listed.iter().find(|listed_tool| listed_tool.spec.name == name)
    }

    pub fn name_of(&self, target: &ToolTarget) -> Option<&str> {
        self.listed
            .iter()
            .find(|listed_tool| listed_tool.spec.target == *target)
            .map(|listed_tool| &*listed_tool.spec.name)
    }

    /// The tools after catching up with `catalog`, and what changed.
    pub fn updated_from(
        self,
        catalog: &Catalog,
        options: &ToolsetOptions,
        on_change: OnChange,
    ) -> (Self, Changes) {
        let mode = match options.search {
            Some(true) => Expose::Search,
            Some(false) => Expose::All,
            None => catalog.tool_cache.exposure.mode,
        };
        let is_searching = mode != Expose::All;
        let is_listed =
            |it: &&ModelTool| options.admits(it) && (!is_searching || catalog.keeps_listed(it));
        let servers: Vec<_> =
            catalog.shown_servers().filter(|it| options.selects(&it.name)).collect();
        // Only MCP marks tools as read-only.
        let fixed = fixed_tools(mode, &servers).into_iter();
        let fixed = fixed.filter(|spec| spec.target != ToolTarget::ReadOnlyCall);
        let mut repairer = ToolRepairer::new(options.provider.dialect());
        let mut repairs = HashMap::<&ToolTarget, RepairOutcome>::default();
        let own = catalog.candidates().iter().filter(is_listed).map(|tool| {
            let outcome = tool.entry.as_ref().map(|entry| repairer.repair(entry));
            let is_withheld = matches!(outcome, Some(Err(_)));
            repairs.extend(outcome.map(|outcome| (&tool.target, outcome)));
            // The schema of a withheld tool is not parsed, as no budget covers it.
            if is_withheld { tool.bare_spec() } else { tool.spec() }
        });
        let wanted: Vec<ToolSpec> = fixed.chain(own).collect();
        let logged: HashSet<&str> = self.withheld.iter().map(|it| it.name.as_str()).collect();
        let mut unlisted: HashMap<&ToolTarget, &ToolSpec> =
            wanted.iter().map(|it| (&it.target, it)).collect();
        let has_not_listed = |server: &str| {
            let mut sources = catalog.sources().iter();
            options.selects(server)
                && sources.any(|it| it.config.name == server && it.listing.is_none())
        };

        let (mut next, mut changes) = (Self::default(), Changes::default());
        let mut taken: HashSet<String> = options.host_names().map(str::to_owned).collect();
        for listed_tool in self.listed {
            let name = listed_tool.spec.name.clone();
            let is_listed = match unlisted.get(&listed_tool.spec.target) {
                _ if taken.contains(&name) => false,
                Some(now)
                    if on_change == OnChange::Replace
                        && !has_same_definition(now, &listed_tool.spec) =>
                {
                    let is_listed = next.append(
                        ToolSpec { name: name.clone(), ..(*now).clone() },
                        repairs.get(&now.target),
                        options,
                        &logged,
                    );
                    unlisted.remove(&listed_tool.spec.target);
                    changes.changed.extend(is_listed.then(|| name.clone()));
                    is_listed
                }
                None if !listed_tool.spec.target.server().is_some_and(has_not_listed) => false,
                _ => {
                    unlisted.remove(&listed_tool.spec.target);
                    next.listed.push(listed_tool);
                    true
                }
            };
            if is_listed {
                taken.insert(name);
            } else {
                changes.removed.push(name);
            }
        }
        for spec in wanted.iter().filter(|spec| unlisted.contains_key(&spec.target)) {
            let name = free_name(&spec.name, &spec.target, |name| taken.contains(name));
            let named = ToolSpec { name: name.clone(), ..spec.clone() };
            if next.append(named, repairs.get(&spec.target), options, &logged) {
                taken.insert(name.clone());
                changes.added.push(name);
            }
        }
        (next, changes)
    }

    /// Appends the tool, or withholds it, and says whether it was appended. `known` are the
    /// withheld tools that were already logged.
    fn append(
        &mut self,
        spec: ToolSpec,
        repaired: Option<&RepairOutcome>,
        options: &ToolsetOptions,
        known: &HashSet<&str>,
    ) -> bool {
        let listed_tool = ListedTool::new(spec, repaired, options.provider)
            .map(|listed_tool| self.listed.push(listed_tool));
        listed_tool
            .map_err(|withheld| {
                if !known.contains(withheld.name.as_str()) {
                    tracing::warn!("the tool {} is withheld: {}", withheld.name, withheld.reason);
                }
                self.withheld.push(withheld);
            })
            .is_ok()
    }
}

impl ToolsetOptions {
    /// Whether the toolset's choice of servers and utilities includes this tool.
    pub fn admits(&self, candidate: &ModelTool) -> bool {
        (self.utilities || candidate.entry.is_some())
            && candidate.target.server().is_some_and(|server| self.selects(server))
    }
}

fn has_same_definition(a: &ToolSpec, b: &ToolSpec) -> bool {
    a.description == b.description && a.schema == b.schema
}
