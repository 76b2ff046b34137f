//! Makes one of a program's entries run `mcpool stdio --server`, under its old name.

use std::collections::BTreeMap;

use mcpool::internal::config::{ExportedServer, Program, WORKSPACE_VARIABLE};
use serde_json::{Value, json};

use super::launcher::Launcher;
use super::merge::ServerEntry;

/// The keys that say how to reach a server, which mcpool takes over. Every other key is the
/// program's own business, and stays.
const CONNECTION_KEYS: &str = "command cmd args env envs environment cwd envFile env_file url uri \
    serverUrl httpUrl headers http_headers env_http_headers bearer_token_env_var auth oauth scopes \
    oauth_resource transport transportType sse_fallback ssl_verify client_cert client_key \
    identity_header skip_preflight strict_redirect_headers protocol";

/// The keys with which a program reaches a server in a way that mcpool cannot.
const UNMOVABLE_KEYS: [&str; 7] = [
    "headersHelper",
    "http_headers_helper",
    "authProviderType",
    "targetServiceAccount",
    "environment_id",
    "experimental_environment",
    "dev",
];

/// The settings that a pointed program goes on applying itself. In mcpool's entry they would also
/// bind the other programs, and outlast a change to the program's file.
pub const PROGRAMS_OWN_SETTINGS: [&str; 4] = ["tools", "trust", "sampling", "elicitation"];

/// mcpool's default of each timeout, in seconds.
const DEFAULT_TIMEOUTS: [(&str, f64); 2] = [("timeout", 300.0), ("connect_timeout", 60.0)];

/// Why an entry must stay as it is, if it must. `exported` is the entry in mcpool's keys.
pub fn obstacle(written: &Value, exported: &ServerEntry) -> Option<String> {
    match exported.get("enabled") {
        Some(Value::Bool(false)) => {
            return Some("it is switched off; import again once it is on".into());
        }
        Some(Value::String(_)) => return Some("a variable decides whether it is on".into()),
        _ => {}
    }
    let key = UNMOVABLE_KEYS.iter().find(|key| written.get(key).is_some())?;
    Some(format!("mcpool cannot do what its `{key}` does"))
}

/// Leaves in a server's entry for mcpool only what the pointed program no longer does. mcpool must
/// not give up before the program would. Returns whether a restriction was left to the program.
pub fn loosen(entry: &mut ServerEntry, program: Program) -> bool {
    let had_restriction = PROGRAMS_OWN_SETTINGS.iter().any(|key| entry.contains_key(*key));
    entry.retain(|key, _| !PROGRAMS_OWN_SETTINGS.contains(&key.as_str()));
    // These are the programs' own defaults, in seconds.
    match program {
        Program::ClaudeCode => drop(entry.entry("timeout").or_insert(json!(100_000))),
        Program::Gemini => drop(entry.entry("timeout").or_insert(json!(600))),
        _ => {}
    }
    for (key, default) in DEFAULT_TIMEOUTS {
        if entry.get(key).and_then(Value::as_f64).is_some_and(|own| own <= default) {
            entry.remove(key);
        }
    }
    had_restriction
}

/// Makes optional the variables in `env` and `headers` that are not set now. The program starts the
/// server without them, so mcpool must too.
pub fn tolerate_unset_variables(server: &mut ExportedServer) {
    let is_unset =
        |name: &&String| std::env::var_os(name).is_none() && !name.starts_with("MCPOOL_");
    let maps = server.entry.iter_mut().filter(|(key, _)| *key == "env" || *key == "headers");
    for value in maps.filter_map(|(_, map)| map.as_object_mut()).flat_map(|map| map.values_mut()) {
        let Value::String(text) = value else { continue };
        for name in server.variables.iter().filter(is_unset) {
            let optional =
                |part: &str| part.replace(&format!("${{{name}}}"), &format!("${{{name}:-}}"));
            *text = Vec::from_iter(text.split("$${").map(optional)).join("$${");
        }
    }
}

/// The program's entry `written`, changed to run `launcher`. `references` are the variables that the
/// server's entry reads, which must still reach mcpool.
pub fn pointed(
    written: &Value,
    program: Program,
    launcher: &Launcher,
    references: &BTreeMap<String, Option<String>>,
) -> Value {
    let mut entry = written.as_object().cloned().unwrap_or_default();
    entry.retain(|key, _| !CONNECTION_KEYS.split_whitespace().any(|own| own == key));
    let Launcher { program: command, args, env, passed_on } = launcher;
    let (mut env, mut entry) = (env.clone(), Value::Object(entry));
    let passed_on = passed_on.iter().map(|name| (name, &None));
    for (name, input) in references.iter().chain(passed_on) {
        let reference = match (program, input) {
            (Program::VsCode, Some(id)) => format!("${{input:{id}}}"),
            (Program::Cursor | Program::Roo | Program::VsCode, _) if name == WORKSPACE_VARIABLE => {
                "${workspaceFolder}".to_owned()
            }
            _ if name == WORKSPACE_VARIABLE => continue,
            (Program::Codex, _) => {
                add_name(&mut entry["env_vars"], name);
                continue;
            }
            (Program::Copilot | Program::Gemini | Program::Hermes, _) => format!("${{{name}}}"),
            (Program::Cline | Program::Cursor | Program::Roo | Program::Windsurf, _) => {
                format!("${{env:{name}}}")
            }
            // The others pass on their whole environment, or have no variables.
            _ => continue,
        };
        env.insert(name.clone(), reference);
    }
    let (kind, env_key) = match program {
        Program::OpenCode => ("local", "environment"),
        Program::Copilot => ("local", "env"),
        Program::Goose => ("stdio", "envs"),
        _ => ("stdio", "env"),
    };
    if entry.get("type").is_some_and(|own| own != "stdio") {
        entry["type"] = json!(kind);
    }
    match program {
        Program::OpenCode => {
            entry["command"] = std::iter::once(command).chain(args).cloned().collect()
        }
        Program::Goose => (entry["cmd"], entry["args"]) = (json!(command), json!(args)),
        _ => (entry["command"], entry["args"]) = (json!(command), json!(args)),
    }
    if !env.is_empty() {
        entry[env_key] = json!(env);
    }
    entry
}

/// Adds a name to Codex's `env_vars`, whose items are names or maps with a `name`.
fn add_name(list: &mut Value, name: &str) {
    let mut items = list.as_array().cloned().unwrap_or_default();
    if !items.iter().any(|item| item.get("name").unwrap_or(item) == name) {
        items.push(name.into());
    }
    *list = items.into();
}

/// An entry that runs mcpool, with `program` as mcpool's path.
pub fn with_program(written: &Value, program: &str) -> Value {
    let mut entry = written.clone();
    let key = if entry.get("cmd").is_some() { "cmd" } else { "command" };
    match &mut entry[key] {
        Value::Array(words) if !words.is_empty() => words[0] = program.into(),
        command => *command = program.into(),
    }
    entry
}
