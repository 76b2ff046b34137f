//! Writes a [`SchemaNode`] in a provider's subset of JSON Schema, and records how to undo the
//! changes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::keywords::{self, describe};
use super::tree::{AdditionalProperties, NodeShape, Property, SchemaNode};
use super::undo::{Absence, Undo, UndoField};
use super::{Repaired, Schema, SchemaDialect};

const NAME_LENGTH: usize = 64;
/// The largest length bound that llama.cpp is sent. It unrolls a bound into its grammar, and gives
/// up near 2,000 repetitions.
const GRAMMAR_BOUND: u64 = 1000;
/// How much of a schema is quoted to describe a value that travels as JSON text.
const QUOTE_BYTES: usize = 4000;

/// The limits of OpenAI's strict mode. It allows 120,000 characters of names and values, but only
/// 15,000 in one long enum, so the lower figure is applied to all values together.
const STRICT_LEVELS: usize = 10;
const STRICT_PROPERTIES: usize = 5000;
const STRICT_VALUES: usize = 1000;
const STRICT_VALUE_BYTES: usize = 15_000;
const STRICT_NAME_BYTES: usize = 105_000;
const STRICT_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// Writes the tree as a schema in `dialect`. `None` if strict mode cannot express the schema.
pub(super) fn write(root: SchemaNode, dialect: SchemaDialect) -> Option<Repaired> {
    let mut writer = SubsetWriter::new(dialect);
    let (schema, undo) = writer.node(&root, 0);
    let StrictModeUsage { properties, values, value_bytes, name_bytes, inexpressible } =
        writer.usage;
    let strict = dialect == SchemaDialect::OpenAiStrict;
    let exceeds = properties > STRICT_PROPERTIES
        || values > STRICT_VALUES
        || value_bytes > STRICT_VALUE_BYTES
        || name_bytes > STRICT_NAME_BYTES;
    let undo = undo.changes_anything().then_some(undo);
    (!(strict && (inexpressible || exceeds))).then(|| Repaired {
        schema: schema.into(),
        strict,
        undo,
    })
}

/// Whether the dialect refuses the name of a property, at any depth.
pub(super) fn has_refused_name(schema: &Schema, dialect: SchemaDialect) -> bool {
    let names = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let children = schema.iter().flat_map(|(keyword, value)| keywords::subschemas(keyword, value));
    names.into_iter().any(|(name, _)| accepted_name(name, dialect) != *name)
        || children.filter_map(Value::as_object).any(|child| has_refused_name(child, dialect))
}

/// The nearest property name that the dialect accepts.
fn accepted_name(name: &str, dialect: SchemaDialect) -> String {
    let punctuation = match dialect {
        SchemaDialect::Anthropic => "_.-",
        SchemaDialect::GeminiOpenApi => "_",
        _ => return name.to_owned(),
    };
    let mut name =
        name.replace(|c: char| !c.is_ascii_alphanumeric() && !punctuation.contains(c), "_");
    if name.is_empty()
        || (dialect == SchemaDialect::GeminiOpenApi
            && name.starts_with(|c: char| c.is_ascii_digit()))
    {
        name.insert(0, '_');
    }
    name.truncate(NAME_LENGTH);
    name
}

struct SubsetWriter {
    dialect: SchemaDialect,
    usage: StrictModeUsage,
}

/// How much of each of strict mode's limits the schema uses.
#[derive(Default)]
struct StrictModeUsage {
    properties: usize,
    values: usize,
    value_bytes: usize,
    name_bytes: usize,
    inexpressible: bool,
}

impl SubsetWriter {
    fn new(dialect: SchemaDialect) -> Self {
        Self { dialect, usage: StrictModeUsage::default() }
    }

    fn node(&mut self, node: &SchemaNode, level: usize) -> (Schema, Undo) {
        if self.dialect == SchemaDialect::GeminiOpenApi && level > 0 && needs_json_text(node) {
            return as_json_text(node);
        }
        let mut dropped = Schema::new();
        let (mut schema, undo) = self.shape(&node.shape, level, &mut dropped);
        let mut notes = Schema::new();
        for (keyword, value) in &node.keywords {
            let target = match self.takes(keyword, value) {
                true if keywords::is_annotation(keyword) => &mut notes,
                true => &mut schema,
                false if keywords::is_annotation(keyword) && keyword != "default" => continue,
                false if value.is_null() => continue,
                false => &mut dropped,
            };
            target.insert(keyword.clone(), value.clone());
        }
        if node.nullable {
            self.allow_null(&mut schema);
        }
        schema.extend(notes);
        keywords::note_dropped(&mut schema, dropped);
        (schema, undo)
    }

    fn shape(&mut self, shape: &NodeShape, level: usize, dropped: &mut Schema) -> (Schema, Undo) {
        let typed = |kind: &str| Schema::from_iter([("type".into(), kind.into())]);
        match shape {
            NodeShape::Any => {
                self.usage.inexpressible = true;
                (Schema::new(), Undo::Keep)
            }
            NodeShape::Scalar { kind, values } => {
                let mut schema = typed(kind);
                if !values.is_empty() && *kind != "null" {
                    self.usage.values += values.len();
                    self.usage.value_bytes += keywords::json_length(values);
                    let target =
                        if self.takes_values(kind, values) { &mut schema } else { dropped };
                    target.insert("enum".into(), values.as_slice().into());
                }
                (schema, Undo::Scalar(values.clone()))
            }
            NodeShape::Array(items) => {
                let (items, undo) = self.node(items, level + 1);
                let mut schema = typed("array");
                schema.insert("items".into(), items.into());
                (schema, Undo::Array(Box::new(undo)))
            }
            NodeShape::Object { properties, others } => {
                let mut schema = typed("object");
                let fields = self.properties(&mut schema, properties, level);
                let others =
                    self.additional_properties(&mut schema, others, level, properties.is_empty());
                (schema, Undo::Object { fields, others: Box::new(others) })
            }
            NodeShape::Union(branches) => {
                let (schemas, undos): (Vec<Schema>, _) =
                    branches.iter().map(|branch| self.node(branch, level)).unzip();
                (Schema::from_iter([("anyOf".into(), json!(schemas))]), Undo::Union(undos))
            }
        }
    }

    fn properties(
        &mut self,
        schema: &mut Schema,
        properties: &BTreeMap<String, Property>,
        level: usize,
    ) -> BTreeMap<String, UndoField> {
        let (mut written, mut fields) = (Schema::new(), BTreeMap::new());
        let (mut required, mut number) = (BTreeSet::new(), 0);
        self.usage.inexpressible |= level >= STRICT_LEVELS;
        for (index, (original, property)) in properties.iter().enumerate() {
            let mut name = accepted_name(original, self.dialect);
            // Never go back, or each of many colliding names would try the same numbers.
            number = number.max(index);
            while name != *original
                && (properties.contains_key(&name) || fields.contains_key(&name))
            {
                name.truncate(NAME_LENGTH - 8);
                name = format!("{name}_{number}");
                number += 1;
            }
            self.usage.properties += 1;
            self.usage.name_bytes += name.len();

            let (node, absence) = self.adapt_presence(property);
            let (property_schema, undo) =
                self.node(node.as_ref().unwrap_or(&property.node), level + 1);
            if matches!(absence, Absence::Refused | Absence::SentAsNull) {
                required.insert(name.clone());
            }
            written.insert(name.clone(), property_schema.into());
            fields.insert(name, UndoField { original: original.clone(), absence, undo });
        }
        if !required.is_empty()
            || matches!(self.dialect, SchemaDialect::Moonshot | SchemaDialect::OpenAiStrict)
        {
            schema.insert("required".into(), json!(required));
        }
        schema.insert("properties".into(), written.into());
        fields
    }

    /// Adapts an optional or nullable property, and says what its absence then means. Strict mode
    /// has no optional properties, and Moonshot has neither nulls nor untyped properties.
    fn adapt_presence(
        &mut self,
        Property { node, required }: &Property,
    ) -> (Option<SchemaNode>, Absence) {
        match self.dialect {
            SchemaDialect::OpenAiStrict if !required => {
                // Null can stand for absence only if it has no meaning of its own, such as "clear".
                self.usage.inexpressible |=
                    node.accepts_null() && node.keywords.get("default") != Some(&Value::Null);
                (
                    Some(SchemaNode { nullable: !node.is_null(), ..node.clone() }),
                    Absence::SentAsNull,
                )
            }
            SchemaDialect::Moonshot if node.accepts_null() => {
                let typed = matches!(node.shape, NodeShape::Any) || node.is_null();
                let typed = typed.then(|| SchemaNode { shape: every_type(), ..node.clone() });
                (typed, if *required { Absence::MeansNull } else { Absence::Allowed })
            }
            _ => (None, if *required { Absence::Refused } else { Absence::Allowed }),
        }
    }

    /// Writes `additionalProperties`. `is_bare` is whether the object names no property.
    fn additional_properties(
        &mut self,
        schema: &mut Schema,
        others: &AdditionalProperties,
        level: usize,
        is_bare: bool,
    ) -> Undo {
        let is_free_form =
            is_bare && level > 0 && matches!(others, AdditionalProperties::Unmentioned);
        let (written, undo) = match (others, self.dialect) {
            (_, SchemaDialect::GeminiOpenApi) => return Undo::Keep,
            (_, SchemaDialect::OpenAiStrict) => {
                self.usage.inexpressible |=
                    is_free_form || matches!(others, AdditionalProperties::Allowed(_));
                (false.into(), Undo::Keep)
            }
            // llama.cpp's grammar allows only the properties that the schema mentions.
            (_, SchemaDialect::LlamaCpp) if is_free_form => (true.into(), Undo::Keep),
            (AdditionalProperties::Unmentioned, _) => return Undo::Keep,
            (AdditionalProperties::Forbidden, _) => (false.into(), Undo::Keep),
            (AdditionalProperties::Allowed(node), _) => match self.node(node, level + 1) {
                (any, undo) if any.is_empty() => (true.into(), undo),
                (others, undo) => (others.into(), undo),
            },
        };
        schema.insert("additionalProperties".into(), written);
        undo
    }

    fn allow_null(&self, schema: &mut Schema) {
        let null_type = json!({ "type": "null" });
        match (self.dialect, schema.get_mut("anyOf")) {
            (SchemaDialect::Moonshot, _) => {}
            (SchemaDialect::GeminiOpenApi, _) => {
                drop(schema.insert("nullable".into(), true.into()))
            }
            (_, Some(Value::Array(branches))) => branches.push(null_type),
            _ => *schema = Schema::from_iter([("anyOf".into(), json!([schema, null_type]))]),
        }
    }

    /// Whether the dialect accepts these values in an `enum`.
    fn takes_values(&self, kind: &str, values: &[Value]) -> bool {
        match self.dialect {
            SchemaDialect::GeminiOpenApi => kind == "string" && !values.contains(&json!("")),
            SchemaDialect::Gemini => kind != "boolean",
            SchemaDialect::Moonshot => {
                let first = values.first().map(keywords::type_of);
                kind != "boolean"
                    && values
                        .iter()
                        .all(|value| *value != "" && Some(keywords::type_of(value)) == first)
            }
            _ => true,
        }
    }

    /// Whether the dialect accepts a keyword with this value.
    fn takes(&self, keyword: &str, value: &Value) -> bool {
        use SchemaDialect::*;
        match (keyword, self.dialect) {
            ("description", _) => true,
            ("minItems" | "maxItems" | "minLength" | "maxLength", LlamaCpp) => {
                value.as_u64().is_some_and(|bound| bound <= GRAMMAR_BOUND)
            }
            ("minimum" | "maximum" | "minItems" | "maxItems", _) => true,
            ("format", OpenAiStrict) => STRICT_FORMATS.iter().any(|format| value == format),
            ("format", Gemini | GeminiOpenApi) => value == "date-time",
            ("pattern", OpenAiStrict | GeminiOpenApi | Moonshot) => {
                value.as_str().is_some_and(|pattern| super::patterns::takes(self.dialect, pattern))
            }
            ("minLength" | "maxLength", GeminiOpenApi | Moonshot) => true,
            ("exclusiveMinimum" | "exclusiveMaximum", OpenAiStrict | LlamaCpp) => true,
            ("multipleOf", OpenAiStrict) => true,
            ("default", GeminiOpenApi | Moonshot | LlamaCpp) => !value.is_null(),
            (_, OpenAiStrict | Gemini | GeminiOpenApi | Moonshot | LlamaCpp) => false,
            (_, OpenAi | Anthropic | Xai | Fireworks) => true,
        }
    }
}

/// A union of all types but null, for a dialect that has no untyped schema.
fn every_type() -> NodeShape {
    let scalars =
        ["string", "number", "boolean"].map(|kind| NodeShape::Scalar { kind, values: vec![] });
    let object = NodeShape::Object {
        properties: BTreeMap::new(),
        others: AdditionalProperties::Unmentioned,
    };
    let array = NodeShape::Array(Box::new(SchemaNode::new(NodeShape::Any)));
    NodeShape::Union(scalars.into_iter().chain([object, array]).map(SchemaNode::new).collect())
}

/// Whether Gemini's OpenAPI subset cannot express the node. It wants one type on every node, and
/// properties on every object.
fn needs_json_text(node: &SchemaNode) -> bool {
    match &node.shape {
        NodeShape::Any | NodeShape::Union(_) => true,
        NodeShape::Object { properties, others } => {
            properties.is_empty() || matches!(others, AdditionalProperties::Allowed(_))
        }
        NodeShape::Scalar { .. } | NodeShape::Array(_) => node.is_null(),
    }
}

/// Writes a node as a string that holds the value as JSON, with the real schema in its description.
fn as_json_text(node: &SchemaNode) -> (Schema, Undo) {
    let (mut quoted, _) = SubsetWriter::new(SchemaDialect::OpenAi).node(node, 1);
    let mut schema = Schema::from_iter(quoted.remove_entry("description"));
    schema.insert("type".into(), "string".into());
    let quoted = Value::from(quoted).to_string();
    if (3..=QUOTE_BYTES).contains(&quoted.len()) {
        describe(&mut schema, &format!("Write it as JSON text, to this schema: {quoted}"));
    } else {
        describe(&mut schema, "Write it as JSON text.");
    }
    (schema, Undo::JsonText)
}
