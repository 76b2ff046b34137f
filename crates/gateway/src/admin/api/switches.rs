//! Switching a server, or single tools of it, off and on in its entry.

use std::collections::BTreeMap;

use mcpool::internal::config::Globs;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::guard::Recorded;
use crate::admin::editor::{EditorError, ServerEntry};

/// The most tools of one request. Each is compared with every pattern of the filter.
const MAX_TOOLS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Switches")]
pub(super) struct Switches {
    /// Whether the server runs.
    enabled: Option<bool>,
    /// Whether each of these tools is offered, by the server's own name for it.
    #[serde(default)]
    tools: BTreeMap<String, bool>,
}

impl Switches {
    /// What the audit trail says was switched.
    pub fn recorded(&self) -> Recorded {
        let server = self.enabled.iter().map(|is_on| ("the server", is_on));
        let all = server.chain(self.tools.iter().map(|(name, is_on)| (&**name, is_on)));
        let words =
            all.map(|(name, is_on)| format!("{name} {}", if *is_on { "on" } else { "off" }));
        Recorded { reason: Some(Vec::from_iter(words).join(", ")), ..Recorded::default() }
    }

    pub fn apply(&self, entry: &mut ServerEntry) -> Result<(), EditorError> {
        if self.tools.len() > MAX_TOOLS {
            return Err(EditorError::Invalid(format!(
                "switch at most {MAX_TOOLS} tools at a time"
            )));
        }
        if let Some(is_on) = self.enabled {
            entry.retain(|key, _| key != "enabled" && key != "disabled");
            entry.extend((!is_on).then(|| ("enabled".to_owned(), false.into())));
        }
        if !self.tools.is_empty() {
            let filter = self.filter(entry.remove("tools"))?;
            entry.extend(filter.map(|filter| ("tools".to_owned(), filter)));
        }
        Ok(())
    }

    /// The entry's `tools` after the switches, in the form that it had. `None` filters nothing.
    fn filter(&self, written: Option<Value>) -> Result<Option<Value>, EditorError> {
        let mut filter = match written {
            // `tools: [a, b]` is short for `include`.
            Some(list @ Value::Array(_)) => {
                return Ok(Some(self.patterns(Some(&list), true)?.into()));
            }
            Some(Value::Object(filter)) => filter,
            _ => Map::new(),
        };
        let is_include = filter.get("include").is_some_and(|list| !list.is_null());
        let key = if is_include { "include" } else { "exclude" };
        let patterns = self.patterns(filter.remove(key).as_ref(), is_include)?;
        if is_include || !patterns.is_empty() {
            filter.insert(key.to_owned(), patterns.into());
        }
        Ok((!filter.is_empty()).then(|| filter.into()))
    }

    /// An `include` or `exclude` list after the switches.
    fn patterns(&self, list: Option<&Value>, is_include: bool) -> Result<Vec<String>, EditorError> {
        let items =
            list.map_or(&[][..], |it| it.as_array().map_or(std::slice::from_ref(it), |it| it));
        let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        let mut patterns: Vec<_> = items.iter().filter(|it| !it.is_null()).map(text).collect();
        for (tool, is_on) in &self.tools {
            let (must_match, exact) = (*is_on == is_include, exact_pattern(tool));
            if !must_match {
                patterns.retain(|pattern| pattern != tool && *pattern != exact);
            }
            let matching = patterns.iter().find(|it| Globs::new(vec![(*it).clone()]).matches(tool));
            match (matching, must_match) {
                (None, true) => patterns.push(exact),
                (Some(pattern), false) => {
                    return Err(EditorError::Conflict(format!(
                        "the pattern {pattern:?} under `tools` decides on {tool:?}; edit that pattern"
                    )));
                }
                _ => {}
            }
        }
        Ok(patterns)
    }
}

/// The glob that matches `name` alone. A server chooses its tools' names, and `${` in the config
/// would read a variable.
fn exact_pattern(name: &str) -> String {
    let escape = |letter| match letter {
        '*' | '?' | '[' | '$' => format!("[{letter}]"),
        _ => letter.to_string(),
    };
    name.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn switched(filter: Value, tools: Value) -> Result<Value, EditorError> {
        let switches: Switches = serde_json::from_value(json!({"tools": tools})).unwrap();
        switches.filter(Some(filter)).map(Value::from)
    }

    #[test]
    fn a_filter_keeps_its_form() {
        for (filter, tools, expected) in [
            (json!(null), json!({"a": false, "b": true}), json!({"exclude": ["a"]})),
            (json!({"exclude": "a"}), json!({"a": true}), json!(null)),
            (json!({"exclude": ["a*"]}), json!({"ab": false}), json!({"exclude": ["a*"]})),
            (json!(["a"]), json!({"a": false, "b": true}), json!(["b"])),
            (json!({"include": ["a"]}), json!({"a": false}), json!({"include": []})),
            (json!({"prompts": false}), json!({"a": true}), json!({"prompts": false})),
            (json!([]), json!({"*${A}": true}), json!(["[*][$]{A}"])),
        ] {
            assert_eq!(switched(filter, tools).unwrap(), expected);
        }
    }

    #[test]
    fn a_glob_is_not_dropped_for_one_tool() {
        assert!(switched(json!({"exclude": ["a*"]}), json!({"ab": true})).is_err());
        assert!(switched(json!(["a*"]), json!({"ab": false})).is_err());
    }
}
