//! The small stdio server behind `serve --demo`.

use std::io::{self, BufRead};
use std::time::Duration;

use mcpool::{Config, ServerConfig};
use serde_json::{Value, json};

use crate::error::{CliError, Outcome};
use crate::output::print;

const LONGEST_COUNTDOWN: u64 = 60;

/// A config whose only server is this program, run as a child.
pub fn config() -> Outcome<Config> {
    let entry =
        json!({"command": std::env::current_exe()?.to_string_lossy(), "args": ["demo-server"]});
    Ok(Config::default()
        .with_server(ServerConfig::from_json("demo", &entry).map_err(CliError::Config)?))
}

/// The hints that `serve --demo` prints once it listens at `url`.
pub fn next_steps(url: &str) -> String {
    format!(
        r#"
The demo server is running behind {url}/mcp. Point any MCP client there, or call it by hand:

  curl {url}/mcp -H 'Content-Type: application/json' \
    -H 'MCP-Protocol-Version: 2026-07-28' -H 'Mcp-Method: tools/call' -H 'Mcp-Name: demo__add' \
    -d '{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"demo__add","arguments":{{"a":2,"b":3}},
         "_meta":{{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{{}}}}}}}}'

`mcpool tools` and `mcpool call demo__add a=2 b=3` use it too, unless you have a config.
`mcpool status` shows the server's process. Kill it, and see it come back.
For your own servers: mcpool serve --config FILE, with any `mcpServers` file.
"#
    )
}

/// Runs the demo server on stdin and stdout.
pub fn serve() -> Outcome {
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?).unwrap_or_default();
        if !request["id"].is_null() {
            // Each request gets a thread, so that a countdown delays no other request.
            std::thread::spawn(move || print(reply(&request)));
        }
    }
    Ok(())
}

fn reply(request: &Value) -> Value {
    let params = &request["params"];
    let result = match request["method"].as_str().unwrap_or_default() {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "mcpool-demo", "version": env!("CARGO_PKG_VERSION")},
        }),
        "ping" => json!({}),
        "tools/list" => json!({"tools": [
            tool("echo", "Returns its text.", json!({"text": {"type": "string"}})),
            tool("add", "Adds two numbers.", json!({"a": {"type": "number"}, "b": {"type": "number"}})),
            tool("countdown", "Waits, and reports progress each second.", json!({"seconds": {"type": "integer"}})),
        ]}),
        "tools/call" => {
            let text = call(params);
            json!({
                "isError": text.is_none(),
                "content": [{"type": "text", "text": text.unwrap_or("The arguments do not fit the tool's schema.".to_owned())}],
            })
        }
        _ => {
            return json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "Method not found"}});
        }
    };
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

fn tool(name: &str, description: &str, properties: Value) -> Value {
    let required: Vec<_> =
        properties.as_object().into_iter().flat_map(|properties| properties.keys()).collect();
    json!({
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {"readOnlyHint": true},
    })
}

fn call(params: &Value) -> Option<String> {
    let arguments = &params["arguments"];
    match params["name"].as_str()? {
        "echo" => arguments["text"].as_str().map(str::to_owned),
        "add" => Some((arguments["a"].as_f64()? + arguments["b"].as_f64()?).to_string()),
        "countdown" => {
            let total = arguments["seconds"].as_u64()?.min(LONGEST_COUNTDOWN);
            for done in 1..=total {
                std::thread::sleep(Duration::from_secs(1));
                let report = json!({"progressToken": params["_meta"]["progressToken"], "progress": done, "total": total});
                print(
                    json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": report}),
                )
                .ok()?;
            }
            Some("Lift-off.".to_owned())
        }
        _ => None,
    }
}
