//! The tool, prompt or resource that a request names.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use mcpool::internal::calls::ListedItem;
use percent_encoding::percent_decode_str;
use smallvec::{SmallVec, smallvec};

use super::schema::{Schema, SchemaKind, ToolSchemas};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SubjectKind {
    Tool,
    Prompt,
    Resource,
}

impl SubjectKind {
    pub fn name(self) -> &'static str {
        ["tool", "prompt", "resource"][self as usize]
    }
}

/// The tool, prompt or resource that a request names.
pub(crate) struct Subject<'a> {
    pub kind: SubjectKind,
    pub server: &'a str,
    pub is_trusted: bool,
    /// The server's own name or URI.
    pub name: &'a str,
    /// What the server listed, as JSON. `None` for a name that it never listed.
    pub definition: Option<&'a [u8]>,
    /// The item that `definition` is from, which keeps the compiled schemas for later calls.
    pub(super) item: Option<&'a Arc<ListedItem>>,
    /// The compiled schemas, where there is no item to keep them.
    own_cache: OnceLock<Box<dyn Any + Send + Sync>>,
    spellings: SmallVec<[String; 2]>,
}

impl<'a> Subject<'a> {
    pub fn new(
        kind: SubjectKind,
        server: &'a str,
        is_trusted: bool,
        name: &'a str,
        definition: Option<&'a [u8]>,
    ) -> Self {
        let mut spellings: SmallVec<[String; 2]> = smallvec![[server, "__", name].concat()];
        if kind == SubjectKind::Resource {
            // To a server that takes the URI for a path, a query is a part of it.
            let readings = [name, name.split(['?', '#']).next().unwrap_or_default()];
            spellings.extend(readings.map(|uri| [server, "__", &normalize_uri(uri)].concat()));
        } else if definition.is_none() {
            spellings.push([server, "__", name.trim()].concat());
        }
        spellings.dedup();
        let (item, own_cache) = (None, OnceLock::new());
        Self { kind, server, is_trusted, name, definition, item, own_cache, spellings }
    }

    /// Like [`new`](Self::new), with the definition of a listed item.
    pub fn of_item(
        kind: SubjectKind,
        server: &'a str,
        is_trusted: bool,
        name: &'a str,
        item: Option<&'a Arc<ListedItem>>,
    ) -> Self {
        let mut subject = Self::new(kind, server, is_trusted, name, item.map(|it| &it.raw()[..]));
        subject.item = item;
        subject
    }

    /// One of the tool's schemas. `None` if it has none, or if the subject is no listed tool.
    pub fn schema(&self, kind: SchemaKind) -> Result<Option<&Schema>, String> {
        let (SubjectKind::Tool, Some(definition)) = (self.kind, self.definition) else {
            return Ok(None);
        };
        let cache = self.item.map_or(&self.own_cache, |item| item.policy_cache());
        let schemas = cache.get_or_init(|| Box::new(ToolSchemas::default()));
        let schemas = schemas.downcast_ref::<ToolSchemas>();
        schemas.ok_or("the tool's schema cannot be read")?.get(kind, definition)
    }

    /// Whether it is a tool that no trusted server declares read-only.
    pub fn may_write(&self) -> bool {
        let is_read_only =
            |tool| mcpool_wire::json::is_true(tool, &["annotations", "readOnlyHint"]);
        self.kind == SubjectKind::Tool
            && !(self.is_trusted && self.definition.is_some_and(is_read_only))
    }

    /// `<server>__<name>`.
    pub fn full_name(&self) -> &str {
        &self.spellings[0]
    }

    /// `<server>__<name>` for the name as it was sent, and then for each other way in which the
    /// server may read the name.
    pub fn spellings(&self) -> &[String] {
        &self.spellings
    }

    /// `<server>__` and the [normalized name](Self::normalized_name).
    pub fn normalized_full_name(&self) -> &str {
        &self.spellings[self.spellings.len() - 1]
    }

    /// The name as the server is likely to read it. For a resource, it is the normalized URI.
    pub fn normalized_name(&self) -> &str {
        &self.normalized_full_name()[self.server.len() + 2..]
    }
}

/// A URI as a server is likely to resolve it: decoded, with `.`, `..` and empty segments gone,
/// and with the scheme and host in lower case.
fn normalize_uri(uri: &str) -> String {
    // URL parsers drop these wherever they stand.
    let uri = uri.trim_matches(|it| it <= ' ').replace(['\t', '\n', '\r'], "");
    let decoded = percent_decode_str(&uri).decode_utf8_lossy().replace('\\', "/");
    let (scheme, rest) = decoded.split_once(':').unwrap_or(("", &decoded));
    let mut normalized = scheme.to_ascii_lowercase();
    let (host, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None if normalized == "file" => ("", rest),
        None if rest.starts_with('/') => return format!("{normalized}:{}", normalize_path(rest)),
        None if scheme.is_empty() => return decoded,
        None => return format!("{normalized}:{rest}"),
    };
    let host = host.rsplit('@').next().unwrap_or_default().to_lowercase();
    let is_local = normalized == "file" && host == "localhost";
    normalized.extend(["://", if is_local { "" } else { &host }, &normalize_path(path)]);
    normalized
}

fn normalize_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.extend(path.ends_with('/').then_some(""));
    segments.iter().flat_map(|segment| ["/", segment]).collect()
}
