//! Checks a model's arguments against the tool's own schema, so that mistakes come back explained.

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use super::tidy::tidy;
use crate::base::redact::shorten;

/// Enough for the model to mend a call in one go.
const FAULTS_TOLD: usize = 5;
const FAULT_CHARS: usize = 400;
/// Bounds the time that a server's pattern takes.
const BACKTRACK_LIMIT: usize = 100_000;

/// Passes everything where the schema is too broken to judge by: the server has the last word.
#[derive(Debug)]
pub struct Checker(Option<Validator>);

impl Checker {
    /// A checker for any schema, however sloppy.
    pub fn new(original: &Value) -> Self {
        let options = jsonschema::draft202012::options()
            .should_validate_formats(false)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT));
        let tidy = tidy(original).ok().filter(|tidy| tidy.fit_to_check);
        Self(tidy.and_then(|tidy| options.build(&tidy.schema.into()).ok()))
    }

    /// What is wrong with the arguments, one sentence for each fault.
    pub fn faults(&self, arguments: &Value) -> Vec<String> {
        let Some(validator) = self.0.as_ref().filter(|v| !v.is_valid(arguments)) else {
            return Vec::new();
        };
        let faults = validator.iter_errors(arguments).take(FAULTS_TOLD).map(|fault| {
            let place = fault.instance_path().to_string();
            // The value is left out: the model has just written it, and it may be long or secret.
            let place =
                place.strip_prefix('/').map_or("the arguments".into(), |at| format!("`{at}`"));
            let said = fault.masked_with(place.as_str()).to_string();
            let said = if said.contains(&place) { said } else { format!("in {place}: {said}") };
            shorten(&said, FAULT_CHARS)
        });
        faults.collect()
    }
}
