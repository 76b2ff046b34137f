//! Builds a config whose only server is a running daemon or gateway. A command can then call that
//! process's tools through an ordinary pool.

use mcpool::{Config, ServerConfig};
use serde_json::{Value, json};

use crate::context::Context;
use crate::error::Outcome;

/// A timeout that is never reached, since the other process enforces the real ones.
const NEVER: &str = "365d";

/// Builds the config. `entry` is a server entry that says how to reach the other process.
pub fn build(context: &Context, name: &str, mut entry: Value) -> Outcome<Config> {
    let shown = context.read_config()?.show();
    entry["prefix"] = json!("");
    entry["protocol"] = json!("modern");
    entry["timeout"] = json!(NEVER);
    entry["sampling"] = json!(false);
    // Unlisted names are forwarded, since only the other process knows why a tool is not listed.
    entry["forward_unlisted"] = json!(true);
    let settings = Config::parse(&json!({"limits": shown["limits"]}).to_string())?;
    Ok(settings.with_server(ServerConfig::from_json(name, &entry)?))
}

/// Escapes `${`, so that the config expands no variable in `text`.
pub fn escape_variables(text: &str) -> String {
    text.replace("${", "$${")
}
