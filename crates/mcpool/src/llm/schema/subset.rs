//! Writes a [`Node`] in a provider's subset of JSON Schema, and records how to undo the changes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::keywords::{self, describe};
use super::node::{Node, Others, Property, Shape};
use super::undo::{Absence, Field, Undo};
use super::{Dialect, Repaired, Schema};

const NAME_LENGTH: usize = 64;
/// llama.cpp unrolls a bound into its grammar, and gives up near 2,000 repetitions.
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

/// `None` if strict mode cannot express the schema.
pub(super) fn write(root: Node, dialect: Dialect) -> Option<Repaired> {
    let mut writer = Writer::new(dialect);
    let (schema, undo) = writer.node(&root, 0);
    let Tally { properties, values, value_bytes, name_bytes, inexpressible } = writer.tally;
    let strict = dialect == Dialect::OpenAiStrict;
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

pub(super) fn has_refused_name(schema: &Schema, dialect: Dialect) -> bool {
    let names = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let children = schema.iter().flat_map(|(keyword, value)| keywords::under(keyword, value));
    names.into_iter().any(|(name, _)| accepted_name(name, dialect) != *name)
        || children.filter_map(Value::as_object).any(|child| has_refused_name(child, dialect))
}

fn accepted_name(name: &str, dialect: Dialect) -> String {
    let punctuation = match dialect {
        Dialect::Anthropic => "_.-",
        Dialect::GeminiOpenApi => "_",
        _ => return name.to_owned(),
    };
    let mut name =
        name.replace(|c: char| !c.is_ascii_alphanumeric() && !punctuation.contains(c), "_");
    if name.is_empty()
        || (dialect == Dialect::GeminiOpenApi && name.starts_with(|c: char| c.is_ascii_digit()))
    {
        name.insert(0, '_');
    }
    name.truncate(NAME_LENGTH);
    name
}

struct Writer {
    dialect: Dialect,
    tally: Tally,
}

/// What counts in strict mode.
#[derive(Default)]
struct Tally {
    properties: usize,
    values: usize,
    value_bytes: usize,
    name_bytes: usize,
    inexpressible: bool,
}

impl Writer {
    fn new(dialect: Dialect) -> Self {
        Self { dialect, tally: Tally::default() }
    }

    fn node(&mut self, node: &Node, level: usize) -> (Schema, Undo) {
        if self.dialect == Dialect::GeminiOpenApi && level > 0 && needs_json_text(node) {
            return as_json_text(node);
        }
        let mut dropped = Schema::new();
        let (mut schema, undo) = self.shape(&node.shape, level, &mut dropped);
        let mut notes = Schema::new();
        for (keyword, value) in &node.keywords {
            let place = match self.takes(keyword, value) {
                true if keywords::is_annotation(keyword) => &mut notes,
                true => &mut schema,
                false if keywords::is_annotation(keyword) && keyword != "default" => continue,
                false if value.is_null() => continue,
                false => &mut dropped,
            };
            place.insert(keyword.clone(), value.clone());
        }
        if node.nullable {
            self.allow_null(&mut schema);
        }
        schema.extend(notes);
        keywords::note(&mut schema, dropped);
        (schema, undo)
    }

    fn shape(&mut self, shape: &Shape, level: usize, dropped: &mut Schema) -> (Schema, Undo) {
        let typed = |kind: &str| Schema::from_iter([("type".into(), kind.into())]);
        match shape {
            Shape::Any => {
                self.tally.inexpressible = true;
                (Schema::new(), Undo::Keep)
            }
            Shape::Scalar { kind, values } => {
                let mut schema = typed(kind);
                if !values.is_empty() && *kind != "null" {
                    self.tally.values += values.len();
                    self.tally.value_bytes += keywords::weight(values);
                    let place = if self.takes_values(kind, values) { &mut schema } else { dropped };
                    place.insert("enum".into(), values.as_slice().into());
                }
                (schema, Undo::Scalar(values.clone()))
            }
            Shape::Array(items) => {
                let (items, undo) = self.node(items, level + 1);
                let mut schema = typed("array");
                schema.insert("items".into(), items.into());
                (schema, Undo::Array(Box::new(undo)))
            }
            Shape::Object { properties, others } => {
                let mut schema = typed("object");
                let fields = self.properties(&mut schema, properties, level);
                let others = self.others(&mut schema, others, level, properties.is_empty());
                (schema, Undo::Object { fields, others: Box::new(others) })
            }
            Shape::Union(branches) => {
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
    ) -> BTreeMap<String, Field> {
        let (mut written, mut fields) = (Schema::new(), BTreeMap::new());
        let mut required = BTreeSet::new();
        self.tally.inexpressible |= level >= STRICT_LEVELS;
        for (index, (original, property)) in properties.iter().enumerate() {
            let mut name = accepted_name(original, self.dialect);
            let mut number = index;
            while name != *original
                && (properties.contains_key(&name) || fields.contains_key(&name))
            {
                name.truncate(NAME_LENGTH - 8);
                name = format!("{name}_{number}");
                number += 1;
            }
            self.tally.properties += 1;
            self.tally.name_bytes += name.len();

            let (node, absence) = self.fit_presence(property);
            let (property_schema, undo) =
                self.node(node.as_ref().unwrap_or(&property.node), level + 1);
            if matches!(absence, Absence::Refused | Absence::SentAsNull) {
                required.insert(name.clone());
            }
            written.insert(name.clone(), property_schema.into());
            fields.insert(name, Field { original: original.clone(), absence, undo });
        }
        if !required.is_empty() || matches!(self.dialect, Dialect::Moonshot | Dialect::OpenAiStrict)
        {
            schema.insert("required".into(), json!(required));
        }
        schema.insert("properties".into(), written.into());
        fields
    }

    /// Strict mode has no optional properties, and Moonshot has no nulls and no untyped ones.
    fn fit_presence(&mut self, Property { node, required }: &Property) -> (Option<Node>, Absence) {
        match self.dialect {
            Dialect::OpenAiStrict if !required => {
                // Null can stand for absence only if it has no meaning of its own, such as "clear".
                self.tally.inexpressible |=
                    node.accepts_null() && node.keywords.get("default") != Some(&Value::Null);
                (Some(Node { nullable: !node.is_null(), ..node.clone() }), Absence::SentAsNull)
            }
            Dialect::Moonshot if node.accepts_null() => {
                let typed = matches!(node.shape, Shape::Any) || node.is_null();
                let typed = typed.then(|| Node { shape: every_type(), ..node.clone() });
                (typed, if *required { Absence::MeansNull } else { Absence::Allowed })
            }
            _ => (None, if *required { Absence::Refused } else { Absence::Allowed }),
        }
    }

    fn others(&mut self, schema: &mut Schema, others: &Others, level: usize, bare: bool) -> Undo {
        let is_free_form = bare && level > 0 && matches!(others, Others::Unmentioned);
        let (written, undo) = match (others, self.dialect) {
            (_, Dialect::GeminiOpenApi) => return Undo::Keep,
            (_, Dialect::OpenAiStrict) => {
                self.tally.inexpressible |= is_free_form || matches!(others, Others::Allowed(_));
                (false.into(), Undo::Keep)
            }
            // A grammar allows only what is mentioned.
            (_, Dialect::LlamaCpp) if is_free_form => (true.into(), Undo::Keep),
            (Others::Unmentioned, _) => return Undo::Keep,
            (Others::Forbidden, _) => (false.into(), Undo::Keep),
            (Others::Allowed(node), _) => match self.node(node, level + 1) {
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
            (Dialect::Moonshot, _) => {}
            (Dialect::GeminiOpenApi, _) => drop(schema.insert("nullable".into(), true.into())),
            (_, Some(Value::Array(branches))) => branches.push(null_type),
            _ => *schema = Schema::from_iter([("anyOf".into(), json!([schema, null_type]))]),
        }
    }

    fn takes_values(&self, kind: &str, values: &[Value]) -> bool {
        match self.dialect {
            Dialect::GeminiOpenApi => kind == "string" && !values.contains(&json!("")),
            Dialect::Gemini => kind != "boolean",
            Dialect::Moonshot => {
                let first = values.first().map(keywords::type_of);
                kind != "boolean"
                    && values
                        .iter()
                        .all(|value| *value != "" && Some(keywords::type_of(value)) == first)
            }
            _ => true,
        }
    }

    fn takes(&self, keyword: &str, value: &Value) -> bool {
        use Dialect::*;
        match (keyword, self.dialect) {
            ("description", _) => true,
            ("minItems" | "maxItems" | "minLength" | "maxLength", LlamaCpp) => {
                value.as_u64().is_some_and(|bound| bound <= GRAMMAR_BOUND)
            }
            ("minimum" | "maximum" | "minItems" | "maxItems", _) => true,
            ("format", OpenAiStrict) => STRICT_FORMATS.iter().any(|format| value == format),
            ("format", Gemini | GeminiOpenApi) => value == "date-time",
            ("pattern", OpenAiStrict | GeminiOpenApi | Moonshot) => true,
            ("minLength" | "maxLength", GeminiOpenApi | Moonshot) => true,
            ("exclusiveMinimum" | "exclusiveMaximum", OpenAiStrict | LlamaCpp) => true,
            ("multipleOf", OpenAiStrict) => true,
            ("default", GeminiOpenApi | Moonshot | LlamaCpp) => !value.is_null(),
            (_, OpenAiStrict | Gemini | GeminiOpenApi | Moonshot | LlamaCpp) => false,
            (_, OpenAi | Anthropic | Xai | Fireworks) => true,
        }
    }
}

fn every_type() -> Shape {
    let scalars =
        ["string", "number", "boolean"].map(|kind| Shape::Scalar { kind, values: vec![] });
    let object = Shape::Object { properties: BTreeMap::new(), others: Others::Unmentioned };
    let array = Shape::Array(Box::new(Node::new(Shape::Any)));
    Shape::Union(scalars.into_iter().chain([object, array]).map(Node::new).collect())
}

/// Gemini's OpenAPI subset wants one type on every node and properties on every object.
fn needs_json_text(node: &Node) -> bool {
    match &node.shape {
        Shape::Any | Shape::Union(_) => true,
        Shape::Object { properties, others } => {
            properties.is_empty() || matches!(others, Others::Allowed(_))
        }
        Shape::Scalar { .. } | Shape::Array(_) => node.is_null(),
    }
}

fn as_json_text(node: &Node) -> (Schema, Undo) {
    let (mut quoted, _) = Writer::new(Dialect::OpenAi).node(node, 1);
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
