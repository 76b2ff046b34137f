//! Makes any schema well-formed JSON Schema 2020-12, with every `$ref` pointing into the root's
//! `$defs`. Forms of older drafts and of OpenAPI are translated; invalid keywords are dropped.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::keywords::{self, COMBINATORS, DEFINITIONS, KeywordValue, TYPES, strings, value_of};
use super::{Schema, UnrepairableSchema, Work};
use crate::base::text::visible;

/// The deepest nesting of a schema. Real schemas stay under 15 levels; this keeps every pass well
/// within a thread's stack.
pub(super) const MAX_DEPTH: usize = 48;
/// The most subschemas in a schema: four times what OpenAI's strict mode allows.
pub(super) const MAX_NODES: usize = 20_000;

/// The most levels that a validator may descend while it compiles a schema, were all definitions
/// to form one chain. Each level takes several frames of its stack.
const MAX_CHAINED_DEPTH: usize = 256;
/// The most patterns that a validator compiles. Each may take a mebibyte.
const MAX_PATTERNS: usize = 128;

/// A well-formed schema.
pub(super) struct Normalized {
    pub schema: Schema,
    /// Whether the schema accepts exactly what the original does, and validating a value against it
    /// takes bounded work.
    #[cfg_attr(not(feature = "validate"), expect(dead_code))]
    pub can_validate: bool,
}

#[cfg(any(test, feature = "validate"))]
pub(super) fn normalize(original: &Value) -> Result<Normalized, UnrepairableSchema> {
    normalize_within(original, &mut Work::for_schema(keywords::json_length(original))?)
}

pub(super) fn normalize_within(
    original: &Value,
    work: &mut Work,
) -> Result<Normalized, UnrepairableSchema> {
    let mut pass = Normalizer {
        original,
        names: HashMap::default(),
        taken: HashSet::default(),
        pending: Vec::new(),
        nodes: 0,
        deepest: 0,
        patterns: 0,
        exact: true,
    };
    let mut schema = match (original, pass.schema(original, 0)?) {
        (Value::Null | Value::Object(_) | Value::String(_), Value::Object(schema)) => schema,
        (Value::Bool(true), _) => Schema::new(),
        _ => return Err(UnrepairableSchema::NotAnObject),
    };
    let mut definitions = Schema::new();
    let mut chained_depth = std::mem::take(&mut pass.deepest);
    while let Some((name, target)) = pass.pending.pop() {
        // Targets may overlap, so together they can be far longer than the schema.
        work.spend(keywords::json_length(target))?;
        definitions.insert(name, pass.schema(target, 1)?);
        chained_depth += std::mem::take(&mut pass.deepest);
    }
    let mut costs = CostCounter { definitions: &definitions, known: BTreeMap::new() };
    let mut cheap = chained_depth <= MAX_CHAINED_DEPTH && pass.patterns <= MAX_PATTERNS;
    for definition in definitions.values() {
        cheap &= costs.of(definition, 0)? <= MAX_NODES;
    }
    if !definitions.is_empty() {
        schema.insert("$defs".into(), definitions.into());
    }
    Ok(Normalized { schema, can_validate: pass.exact && cheap })
}

/// The state of normalizing one schema.
struct Normalizer<'a> {
    original: &'a Value,
    /// The definition's name for each pointer.
    names: HashMap<String, String>,
    taken: HashSet<String>,
    /// The targets of references that are not normalized yet, each with its definition's name.
    pending: Vec<(String, &'a Value)>,
    nodes: usize,
    /// The deepest level reached in the current definition.
    deepest: usize,
    patterns: usize,
    /// False once a constraint has been dropped.
    exact: bool,
}

impl Normalizer<'_> {
    fn schema(&mut self, value: &Value, depth: usize) -> Result<Value, UnrepairableSchema> {
        self.nodes += 1;
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return Err(UnrepairableSchema::TooDeep);
        } else if self.nodes > MAX_NODES {
            return Err(UnrepairableSchema::TooLarge);
        }
        let source = match value {
            Value::Object(source) => source,
            Value::Bool(_) => return Ok(value.clone()),
            Value::String(name) => return self.schema(&json!({ "type": name }), depth),
            _ => {
                self.exact = false;
                return Ok(json!({}));
            }
        };
        let by_name = source.get("patternProperties").and_then(Value::as_object);
        self.patterns +=
            usize::from(source.contains_key("pattern")) + by_name.map_or(0, Schema::len);
        let mut schema = Schema::new();
        for (keyword, value) in source {
            if let Some((keyword, value)) = modernise(source, keyword, value) {
                match self.member(keyword, value, depth + 1)? {
                    Some(value) => drop(schema.insert(keyword.to_owned(), value)),
                    None => self.exact &= keywords::is_annotation(keyword),
                }
            }
        }
        require_flagged_properties(source, &mut schema);
        if source.get("nullable") == Some(&Value::Bool(true)) {
            allow_null(&mut schema);
        }
        Ok(schema.into())
    }

    /// Normalizes one keyword's value. `None` for a value that the keyword cannot have.
    fn member(
        &mut self,
        keyword: &str,
        value: &Value,
        depth: usize,
    ) -> Result<Option<Value>, UnrepairableSchema> {
        let kept = |fits: bool| fits.then(|| value.clone());
        Ok(match (keyword, value_of(keyword), value) {
            ("$ref", ..) => value.as_str().and_then(|reference| self.reference(reference)),
            ("$dynamicRef" | "$recursiveRef" | "dependencies", ..) => None,
            ("type", ..) => type_names(value),
            ("required", _, Value::Array(_)) => Some(distinct_names(value)),
            ("dependentRequired", _, Value::Object(lists)) => {
                Some(lists.iter().map(|(name, list)| (name, distinct_names(list))).collect())
            }
            ("required" | "dependentRequired", ..) => None,
            ("multipleOf", ..) => kept(value.as_f64().is_some_and(|number| number > 0.0)),
            ("title" | "description", _, Value::String(text)) => Some(visible(text).into()),
            (_, KeywordValue::Schema, _) => Some(self.schema(value, depth)?),
            (_, KeywordValue::Schemas, Value::Array(list)) if !list.is_empty() => {
                Some(list.iter().map(|item| self.schema(item, depth)).collect::<Result<_, _>>()?)
            }
            (_, KeywordValue::NamedSchemas, Value::Object(map)) => {
                let named = map.iter().map(|(name, item)| Ok((name, self.schema(item, depth)?)));
                Some(named.collect::<Result<_, _>>()?)
            }
            (_, KeywordValue::Schemas | KeywordValue::NamedSchemas, _) => None,
            (_, KeywordValue::Number, _) => kept(value.is_number()),
            (_, KeywordValue::Count, _) => kept(value.is_u64()),
            (_, KeywordValue::Flag, _) => kept(value.is_boolean()),
            (_, KeywordValue::Text, _) => kept(value.is_string()),
            (_, KeywordValue::List, _) => {
                kept(value.as_array().is_some_and(|list| !list.is_empty()))
            }
            (_, KeywordValue::Anything, _) => kept(true),
        })
    }

    /// Rewrites a `$ref` to point into `$defs`. Only pointers into the schema itself are followed:
    /// nothing is ever fetched.
    fn reference(&mut self, reference: &str) -> Option<Value> {
        let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
        if !self.names.contains_key(&*pointer) {
            let target = self.original.pointer(&pointer)?;
            let last = pointer.rsplit('/').next().filter(|last| !last.is_empty());
            let safe = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
            let mut name = last.unwrap_or("root").replace(|c| !safe(c), "_");
            while !self.taken.insert(name.clone()) {
                name = format!("{name}_{}", self.taken.len());
            }
            self.pending.push((name.clone(), target));
            self.names.insert(pointer.to_string(), name);
        }
        Some(format!("{DEFINITIONS}{}", self.names.get(&*pointer)?).into())
    }
}

/// The keyword and value as 2020-12 has them, or `None` if the keyword is handled elsewhere or has
/// no effect.
fn modernise<'a>(
    source: &'a Schema,
    keyword: &'a str,
    value: &'a Value,
) -> Option<(&'a str, &'a Value)> {
    let is_set = |flag: &str| source.get(flag) == Some(&Value::Bool(true));
    let is_tuple = source.get("items").is_some_and(Value::is_array);
    let keyword = match (keyword, value) {
        ("items", _) if is_tuple => "prefixItems",
        ("additionalItems", _) if is_tuple => "items",
        ("minimum", _) if is_set("exclusiveMinimum") => "exclusiveMinimum",
        ("maximum", _) if is_set("exclusiveMaximum") => "exclusiveMaximum",
        ("required" | "exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_))
        | ("$defs" | "definitions" | "nullable" | "additionalItems" | "$schema" | "$id", _)
        | ("$anchor" | "$dynamicAnchor" | "$recursiveAnchor" | "$vocabulary", _) => return None,
        ("const" | "default", _) => keyword,
        (_, Value::Null) => return None,
        _ => keyword,
    };
    Some((keyword, value))
}

/// The value of `type`, with names such as `str` and `dict` corrected. `None` if a name is unknown.
fn type_names(value: &Value) -> Option<Value> {
    let mut names = Vec::new();
    for name in strings(Some(value)) {
        let name = match name.to_ascii_lowercase().as_str() {
            "str" => "string",
            "int" => "integer",
            "float" | "double" => "number",
            "bool" => "boolean",
            "list" => "array",
            "dict" => "object",
            other => TYPES.into_iter().find(|known| *known == other)?,
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    (!names.is_empty()).then(|| keywords::one_or_list(&names))
}

fn distinct_names(list: &Value) -> Value {
    let mut seen = HashSet::default();
    strings(Some(list)).into_iter().filter(|name| seen.insert(*name)).collect()
}

/// Moves draft 3's `required: true` from each property to the object's `required` list.
fn require_flagged_properties(source: &Schema, schema: &mut Schema) {
    let properties = source.get("properties").and_then(Value::as_object).into_iter().flatten();
    let flagged = properties.filter(|(_, property)| property["required"] == true);
    let flagged: Vec<&String> = flagged.map(|(name, _)| name).collect();
    if !flagged.is_empty() {
        keywords::merge(schema, Schema::from_iter([("required".into(), json!(flagged))]));
    }
}

/// Translates OpenAPI's `nullable: true`.
fn allow_null(schema: &mut Schema) {
    if ["$ref", "const"].iter().chain(&COMBINATORS).any(|keyword| schema.contains_key(*keyword)) {
        let (notes, rest): (Schema, Schema) =
            std::mem::take(schema).into_iter().partition(|(key, _)| keywords::is_annotation(key));
        *schema = notes;
        schema.insert("anyOf".into(), json!([rest, { "type": "null" }]));
        return;
    }
    let mut types = strings(schema.get("type"));
    if !types.is_empty() && !types.contains(&"null") {
        types.push("null");
        let types = json!(types);
        schema.insert("type".into(), types);
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum")
        && !values.contains(&Value::Null)
    {
        values.push(Value::Null);
    }
}

/// Counts the schemas that apply to one value, which references can make exponential or endless.
struct CostCounter<'a> {
    definitions: &'a Schema,
    /// The cost of each definition. It is `None` while that definition is being counted, which
    /// reveals a cycle.
    known: BTreeMap<&'a str, Option<usize>>,
}

impl<'a> CostCounter<'a> {
    fn of(&mut self, schema: &'a Value, depth: usize) -> Result<usize, UnrepairableSchema> {
        if depth > 2 * MAX_DEPTH {
            return Err(UnrepairableSchema::TooDeep);
        }
        let mut cost: usize = 1;
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            if COMBINATORS.contains(&keyword.as_str())
                || ["not", "if", "then", "else", "dependentSchemas"].contains(&keyword.as_str())
            {
                for part in keywords::subschemas(keyword, value) {
                    cost = cost.saturating_add(self.of(part, depth + 1)?);
                }
            }
        }
        if let Some(name) = schema["$ref"].as_str().and_then(|to| to.strip_prefix(DEFINITIONS))
            && let Some(target) = self.definitions.get(name)
        {
            if !self.known.contains_key(name) {
                self.known.insert(name, None);
                let counted = self.of(target, depth + 1)?;
                self.known.insert(name, Some(counted));
            }
            cost = cost.saturating_add(self.known[name].ok_or(UnrepairableSchema::Circular)?);
        }
        Ok(cost)
    }
}

/// The name and the schema of the definition that a normalized `$ref` points to.
pub(super) fn resolve<'a, 'r>(
    definitions: &'a Value,
    reference: &'r Value,
) -> Option<(&'r str, &'a Value)> {
    let name = reference.as_str()?.strip_prefix(DEFINITIONS)?;
    Some((name, definitions.get(name)?))
}
