//! What a tool's JSON Schema says about the value at a path.
//!
//! A schema is compiled once into a graph, in which a `$ref` is an edge. It is no validator: it
//! judges one value at a time, which is all that rules and redaction need.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use mcpool_wire::json;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use smallvec::{SmallVec, smallvec};

use crate::budget::{self, Exceeded};
use crate::pattern::{MAX_PATTERN_BYTES, Pattern};

/// The most `$ref`s and combinators that are followed for one step of a path. It ends cycles.
const MAX_HOPS: usize = 16;
/// The longest path about which a schema is asked. With `MAX_HOPS`, it bounds the recursion.
const MAX_PATH: usize = 32;
/// About how many times its size a schema takes in time and memory while it is compiled.
const COMPILE_FACTOR: usize = 16;

/// One step from a JSON value to a value inside it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Step<'a> {
    Key(Cow<'a, str>),
    Index(usize),
}

/// The type of a JSON value. A number is an integer if it has no fraction, however it is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum JsonType {
    Null,
    Boolean,
    Integer,
    Fraction,
    String,
    Array,
    Object,
}

impl JsonType {
    pub fn of(raw: &[u8]) -> Self {
        match raw.first() {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::Array,
            Some(b'"') => Self::String,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'n') | None => Self::Null,
            _ if !raw.iter().any(|it| b".eE".contains(it)) => Self::Integer,
            _ => match str::from_utf8(raw).ok().and_then(|it| it.parse::<f64>().ok()) {
                Some(number) if number.fract() == 0.0 => Self::Integer,
                _ => Self::Fraction,
            },
        }
    }

    /// The type, other than a string, that a lenient server may read `text` as.
    fn spelled_by(text: &str) -> Option<Self> {
        const BOOLEANS: [&str; 10] =
            ["true", "false", "yes", "no", "on", "off", "t", "f", "y", "n"];
        let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-._eE".contains(byte);
        match text.trim().as_bytes() {
            [b'[', .., b']'] => Some(Self::Array),
            [b'{', .., b'}'] => Some(Self::Object),
            b"null" => Some(Self::Null),
            word if BOOLEANS.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes())) => {
                Some(Self::Boolean)
            }
            digits if digits.iter().all(is_numeric) && digits.iter().any(u8::is_ascii_digit) => {
                Some(Self::Integer)
            }
            _ => None,
        }
    }

    /// The type in words, with its article.
    pub fn describe(self) -> &'static str {
        ["null", "a boolean", "an integer", "a fraction", "a string", "an array", "an object"]
            [self as usize]
    }

    fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// One schema object. Other schema objects are named by their positions in the [`Schema`].
#[derive(Default)]
pub(crate) struct Node {
    /// The allowed types, one bit each.
    types: u8,
    properties: BTreeMap<String, usize>,
    /// `patternProperties`. A pattern that cannot be compiled is `None`, and matches every key.
    pattern_properties: Vec<(Option<Pattern>, usize)>,
    additional_properties: Option<usize>,
    prefix_items: Vec<usize>,
    items: Option<usize>,
    /// `$ref`, `allOf`, `anyOf` and `oneOf`: a value fits at least one node of each group.
    groups: Vec<Vec<usize>>,
    required: Vec<String>,
    pub constraints: Option<Box<Constraints>>,
}

/// The keywords that a value of the right type can still break.
#[derive(Default, PartialEq)]
pub(crate) struct Constraints {
    pub is_enumerated: bool,
    pub excludes_zero: bool,
    pub min_length: Option<u64>,
    pub max_length: Option<u64>,
    pub pattern: Option<String>,
    pub format: Option<String>,
    pub has_unique_items: bool,
    pub restricts_keys: bool,
}

impl Node {
    pub fn allows(&self, json_type: JsonType) -> bool {
        self.types & json_type.bit() != 0
    }

    pub fn declares(&self, key: &str) -> bool {
        self.properties.contains_key(key) || self.required.iter().any(|it| it == key)
    }

    /// The nodes that describe the member `key`.
    fn member(&self, key: &str) -> Result<SmallVec<[usize; 2]>, Exceeded> {
        if let Some(declared) = self.properties.get(key) {
            return Ok(smallvec![*declared]);
        }
        let mut matching = SmallVec::new();
        for (pattern, node) in &self.pattern_properties {
            if pattern.as_ref().map_or(Ok(true), |it| it.is_match(key))? {
                matching.push(*node);
            }
        }
        matching.extend(self.additional_properties.filter(|_| matching.is_empty()));
        Ok(matching)
    }
}

/// Which alternatives of the unions on the way to a value must pass a test.
#[derive(Clone, Copy, PartialEq)]
enum Containers {
    Any,
    Every,
}

/// One of a tool's two schemas.
#[derive(Clone, Copy)]
pub(crate) enum SchemaKind {
    Input,
    Output,
}

/// The schemas of one tool, each compiled when it is first needed.
#[derive(Default)]
pub(super) struct ToolSchemas([OnceLock<Option<Schema>>; 2]);

impl ToolSchemas {
    /// `None` if `definition` has no such schema.
    pub fn get(&self, kind: SchemaKind, definition: &[u8]) -> Result<Option<&Schema>, String> {
        let cell = &self.0[kind as usize];
        if let Some(known) = cell.get() {
            return Ok(known.as_ref());
        }
        budget::spend(definition.len())?;
        let raw = json::get(definition, ["inputSchema", "outputSchema"][kind as usize]);
        let schema = raw.map(Schema::compile).transpose()?;
        Ok(cell.get_or_init(|| schema).as_ref())
    }
}

/// A compiled schema. Its first node is the root.
pub(crate) struct Schema(Vec<Node>);

impl Schema {
    fn compile(raw: &[u8]) -> Result<Self, String> {
        let cost = raw.len().saturating_mul(COMPILE_FACTOR);
        budget::spend(cost)?;
        budget::temporarily(|| budget::allocate(cost))?;
        let root: Value = serde_json::from_slice(raw)
            .map_err(|error| format!("the tool's schema cannot be read: {error}"))?;
        let mut compiler = Compiler { root: &root, found: Vec::new(), positions: HashMap::new() };
        compiler.position(&root);
        let mut nodes = Vec::new();
        while let Some(&schema) = compiler.found.get(nodes.len()) {
            budget::spend(256)?;
            let patterns = schema["patternProperties"].as_object().map_or(0, |it| it.len());
            budget::allocate(2 * size_of::<Node>() + patterns.saturating_mul(MAX_PATTERN_BYTES))?;
            nodes.push(compiler.node(schema));
        }
        Ok(Self(nodes))
    }

    /// Whether the schema allows this type at `path`.
    pub fn allows(&self, path: &[Step], json_type: JsonType) -> Result<bool, Exceeded> {
        self.holds(path, &mut |node| node.allows(json_type))
    }

    /// The other type that a server may convert the string `text` at `path` to, where a union allows
    /// both. The Python SDK parses an argument as JSON unless it can only be a string, and reads
    /// `"1"` as 1 in the alternative of an enclosing union that wants a number.
    pub fn conversion(&self, path: &[Step], text: &str) -> Result<Option<JsonType>, Exceeded> {
        let Some(other) = JsonType::spelled_by(text).filter(|_| path.len() <= MAX_PATH) else {
            return Ok(None);
        };
        let mut is_wanted = false;
        let mut test = |node: &Node| {
            let takes_text = node.allows(JsonType::String);
            // A server may also read "1" as a boolean.
            let takes_other = node.allows(other)
                || (other == JsonType::Integer && node.allows(JsonType::Boolean));
            is_wanted |= takes_other && !takes_text;
            takes_text
        };
        let is_text_everywhere =
            self.any_of(&[0], path, 0, Containers::Every, &mut test)? != Some(false);
        let is_parsed = path.len() == 1 && !matches!(other, JsonType::Integer | JsonType::Boolean);
        Ok((is_wanted && (is_parsed || !is_text_everywhere)).then_some(other))
    }

    /// Whether `test` holds for the nodes at `path`, as the schema's combinators join them. It is
    /// called for every such node, and holds where there is none.
    ///
    /// An alternative that says nothing about `path` does not count. Otherwise a union of objects
    /// would allow any type for each property that one of them lacks.
    pub fn holds<'s>(
        &'s self,
        path: &[Step],
        test: &mut dyn FnMut(&'s Node) -> bool,
    ) -> Result<bool, Exceeded> {
        Ok(path.len() > MAX_PATH
            || self.any_of(&[0], path, 0, Containers::Any, test)? != Some(false))
    }

    fn any_of<'s>(
        &'s self,
        alternatives: &[usize],
        path: &[Step],
        hops: usize,
        containers: Containers,
        test: &mut dyn FnMut(&'s Node) -> bool,
    ) -> Result<Option<bool>, Exceeded> {
        let mut any = None;
        for node in alternatives.iter().filter_map(|at| self.0.get(*at)) {
            budget::spend(16)?;
            let mut all = match path {
                [] => Some(test(node)),
                [Step::Key(key), rest @ ..] => {
                    self.any_of(&node.member(key)?, rest, 0, containers, test)?
                }
                [Step::Index(at), rest @ ..] => {
                    let item = node.prefix_items.get(*at).copied().or(node.items);
                    self.any_of(item.as_slice(), rest, 0, containers, test)?
                }
            };
            for group in node.groups.iter().filter(|_| hops < MAX_HOPS) {
                if let Some(holds) = self.any_of(group, path, hops + 1, containers, test)? {
                    all = Some(holds && all != Some(false));
                }
            }
            any = match (any, all) {
                (Some(before), Some(own))
                    if containers == Containers::Every && !path.is_empty() =>
                {
                    Some(before && own)
                }
                _ => any.max(all),
            };
        }
        Ok(any)
    }
}

/// Numbers the schema objects that the root leads to.
struct Compiler<'v> {
    root: &'v Value,
    found: Vec<&'v Value>,
    positions: HashMap<*const Value, usize>,
}

impl<'v> Compiler<'v> {
    fn position(&mut self, schema: &'v Value) -> usize {
        *self.positions.entry(std::ptr::from_ref(schema)).or_insert_with(|| {
            self.found.push(schema);
            self.found.len() - 1
        })
    }

    fn positions(&mut self, schemas: impl IntoIterator<Item = &'v Value>) -> Vec<usize> {
        schemas.into_iter().map(|schema| self.position(schema)).collect()
    }

    fn node(&mut self, schema: &'v Value) -> Node {
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        let members = |key: &str| schema[key].as_object().into_iter().flatten();
        let object = |key: &str| schema.get(key).filter(|it| it.is_object());
        let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        let target =
            pointer.and_then(|it| self.root.pointer(&percent_decode_str(it).decode_utf8_lossy()));
        let mut groups: Vec<_> =
            target.into_iter().chain(list("allOf")).map(|it| vec![self.position(it)]).collect();
        groups.extend(["anyOf", "oneOf"].map(|key| self.positions(list(key))));
        groups.retain(|group| !group.is_empty());
        Node {
            types: allowed_types(schema),
            properties: members("properties")
                .map(|(key, it)| (key.clone(), self.position(it)))
                .collect(),
            pattern_properties: members("patternProperties")
                .map(|(pattern, it)| (Pattern::re2(pattern).ok(), self.position(it)))
                .collect(),
            additional_properties: object("additionalProperties").map(|it| self.position(it)),
            prefix_items: self.positions(list("prefixItems").chain(list("items"))),
            items: object("items").or(object("additionalItems")).map(|it| self.position(it)),
            groups,
            required: list("required").filter_map(|it| Some(it.as_str()?.to_owned())).collect(),
            constraints: Some(constraints(schema))
                .filter(|it| *it != Constraints::default())
                .map(Box::new),
        }
    }
}

fn allowed_types(schema: &Value) -> u8 {
    // Zod 3 writes `{"not": {}}` for the `undefined` in a union. No value fits it.
    if schema["not"].as_object().is_some_and(serde_json::Map::is_empty) {
        return 0;
    }
    let number = JsonType::Integer.bit() | JsonType::Fraction.bit();
    let of_name = |name: &Value| match name.as_str().unwrap_or_default() {
        "null" => JsonType::Null.bit(),
        "boolean" => JsonType::Boolean.bit(),
        "integer" => JsonType::Integer.bit(),
        "number" => number,
        "string" => JsonType::String.bit(),
        "array" => JsonType::Array.bit(),
        "object" => JsonType::Object.bit(),
        _ => u8::MAX,
    };
    let of_value = |value: &Value| JsonType::of(value.to_string().as_bytes()).bit();
    let types = match (&schema["type"], &schema["enum"], schema.get("const")) {
        (Value::Array(names), ..) => names.iter().fold(0, |all, name| all | of_name(name)),
        (Value::Null, Value::Array(values), _) => {
            values.iter().fold(0, |all, it| all | of_value(it))
        }
        (Value::Null, _, Some(value)) => of_value(value),
        (name, ..) => of_name(name),
    };
    if schema["nullable"] == true { types | JsonType::Null.bit() } else { types }
}

fn constraints(schema: &Value) -> Constraints {
    let has = |key: &str| schema.get(key).is_some();
    let text = |key: &str| schema[key].as_str().map(str::to_owned);
    let bound = |key: &str, excludes: fn(f64) -> bool| schema[key].as_f64().is_some_and(excludes);
    Constraints {
        is_enumerated: has("enum") || has("const"),
        excludes_zero: bound("minimum", |it| it > 0.0)
            || bound("exclusiveMinimum", |it| it >= 0.0)
            || bound("maximum", |it| it < 0.0)
            || bound("exclusiveMaximum", |it| it <= 0.0),
        min_length: schema["minLength"].as_u64(),
        max_length: schema["maxLength"].as_u64(),
        pattern: text("pattern"),
        format: text("format"),
        has_unique_items: schema["uniqueItems"] == true,
        restricts_keys: has("patternProperties")
            || has("minProperties")
            || schema["propertyNames"]
                .as_object()
                .is_some_and(|it| it.keys().any(|it| it != "type")),
    }
}
