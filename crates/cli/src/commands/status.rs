//! `mcpool status` and `mcpool reconnect`.

use http::Method;
use mcpool::ServerStatus;
use mcpool::internal::text::printable;

use serde::Deserialize;
use serde_json::Value;

use super::memory::Processes;
use crate::context::Context;
use crate::error::Outcome;
use crate::gateway_client::{AdminClient, path_segment};
use crate::output::{note, print, print_json, print_table};

pub async fn show(context: &Context) -> Outcome {
    let mut answer =
        AdminClient::require(&context.home)?.request(Method::GET, "/v1/status", None).await?;
    if let (Some(agent), Some(servers)) = (&context.options.agent, answer["servers"].as_array_mut())
    {
        servers.retain(|server| server["agent"] == **agent);
    }
    let own_node = answer["nodes"][0]["id"].clone();
    let (processes, mut memory) = (Processes::now(), Vec::new());
    for server in answer["servers"].as_array_mut().into_iter().flatten() {
        // Another node's process ids mean nothing here.
        memory.push(
            server["pid"]
                .as_u64()
                .filter(|_| server["node"] == own_node)
                .and_then(|pid| processes.bytes_of(pid)),
        );
        server["memory_bytes"] = serde_json::json!(memory.last());
    }
    if context.options.json {
        return Ok(print_json(&answer)?);
    }
    let rows = answer["servers"].as_array().into_iter().flatten().zip(memory);
    let nodes = answer["nodes"].as_array().filter(|nodes| !nodes.is_empty());
    for node in nodes.map_or(&[Value::Null][..], Vec::as_slice) {
        if !node.is_null() {
            let [id, address, version, config] =
                ["id", "address", "version", "config"].map(|key| node[key].as_str().unwrap_or("?"));
            print(printable(&format!(
                "Node {id} at {address} (mcpool {version}, config {config})"
            )))?;
        }
        let own = rows.clone().filter(|(row, _)| row["node"] == node["id"]);
        let own = own.map(|(row, bytes)| Ok((ServerStatus::deserialize(row)?, bytes)));
        let (servers, memory) = own
            .collect::<Result<(Vec<_>, Vec<_>), serde_json::Error>>()
            .map_err(std::io::Error::from)?;
        show_servers(&servers, memory)?;
    }
    report_warnings(&answer);
    Ok(())
}

fn report_warnings(answer: &Value) {
    let warnings = answer["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
    warnings.for_each(|warning| note(format_args!("warning: {}", printable(warning))));
}

fn show_servers(servers: &[ServerStatus], memory: Vec<Option<u64>>) -> Outcome {
    let or_dash = |value: Option<String>| value.unwrap_or("-".to_owned());
    let row = |(server, bytes): (&ServerStatus, Option<u64>)| {
        [
            server.agent.clone(),
            server.name.clone(),
            if server.awaits_user { "awaits user".to_owned() } else { server.state.to_string() },
            or_dash(server.era.clone()),
            server.tools.to_string(),
            or_dash(server.pid.map(|pid| pid.to_string())),
            or_dash(bytes.map(|bytes| format!("{} MiB", bytes.div_ceil(1 << 20)))),
            or_dash(server.project.clone()),
            or_dash(Some(server.clients.join(",")).filter(|names| !names.is_empty())),
            server.restarts.to_string(),
            server.breaker.clone(),
            or_dash(server.next_retry_ms.map(|wait| format!("{} s", wait.div_ceil(1000)))),
            or_dash(server.last_error.clone()),
        ]
    };
    print_table(
        [
            "AGENT",
            "SERVER",
            "STATE",
            "PROTOCOL",
            "TOOLS",
            "PID",
            "MEMORY",
            "PROJECT",
            "CLIENTS",
            "RESTARTS",
            "BREAKER",
            "RETRY",
            "LAST ERROR",
        ],
        servers.iter().zip(memory).map(row),
    )?;
    report_problems(servers);
    Ok(())
}

/// Prints in full why each server is down, and what was withheld from its lists.
pub fn report_problems(servers: &[ServerStatus]) {
    for server in servers {
        let name = printable(&server.name);
        server
            .error
            .iter()
            .filter(|_| !server.awaits_user)
            .for_each(|error| note(format_args!("{name} is down: {}", printable(error))));
        server
            .warnings
            .iter()
            .for_each(|warning| note(format_args!("{name}: {}", printable(warning))));
        for finding in &server.findings {
            note(format_args!("{name}: {}", printable(&finding.to_string())));
        }
    }
}

pub async fn reconnect(context: &Context, server: &str) -> Outcome {
    let path = format!(
        "/v1/agents/{}/mcp-servers/{}/reconnect",
        path_segment(context.agent_name()),
        path_segment(server)
    );
    let answer = AdminClient::require(&context.home)?.request(Method::POST, &path, None).await?;
    report_warnings(&answer);
    match context.options.json {
        true => print_json(&answer)?,
        false => note(format_args!(
            "{} is reconnecting; `mcpool status` shows how it goes.",
            printable(server)
        )),
    }
    Ok(())
}
