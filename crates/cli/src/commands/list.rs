//! `mcpool list`: the servers of the config. It starts none.

use serde_json::{Value, json};

use crate::config_edit::quote;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{print_json, print_table};

/// The agent's servers as `config show` has them, with their `name`. One that cannot be read has
/// only an `error` beside that.
pub fn servers(config: &mcpool::Config, agent: &str) -> Outcome<Vec<Value>> {
    let shown = config.show();
    let own = if agent == "default" { Some(&shown) } else { shown["agents"].get(agent) };
    let own = own.ok_or_else(|| CliError::from(mcpool::Error::UnknownAgent(agent.to_owned())))?;
    let borrowed =
        |name: &String| own["servers"].as_array().is_some_and(|it| it.contains(&json!(name)));
    let mut servers = std::collections::BTreeMap::new();
    for (spec, is_own) in [(&shown, false), (own, true)] {
        let of = |key: &str| {
            spec[key].as_object().into_iter().flatten().filter(|it| is_own || borrowed(it.0))
        };
        servers.extend(of("mcp_servers").map(|(name, entry)| (name, entry.clone())));
        servers.extend(of("invalid").map(|(name, reason)| (name, json!({"error": reason}))));
    }
    let named = servers.into_iter().map(|(name, mut entry)| {
        entry["name"] = json!(name);
        entry
    });
    Ok(named.collect())
}

/// The command line or the URL of an entry.
pub fn runs(entry: &Value) -> String {
    let args = entry["args"].as_array().into_iter().flatten();
    let words = std::iter::once(&entry["command"]).chain(args).filter_map(Value::as_str).map(quote);
    entry["url"].as_str().map_or_else(|| words.collect::<Vec<_>>().join(" "), Into::into)
}

pub fn run(context: &Context) -> Outcome {
    let servers = servers(&context.load_config()?, context.agent_name())?;
    if context.options.json {
        return Ok(print_json(&json!({"servers": servers}))?);
    }
    let row = |entry: &Value| {
        let text = |key: &str| entry[key].as_str().unwrap_or("-").to_owned();
        let (state, runs) = match &entry["enabled"] {
            Value::Null => ("invalid".to_owned(), text("error")),
            Value::Bool(is_on) => (if *is_on { "on" } else { "off" }.to_owned(), runs(entry)),
            _ => (text("enabled"), runs(entry)),
        };
        [text("name"), state, text("project"), runs]
    };
    Ok(print_table(["SERVER", "STATE", "PROJECT", "RUNS"], servers.iter().map(row))?)
}
