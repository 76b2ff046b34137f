//! The fixed tools that stand in for all the others.

use serde_json::{Value, json};

use super::arguments::{DEFAULT_RESULTS, MAX_RESULTS};
use crate::base::redact::shorten;
use crate::base::text::visible;
use crate::catalog::model_tools::{ToolSpec, ToolTarget};
use crate::config::{Expose, ServerConfig};

pub(crate) const SEARCH_TOOL: &str = "search_tools";
pub(crate) const CALL_TOOL: &str = "call_tool";
pub(crate) const READ_ONLY_TOOL: &str = "call_read_only_tool";
pub(crate) const CODE_TOOL: &str = "run_code";

/// The most servers that are named to a model.
pub(super) const SERVERS_NAMED: usize = 100;
/// The most servers that are named with their descriptions, and how much of each is kept.
const SERVERS_DESCRIBED: usize = 30;
const DESCRIPTION_CHARS: usize = 100;

const CODE_DESCRIPTION: &str = "Runs JavaScript that calls the tools which search_tools found: \
    `const user = await tools.NAME({id: 1}); return user.email;`. Only what it returns or logs \
    comes back, so pass large results from tool to tool, and filter them, in the code. A call gives \
    the tool's structured result, or else its text, parsed if that is a JSON object or array. A \
    failed call throws an error with `kind` and `message`. Promise.all runs calls together. There \
    are no files, network, timers or modules, and nothing is kept between runs.";

/// The names of the fixed tools that an MCP client gets.
pub(crate) fn fixed_names(mode: Expose) -> &'static [&'static str] {
    match mode {
        Expose::All => &[],
        Expose::Search => &[SEARCH_TOOL, CALL_TOOL, READ_ONLY_TOOL],
        Expose::Code => &[SEARCH_TOOL, CODE_TOOL],
    }
}

/// The definitions of the fixed tools. They say only what the config does of `servers`, so that
/// their bytes stay the same as servers go down and their tools change.
pub(crate) fn fixed_tools(mode: Expose, servers: &[&ServerConfig]) -> Vec<ToolSpec> {
    let define = |name: &&str| {
        let (target, description, schema) = match *name {
            SEARCH_TOOL => (ToolTarget::Search, search_description(mode, servers), search_schema()),
            CALL_TOOL => {
                (ToolTarget::Call, "Runs a tool that search_tools found.".into(), call_schema())
            }
            READ_ONLY_TOOL => {
                let description = "Runs a tool that search_tools found and marked `readOnly`. \
                    Prefer it to call_tool for those, since it needs no permission to write.";
                (ToolTarget::ReadOnlyCall, description.into(), call_schema())
            }
            _ => {
                let code =
                    json!({ "type": "string", "description": "The body of an async function." });
                (ToolTarget::Code, CODE_DESCRIPTION.into(), object(json!({ "code": code }), "code"))
            }
        };
        ToolSpec { name: (*name).to_owned(), target, description, schema }
    };
    fixed_names(mode).iter().map(define).collect()
}

fn search_description(mode: Expose, servers: &[&ServerConfig]) -> String {
    let answer = match mode {
        Expose::Code => "as TypeScript signatures; call them in run_code",
        _ => "with their input schemas; run one with call_tool",
    };
    let describe = |server: &&ServerConfig| match &server.description {
        Some(about) if servers.len() <= SERVERS_DESCRIBED => {
            format!("{} ({})", server.name, shorten(about.trim(), DESCRIPTION_CHARS))
        }
        _ => server.name.clone(),
    };
    let mut names: Vec<_> = servers.iter().take(SERVERS_NAMED).map(describe).collect();
    match servers.len() {
        0 => names.push("none".to_owned()),
        count if count > SERVERS_NAMED => names.push(format!("and {} more", count - SERVERS_NAMED)),
        _ => {}
    }
    format!(
        "Finds tools for a task. Many more tools are available than are listed, so search before \
         concluding that something cannot be done. Returns the best matches {answer}. Servers: {}.",
        visible(&names.join(", "))
    )
}

fn search_schema() -> Value {
    let limit =
        format!("How many tools to return: {DEFAULT_RESULTS} by default, at most {MAX_RESULTS}.");
    let properties = json!({
        "query": { "type": "string", "description": "One step of the task in a few words, or a tool's name." },
        "server": { "type": "string", "description": "Search only this server. With an empty query, list its tools." },
        "limit": { "type": "integer", "description": limit },
    });
    object(properties, "query")
}

fn call_schema() -> Value {
    let properties = json!({
        "name": { "type": "string", "description": "The tool's name, as search_tools gave it." },
        "arguments": {
            "type": "object",
            "description": "The arguments, following the tool's input schema.",
            "additionalProperties": true,
        },
    });
    object(properties, "name")
}

fn object(properties: Value, required: &str) -> Value {
    json!({ "type": "object", "properties": properties, "required": [required] })
}
