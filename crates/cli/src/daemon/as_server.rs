//! The daemon as the one server of a pool, so that a command calls its tools as it would any.

use std::collections::BTreeMap;

use mcpool::{Config, ServerConfig};
use serde_json::json;

use super::{CLIENT_VARIABLES, variables};
use crate::context::Context;
use crate::error::Outcome;

/// The daemon keeps the real timeouts.
const NEVER: &str = "365d";

pub fn as_server(context: &Context) -> Outcome<Config> {
    let literal = |text: &str| text.replace("${", "$${");
    let mut args = vec!["stdio".to_owned(), format!("--agent={}", literal(context.agent_name()))];
    let configs = context.options.config.iter();
    args.extend(configs.map(|path| format!("--config={}", literal(&path.to_string_lossy()))));
    // The values of `env` are redacted from results, so most of them travel as one.
    let all = variables();
    let own = ["MCPOOL_HOME", "MCPOOL_STORE"].into_iter();
    let mut env: BTreeMap<_, _> = own.filter_map(|it| Some((it, literal(all.get(it)?)))).collect();
    env.insert(CLIENT_VARIABLES, literal(&json!(all).to_string()));

    let shown = context.read_config()?.show();
    let expose = shown["agents"][context.agent_name()].get("expose").unwrap_or(&shown["expose"]);
    let entry = json!({
        "command": [literal(&std::env::current_exe()?.to_string_lossy())],
        "args": args,
        "env": env,
        "prefix": "",
        "protocol": "modern",
        "timeout": NEVER,
        "sampling": false,
        "forward_unlisted": expose == "search",
    });
    let settings = Config::parse(&json!({"limits": shown["limits"]}).to_string())?;
    Ok(settings.with_server(ServerConfig::from_json("daemon", &entry)?))
}
