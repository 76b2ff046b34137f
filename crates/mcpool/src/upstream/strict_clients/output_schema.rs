//! What the TypeScript SDK can compile as an output schema. It compiles every tool's with Ajv as it
//! lists, and one failure fails the list.
//!
//! A keyword that Ajv refuses is dropped. Where that could make the schema refuse a result that the
//! server means to be valid, the whole schema is dropped instead.

use std::borrow::Cow;
use std::collections::HashSet;

use mcpool_wire::json;

use super::{is_flag, is_list, is_text, map_elements, map_members, number};

const TYPES: [&str; 7] = ["object", "array", "string", "integer", "number", "boolean", "null"];
/// The keywords under which a schema that accepts more can make the whole accept less.
const INVERTING: [&str; 6] =
    ["not", "oneOf", "if", "maxContains", "unevaluatedItems", "unevaluatedProperties"];
/// The longest pattern that is compiled to see whether JavaScript takes it.
const MAX_PATTERN_BYTES: usize = 4096;
/// The bytes that may be read to check one schema, as a multiple of its length, and at least.
const WORK_FACTOR: usize = 256;
const MIN_WORK: usize = 1 << 20;
/// What compiling a pattern costs for each of its bytes, as bytes to read.
const PATTERN_WORK: usize = 64;

/// The schema as Ajv can compile it, borrowed if that is as it is. `None` if it has to go.
pub(super) fn compilable(schema: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut check = Check {
        root: schema,
        work: schema.len().saturating_mul(WORK_FACTOR).max(MIN_WORK),
        visited: HashSet::new(),
        anchors: HashSet::new(),
        references: HashSet::new(),
        has_inverting: false,
        is_lost: false,
    };
    let repaired = check.schema(schema);
    // Ajv compiles whatever a reference leads to, even under a keyword that it does not know.
    let leads_to_schema = |reference: &str| match reference.strip_prefix('#') {
        Some(anchor) if !anchor.is_empty() && !anchor.starts_with('/') => {
            check.anchors.contains(anchor)
        }
        _ => resolve(schema, reference).is_some_and(|it| check.visited.contains(&it.as_ptr())),
    };
    let is_safe = !check.has_inverting || matches!(repaired, Cow::Borrowed(_));
    let is_whole = !check.is_lost && check.references.iter().all(|it| leads_to_schema(it));
    (is_safe && is_whole).then_some(repaired)
}

/// One pass over a schema.
struct Check<'a> {
    root: &'a [u8],
    /// How many more bytes may be read.
    work: usize,
    /// Where each subschema begins.
    visited: HashSet<*const u8>,
    anchors: HashSet<Cow<'a, str>>,
    references: HashSet<Cow<'a, str>>,
    has_inverting: bool,
    /// Whether the schema is past repair.
    is_lost: bool,
}

impl<'a> Check<'a> {
    /// A subschema. A value that is none becomes one that accepts anything.
    fn schema(&mut self, raw: &'a [u8]) -> Cow<'a, [u8]> {
        if !json::is_object(raw) && !is_flag(raw) {
            return b"{}".to_vec().into();
        }
        self.visited.insert(raw.as_ptr());
        if !self.spend(raw.len()) {
            return raw.into();
        }
        map_members(raw, |keyword, value| self.keyword(raw, keyword, value))
    }

    /// The value to keep for a keyword of `schema`.
    fn keyword(
        &mut self,
        schema: &'a [u8],
        keyword: &str,
        value: &'a [u8],
    ) -> Option<Cow<'a, [u8]>> {
        self.has_inverting |= INVERTING.contains(&keyword);
        let is_sound = match keyword {
            "properties" | "$defs" | "definitions" | "dependentSchemas"
                if json::is_object(value) =>
            {
                // On its way to a definition, Ajv takes one that is named `$id` for the keyword.
                self.is_lost |= matches!(keyword, "$defs" | "dependentSchemas")
                    && json::members(value).any(|(name, _)| json::is_text(name, "$id"));
                return Some(map_members(value, |_, it| Some(self.schema(it))));
            }
            "patternProperties" if json::is_object(value) => {
                return Some(map_members(value, |pattern, it| {
                    self.is_lost |= !self.compiles(pattern);
                    Some(self.schema(it))
                }));
            }
            "dependencies" if json::is_object(value) => {
                return Some(map_members(value, |_, it| match is_list(it) {
                    true => Some(texts(it)),
                    false => Some(self.schema(it)),
                }));
            }
            "dependentRequired" if json::is_object(value) => {
                return Some(map_members(value, |_, it| is_list(it).then(|| texts(it))));
            }
            "allOf" | "anyOf" | "oneOf" | "prefixItems" | "items" if is_list(value) => {
                return Some(map_elements(value, |it| Some(self.schema(it))));
            }
            "items"
            | "additionalItems"
            | "additionalProperties"
            | "contains"
            | "propertyNames"
            | "not"
            | "if"
            | "then"
            | "else"
            | "unevaluatedItems"
            | "unevaluatedProperties" => {
                return Some(self.schema(value));
            }
            "required" if is_list(value) => return Some(texts(value)),
            "properties" | "patternProperties" | "prefixItems" => {
                // The keywords for the other properties and items would then apply to these too.
                let others = ["additionalProperties", "items"];
                self.is_lost |=
                    value != b"[]" && others.iter().any(|it| json::get(schema, it).is_some());
                false
            }
            "$defs" | "definitions" | "dependentSchemas" | "dependencies" | "dependentRequired"
            | "allOf" | "anyOf" | "oneOf" | "required" => false,
            // Servers in Go and Python write their language's names, such as `int` and `any`.
            "type" => is_type(value),
            // OpenAPI's `nullable` needs a type, and must agree with it.
            "nullable" => {
                let types = json::get(schema, "type").filter(|it| is_type(it) && *it != b"[]");
                let has_null = |types: &[u8]| memchr::memmem::find(types, b"null").is_some();
                self.spend(schema.len())
                    && types
                        .is_some_and(|it| value == b"true" || (value == b"false" && !has_null(it)))
            }
            // Draft 4 has booleans for the exclusive bounds.
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
            | "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" | "minContains" | "maxContains" => number(value).is_some(),
            "uniqueItems" => is_flag(value),
            "enum" => json::elements(value).next().is_some(),
            "format" | "$schema" => is_text(value),
            // Servers in Python and Go write their own syntax, such as `(?P<name>` and `(?i)`.
            "pattern" => json::text(value).is_some_and(|pattern| self.compiles(&pattern)),
            "$ref" => self.reference(value),
            "$anchor" | "$dynamicAnchor" => {
                json::text(value).is_some_and(|name| is_anchor(&name) && self.anchors.insert(name))
            }
            // All tools' ids share one table in the client, so only the root may have one.
            "$id" if schema.as_ptr() == self.root.as_ptr() => {
                json::text(value).is_some_and(|id| !id.contains('#'))
            }
            "$id" => {
                self.is_lost |= memchr::memmem::find(schema, b"\"$ref\"").is_some();
                false
            }
            "id"
            | "$async"
            | "$dynamicRef"
            | "$recursiveRef"
            | "$recursiveAnchor"
            | "formatMinimum"
            | "formatMaximum"
            | "formatExclusiveMinimum"
            | "formatExclusiveMaximum" => false,
            "const" | "default" => true,
            // Ajv collects ids and anchors under keywords that it does not know, too.
            _ => {
                let has = |name: &&str| memchr::memmem::find(value, name.as_bytes()).is_some();
                !json::is_object(value)
                    || !["\"$id\"", "\"$anchor\"", "\"$dynamicAnchor\""].iter().any(has)
            }
        };
        is_sound.then_some(value.into())
    }

    /// Whether a `$ref` leads somewhere within the schema, and not only back to itself. Generators
    /// that nest one schema in another leave references to definitions that are gone.
    fn reference(&mut self, value: &'a [u8]) -> bool {
        let Some(reference) = json::text(value).filter(|it| it.starts_with('#')) else {
            return false;
        };
        if self.references.contains(&reference) {
            return true;
        }
        let mut next = Some(reference.clone()).filter(|it| it == "#" || it.starts_with("#/"));
        let mut seen = HashSet::new();
        while let Some(pointer) = next {
            // Each step of a pointer reads its object once, and the pass's end reads them again.
            if !self.spend(self.root.len()) || !seen.insert(pointer.clone()) {
                return false;
            }
            let Some(target) = resolve(self.root, &pointer) else { return false };
            next = json::get_text(target, "$ref");
        }
        self.references.insert(reference);
        true
    }

    /// Whether JavaScript compiles the pattern with the flag `u`.
    fn compiles(&mut self, pattern: &str) -> bool {
        // Node 22 has no groups with flags, such as `(?i:…)`.
        let has_flags = |(at, _): (usize, _)| pattern[at + 2..].starts_with(['i', 'm', 's', '-']);
        pattern.len() <= MAX_PATTERN_BYTES
            && self.spend(pattern.len() * PATTERN_WORK)
            && !pattern.match_indices("(?").any(has_flags)
            && regress::Regex::with_flags(
                pattern,
                regress::Flags { no_opt: true, ..regress::Flags::from("u") },
            )
            .is_ok()
    }

    /// Counts work. A schema that takes too much is lost.
    fn spend(&mut self, bytes: usize) -> bool {
        self.is_lost |= bytes > self.work;
        self.work = self.work.saturating_sub(bytes);
        !self.is_lost
    }
}

/// The value that a reference such as `#/$defs/node` points to.
fn resolve<'a>(root: &'a [u8], reference: &str) -> Option<&'a [u8]> {
    let mut steps = reference.strip_prefix('#')?.split('/');
    steps.next().filter(|first| first.is_empty())?;
    steps.try_fold(root, |value, step| {
        let step = percent_encoding::percent_decode_str(step).decode_utf8().ok()?;
        match is_list(value) {
            true => json::elements(value).nth(step.parse().ok()?),
            false => json::get(value, &step.replace("~1", "/").replace("~0", "~")),
        }
    })
}

/// The strings of a list.
fn texts(list: &[u8]) -> Cow<'_, [u8]> {
    map_elements(list, |it| is_text(it).then_some(it.into()))
}

fn is_type(value: &[u8]) -> bool {
    let is_name = |name: &[u8]| TYPES.iter().any(|known| json::is_text(name, known));
    is_name(value) || (is_list(value) && json::elements(value).all(is_name))
}

fn is_anchor(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}
