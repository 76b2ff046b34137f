//! A daemon or a gateway as the one server of a pool, so that a command calls its tools as it would
//! any.

use mcpool::{Config, ServerConfig};
use serde_json::{Value, json};

use crate::context::Context;
use crate::error::Outcome;

/// The other process keeps the real timeouts.
const NEVER: &str = "365d";

/// `entry` says how to reach it.
pub fn build(context: &Context, name: &str, mut entry: Value) -> Outcome<Config> {
    let shown = context.read_config()?.show();
    entry["prefix"] = json!("");
    entry["protocol"] = json!("modern");
    entry["timeout"] = json!(NEVER);
    entry["sampling"] = json!(false);
    // Only the other process knows why a tool is not listed.
    entry["forward_unlisted"] = json!(true);
    let settings = Config::parse(&json!({"limits": shown["limits"]}).to_string())?;
    Ok(settings.with_server(ServerConfig::from_json(name, &entry)?))
}

/// Text in which nothing expands.
pub fn escape_variables(text: &str) -> String {
    text.replace("${", "$${")
}
