//! The tools, prompts, resources and templates that one server listed.

mod item;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Method};

pub use self::item::ListedItem;
use self::item::Position;
use super::client_roots::RootsUse;
use crate::base::error::{Failure, FailureKind};
use crate::config::Limits;
use crate::screening::Finding;

/// The version of a cached listing's layout. A listing of another version is treated as absent.
const CACHE_FORMAT: u32 = 1;

/// The most notes that are kept about the entries of one list.
const MAX_NOTES: usize = 100;
/// What going through one item costs besides its text, as bytes of JSON to scan.
const ITEM_WEIGHT: usize = 512;
/// One of the four lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListKind {
    /// `tools/list`
    Tools,
    /// `prompts/list`
    Prompts,
    /// `resources/list`
    Resources,
    /// `resources/templates/list`
    Templates,
}

impl ListKind {
    /// All four.
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    /// The method that fetches this list.
    pub fn method(self) -> Method {
        [Method::ListTools, Method::ListPrompts, Method::ListResources, Method::ListTemplates]
            [self as usize]
    }

    /// The notification that says that this list changed.
    pub fn notification(self) -> Method {
        [
            Method::ToolsChanged,
            Method::PromptsChanged,
            Method::ResourcesChanged,
            Method::ResourcesChanged,
        ][self as usize]
    }

    /// The name of the array in the list's result.
    pub fn field(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    /// The capability by which a server declares this list.
    pub(crate) fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    /// The member that identifies an item.
    pub(crate) fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }

    /// This list's bit in a set of stale lists. Resources and templates share a bit, as they change
    /// together.
    pub(crate) fn bit(self) -> u8 {
        1 << (self as u8).min(Self::Resources as u8)
    }
}

/// One list of one server.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct List {
    /// The items, sorted by key, since a server may list in another order each time.
    pub items: Vec<Arc<ListedItem>>,
    /// Warnings about what was withheld, repaired or cut short.
    pub notes: Vec<String>,
    /// How long the server says that the list stays fresh.
    pub ttl: Option<Duration>,
    /// Whether the server did not mark the list as the same for all callers.
    pub is_private: bool,
    /// What going through the list costs, as bytes of JSON to scan.
    pub weight: usize,
}

impl List {
    /// Parses the entries. `needs_headers` says that the transport mirrors arguments in HTTP
    /// headers, so that a tool which declares such headers wrongly must be withheld.
    pub fn new(
        kind: ListKind,
        entries: impl IntoIterator<Item = Bytes>,
        needs_headers: bool,
        limits: &Limits,
    ) -> Self {
        let (mut list, mut entries) = (Self::default(), entries.into_iter());
        for (at, raw) in entries.by_ref().take(limits.list_items).enumerate() {
            match ListedItem::new(kind, Position(at), raw, needs_headers, limits, &mut list.notes) {
                Ok(item) => list.items.push(Arc::new(item)),
                Err(note) => list.notes.push(note),
            }
            list.notes.dedup();
            list.notes.truncate(MAX_NOTES);
        }
        if entries.next().is_some() {
            let most = limits.list_items;
            list.cut_short(kind, &format!("it has over {most} entries; raise limits.list_items"));
        }
        list.items.sort_by(|a, b| a.key.cmp(&b.key));
        list.items.dedup_by(|later, first| later.key == first.key);
        list.weight = list.items.iter().map(|item| ITEM_WEIGHT + item.raw.len()).sum();
        list
    }

    /// Notes why the list lacks its end. The note goes first, since the status shows only a few.
    pub fn cut_short(&mut self, kind: ListKind, why: &str) {
        self.notes.insert(0, format!("the list of {} is cut short: {why}", kind.field()));
    }

    /// Takes over the repairs that are cached in the unchanged items of an earlier list. The items
    /// themselves are not reused, as each keeps its whole page alive.
    pub fn inherit_repairs(&self, earlier: &Self) {
        for item in &self.items {
            if let Some(known) = earlier.find(&item.key).filter(|known| known.raw == item.raw) {
                item.repairs.copy_from(&known.repairs);
            }
        }
    }

    /// The items in the server's own order.
    pub fn as_listed(&self) -> Vec<&Arc<ListedItem>> {
        let mut items = Vec::from_iter(&self.items);
        items.sort_by_key(|item| item.position.0);
        items
    }

    pub fn find(&self, key: &str) -> Option<&Arc<ListedItem>> {
        self.items
            .binary_search_by(|item| item.key.as_str().cmp(key))
            .ok()
            .map(|at| &self.items[at])
    }
}

/// All that one server offers: its lists, capabilities and instructions.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Listing {
    pub era: Era,
    pub capabilities: Bytes,
    pub instructions: Option<String>,
    /// The server's name and version, as JSON.
    pub server_info: Option<Bytes>,
    pub lists: [List; 4],
    pub screened: ScreeningReport,
}

impl Listing {
    pub fn list(&self, kind: ListKind) -> &List {
        &self.lists[kind as usize]
    }

    /// What going through all lists costs, as bytes of JSON to scan.
    pub fn weight(&self) -> usize {
        self.lists.iter().map(|list| list.weight).sum()
    }

    /// Fails if a pin withholds this tool. Some servers take names loosely, so a variant of a
    /// withheld name is withheld too.
    pub(crate) fn check_pin(&self, server: &str, tool: &str) -> Result<(), Failure> {
        let is_same = |withheld: &String| withheld.trim().eq_ignore_ascii_case(tool.trim());
        if !self.screened.withheld.iter().any(is_same)
            || self.list(ListKind::Tools).find(tool).is_some()
        {
            return Ok(());
        }
        let message = format!(
            "The tool {tool:?} of the server {server:?} is withheld: its definition is new or has \
             changed, and a person must accept it with `mcpool pins`. The call was not sent."
        );
        Err(Failure::new(FailureKind::Denied, message))
    }

    /// Serializes the listing for the catalog cache.
    pub(super) fn to_cache(&self, roots: RootsUse) -> Vec<u8> {
        let head = Object::new().integer("format", CACHE_FORMAT).text("era", self.era.name());
        let head = head
            .raw("capabilities", &self.capabilities)
            .maybe("instructions", self.instructions.as_deref().map(json::quote))
            .maybe("serverInfo", self.server_info.as_ref())
            .maybe(
                "asksForRoots",
                (roots != RootsUse::Unknown).then(|| (roots == RootsUse::Asks).to_string()),
            );
        let add = |object: Object, kind: ListKind| {
            object.raw(
                kind.field(),
                json::array(self.list(kind).as_listed().into_iter().map(|item| &item.raw)),
            )
        };
        ListKind::ALL.into_iter().fold(head, add).finish()
    }

    /// Parses what [`Self::to_cache`] wrote. A cached listing counts as private and as already
    /// stale.
    pub(super) fn from_cache(cached: Bytes, limits: &Limits) -> Option<(Self, RootsUse)> {
        json::validate(&cached, limits.json_depth).ok()?;
        let members: Vec<_> = json::members(&cached).collect();
        let get = |key: &str| {
            members.iter().find(|(name, _)| json::is_text(name, key)).map(|(_, value)| *value)
        };
        if json::number(get("format")?) != Some(CACHE_FORMAT) {
            return None;
        }
        let lists = ListKind::ALL.map(|kind| {
            let entries = json::elements(get(kind.field()).unwrap_or_default())
                .map(|raw| cached.slice_ref(raw));
            List { is_private: true, ..List::new(kind, entries, false, limits) }
        });
        let roots = match get("asksForRoots") {
            None => RootsUse::Unknown,
            Some(b"false") => RootsUse::Ignores,
            Some(_) => RootsUse::Asks,
        };
        let listing = Self {
            server_info: get("serverInfo").map(|info| cached.slice_ref(info)),
            era: Era::parse(&json::text(get("era")?)?)?,
            capabilities: cached.slice_ref(get("capabilities")?),
            instructions: get("instructions").and_then(json::text).map(Into::into),
            lists,
            screened: ScreeningReport::default(),
        };
        Some((listing, roots))
    }
}

/// What screening found in a listing, and what it withheld.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ScreeningReport {
    /// The listing as the server gave it. Set only if pins withhold part of it.
    pub unscreened: Option<Arc<Listing>>,
    /// The names of the tools that pins withhold.
    pub withheld: Vec<String>,
    /// Text that looks meant to steer the model.
    pub findings: Vec<Finding>,
    /// Tells the operator how much is withheld, and why.
    pub warning: Option<String>,
}
