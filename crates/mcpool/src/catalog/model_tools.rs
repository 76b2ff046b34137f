//! What a catalog offers to a model. It is worked out on first use, and once for all who share
//! the catalog.

use std::sync::{Arc, OnceLock};

use mcpool_wire::json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::presentation::Presentation;
use super::search::{self, Index};
use super::utility::Utility;
use crate::base::text::visible;
use crate::base::tool_result::to_value;
use crate::catalog::{Catalog, Entry, Naming, short_hash};
use crate::config::Exposure;
use crate::upstream::ListKind;

/// The longest name that every provider takes.
const NAME_LENGTH: usize = 64;

/// A catalog's part in this.
pub(crate) struct Offer {
    pub(crate) exposure: Arc<Exposure>,
    naming: Naming,
    candidates: OnceLock<Vec<Candidate>>,
    index: OnceLock<Index>,
    pub(super) presentation: Presentation,
}

impl Offer {
    /// The same settings, for a catalog of other tools.
    pub(crate) fn blank(&self) -> Self {
        Self::new(self.exposure.clone(), self.naming.clone())
    }

    pub(crate) fn new(exposure: Arc<Exposure>, naming: Naming) -> Self {
        let presentation = Presentation::default();
        Self { exposure, naming, candidates: OnceLock::new(), index: OnceLock::new(), presentation }
    }
}

/// What a name stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Target {
    Tool { server: String, tool: String },
    Utility { server: String, utility: Utility },
    Search,
    Call,
}

impl Target {
    pub fn server(&self) -> Option<&str> {
        match self {
            Self::Tool { server, .. } | Self::Utility { server, .. } => Some(server),
            Self::Search | Self::Call => None,
        }
    }
}

/// A tool before any provider's rules are applied to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub name: String,
    pub target: Target,
    pub description: String,
    pub schema: Value,
}

/// A tool that a model could be given. Its definition stays unparsed until it is wanted.
pub(crate) struct Candidate {
    pub name: String,
    pub target: Target,
    /// `None` for a utility.
    pub entry: Option<Entry>,
}

impl Candidate {
    pub fn spec(&self) -> Spec {
        let server = self.target.server().unwrap_or_default();
        let (description, schema) = match (&self.entry, &self.target) {
            (_, Target::Utility { utility, .. }) => utility.definition(server),
            (Some(Entry { item, .. }), _) => {
                let said = ["description", "title"].iter().find_map(|key| {
                    let text = visible(&json::get_text(&item.raw, key)?).into_owned();
                    (!text.trim().is_empty()).then_some(text)
                });
                let generated =
                    || format!("The tool {} of the server {server}.", visible(&item.key));
                let schema = json::get(&item.raw, "inputSchema").map(to_value);
                (said.unwrap_or_else(generated), schema.unwrap_or_default())
            }
            (None, _) => Default::default(),
        };
        Spec { name: self.name.clone(), target: self.target.clone(), description, schema }
    }

    /// What search reads: the server's own name for it, whatever its prefix.
    fn document(&self) -> Value {
        match (&self.entry, &self.target) {
            (_, Target::Utility { utility, .. }) => {
                json!({ "name": utility.name(), "description": self.spec().description })
            }
            (entry, _) => entry.as_ref().map(|entry| to_value(&entry.item.raw)).unwrap_or_default(),
        }
    }
}

impl Catalog {
    /// The servers' own tools in the catalog's order, then the utilities.
    pub(crate) fn candidates(&self) -> &[Candidate] {
        self.offer.candidates.get_or_init(|| {
            let own = self.entries(ListKind::Tools).iter().map(|entry| {
                let (server, tool) = (self.server_of(entry).to_owned(), entry.item.key.clone());
                let (name, entry) = (entry.name().to_owned(), Some(entry.clone()));
                Candidate { name, target: Target::Tool { server, tool }, entry }
            });
            let mut all: Vec<Candidate> = own.collect();
            let mut utility_names = foldhash::HashSet::default();
            for source in self.sources() {
                for utility in Utility::offered_by(source) {
                    let target = Target::Utility { server: source.config.name.clone(), utility };
                    let wanted =
                        self.offer.naming.spell(source.config.name_prefix(), utility.name());
                    let name = free_name(&wanted, &target, |name| {
                        self.find(ListKind::Tools, name).is_some() || utility_names.contains(name)
                    });
                    utility_names.insert(name.clone());
                    all.push(Candidate { name, target, entry: None });
                }
            }
            all
        })
    }

    /// Whether it is listed although the agent is in search mode.
    pub(crate) fn keeps_listed(&self, candidate: &Candidate) -> bool {
        let globs = &self.offer.exposure.keep_listed;
        let as_in_rules = || match &candidate.target {
            Target::Tool { server, tool } => globs.matches(&format!("{server}__{tool}")),
            _ => false,
        };
        !globs.is_empty() && (globs.matches(&candidate.name) || as_in_rules())
    }

    /// The result of `search_tools`, as text. Only what `shown` admits is found or named.
    pub(crate) fn search(&self, query: &str, shown: impl Fn(&Candidate) -> bool) -> String {
        let all = self.candidates();
        let documents =
            all.iter().map(|it| (it.target.server().unwrap_or_default(), it.document()));
        let index = self.offer.index.get_or_init(|| Index::new(documents));
        let named = all.iter().position(|it| it.name == query.trim() && shown(it));
        let ranked = index.search(query, search::RESULTS, |at| shown(&all[at]));
        let best = named.into_iter().chain(ranked.into_iter().filter(|at| Some(*at) != named));
        let found: Vec<Spec> = best.take(search::RESULTS).map(|at| all[at].spec()).collect();
        search::report(
            &found,
            all.iter().filter(|it| shown(it)).filter_map(|it| it.target.server()),
        )
    }

    pub(crate) fn is_indexed(&self) -> bool {
        self.offer.index.get().is_some()
    }
}

/// `wanted` if it is short enough and free, else with a suffix that depends on the target alone.
pub(crate) fn free_name(wanted: &str, target: &Target, is_taken: impl Fn(&str) -> bool) -> String {
    let stem = &wanted[..wanted.floor_char_boundary(NAME_LENGTH - 9)];
    let suffixed =
        (0_u64..).map(|salt| format!("{stem}_{}", short_hash(&format!("{target:?}{salt}"))));
    let mut names = std::iter::once(wanted.to_owned()).chain(suffixed);
    names.find(|name| name.len() <= NAME_LENGTH && !is_taken(name)).unwrap_or_default()
}
