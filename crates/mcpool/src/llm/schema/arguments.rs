//! Validates a model's arguments against the tool's own schema, and explains each mistake.
//!
//! `jsonschema` is slow to build, but `boon`, the lighter choice, has no look-around in patterns
//! and refuses 19.99 as a multiple of 0.01.

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use super::normalize::normalize;
use super::validation_cost::is_affordable;
use crate::base::redact::shorten;

/// The most errors that are reported: enough for the model to correct a call in one attempt.
const MAX_ERRORS: usize = 5;
const ERROR_CHARS: usize = 400;
/// The limit on backtracking, which bounds the time that a server's pattern takes.
const BACKTRACK_LIMIT: usize = 100_000;
/// The most memory that one compiled pattern, and its cache, may each take.
const PATTERN_BYTES: usize = 1 << 20;

/// Validates values against one schema. If the schema is too broken or too costly to validate with,
/// every value passes and the server decides.
#[derive(Debug)]
pub struct SchemaValidator(Option<(Validator, Value)>);

impl SchemaValidator {
    /// Compiles any schema, however sloppy. No `$ref` is fetched or read from a file.
    pub fn new(original: &Value) -> Self {
        let options =
            jsonschema::draft202012::options().should_validate_formats(false).with_pattern_options(
                PatternOptions::fancy_regex()
                    .backtrack_limit(BACKTRACK_LIMIT)
                    .size_limit(PATTERN_BYTES)
                    .dfa_size_limit(PATTERN_BYTES),
            );
        let normalized = normalize(original).ok().filter(|normalized| normalized.can_validate);
        let schema = normalized.map(|normalized| Value::from(normalized.schema));
        Self(schema.and_then(|schema| Some((options.build(&schema).ok()?, schema))))
    }

    /// What is wrong with the arguments, in one sentence for each error.
    pub fn errors(&self, arguments: &Value) -> Vec<String> {
        let usable = self.0.as_ref().filter(|(_, schema)| is_affordable(schema, arguments));
        let Some((validator, _)) = usable.filter(|(it, _)| !it.is_valid(arguments)) else {
            return Vec::new();
        };
        let errors = validator.iter_errors(arguments).take(MAX_ERRORS).map(|error| {
            let location = error.instance_path().to_string();
            // The value is left out: the model has just written it, and it may be long or secret.
            let location =
                location.strip_prefix('/').map_or("the arguments".into(), |at| format!("`{at}`"));
            let message = error.masked_with(location.as_str()).to_string();
            let message = if message.contains(&location) {
                message
            } else {
                format!("in {location}: {message}")
            };
            shorten(&message, ERROR_CHARS)
        });
        errors.collect()
    }
}
