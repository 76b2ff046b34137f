//! Lets `mcpool call` use the daemon's servers: see [`crate::gateway_client::proxy_config`].

use std::collections::BTreeMap;

use mcpool::Config;
use serde_json::json;

use super::{CLIENT_VARIABLES, variables};
use crate::context::Context;
use crate::error::Outcome;
use crate::gateway_client::proxy_config::{self, escape_variables};

/// A config whose only server is a child `mcpool stdio`, which attaches to the daemon.
pub fn proxy_config(context: &Context) -> Outcome<Config> {
    let mut args =
        vec!["stdio".to_owned(), format!("--agent={}", escape_variables(context.agent_name()))];
    let configs = context.options.config.iter();
    args.extend(
        configs.map(|path| format!("--config={}", escape_variables(&path.to_string_lossy()))),
    );
    // Each value of `env` is redacted from results, so the client's variables are packed into a
    // single value.
    let all = variables();
    let own = ["MCPOOL_HOME", "MCPOOL_STORE"].into_iter();
    let mut env: BTreeMap<_, _> =
        own.filter_map(|it| Some((it, escape_variables(all.get(it)?)))).collect();
    env.insert(CLIENT_VARIABLES, escape_variables(&json!(all).to_string()));

    let program = escape_variables(&std::env::current_exe()?.to_string_lossy());
    proxy_config::build(context, "daemon", json!({"command": [program], "args": args, "env": env}))
}
