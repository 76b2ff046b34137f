//! One item of a list, parsed and repaired.

use std::any::Any;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;

use bytes::Bytes;
use mcpool_wire::Era;
use mcpool_wire::headers::Param;
use mcpool_wire::json::{self, Object};

use super::ListKind;
use crate::base::redact::shorten;
use crate::config::Limits;
use crate::upstream::apps::AppRole;
use crate::upstream::repairs::RepairCache;
use crate::upstream::strict_clients::{ItemShape, RepairedItem};

/// The most arguments that one tool may mirror in headers. Each is compared with all the others.
const MAX_MIRRORED: usize = 256;

/// The members that are dropped when they are `null`. Strict clients refuse a whole list over one
/// `null` where the schema allows none.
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

/// One tool, prompt, resource or template.
#[derive(Debug, PartialEq)]
pub struct ListedItem {
    pub(crate) key: String,
    pub(crate) raw: Bytes,
    pub(crate) read_only: bool,
    pub(crate) idempotent: bool,
    pub(crate) mirrored: Vec<Param>,
    pub(crate) app: AppRole,
    /// Set if strict clients would refuse `raw`.
    for_clients: Option<Box<RepairedItem>>,
    /// A hash of `raw`, so that comparing catalogs reads no definition.
    pub(crate) digest: u64,
    pub(in crate::upstream) repairs: RepairCache,
    policy_cache: PolicyCache,
    pub(super) position: Position,
}

/// Where the server listed an item. It plays no part in comparing items, so a server that lists in
/// another order each time changes nothing.
#[derive(Debug, Default)]
pub(super) struct Position(pub usize);

impl PartialEq for Position {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// What policy has compiled from an item's definition. It plays no part in comparing items.
#[derive(Debug, Default)]
struct PolicyCache(AssertUnwindSafe<OnceLock<Box<dyn Any + Send + Sync>>>);

impl PartialEq for PolicyCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl ListedItem {
    /// The server's own name or URI for the item.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The item's definition, as JSON.
    pub fn raw(&self) -> &Bytes {
        &self.raw
    }

    /// The definition that the clients of an era get.
    pub(crate) fn for_clients(&self, era: Era) -> &Bytes {
        self.for_clients.as_ref().map_or(&self.raw, |repaired| repaired.for_era(era))
    }

    /// The arguments that HTTP headers mirror.
    pub fn mirrored(&self) -> &[Param] {
        &self.mirrored
    }

    /// The key, cut to a length that suits a message.
    pub(in crate::upstream) fn short_key(&self) -> String {
        short(&self.key)
    }

    /// A place for what policy compiles from the definition, which then lives as long as the item.
    pub fn policy_cache(&self) -> &OnceLock<Box<dyn Any + Send + Sync>> {
        &self.policy_cache.0
    }

    /// Parses one entry of a list, and repairs what can be repaired. The error says why the item is
    /// withheld.
    pub(super) fn new(
        kind: ListKind,
        position: Position,
        mut raw: Bytes,
        needs_headers: bool,
        limits: &Limits,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        let key = json::get_text(&raw, kind.key()).filter(|key| !key.is_empty());
        let key = key
            .ok_or_else(|| format!("an entry of {} has no {}", kind.field(), kind.key()))?
            .into_owned();
        let withheld = |reason: &dyn std::fmt::Display| {
            format!("the tool {:?} is withheld: {reason}", short(&key))
        };
        // Screening a tool takes many times its size in memory.
        if kind == ListKind::Tools && raw.len() > (limits.message_bytes / 16).max(1 << 20) {
            return Err(withheld(&"it is larger than a sixteenth of limits.message_bytes"));
        }
        if json::members(&raw).any(|(_, value)| value == b"null") {
            raw = without_nulls(&raw, NEVER_NULL).into();
        }
        let mut mirrored = Vec::new();
        if kind == ListKind::Tools {
            let schema =
                json::get(&raw, "inputSchema").filter(|schema| *schema != b"true").unwrap_or(b"{}");
            let params = match memchr::memmem::find_iter(schema, b"x-mcp-header").nth(MAX_MIRRORED)
            {
                Some(_) => Err(withheld(&format_args!("it mirrors over {MAX_MIRRORED} arguments"))),
                None => Param::all_in(schema).map_err(|error| withheld(&error)),
            };
            mirrored = if needs_headers { params? } else { params.unwrap_or_default() };
            let repaired = repair_input_schema(schema)
                .ok_or_else(|| withheld(&"its input schema is not for an object"))?;
            if let Some(repaired) = repaired {
                notes.push(format!(
                    "the input schema of the tool {:?} was repaired to describe an object",
                    short(&key)
                ));
                raw = json::with(&raw, "inputSchema", Some(&repaired)).into();
            }
        }
        let annotations = json::get(&raw, "annotations").unwrap_or_default();
        let (read_only, idempotent) = (
            json::is_true(annotations, &["readOnlyHint"]),
            json::is_true(annotations, &["idempotentHint"]),
        );
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&raw);
        let (repairs, policy_cache) = (RepairCache::default(), PolicyCache::default());
        let shape = match kind {
            ListKind::Tools => ItemShape::Tool,
            ListKind::Prompts => ItemShape::Prompt,
            ListKind::Resources | ListKind::Templates => ItemShape::Resource,
        };
        let for_clients = RepairedItem::of(shape, &key, &raw);
        // What only the legacy era lacks a form for is no fault of the server's.
        if let Some(repaired) = for_clients.as_ref().filter(|it| *it.for_era(Era::Modern) != raw) {
            let (key, members) = (short(&key), &repaired.members);
            notes.push(format!(
                "{key:?} was repaired, as strict clients would refuse its {members}"
            ));
        }
        let app = AppRole::of(&raw);
        Ok(Self {
            key,
            raw,
            read_only,
            idempotent,
            mirrored,
            app,
            for_clients,
            digest,
            repairs,
            policy_cache,
            position,
        })
    }
}

fn short(key: &str) -> String {
    shorten(key, 200)
}

/// Copies an object without those of `keys` whose value is `null`.
fn without_nulls(raw: &[u8], keys: &[&str]) -> Vec<u8> {
    let is_stray =
        |key, value| value == b"null" && keys.iter().any(|name| json::is_text(key, name));
    let kept = json::members(raw).filter(|(key, value)| !is_stray(key, *value));
    kept.fold(Object::new(), |object, (key, value)| object.member(key, value)).finish()
}

/// Makes a tool's input schema describe an object. Returns `None` if the schema cannot be repaired,
/// and `Some(None)` if it needs no repair.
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
