//! Turns a document's schemas into JSON Schema that stands alone.
//!
//! References are written out in place, which every model API takes. Only a schema that contains
//! itself goes under `$defs`.

use serde_json::{Map, Value, json};

use crate::document::{Document, elements, members, weight};

/// The most bytes that one tool's schemas take. Past it they are written again with fewer levels.
const MAX_BYTES: usize = 192 * 1024;
/// The numbers of levels that are tried in turn.
const LEVELS: [usize; 7] = [24, 12, 8, 6, 4, 2, 1];

/// The keywords that mean the same in JSON Schema and hold no schema. The others, such as `xml`,
/// `discriminator` and every `x-` key, are left out.
const COPIED: &str = "const contentEncoding contentMediaType default deprecated description enum \
    exclusiveMaximum exclusiveMinimum format maxItems maxLength maxProperties maximum minItems \
    minLength minProperties minimum multipleOf pattern required title type uniqueItems";

/// The schemas of one tool, and the `$defs` that they refer to.
pub(crate) fn convert(document: &Document, schemas: &[&Value]) -> (Vec<Value>, Map<String, Value>) {
    for levels in LEVELS {
        let limit = document.work() + MAX_BYTES;
        let mut converter = Converter { document, limit, path: Vec::new(), cyclic: Vec::new() };
        let converted = schemas.iter().map(|schema| converter.convert(schema, levels)).collect();
        let mut definitions = Map::new();
        while let Some(&reference) = converter.cyclic.get(definitions.len()) {
            let name = definition_name(reference, definitions.len());
            let target = document.target(reference).unwrap_or(&Value::Null);
            definitions.insert(name, converter.convert(target, levels));
        }
        if document.work() <= limit {
            return (converted, definitions);
        }
    }
    (vec![json!({}); schemas.len()], Map::new())
}

/// One attempt to write a tool's schemas.
struct Converter<'a> {
    document: &'a Document<'a>,
    /// The document's work at which the attempt has failed.
    limit: usize,
    /// The references that are being written out.
    path: Vec<&'a str>,
    /// The references that were met within themselves.
    cyclic: Vec<&'a str>,
}

impl<'a> Converter<'a> {
    fn convert(&mut self, schema: &'a Value, levels: usize) -> Value {
        self.document.charge(16);
        if self.document.work() > self.limit || !schema.is_object() {
            return if schema == false { json!(false) } else { json!({}) };
        }
        let mut converted = match schema["$ref"].as_str() {
            Some(reference) => self.follow(reference, levels),
            None => Map::new(),
        };
        for (keyword, value) in members(schema) {
            self.document.charge(keyword.len());
            if let Some(value) = self.keyword(keyword, value, levels) {
                // Where a branch was cut short, a value may fit several.
                let is_free = keyword == "oneOf" && schema.get("anyOf").is_none();
                converted.insert(if is_free { "anyOf" } else { keyword }.to_owned(), value);
            }
        }
        if let Some(Value::Array(required)) = converted.get_mut("required") {
            let field = |name: &Value| &schema["properties"][name.as_str().unwrap_or_default()];
            required.retain(|name| name.is_string() && !self.is_read_only(field(name)));
        }
        modernize(schema, converted)
    }

    fn keyword(&mut self, keyword: &str, value: &'a Value, levels: usize) -> Option<Value> {
        match (keyword, levels.checked_sub(1)) {
            ("properties" | "patternProperties", Some(levels)) => {
                let mut fields = Map::new();
                for (name, field) in members(value) {
                    self.document.charge(name.len());
                    if !self.is_read_only(field) {
                        fields.insert(name.clone(), self.convert(field, levels));
                    }
                }
                Some(fields.into())
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Some(levels)) => {
                let branches = value.as_array().filter(|branches| !branches.is_empty())?;
                Some(branches.iter().map(|branch| self.convert(branch, levels)).collect())
            }
            ("additionalProperties", Some(_)) if value.is_boolean() => Some(value.clone()),
            ("items" | "additionalProperties", Some(levels)) => Some(self.convert(value, levels)),
            ("required", _) if !value.is_array() => None,
            _ if COPIED.split(' ').any(|copied| copied == keyword) => {
                self.document.charge(weight(value));
                Some(value.clone())
            }
            _ => None,
        }
    }

    fn follow(&mut self, reference: &'a str, levels: usize) -> Map<String, Value> {
        if self.path.contains(&reference) && !self.cyclic.contains(&reference) {
            self.cyclic.push(reference);
        }
        if let Some(number) = self.cyclic.iter().position(|known| *known == reference) {
            let own = format!("#/$defs/{}", definition_name(reference, number));
            return Map::from_iter([("$ref".to_owned(), own.into())]);
        }
        // A chain of references that leads nowhere allows any value.
        let target = self.document.target(reference).filter(|it| self.document.resolve(it).is_ok());
        let Some(target) = target.filter(|_| self.path.len() < 2 * LEVELS[0]) else {
            return Map::new();
        };
        self.path.push(reference);
        let converted = self.convert(target, levels);
        self.path.pop();
        if let Value::Object(converted) = converted { converted } else { Map::new() }
    }

    /// Whether only responses have this field.
    fn is_read_only(&self, field: &'a Value) -> bool {
        field["readOnly"] == true
            || self.document.resolve(field).is_ok_and(|it| it["readOnly"] == true)
    }
}

fn definition_name(reference: &str, number: usize) -> String {
    let last = reference.rsplit('/').next().unwrap_or_default();
    let name: String = last.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    format!("{name}_{number}")
}

/// Rewrites what OpenAPI 3.0 spells in its own way.
fn modernize(original: &Value, mut schema: Map<String, Value>) -> Value {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema.get(flag).is_some_and(Value::is_boolean)
            && schema.remove(flag) == Some(true.into())
            && let Some(bound) = schema.remove(bound)
        {
            schema.insert(flag.to_owned(), bound);
        }
    }
    let mut schema = Value::from(schema);
    if original["nullable"] == true {
        if schema["type"].is_string() {
            schema["type"] = json!([schema["type"], "null"]);
        }
        for (keyword, null) in [("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
            if !elements(&schema[keyword]).contains(&null)
                && let Some(Value::Array(choices)) = schema.get_mut(keyword)
            {
                choices.push(null);
            }
        }
        if schema.get("allOf").is_some() {
            return json!({"anyOf": [schema, {"type": "null"}]});
        }
    }
    schema
}
