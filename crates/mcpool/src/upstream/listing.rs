//! What one server offers, as it listed it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcpool_wire::headers::Param;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Method};

use super::screen::Screened;

/// The layout of a cached listing. Another one is treated as absent.
const CACHE_FORMAT: u32 = 1;

/// Strict clients refuse a whole list over one `null` where the schema has none.
const NEVER_NULL: &[&str] = &[
    "title",
    "description",
    "annotations",
    "outputSchema",
    "execution",
    "icons",
    "_meta",
    "arguments",
    "mimeType",
    "size",
];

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

    /// The method that lists it.
    pub fn method(self) -> Method {
        [Method::ListTools, Method::ListPrompts, Method::ListResources, Method::ListTemplates]
            [self as usize]
    }

    /// The notification that says it changed.
    pub fn notification(self) -> Method {
        [
            Method::ToolsChanged,
            Method::PromptsChanged,
            Method::ResourcesChanged,
            Method::ResourcesChanged,
        ][self as usize]
    }

    /// The array in the result.
    pub fn field(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    pub(crate) fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    /// The member that identifies an item.
    pub(crate) fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }

    /// Resources and templates change together.
    pub(crate) fn bit(self) -> u8 {
        1 << (self as u8).min(Self::Resources as u8)
    }
}

/// One tool, prompt, resource or template.
#[derive(Debug, PartialEq)]
pub struct ListedItem {
    pub(crate) key: String,
    pub(crate) raw: Bytes,
    pub(crate) read_only: bool,
    pub(crate) idempotent: bool,
    pub(crate) mirrored: Vec<Param>,
}

impl ListedItem {
    /// The server's own name or URI for it.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Its definition, as JSON.
    pub fn raw(&self) -> &Bytes {
        &self.raw
    }

    /// The arguments that HTTP headers mirror.
    pub fn mirrored(&self) -> &[Param] {
        &self.mirrored
    }

    /// On failure, says why the item is withheld.
    fn new(
        kind: ListKind,
        mut raw: Bytes,
        needs_headers: bool,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        let key = json::get_text(&raw, kind.key()).filter(|key| !key.is_empty());
        let key = key
            .ok_or_else(|| format!("an entry of {} has no {}", kind.field(), kind.key()))?
            .into_owned();
        if json::members(&raw).any(|(_, value)| value == b"null") {
            raw = without_nulls(&raw, NEVER_NULL).into();
        }
        let mut mirrored = Vec::new();
        if kind == ListKind::Tools {
            let schema =
                json::get(&raw, "inputSchema").filter(|schema| *schema != b"true").unwrap_or(b"{}");
            mirrored = match Param::all_in(schema) {
                Err(error) if needs_headers => {
                    return Err(format!("the tool {key:?} is withheld: {error}"));
                }
                params => params.unwrap_or_default(),
            };
            let repaired = repair_input_schema(schema).ok_or_else(|| {
                format!("the tool {key:?} is withheld: its input schema is not for an object")
            })?;
            if let Some(repaired) = repaired {
                notes.push(format!(
                    "the input schema of the tool {key:?} was repaired to describe an object"
                ));
                raw = json::with(&raw, "inputSchema", Some(&repaired)).into();
            }
        }
        let annotations = json::get(&raw, "annotations").unwrap_or_default();
        let (read_only, idempotent) = (
            json::is_true(annotations, &["readOnlyHint"]),
            json::is_true(annotations, &["idempotentHint"]),
        );
        Ok(Self { key, raw, read_only, idempotent, mirrored })
    }
}

fn without_nulls(raw: &[u8], keys: &[&str]) -> Vec<u8> {
    let is_stray =
        |key, value| value == b"null" && keys.iter().any(|name| json::is_text(key, name));
    let kept = json::members(raw).filter(|(key, value)| !is_stray(key, *value));
    kept.fold(Object::new(), |object, (key, value)| object.member(key, value)).finish()
}

/// `None` if it cannot be repaired; `Some(None)` if it needs no repair.
fn repair_input_schema(schema: &[u8]) -> Option<Option<Vec<u8>>> {
    let is_object = |name: &[u8]| json::is_text(name, "object");
    let repaired = || {
        Some(json::with(
            &without_nulls(schema, &["properties", "required"]),
            "type",
            Some(b"\"object\""),
        ))
    };
    let has_null = |(key, value): (&[u8], &[u8])| {
        value == b"null" && matches!(key, b"\"properties\"" | b"\"required\"")
    };
    match json::get(schema, "type") {
        _ if !json::is_object(schema) => None,
        Some(name) if is_object(name) && !json::members(schema).any(has_null) => Some(None),
        Some(names) if !is_object(names) && !json::elements(names).any(is_object) => None,
        _ => Some(repaired()),
    }
}

/// One list of one server.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct List {
    /// Sorted by key, since a server may list in another order each time.
    pub items: Vec<Arc<ListedItem>>,
    /// What was withheld, repaired or cut short.
    pub notes: Vec<String>,
    pub ttl: Option<Duration>,
    pub is_private: bool,
}

impl List {
    pub fn new(kind: ListKind, entries: Vec<Bytes>, needs_headers: bool) -> Self {
        let mut list = Self::default();
        for raw in entries {
            match ListedItem::new(kind, raw, needs_headers, &mut list.notes) {
                Ok(item) => list.items.push(Arc::new(item)),
                Err(note) => list.notes.push(note),
            }
        }
        list.items.sort_by(|a, b| a.key.cmp(&b.key));
        list.items.dedup_by(|later, first| later.key == first.key);
        list
    }

    pub fn find(&self, key: &str) -> Option<&Arc<ListedItem>> {
        self.items
            .binary_search_by(|item| item.key.as_str().cmp(key))
            .ok()
            .map(|at| &self.items[at])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Listing {
    pub era: Era,
    pub capabilities: Bytes,
    pub instructions: Option<String>,
    pub lists: [List; 4],
    pub screened: Screened,
}

impl Listing {
    pub fn list(&self, kind: ListKind) -> &List {
        &self.lists[kind as usize]
    }

    pub fn to_cache(&self) -> Vec<u8> {
        let head = Object::new().integer("format", CACHE_FORMAT).text("era", self.era.name());
        let head = head
            .raw("capabilities", &self.capabilities)
            .maybe("instructions", self.instructions.as_deref().map(json::quote));
        let add = |object: Object, kind: ListKind| {
            object
                .raw(kind.field(), json::array(self.list(kind).items.iter().map(|item| &item.raw)))
        };
        ListKind::ALL.into_iter().fold(head, add).finish()
    }

    /// A cached listing counts as private and as already stale.
    pub fn from_cache(cached: Bytes, max_depth: usize) -> Option<Self> {
        json::validate(&cached, max_depth).ok()?;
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
            List { is_private: true, ..List::new(kind, entries.collect(), false) }
        });
        Some(Self {
            era: Era::parse(&json::text(get("era")?)?)?,
            capabilities: cached.slice_ref(get("capabilities")?),
            instructions: get("instructions").and_then(json::text).map(Into::into),
            lists,
            screened: Screened::default(),
        })
    }
}
