//! A scripted server's handshake result and lists.

use serde_json::{Value, json};

use crate::{Era, Quirk, Script, merged, tool};

/// The result of `initialize` or `server/discover`.
pub fn handshake_result(script: &Script) -> Value {
    let mut capabilities = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "logging": {},
    });
    if !script.has(Quirk::HidesCompletions) {
        capabilities["completions"] = json!({});
    }
    let info = json!({"name": script.name, "version": "1"});
    let mut result = match script.era {
        Era::Legacy => json!({"protocolVersion": script.version, "serverInfo": info}),
        Era::Modern => json!({
            "supportedVersions": [script.version],
            "_meta": {"io.modelcontextprotocol/serverInfo": info},
        }),
    };
    result["capabilities"] = merged(capabilities, script.capabilities.clone());
    if let Some(instructions) = &script.instructions {
        result["instructions"] = json!(instructions);
    }
    merged(result, cache_hints(script))
}

/// The `ttlMs` and `cacheScope` of a modern result.
pub fn cache_hints(script: &Script) -> Value {
    match script.era {
        Era::Legacy => json!({}),
        Era::Modern => json!({"ttlMs": script.ttl_ms, "cacheScope": script.cache_scope}),
    }
}

/// One page of a list, as text, so that tools keep their exact bytes.
pub fn page(
    script: &Script,
    method: &str,
    cursor: Option<&str>,
) -> Result<String, (i64, &'static str)> {
    let describe = |all: &[String], item: fn(&String) -> Value| -> Vec<String> {
        all.iter().map(|name| item(name).to_string()).collect()
    };
    let (field, items) = match method {
        "tools/list" => ("tools", script.tools.clone()),
        _ if script.has(Quirk::BrokenSideLists) => return Err((-32603, "this list is broken")),
        "prompts/list" => ("prompts", describe(&script.prompts, |name| json!({"name": name}))),
        "resources/list" => {
            ("resources", describe(&script.resources, |uri| json!({"uri": uri, "name": uri})))
        }
        "resources/templates/list" => (
            "resourceTemplates",
            describe(&script.templates, |uri| json!({"uriTemplate": uri, "name": uri})),
        ),
        _ => return Err((-32601, "Method not found")),
    };
    let number = match cursor {
        None => 0,
        Some("") if script.has(Quirk::EmptyCursor) => 1,
        Some(cursor) => cursor.parse::<usize>().map_err(|_| (-32602, "no such page"))?,
    };
    let (items, next) = if field == "tools" && script.has(Quirk::StuckCursor) {
        (items, Some(1))
    } else if field == "tools" && script.has(Quirk::EndlessPages) {
        (vec![tool(&format!("page{number}")).to_string()], Some(number + 1))
    } else {
        let mut pages = items.chunks(script.page_size).skip(number);
        (pages.next().unwrap_or_default().to_vec(), pages.next().map(|_| number + 1))
    };
    let mut rest = cache_hints(script);
    match next {
        Some(1) if script.has(Quirk::EmptyCursor) => rest["nextCursor"] = json!(""),
        Some(next) => rest["nextCursor"] = json!(next.to_string()),
        None => {}
    }
    let rest = rest.to_string();
    let comma = if rest == "{}" { "" } else { "," };
    Ok(format!(r#"{{"{field}":[{}]{comma}{}"#, items.join(","), &rest[1..]))
}

pub fn task(era: Era, id: &str, status: &str) -> Value {
    let time = "2026-01-01T00:00:00Z";
    let mut task =
        json!({"taskId": id, "status": status, "createdAt": time, "lastUpdatedAt": time});
    task[if era == Era::Legacy { "ttl" } else { "ttlMs" }] = json!(600_000);
    task
}
