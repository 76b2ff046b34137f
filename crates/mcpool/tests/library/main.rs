//! The library as an agent's author uses it, against scripted servers.

mod conversation;
mod host;
mod pins;
mod pool;
mod questions;
mod requests;
mod running;
mod search;

use mcpool::{Agent, Config, Pool, Toolset};
use mcpool_testkit::merged;
use serde_json::{Value, json};

fn config(settings: Value) -> Config {
    // On a loaded machine a list must wait for slow servers, not leave them out.
    Config::parse(&merged(json!({ "startup_wait": 60 }), settings).to_string()).unwrap()
}

fn agent(servers: Value) -> Agent {
    Pool::new(config(json!({ "mcp_servers": servers }))).agent("default").unwrap()
}

/// A Chat Completions message with these calls. Arguments that are a string are sent as they are.
fn calling<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let calls = calls.into_iter().enumerate().map(|(at, (name, arguments))| {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        json!({ "id": format!("call_{at}"), "function": { "name": name, "arguments": arguments } })
    });
    json!({ "role": "assistant", "tool_calls": calls.collect::<Value>() })
}

/// What the model is told about one call.
async fn told(tools: &Toolset, name: &str, arguments: Value) -> String {
    tools.run(&calling([(name, arguments)])).await[0]["content"].as_str().unwrap().to_owned()
}

fn names(tools: &Toolset) -> Vec<&str> {
    tools.names().collect()
}
