//! A schema reduced to what every provider understands: a tree without references or conditions.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::keywords::{self, KeywordValue, merge_within, strings, value_of};
use super::{Schema, UnrepairableSchema, Work, normalize};

/// The deepest nesting of properties and items. Deeper than this, any value is accepted.
const MAX_LEVELS: usize = 16;
/// The deepest recursion, which bounds the stack where unions and references alternate.
const MAX_STEPS: usize = 96;
/// The most bytes that inlining may add: some 16,000 tokens. Past that, references are followed
/// less deeply.
const COPY_BYTES: usize = 64 * 1024;
/// How often a recursive definition is inlined along one path.
const MAX_UNROLLS: usize = 2;

/// The schema of one value.
#[derive(Clone, Debug)]
pub(super) struct SchemaNode {
    pub shape: NodeShape,
    pub nullable: bool,
    /// Annotations and constraints that hold no schema.
    pub keywords: Schema,
}

/// The type of a value, with the schemas of its parts.
#[derive(Clone, Debug)]
pub(super) enum NodeShape {
    Any,
    /// A string, integer, number, boolean or null. If `values` is not empty, only those are
    /// allowed.
    Scalar {
        kind: &'static str,
        values: Vec<Value>,
    },
    Array(Box<SchemaNode>),
    Object {
        properties: BTreeMap<String, Property>,
        others: AdditionalProperties,
    },
    /// Two or more branches, none of them a union, nullable, or [`NodeShape::Any`].
    Union(Vec<SchemaNode>),
}

#[derive(Clone, Debug)]
pub(super) struct Property {
    pub node: SchemaNode,
    pub required: bool,
}

/// The properties that an object does not name.
#[derive(Clone, Debug)]
pub(super) enum AdditionalProperties {
    Unmentioned,
    Forbidden,
    Allowed(Box<SchemaNode>),
}

impl SchemaNode {
    /// Builds the tree of a normalized schema.
    pub(super) fn read(root: &Schema, work: &mut Work) -> Result<Self, UnrepairableSchema> {
        let mut root = root.clone();
        let definitions = root.remove("$defs").unwrap_or_default();
        // A tree that is too large is built again with less depth everywhere. Otherwise the first
        // properties would get full depth and the later properties none.
        for max_references in [16, 8, 5, 3, 2, 1, 0] {
            let mut builder = TreeBuilder {
                definitions: &definitions,
                path: Vec::new(),
                max_references,
                copied: 0,
                work,
            };
            if let Some(tree) = builder.node(root.clone().into(), Depth::default()) {
                return Ok(tree);
            }
            // Fails if it was the budget that ended the attempt.
            work.spend(0)?;
        }
        Err(UnrepairableSchema::TooLarge)
    }

    pub(super) fn new(shape: NodeShape) -> Self {
        Self { shape, nullable: false, keywords: Schema::new() }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.shape, NodeShape::Scalar { kind: "null", .. })
    }

    pub(super) fn accepts_null(&self) -> bool {
        self.nullable || self.is_null() || matches!(self.shape, NodeShape::Any)
    }

    /// The simplest node that accepts what any of `members` accepts.
    fn union(members: Vec<Self>, notes: Schema) -> Self {
        let nullable = members.iter().any(Self::accepts_null);
        let mut branches: Vec<Self> = Vec::new();
        let flat = members.into_iter().flat_map(|member| match member.shape {
            NodeShape::Union(inner) => inner,
            _ => vec![Self { nullable: false, ..member }],
        });
        for member in flat.filter(|member| !member.is_null()) {
            if !branches.last_mut().is_some_and(|last| last.merge_values(&member)) {
                branches.push(member);
            }
        }
        let mut union = match branches.len() {
            _ if branches.iter().any(|b| matches!(b.shape, NodeShape::Any)) => {
                Self::new(NodeShape::Any)
            }
            0 => Self::new(NodeShape::Scalar { kind: "null", values: Vec::new() }),
            1 => Self { nullable, ..branches.remove(0) },
            _ => Self { nullable, ..Self::new(NodeShape::Union(branches)) },
        };
        union.keywords.extend(notes);
        union
    }

    /// Adds `other`'s values to this node, if both are lists of values of the same type and with
    /// the same keywords. Returns whether it did.
    fn merge_values(&mut self, other: &Self) -> bool {
        match (&mut self.shape, &other.shape) {
            (
                NodeShape::Scalar { kind, values },
                NodeShape::Scalar { kind: theirs, values: more },
            ) if kind == theirs
                && !(values.is_empty() || more.is_empty())
                && self.keywords == other.keywords =>
            {
                // A repeated value is harmless, so a long list is not searched in full.
                let recent = &values[values.len().saturating_sub(64)..];
                let fresh: Vec<_> = more.iter().filter(|v| !recent.contains(v)).cloned().collect();
                values.extend(fresh);
                true
            }
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Depth {
    levels: usize,
    steps: usize,
}

/// Builds a tree by inlining references. Its methods give `None` when the tree grows too large.
struct TreeBuilder<'a> {
    definitions: &'a Value,
    /// The definitions that are being inlined.
    path: Vec<String>,
    /// How long `path` may get.
    max_references: usize,
    copied: usize,
    work: &'a mut Work,
}

impl TreeBuilder<'_> {
    fn node(&mut self, schema: Value, depth: Depth) -> Option<SchemaNode> {
        let schema = match schema {
            _ if depth.steps > MAX_STEPS => return None,
            Value::Object(schema) if depth.levels <= MAX_LEVELS => schema,
            _ => return Some(SchemaNode::new(NodeShape::Any)),
        };
        let entered = self.path.len();
        let schema = self.inline_all_of(schema)?;
        let node = self.alternatives(schema, Depth { steps: depth.steps + 1, ..depth });
        self.path.truncate(entered);
        node
    }

    fn child(&mut self, schema: Value, depth: Depth) -> Option<SchemaNode> {
        self.node(schema, Depth { levels: depth.levels + 1, ..depth })
    }

    fn copy(&mut self, bytes: usize) -> Option<()> {
        self.work.spend(bytes.min(COPY_BYTES)).ok()?;
        self.copied += bytes;
        (self.copied <= COPY_BYTES).then_some(())
    }

    /// Merges the targets of `$ref` and the parts of `allOf` into the schema.
    fn inline_all_of(&mut self, schema: Schema) -> Option<Schema> {
        let mut whole = Schema::new();
        let mut parts = vec![Value::Object(schema)];
        while let Some(part) = parts.pop() {
            let Value::Object(mut part) = part else { continue };
            if let Some(Value::Array(more)) = part.remove("allOf") {
                parts.extend(more.into_iter().rev());
            }
            if let Some(reference) = part.remove("$ref")
                && let Some((name, target)) = normalize::resolve(self.definitions, &reference)
            {
                let entered = self.path.iter().filter(|entered| *entered == name).count();
                if entered < MAX_UNROLLS && self.path.len() < self.max_references {
                    self.copy(keywords::json_length(target))?;
                    self.path.push(name.to_owned());
                    parts.push(target.clone());
                } else if let Some(kind) = target.get("type") {
                    parts.push(json!({ "type": kind }));
                }
            }
            merge_within(&mut whole, part, self.work).ok()?;
        }
        Some(whole)
    }

    /// Builds a union with a branch for each alternative: each branch of `anyOf` or `oneOf`
    /// together with the sibling keywords, or else each listed type.
    fn alternatives(&mut self, mut schema: Schema, depth: Depth) -> Option<SchemaNode> {
        let union = [schema.remove("anyOf"), schema.remove("oneOf")].into_iter().flatten().next();
        let (mut notes, shared): (Schema, Schema) =
            schema.into_iter().partition(|(keyword, _)| keywords::is_annotation(keyword));
        let only_requires = |branch: &Value| {
            branch.as_object().is_some_and(|only| only.len() == 1 && only.contains_key("required"))
        };
        let mut members = Vec::new();
        match union {
            Some(Value::Array(branches)) if branches.iter().all(only_requires) => {
                keywords::note_dropped(
                    &mut notes,
                    Schema::from_iter([("anyOf".into(), branches.into())]),
                );
            }
            Some(Value::Array(branches)) if shared.is_empty() || self.max_references > 0 => {
                for branch in branches.into_iter().filter(|branch| *branch != false) {
                    let branch = if shared.is_empty() {
                        branch
                    } else {
                        self.copy(keywords::json_length(&shared))?;
                        json!({ "allOf": [branch, shared] })
                    };
                    members.push(self.node(branch, depth)?);
                }
            }
            _ => {}
        }
        if members.is_empty() {
            members = self.by_type(shared, depth)?;
        }
        Some(SchemaNode::union(members, notes))
    }

    /// One node for each type that the schema allows.
    fn by_type(&mut self, mut schema: Schema, depth: Depth) -> Option<Vec<SchemaNode>> {
        let mut types = keywords::types_of(&schema);
        let listed = keywords::listed_values(&schema).unwrap_or_default().to_vec();
        let of_type = |kind: &str| -> Vec<Value> {
            listed.iter().filter(|value| keywords::is_of_type(value, kind)).cloned().collect()
        };
        if types.iter().any(|kind| !of_type(kind).is_empty()) {
            types.retain(|kind| !of_type(kind).is_empty());
        }
        let mut members = Vec::new();
        for kind in types {
            let family = if kind == "integer" { "number" } else { kind };
            let applies = |keyword: &str| match keywords::applies_to(keyword) {
                Some(only) => only == family,
                None => keyword == "format" && matches!(family, "string" | "number"),
            };
            let is_simple = |key: &str| {
                matches!(
                    value_of(key),
                    KeywordValue::Number
                        | KeywordValue::Count
                        | KeywordValue::Flag
                        | KeywordValue::Text
                )
            };
            let own = schema.iter().filter(|(keyword, _)| applies(keyword) && is_simple(keyword));
            let keywords = own.map(|(keyword, value)| (keyword.clone(), value.clone())).collect();
            let shape = match kind {
                "object" => self.object(&mut schema, depth)?,
                "array" => NodeShape::Array(Box::new(self.child(items(&mut schema), depth)?)),
                _ => NodeShape::Scalar { kind, values: of_type(kind) },
            };
            members.push(SchemaNode { shape, nullable: false, keywords });
        }
        if members.is_empty() {
            members.push(SchemaNode::new(NodeShape::Any));
        }
        Some(members)
    }

    fn object(&mut self, schema: &mut Schema, depth: Depth) -> Option<NodeShape> {
        let mut properties = BTreeMap::new();
        if let Some(Value::Object(declared)) = schema.remove("properties") {
            for (name, property) in declared.into_iter().filter(|(_, property)| *property != false)
            {
                let node = self.child(property, depth)?;
                properties.insert(name, Property { node, required: false });
            }
        }
        let mut has_unnamed = schema.contains_key("patternProperties");
        for name in strings(schema.get("required")) {
            match properties.get_mut(name) {
                Some(property) => property.required = true,
                None => has_unnamed |= !schema.contains_key("additionalProperties"),
            }
        }
        let others = match schema.remove("additionalProperties") {
            _ if has_unnamed => {
                AdditionalProperties::Allowed(Box::new(SchemaNode::new(NodeShape::Any)))
            }
            None => AdditionalProperties::Unmentioned,
            Some(Value::Bool(false)) => AdditionalProperties::Forbidden,
            Some(others) => AdditionalProperties::Allowed(Box::new(self.child(others, depth)?)),
        };
        Some(NodeShape::Object { properties, others })
    }
}

/// One schema that accepts every item of an array, even of a tuple.
fn items(schema: &mut Schema) -> Value {
    let rest = schema.remove("items");
    let Some(Value::Array(mut choices)) = schema.remove("prefixItems") else {
        return rest.unwrap_or_default();
    };
    let most = schema.get("maxItems").and_then(Value::as_u64);
    if most.is_none_or(|most| most > choices.len() as u64) {
        choices.push(rest.unwrap_or(json!({})));
    }
    choices.dedup();
    json!({ "anyOf": choices })
}
