//! An upper bound on the work of validating one value. The validator cannot be interrupted, and
//! unions that refer to themselves make its work exponential in the depth of the value.

use serde_json::Value;

use super::keywords::{self, COMBINATORS};
use super::normalize::resolve;

/// The most steps that a validation may take: a fraction of a second.
const MAX_STEPS: usize = 2_000_000;
/// The deepest recursion, which keeps the validator within a thread's stack.
const MAX_DEPTH: usize = 128;
/// The steps that matching a pattern counts as, besides one for each byte of the text.
const PATTERN_STEPS: usize = 1000;

/// Whether validating `value` against a normalized schema takes bounded work.
pub(super) fn is_affordable(schema: &Value, value: &Value) -> bool {
    Estimate { definitions: &schema["$defs"], left: MAX_STEPS }.visit(schema, value, 0).is_some()
}

/// Counts the pairs of a subschema and a value that a validator could visit. Its methods give
/// `None` when there are too many.
struct Estimate<'a> {
    definitions: &'a Value,
    left: usize,
}

impl Estimate<'_> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.left = self.left.checked_sub(steps)?;
        Some(())
    }

    fn visit(&mut self, schema: &Value, value: &Value, depth: usize) -> Option<()> {
        self.spend(if depth > MAX_DEPTH { usize::MAX } else { 1 })?;
        let Some(schema) = schema.as_object() else { return Some(()) };
        let members = || value.as_object().into_iter().flatten();
        let items = || value.as_array().into_iter().flatten();
        let text_bytes = value.as_str().map_or(0, str::len);
        // To find what is unevaluated, the validator goes through the subschemas again.
        let has_unevaluated =
            ["unevaluatedItems", "unevaluatedProperties"].iter().any(|it| schema.contains_key(*it));
        for (keyword, own) in schema.iter().cycle().take(schema.len() << u8::from(has_unevaluated))
        {
            let keyword = keyword.as_str();
            self.spend(own.as_array().map_or(1, Vec::len) + text_bytes / 64)?;
            match keyword {
                "$defs" => {}
                "$ref" => self.visit(resolve(self.definitions, own)?.1, value, depth + 1)?,
                "pattern" => self.spend(PATTERN_STEPS + text_bytes)?,
                "uniqueItems" => self.spend(value.as_array().map_or(0, Vec::len))?,
                "properties" => {
                    for (name, member) in members() {
                        self.visit(&own[name], member, depth + 1)?;
                    }
                }
                "propertyNames" => {
                    for (name, _) in members() {
                        self.visit(own, &name.as_str().into(), depth + 1)?;
                    }
                }
                _ => {
                    let is_in_place = COMBINATORS.contains(&keyword)
                        || ["not", "if", "then", "else", "dependentSchemas"].contains(&keyword);
                    for part in keywords::subschemas(keyword, own) {
                        self.spend(1)?;
                        if is_in_place {
                            self.visit(part, value, depth + 1)?;
                            continue;
                        }
                        for child in members().map(|(_, member)| member).chain(items()) {
                            self.spend(
                                usize::from(keyword == "patternProperties") * PATTERN_STEPS,
                            )?;
                            self.visit(part, child, depth + 1)?;
                        }
                    }
                }
            }
        }
        Some(())
    }
}
