//! The checks of `mcpool doctor` on what other programs get from mcpool. Each of their entries is run
//! as the program would run it.

use std::path::PathBuf;

use futures_util::future::join_all;
use mcpool::internal::config::export_file;
use mcpool::{Config, Error, Pool, ServerState};
use serde::Serialize;
use serde_json::json;

use super::checks::{Finding, Level, Report};
use crate::config_edit::{EditTarget, EditorEntry, editor_entries};
use crate::context::Context;

/// What one entry of one program gets.
#[derive(Serialize)]
pub struct EditorReport {
    pub program: String,
    pub path: PathBuf,
    pub name: String,
    /// The number of tools that mcpool lists to it, before the program's own filter.
    pub tools: Option<usize>,
    pub findings: Vec<Finding>,
}

/// Checks every entry that runs mcpool on this config. `servers` are the reports on the servers.
pub async fn check(context: &Context, servers: &[Report]) -> Vec<EditorReport> {
    let mut entries =
        EditTarget::of(context).map(|target| editor_entries(&target)).unwrap_or_default();
    entries.retain(|it| it.entry.get("enabled") != Some(&json!(false)));
    // Another project's servers are checked from that project.
    let here = std::env::current_dir().unwrap_or_default();
    entries.retain(|it| it.project.as_ref().is_none_or(|project| here.starts_with(project)));
    join_all(entries.into_iter().map(|entry| check_entry(context, entry, servers))).await
}

async fn check_entry(context: &Context, it: EditorEntry, servers: &[Report]) -> EditorReport {
    let finding = |level, kind, problem: String, fix: &str| Finding {
        level,
        kind,
        problem,
        fix: Some(fix.to_owned()),
    };
    let (mut findings, mut tools) = (Vec::new(), None);
    let server = servers.iter().find(|server| Some(&server.name) == it.server.as_ref());
    if it.has_lost_program() {
        let problem = "It runs mcpool from a path that no longer exists.".to_owned();
        findings.push(finding(
            Level::Error,
            "editor_program",
            problem,
            "Run `mcpool import --point` to correct the path.",
        ));
    } else if server.is_some_and(|server| server.state == ServerState::Disabled) {
        let (problem, fix) = ("Its server is disabled.", "`mcpool enable NAME` switches it on.");
        findings.push(finding(Level::Warning, "editor_tools", problem.to_owned(), fix));
        tools = Some(0);
    } else {
        match list_tools(&it).await {
            Ok(count) => tools = Some(count),
            Err(error) if it.server.clone().is_some_and(|name| says_unknown(&error, name)) => {
                let problem = "Its server is not in the config.".to_owned();
                let fix = "Add the server again, or remove the entry from the program's file.";
                findings.push(finding(Level::Error, "editor", problem, fix));
            }
            Err(_) if server.is_some_and(Report::has_failed) => {
                let (problem, fix) = ("Its server is down.", "Follow the advice on that server.");
                findings.push(finding(Level::Error, "editor", problem.to_owned(), fix));
            }
            Err(problem) => findings.push(finding(Level::Error, "editor", problem, "`mcpool list` names the servers. A variable must be one that the program passes on, or one of `mcpool secret set`.")),
        }
    }
    if let Some((server, count)) = server
        .zip(tools)
        .filter(|(server, count)| server.start_ms.is_some() && *count < server.tools)
    {
        let problem =
            format!("It gets {count} of the {} tools that {} has here.", server.tools, server.name);
        findings.push(finding(Level::Warning, "editor_tools", problem, "If no rule hides the rest, the program gives the server another environment: see `inherit_env`."));
    }
    if it.server.is_none() && it.name == "mcpool" {
        let problem =
            "It gets all servers through one entry, so its own rules on them do not apply."
                .to_owned();
        findings.push(finding(
            Level::Warning,
            "single_entry",
            problem,
            "Run `mcpool import --point` to convert it to one entry for each server.",
        ));
    }
    if it.is_override(&context.home) && (it.is_refused() || has_team_changed(context, &it)) {
        let problem =
            "The entry of the project's .mcp.json that it stands in for has been changed, removed or refused.".to_owned();
        findings.push(finding(
            Level::Warning,
            "editor_outdated",
            problem,
            "If you trust the change, run `mcpool import --point .mcp.json`. To drop the server, run `claude mcp remove --scope local NAME`.",
        ));
    }
    EditorReport { program: it.program, path: it.path, name: it.name, tools, findings }
}

/// Whether `mcpool stdio` ended with the error that it has no such server.
fn says_unknown(error: &str, server: String) -> bool {
    error.contains(&Error::UnknownServer(server).to_string())
}

/// Runs the entry with the environment that its program gives it, and counts the tools.
async fn list_tools(it: &EditorEntry) -> Result<usize, String> {
    let mut entry = it.entry.clone();
    entry.retain(|key, _| {
        ["command", "args", "env", "env_file", "inherit_env", "cwd"].contains(&key.as_str())
    });
    // A program passes on only those of the variables that it has.
    for value in entry
        .get_mut("env")
        .and_then(|it| it.as_object_mut())
        .into_iter()
        .flat_map(|it| it.values_mut())
    {
        let name = value.as_str().and_then(|it| it.strip_prefix("${")?.strip_suffix('}'));
        if let Some(name) = name.filter(|name| !name.contains(':')) {
            *value = format!("${{{name}:-}}").into();
        }
    }
    // Gemini CLI and its fork load the `.env` beside their settings.
    let variables = it.path.with_file_name(".env");
    if matches!(&*it.program, "Gemini CLI" | "Qwen Code") && variables.is_file() {
        entry.entry("env_file").or_insert(json!(variables));
    }
    entry.extend([("protocol".into(), json!("legacy")), ("connect_timeout".into(), json!("90s"))]);
    let config = json!({"osv": false, "mcp_servers": {&it.name: entry}});
    let pool = Pool::new(Config::parse(&config.to_string()).map_err(|error| error.to_string())?);
    let probed = pool.agent("default").map_err(|error| error.to_string())?.probe().await.pop();
    pool.shutdown().await;
    probed.map_or(Ok(0), |(_, tools)| tools.map(|it| it.len()).map_err(|error| error.to_string()))
}

/// Whether the server of the project's `.mcp.json` that the entry overrides is gone, or now runs
/// something else.
fn has_team_changed(context: &Context, it: &EditorEntry) -> bool {
    let endpoint = |file: PathBuf, agent: &str, name: &str| {
        let (_, server) =
            export_file(&file, agent).ok()?.servers.into_iter().find(|it| it.0 == name)?;
        server.ok().map(|it| {
            ["command", "args", "env", "url", "headers"]
                .map(|key| it.entry.get(key).map(|it| it.to_string().replace(":-}", "}")))
        })
    };
    let teams = it
        .project
        .as_ref()
        .and_then(|project| endpoint(project.join(".mcp.json"), "default", &it.name));
    let own = || endpoint(context.config_paths().pop()?, context.agent_name(), it.server.as_ref()?);
    teams.is_none_or(|teams| own().is_some_and(|own| own != teams))
}
