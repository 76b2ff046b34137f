//! Search, code mode, REST APIs, schema dialects, the sampler, rendering and questions, through the binary.

mod code;
mod commands;
mod gateway;
mod meaning;
mod openapi;
mod rest_api;

use mcpool_testkit::{Home, Script, Server, merged, tool};
use serde_json::{Value, json};

fn home(server: Value, settings: Value) -> Home {
    let config = json!({ "startup_wait": 60, "mcp_servers": { "s": server } });
    Home::new(env!("CARGO_BIN_EXE_mcpool"), merged(config, settings))
}

fn odd_tool() -> Value {
    let properties = json!({ "$filter": { "type": "string" }, "text": { "type": "string" } });
    json!({ "name": "odd", "inputSchema": { "type": "object", "properties": properties } })
}
