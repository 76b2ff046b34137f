//! Makes the root of a schema a plain object, since no provider takes a reference, a union or a
//! condition there.

use foldhash::HashMap;
use serde_json::{Value, json};

use super::keywords::{self, merge, merge_within, strings};
use super::{Schema, UnrepairableSchema, Work, normalize};

/// The deepest recursion through references and combinators, which bounds the stack.
const MAX_STEPS: usize = 2 * normalize::MAX_DEPTH;

/// Merges the root's references and combinators into one object schema.
pub(super) fn flatten(mut schema: Schema, work: &mut Work) -> Result<Schema, UnrepairableSchema> {
    let definitions = schema.remove("$defs").unwrap_or_default();
    let mut pass = Flattener { definitions: &definitions, flattened: HashMap::default(), work };
    let mut root = pass.object(schema.into(), 0)?.ok_or(UnrepairableSchema::NotAnObject)?;
    let mut dropped = Schema::new();
    for keyword in ["enum", "const", "not", "if", "then", "else"] {
        dropped.extend(root.remove_entry(keyword));
    }
    keywords::note_dropped(&mut root, dropped);
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert(json!({}));
    root.insert("$defs".into(), definitions);
    Ok(root)
}

struct Flattener<'a> {
    definitions: &'a Value,
    /// The definitions that were flattened. Without it, references that multiply would take
    /// exponential work.
    flattened: HashMap<String, Option<Schema>>,
    work: &'a mut Work,
}

impl Flattener<'_> {
    /// The schema without combinators, or `None` if it accepts no object. The recursion ends,
    /// because a normalized schema has no cycle of references that apply to the same value.
    fn object(
        &mut self,
        schema: Value,
        steps: usize,
    ) -> Result<Option<Schema>, UnrepairableSchema> {
        let mut schema = match schema {
            _ if steps > MAX_STEPS => return Err(UnrepairableSchema::TooDeep),
            Value::Object(schema) => schema,
            other => return Ok((other == true).then(Schema::new)),
        };
        let types = strings(schema.get("type"));
        if !types.is_empty() && !types.contains(&"object") {
            return Ok(None);
        }
        let reference = schema.remove("$ref");
        for part in take_list(&mut schema, "allOf") {
            let Some(part) = self.object(part, steps + 1)? else { return Ok(None) };
            merge_within(&mut schema, part, self.work)?;
        }
        if let Some((name, target)) =
            reference.as_ref().and_then(|it| normalize::resolve(self.definitions, it))
        {
            if !self.flattened.contains_key(name) {
                let flat = self.object(target.clone(), steps + 1)?;
                self.flattened.insert(name.to_owned(), flat);
            }
            let Some(part) = &self.flattened[name] else { return Ok(None) };
            self.work.spend(keywords::json_length(part))?;
            merge_within(&mut schema, part.clone(), self.work)?;
        }
        for keyword in ["anyOf", "oneOf"] {
            let listed = take_list(&mut schema, keyword);
            if !listed.is_empty() {
                let branches =
                    listed.into_iter().filter_map(|b| self.object(b, steps + 1).transpose());
                let branches: Vec<Schema> = branches.collect::<Result<_, _>>()?;
                if branches.is_empty() {
                    return Ok(None);
                }
                merge_union(&mut schema, branches);
            }
        }
        Ok(Some(schema))
    }
}

fn take_list(schema: &mut Schema, keyword: &str) -> Vec<Value> {
    match schema.remove(keyword) {
        Some(Value::Array(list)) => list,
        _ => Vec::new(),
    }
}

/// Merges a union's branches into `schema`: it gets the properties of all branches, requires those
/// that all require, and describes which properties go together.
fn merge_union(schema: &mut Schema, mut branches: Vec<Schema>) {
    if branches.len() == 1 {
        return merge(schema, branches.remove(0));
    }
    let mut offered = std::collections::BTreeMap::<&str, Vec<&Value>>::new();
    for branch in &branches {
        for (name, property) in properties(branch) {
            offered.entry(name).or_default().push(property);
        }
    }
    let declared = schema.get("properties");
    // Where only some branches narrow a shared property, the others leave it as it is.
    offered.retain(|name, choices| {
        choices.len() == branches.len() || declared.and_then(|all| all.get(name)).is_none()
    });
    let united: Schema = offered
        .into_iter()
        .map(|(name, mut choices)| {
            let mut seen = foldhash::HashSet::default();
            choices.retain(|choice| seen.insert(choice.to_string()));
            let one = (choices.len() == 1).then(|| choices[0].clone());
            (name.to_owned(), one.unwrap_or_else(|| json!({ "anyOf": choices })))
        })
        .collect();

    let mut required = strings(branches[0].get("required"));
    for branch in &branches {
        let own: foldhash::HashSet<&str> = strings(branch.get("required")).into_iter().collect();
        required.retain(|name| own.contains(name));
    }
    let mut union = Schema::from_iter([("properties".into(), united.into())]);
    if !required.is_empty() {
        union.insert("required".into(), required.into());
    }
    merge(schema, union);

    let forms: Vec<Schema> = branches.iter().map(outline).collect();
    if forms.iter().all(|form| !form.is_empty()) {
        keywords::note_dropped(schema, Schema::from_iter([("anyOf".into(), json!(forms))]));
    }
}

fn properties(schema: &Schema) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

/// What tells a branch from the others: its required and its fixed properties.
fn outline(branch: &Schema) -> Schema {
    let fixed: Schema = properties(branch)
        .filter_map(|(name, property)| match keywords::listed_values(property.as_object()?)? {
            [value] => Some((name.clone(), json!({ "const": value }))),
            _ => None,
        })
        .collect();
    let fixed = (!fixed.is_empty()).then(|| ("properties".to_owned(), fixed.into()));
    let required = branch.get("required").map(|names| ("required".to_owned(), names.clone()));
    fixed.into_iter().chain(required).collect()
}
