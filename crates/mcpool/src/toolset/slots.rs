//! The tools of one conversation, each in the place and under the name that the model first saw.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::builder::Options;
use crate::base::provider::Provider;
use crate::catalog::search::fixed_tools;
use crate::catalog::{Candidate, Catalog, Spec, Target, free_name};
use crate::llm::{Checker, Undo, repair};

/// What a refresh did, by the names that the model sees.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// Appended.
    pub added: Vec<String>,
    /// Gone.
    pub removed: Vec<String>,
    /// Given a new definition.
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
    /// Its exposed name.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
}

/// A toolset's names, order and definitions, to keep with a conversation. It holds no credential.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedToolset {
    tools: Vec<Spec>,
}

/// What becomes of a definition that its server has changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stale {
    Keep,
    Replace,
}

pub(super) struct Slot {
    pub spec: Spec,
    pub definition: Value,
    pub undo: Option<Undo>,
    /// For `spec.schema`.
    pub checker: OnceLock<Checker>,
}

impl Slot {
    fn new(spec: Spec, provider: Provider) -> Result<Arc<Self>, Withheld> {
        let input = repair(&spec.schema, provider.dialect())
            .map_err(|unfit| Withheld { name: spec.name.clone(), reason: unfit.to_string() })?;
        let definition = provider.define(&spec.name, &spec.description, &input);
        Ok(Arc::new(Self { spec, definition, undo: input.undo, checker: OnceLock::new() }))
    }
}

#[derive(Clone, Default)]
pub(super) struct Slots {
    pub listed: Vec<Arc<Slot>>,
    pub withheld: Vec<Withheld>,
}

impl Slots {
    pub fn restore(saved: SavedToolset, provider: Provider) -> Self {
        let slots = saved.tools.into_iter().filter_map(|spec| Slot::new(spec, provider).ok());
        Self { listed: slots.collect(), withheld: Vec::new() }
    }

    pub fn save(&self) -> SavedToolset {
        SavedToolset { tools: self.listed.iter().map(|slot| slot.spec.clone()).collect() }
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Slot>> {
        self.listed.iter().find(|slot| slot.spec.name == name)
    }

    pub fn name_of(&self, target: &Target) -> Option<&str> {
        self.listed.iter().find(|slot| slot.spec.target == *target).map(|slot| &*slot.spec.name)
    }

    pub fn follow(self, catalog: &Catalog, options: &Options, stale: Stale) -> (Self, Changes) {
        let is_searching = options.search.unwrap_or(catalog.offer.exposure.search);
        let is_listed =
            |it: &&Candidate| options.admits(it) && (!is_searching || catalog.keeps_listed(it));
        let fixed = fixed_tools().into_iter().filter(|_| is_searching);
        let wanted: Vec<Spec> = fixed
            .chain(catalog.candidates().iter().filter(is_listed).map(Candidate::spec))
            .collect();
        let mut unplaced: HashMap<&Target, &Spec> =
            wanted.iter().map(|it| (&it.target, it)).collect();
        let has_not_listed = |server: &str| {
            let mut sources = catalog.sources().iter();
            options.selects(server)
                && sources.any(|it| it.config.name == server && it.listing.is_none())
        };

        let (mut next, mut changes) = (Self::default(), Changes::default());
        let mut taken: HashSet<String> = options.host_names().map(str::to_owned).collect();
        for slot in self.listed {
            let name = slot.spec.name.clone();
            let placed = match unplaced.get(&slot.spec.target) {
                _ if taken.contains(&name) => false,
                Some(now) if stale == Stale::Replace && !says_the_same(now, &slot.spec) => {
                    let placed = next.place(
                        Spec { name: name.clone(), ..(*now).clone() },
                        options,
                        &self.withheld,
                    );
                    unplaced.remove(&slot.spec.target);
                    changes.changed.extend(placed.then(|| name.clone()));
                    placed
                }
                None if !slot.spec.target.server().is_some_and(has_not_listed) => false,
                _ => {
                    unplaced.remove(&slot.spec.target);
                    next.listed.push(slot);
                    true
                }
            };
            if placed {
                taken.insert(name);
            } else {
                changes.removed.push(name);
            }
        }
        for spec in wanted.iter().filter(|spec| unplaced.contains_key(&spec.target)) {
            let name = free_name(&spec.name, &spec.target, |name| taken.contains(name));
            if next.place(Spec { name: name.clone(), ..spec.clone() }, options, &self.withheld) {
                taken.insert(name.clone());
                changes.added.push(name);
            }
        }
        (next, changes)
    }

    /// Appends the tool, or withholds it. `known` are the ones that were reported before.
    fn place(&mut self, spec: Spec, options: &Options, known: &[Withheld]) -> bool {
        let slot = Slot::new(spec, options.provider).map(|slot| self.listed.push(slot));
        slot.map_err(|withheld| {
            if !known.contains(&withheld) {
                tracing::warn!("the tool {} is withheld: {}", withheld.name, withheld.reason);
            }
            self.withheld.push(withheld);
        })
        .is_ok()
    }
}

impl Options {
    pub fn admits(&self, candidate: &Candidate) -> bool {
        (self.utilities || candidate.entry.is_some())
            && candidate.target.server().is_some_and(|server| self.selects(server))
    }
}

fn says_the_same(a: &Spec, b: &Spec) -> bool {
    a.description == b.description && a.schema == b.schema
}
