//! An immutable snapshot of the tools, prompts and resources that an agent sees.

mod apps;
mod background;
mod filter;
mod merge;
mod model_tools;
mod names;
mod resources;
pub(crate) mod search;
mod tool;
mod tool_list;
mod uris;
mod utility;

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use foldhash::HashMap;
use mcpool_wire::{Era, json};

pub(crate) use self::background::is_large;
use self::model_tools::ToolCache;
pub(crate) use self::model_tools::{ModelTool, ToolRepairer, ToolSpec, ToolTarget, free_name};
use self::names::NameRequest;
pub(crate) use self::names::{Naming, short_hash};
pub use self::resources::{Listed, PromptResult, ResourceResult};
pub use self::tool::Tool;
pub(crate) use self::uris::Fit;
pub(crate) use self::utility::Utility;
use crate::config::{Expose, Exposure, ServerConfig};
use crate::upstream::{ListKind, ListedItem, Listing, PAGE_LINKS};

/// The work of matching one URI against one server's templates, in bytes compared. It covers a few
/// thousand templates of the usual length.
const TEMPLATE_WORK: usize = 256 * 1024;

/// One server of a catalog: its config, and its lists once it has any.
#[derive(Clone)]
pub(crate) struct CatalogServer {
    pub config: Arc<ServerConfig>,
    pub listing: Option<Arc<Listing>>,
}

impl CatalogServer {
    /// The server's items of one kind that its config's filters let through, by name or else in the
    /// server's own order.
    fn items(&self, kind: ListKind, as_listed: bool) -> impl Iterator<Item = &Arc<ListedItem>> {
        let all = self.listing.iter().flat_map(move |listing| match as_listed {
            true => listing.list(kind).as_listed(),
            false => Vec::from_iter(&listing.list(kind).items),
        });
        all.filter(move |item| self.config.exposes(kind, &item.key))
    }

    /// Whether the server can be asked for a resource. Some serve an App's pages undeclared.
    pub fn serves_resources(&self) -> bool {
        self.config.tools.resources()
            && (self.capability(&["resources"]).is_some() || self.has_app())
    }

    /// The server's capability at the end of this chain of keys.
    fn capability(&self, path: &[&str]) -> Option<&[u8]> {
        json::path(&self.listing.as_ref()?.capabilities, path)
    }
}

impl ServerConfig {
    /// What comes before `__` in the exposed names of this server.
    pub(crate) fn name_prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or(&self.name)
    }

    /// Whether the server's `tools` filters let this item through.
    pub(crate) fn exposes(&self, kind: ListKind, key: &str) -> bool {
        match kind {
            ListKind::Tools => self.tools.admits(key),
            ListKind::Prompts => self.tools.prompts(),
            ListKind::Resources | ListKind::Templates => self.tools.resources(),
        }
    }
}

/// A tool, prompt, resource or template under its exposed name.
#[derive(Clone, Debug)]
pub struct CatalogEntry {
    pub(crate) name: Arc<str>,
    /// The position of the item's server in the catalog.
    pub(crate) source: usize,
    pub(crate) item: Arc<ListedItem>,
}

impl CatalogEntry {
    /// The exposed name or URI.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the server listed.
    pub fn item(&self) -> &Arc<ListedItem> {
        &self.item
    }
}

/// One of a catalog's four lists.
#[derive(Default)]
struct CatalogList {
    entries: Vec<CatalogEntry>,
    index: HashMap<Arc<str>, usize>,
    /// The serialised array, for each era.
    arrays: [OnceLock<Bytes>; 2],
    digest: OnceLock<u64>,
}

impl CatalogList {
    fn add(&mut self, name: &str, source: usize, item: &Arc<ListedItem>) {
        let name = Arc::<str>::from(name);
        self.index.insert(name.clone(), self.entries.len());
        self.entries.push(CatalogEntry { name, source, item: item.clone() });
    }
}

/// The tools, prompts, resources and templates that an agent sees, ordered by server and then by
/// the server's own names.
pub struct Catalog {
    sources: Vec<CatalogServer>,
    /// Each server's name as it appears in URI aliases.
    slugs: Vec<String>,
    /// The positions of the servers that can be asked for a resource.
    resource_sources: Vec<usize>,
    /// The position of the server that each page of an App belongs to.
    page_owners: Arc<HashMap<String, usize>>,
    /// The positions of the servers that policy hides altogether, in order.
    hidden_sources: Vec<usize>,
    /// Whether the catalog is of one server as it is.
    is_verbatim: bool,
    lists: [CatalogList; 4],
    pub(crate) tool_cache: ToolCache,
    filtered: filter::FilteredCopies,
}

impl Catalog {
    pub(crate) fn new(
        sources: Vec<CatalogServer>,
        naming: &Naming,
        exposure: Arc<Exposure>,
    ) -> Self {
        let slugs: Vec<_> = sources.iter().map(|source| uris::slug(&source.config.name)).collect();
        let lists = ListKind::ALL.map(|kind| {
            let items = || {
                sources.iter().enumerate().flat_map(|(at, source)| {
                    source.items(kind, naming.is_verbatim).map(move |item| (at, item))
                })
            };
            let mut list = CatalogList::default();
            if let ListKind::Tools | ListKind::Prompts = kind {
                let candidates: Vec<_> = items()
                    .map(|(at, item)| NameRequest::new(&sources[at].config, &item.key))
                    .collect();
                items()
                    .zip(naming.assign(&candidates))
                    .for_each(|((at, item), name)| list.add(&name, at, item));
            } else {
                for (at, item) in items() {
                    // A server's own URI must not pass for an alias of another's.
                    match list.index.contains_key(&*item.key) || uris::unalias(&item.key).is_some()
                    {
                        true => list.add(&uris::alias(&slugs[at], &item.key), at, item),
                        false => list.add(&item.key, at, item),
                    }
                }
            }
            list
        });
        let resource_sources =
            (0..sources.len()).filter(|at| sources[*at].serves_resources()).collect();
        let tool_cache = ToolCache::new(exposure, naming.clone());
        let (hidden_sources, filtered) = Default::default();
        let [tools, _, resources, _] = &lists;
        let page_owners = Arc::new(apps::page_owners(tools, resources));
        Self {
            sources,
            slugs,
            resource_sources,
            page_owners,
            hidden_sources,
            is_verbatim: naming.is_verbatim,
            lists,
            tool_cache,
            filtered,
        }
    }

    pub(crate) fn sources(&self) -> &[CatalogServer] {
        &self.sources
    }

    /// The entries of one list.
    pub fn entries(&self, kind: ListKind) -> &[CatalogEntry] {
        &self.lists[kind as usize].entries
    }

    /// The entry with this exposed name.
    pub fn find(&self, kind: ListKind, name: &str) -> Option<&CatalogEntry> {
        let list = &self.lists[kind as usize];
        list.entries.get(*list.index.get(name)?)
    }

    /// The server that an entry comes from.
    pub fn server_of(&self, entry: &CatalogEntry) -> &str {
        &self.sources[entry.source].config.name
    }

    /// An entry's definition as a client of this era gets it.
    pub fn definition(&self, kind: ListKind, entry: &CatalogEntry, era: Era) -> Bytes {
        let mut raw = entry.item.for_clients(era).clone();
        if *entry.name != *entry.item.key {
            raw = json::with(&raw, kind.key(), Some(&json::quote(&entry.name))).into();
        }
        if entry.item.app.pages.is_empty() || !self.can_uris_collide() {
            return raw;
        }
        for path in PAGE_LINKS {
            let link = json::path(&raw, path).and_then(json::text);
            if let Some(alias) = link.and_then(|uri| self.alias_page(entry.source, &uri)) {
                raw = json::with_path(&raw, path, Some(&json::quote(&alias))).into();
            }
        }
        raw
    }

    /// One list as a JSON array. It is built once.
    pub fn array(&self, kind: ListKind, era: Era) -> &Bytes {
        let list = &self.lists[kind as usize];
        let build = || {
            json::array(list.entries.iter().map(|entry| self.definition(kind, entry, era))).into()
        };
        list.arrays[era as usize].get_or_init(build)
    }

    /// A hash of one list, which differs when the list does. It waits for no schema repair.
    pub(crate) fn digest(&self, kind: ListKind) -> u64 {
        let list = &self.lists[kind as usize];
        *list.digest.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            let exposure = &self.tool_cache.exposure;
            let is_rewritten = kind == ListKind::Tools && exposure.alters();
            if is_rewritten {
                let dialect = exposure.dialect.map(|provider| provider.dialect() as u8);
                (exposure.mode, dialect).hash(&mut hasher);
                for server in self.shown_servers().filter(|_| exposure.mode != Expose::All) {
                    (&server.name, &server.description).hash(&mut hasher);
                }
            }
            for entry in list.entries.iter().filter(|it| !is_rewritten || self.is_listed(it)) {
                (&entry.name, entry.item.digest).hash(&mut hasher);
            }
            hasher.finish()
        })
    }

    pub(crate) fn resource_sources(&self) -> &[usize] {
        &self.resource_sources
    }

    /// Whether several servers have resources, so that their URIs can collide.
    pub(crate) fn can_uris_collide(&self) -> bool {
        self.resource_sources.len() > 1
    }

    /// The server's position and own URI behind an alias.
    pub(crate) fn behind_alias(&self, uri: &str) -> Option<(usize, String)> {
        let (slug, own) = uris::unalias(uri)?;
        let source = self.slugs.iter().position(|known| known == slug)?;
        self.sources[source].config.tools.resources().then_some((source, own))
    }

    /// The position of the server that a plain URI leads to, by the lists, the tools' links and the
    /// templates.
    pub(crate) fn owner(&self, uri: &str) -> Option<usize> {
        let listed =
            self.find(ListKind::Resources, uri).or_else(|| self.find(ListKind::Templates, uri));
        let known = listed.map(|entry| entry.source).or_else(|| self.page_owners.get(uri).copied());
        known.or_else(|| self.template_owner(uri, Fit::Exact))
    }

    /// The server with the most specific template that `uri` fits. Each server's templates get a
    /// bounded share of work, so that one server's neither take long nor keep another's from being
    /// tried.
    pub(crate) fn template_owner(&self, uri: &str, fit: Fit) -> Option<usize> {
        let (mut rest, mut best) = (self.entries(ListKind::Templates), None);
        while let Some(first) = rest.first() {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|it| it.source == first.source));
            let mut work = 0;
            for template in own.iter().filter(|it| it.name.len() <= uris::LONGEST_TEMPLATE) {
                if uris::fits(&template.name, uri, fit) {
                    let rank = (uris::literal_length(&template.name), Reverse(template.source));
                    best = best.max(Some(rank));
                }
                let is_scanned = uris::has_same_start(&template.name, uri);
                work += template.name.len() + if is_scanned { uri.len() } else { 0 };
                if work > TEMPLATE_WORK {
                    break;
                }
            }
        }
        best.map(|(_, Reverse(source))| source)
    }

    /// The alias of a server's URI, if the plain URI would lead to `owner`, another server.
    pub(crate) fn alias_if_taken(
        &self,
        source: usize,
        uri: &str,
        owner: Option<usize>,
    ) -> Option<String> {
        let is_taken = owner.is_some_and(|owner| owner != source) || uris::unalias(uri).is_some();
        is_taken.then(|| uris::alias(&self.slugs[source], uri))
    }
}
