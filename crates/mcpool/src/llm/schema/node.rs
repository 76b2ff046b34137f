//! A schema reduced to what every provider understands: a tree without references or conditions.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::keywords::{self, Holds, holds, merge, strings};
use super::{Schema, Unfit, tidy};

/// Below this many properties and items, any value is accepted.
const MAX_LEVELS: usize = 16;
/// Bounds the stack where unions and references alternate.
const MAX_STEPS: usize = 96;
/// How much inlining may add: some 16,000 tokens. Past it, references are followed less deeply.
const COPY_BYTES: usize = 64 * 1024;
/// A recursive definition is spelled out this often along one path.
const UNROLL: usize = 2;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub shape: Shape,
    pub nullable: bool,
    /// Annotations and constraints that hold no schema.
    pub keywords: Schema,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Any,
    /// A string, integer, number, boolean or null, perhaps from a list.
    Scalar {
        kind: &'static str,
        values: Vec<Value>,
    },
    Array(Box<Node>),
    Object {
        properties: BTreeMap<String, Property>,
        others: Others,
    },
    /// Two or more branches, none of them a union, nullable, or [`Shape::Any`].
    Union(Vec<Node>),
}

#[derive(Clone, Debug)]
pub(super) struct Property {
    pub node: Node,
    pub required: bool,
}

/// The properties that an object does not name.
#[derive(Clone, Debug)]
pub(super) enum Others {
    Unmentioned,
    Forbidden,
    Allowed(Box<Node>),
}

impl Node {
    /// Reads a tidy schema.
    pub(super) fn read(root: &Schema) -> Result<Self, Unfit> {
        let mut root = root.clone();
        let definitions = root.remove("$defs").unwrap_or_default();
        // Less depth everywhere, rather than full depth for the first properties and none after.
        let attempt = |reach| {
            let mut reader =
                Reader { definitions: &definitions, path: Vec::new(), reach, copied: 0 };
            reader.node(root.clone().into(), Depth::default())
        };
        [16, 8, 5, 3, 2, 1, 0].into_iter().find_map(attempt).ok_or(Unfit::TooLarge)
    }

    pub(super) fn new(shape: Shape) -> Self {
        Self { shape, nullable: false, keywords: Schema::new() }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar { kind: "null", .. })
    }

    pub(super) fn accepts_null(&self) -> bool {
        self.nullable || self.is_null() || matches!(self.shape, Shape::Any)
    }

    fn union(members: Vec<Self>, notes: Schema) -> Self {
        let nullable = members.iter().any(Self::accepts_null);
        let mut branches: Vec<Self> = Vec::new();
        let flat = members.into_iter().flat_map(|member| match member.shape {
            Shape::Union(inner) => inner,
            _ => vec![Self { nullable: false, ..member }],
        });
        for member in flat.filter(|member| !member.is_null()) {
            if !branches.last_mut().is_some_and(|last| last.absorb(&member)) {
                branches.push(member);
            }
        }
        let mut union = match branches.len() {
            _ if branches.iter().any(|b| matches!(b.shape, Shape::Any)) => Self::new(Shape::Any),
            0 => Self::new(Shape::Scalar { kind: "null", values: Vec::new() }),
            1 => Self { nullable, ..branches.remove(0) },
            _ => Self { nullable, ..Self::new(Shape::Union(branches)) },
        };
        union.keywords.extend(notes);
        union
    }

    /// Joins two bare lists of values of one type.
    fn absorb(&mut self, other: &Self) -> bool {
        match (&mut self.shape, &other.shape) {
            (Shape::Scalar { kind, values }, Shape::Scalar { kind: theirs, values: more })
                if kind == theirs
                    && !(values.is_empty() || more.is_empty())
                    && self.keywords == other.keywords =>
            {
                // A repeat is only untidy, so a long list is not searched in full.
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

/// Its methods give `None` when the tree grows too large.
struct Reader<'a> {
    definitions: &'a Value,
    /// The definitions that are being inlined.
    path: Vec<String>,
    /// How long `path` may get.
    reach: usize,
    copied: usize,
}

impl Reader<'_> {
    fn node(&mut self, schema: Value, depth: Depth) -> Option<Node> {
        let schema = match schema {
            _ if depth.steps > MAX_STEPS => return None,
            Value::Object(schema) if depth.levels <= MAX_LEVELS => schema,
            _ => return Some(Node::new(Shape::Any)),
        };
        let entered = self.path.len();
        let schema = self.conjoin(schema)?;
        let node = self.alternatives(schema, Depth { steps: depth.steps + 1, ..depth });
        self.path.truncate(entered);
        node
    }

    fn child(&mut self, schema: Value, depth: Depth) -> Option<Node> {
        self.node(schema, Depth { levels: depth.levels + 1, ..depth })
    }

    fn copy(&mut self, bytes: usize) -> Option<()> {
        self.copied += bytes;
        (self.copied <= COPY_BYTES).then_some(())
    }

    /// Merges `$ref` and `allOf` in.
    fn conjoin(&mut self, schema: Schema) -> Option<Schema> {
        let mut whole = Schema::new();
        let mut parts = vec![Value::Object(schema)];
        while let Some(part) = parts.pop() {
            let Value::Object(mut part) = part else { continue };
            if let Some(Value::Array(more)) = part.remove("allOf") {
                parts.extend(more.into_iter().rev());
            }
            if let Some(reference) = part.remove("$ref")
                && let Some((name, target)) = tidy::resolve(self.definitions, &reference)
            {
                let entered = self.path.iter().filter(|entered| *entered == name).count();
                if entered < UNROLL && self.path.len() < self.reach {
                    self.copy(keywords::weight(target))?;
                    self.path.push(name.to_owned());
                    parts.push(target.clone());
                } else if let Some(kind) = target.get("type") {
                    parts.push(json!({ "type": kind }));
                }
            }
            merge(&mut whole, part);
        }
        Some(whole)
    }

    /// Makes a branch of each alternative: of a union, with its siblings, or of a list of types.
    fn alternatives(&mut self, mut schema: Schema, depth: Depth) -> Option<Node> {
        let union = [schema.remove("anyOf"), schema.remove("oneOf")].into_iter().flatten().next();
        let (mut notes, shared): (Schema, Schema) =
            schema.into_iter().partition(|(keyword, _)| keywords::is_annotation(keyword));
        let only_requires = |branch: &Value| {
            branch.as_object().is_some_and(|only| only.len() == 1 && only.contains_key("required"))
        };
        let mut members = Vec::new();
        match union {
            Some(Value::Array(branches)) if branches.iter().all(only_requires) => {
                keywords::note(&mut notes, Schema::from_iter([("anyOf".into(), branches.into())]));
            }
            Some(Value::Array(branches)) if shared.is_empty() || self.reach > 0 => {
                for branch in branches.into_iter().filter(|branch| *branch != false) {
                    let branch = if shared.is_empty() {
                        branch
                    } else {
                        self.copy(keywords::weight(&shared))?;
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
        Some(Node::union(members, notes))
    }

    fn by_type(&mut self, mut schema: Schema, depth: Depth) -> Option<Vec<Node>> {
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
                matches!(holds(key), Holds::Number | Holds::Count | Holds::Flag | Holds::Text)
            };
            let own = schema.iter().filter(|(keyword, _)| applies(keyword) && is_simple(keyword));
            let keywords = own.map(|(keyword, value)| (keyword.clone(), value.clone())).collect();
            let shape = match kind {
                "object" => self.object(&mut schema, depth)?,
                "array" => Shape::Array(Box::new(self.child(items(&mut schema), depth)?)),
                _ => Shape::Scalar { kind, values: of_type(kind) },
            };
            members.push(Node { shape, nullable: false, keywords });
        }
        if members.is_empty() {
            members.push(Node::new(Shape::Any));
        }
        Some(members)
    }

    fn object(&mut self, schema: &mut Schema, depth: Depth) -> Option<Shape> {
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
            _ if has_unnamed => Others::Allowed(Box::new(Node::new(Shape::Any))),
            None => Others::Unmentioned,
            Some(Value::Bool(false)) => Others::Forbidden,
            Some(others) => Others::Allowed(Box::new(self.child(others, depth)?)),
        };
        Some(Shape::Object { properties, others })
    }
}

/// One schema for every item, also of a tuple.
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
