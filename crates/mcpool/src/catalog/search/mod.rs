//! Search mode: two fixed tools stand in for all the others.

mod index;
#[cfg(test)]
mod tests;
mod words;

use serde_json::{Value, json};

pub(super) use self::index::Index;
use super::model_tools::{ToolSpec, ToolTarget};

pub(crate) const SEARCH_TOOL: &str = "search_tools";
pub(crate) const CALL_TOOL: &str = "call_tool";
/// How many tools a search returns. Each comes with its schema, so more would cost what search mode
/// saves.
pub(crate) const RESULTS: usize = 5;
/// The most servers that a search without a match names.
const SERVERS_NAMED: usize = 50;

/// The definitions of `search_tools` and `call_tool`. They name no server, so that their bytes stay
/// the same as servers come and go.
pub(crate) fn fixed_tools() -> [ToolSpec; 2] {
    let query =
        json!({ "type": "string", "description": "Keywords for the task, or a tool's name." });
    let search = ToolSpec {
        name: SEARCH_TOOL.to_owned(),
        target: ToolTarget::Search,
        description: "Finds tools for a task. Many more tools are available than are listed, so \
            search before concluding that something cannot be done. Returns the best matches with \
            their input schemas; run one with call_tool."
            .to_owned(),
        schema: json!({ "type": "object", "properties": { "query": query }, "required": ["query"] }),
    };
    let properties = json!({
        "name": { "type": "string", "description": "The tool's name, as search_tools gave it." },
        "arguments": {
            "type": "object",
            "description": "The arguments, following the tool's input schema.",
            "additionalProperties": true,
        },
    });
    let call = ToolSpec {
        name: CALL_TOOL.to_owned(),
        target: ToolTarget::Call,
        description: "Runs a tool that search_tools found.".to_owned(),
        schema: json!({ "type": "object", "properties": properties, "required": ["name"] }),
    };
    [search, call]
}

/// The result of a search, as JSON text. With no match it names the servers, since a search for one
/// of those will match.
pub(crate) fn report<'a>(found: &[ToolSpec], servers: impl Iterator<Item = &'a str>) -> String {
    let describe = |it: &ToolSpec| json!({ "name": it.name, "description": it.description, "inputSchema": it.schema });
    let mut report = json!({ "tools": found.iter().map(describe).collect::<Value>() });
    if found.is_empty() {
        let servers: std::collections::BTreeSet<&str> = servers.collect();
        report["hint"] = "Nothing matched. Try other words, or the name of a server.".into();
        report["servers"] = servers.into_iter().take(SERVERS_NAMED).collect();
    }
    crate::base::text::visible(&report.to_string()).into_owned()
}

/// The query in the arguments of `search_tools`.
pub(crate) fn query(arguments: &[u8]) -> Result<String, String> {
    let query = mcpool_wire::json::get_text(arguments, "query");
    query
        .map(Into::into)
        .ok_or_else(|| "Give `query`: a string of keywords for the task.".to_owned())
}

/// The tool's name and arguments inside the arguments of `call_tool`. The text of the arguments is
/// unaltered.
pub(crate) fn inner_call(arguments: &[u8], depth: usize) -> Result<(String, Vec<u8>), String> {
    use mcpool_wire::json;
    let name = json::get_text(arguments, "name");
    let name = name.ok_or("Give `name`: the name of a tool that search_tools found.")?;
    // Running the tool without misplaced arguments could do something else than was meant.
    let is_known = |key: &[u8]| json::is_text(key, "name") || json::is_text(key, "arguments");
    if !json::members(arguments).all(|(key, _)| is_known(key)) {
        return Err(
            "Give only `name` and `arguments`; the tool's own go inside `arguments`.".into()
        );
    }
    let inner = json::get(arguments, "arguments").unwrap_or(b"{}");
    // Models often quote an object whose schema has no properties.
    let inner = json::text(inner).map_or_else(|| inner.to_vec(), |text| text.trim().into());
    if json::validate(&inner, depth).is_err() || !json::is_object(&inner) {
        return Err("`arguments` must be a JSON object.".to_owned());
    }
    Ok((name.into_owned(), inner))
}

pub(crate) fn not_found(name: &str) -> String {
    let name = crate::base::redact::shorten(name, 200);
    format!("There is no tool {name:?}. Use search_tools to find its exact name.")
}
