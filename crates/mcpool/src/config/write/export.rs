//! Exports a file's servers as entries that mean the same in any mcpool config, for `import`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::config::foreign::Program;
use crate::config::model::agent::ServerEntry;
use crate::config::model::config::Config;
use crate::config::model::endpoint::{RemoteTransport, ServerEndpoint};
use crate::config::model::scope::VariableScope;
use crate::config::model::server::{DEFAULT_TIMEOUT, ServerConfig};
use crate::config::read::resolve::{ResolveError, WORKSPACE_VARIABLE};
use crate::config::read::shell_scan;
use crate::config::syntax::diagnostic::{ConfigError, Diagnostic};
use crate::config::syntax::document::{self, SourceText};
use crate::config::syntax::urls::has_sse_path;
use crate::config::syntax::variables::{
    Reference, Segment, VariableStyle, input_variable, is_name,
};

/// The keys that hold paths. These are made absolute, so that they survive a move to another file.
const PATHS: &[&str] = &["cwd", "env_file", "ssl_verify", "client_cert", "client_key"];
/// The variables that editors predefine, and that the user therefore need not set.
const BUILT_IN: &[&str] = &[
    "userHome",
    "workspaceFolder",
    "workspaceRoot",
    "CLAUDE_PROJECT_DIR",
    "workspaceFolderBasename",
    "pathSeparator",
    "/",
];

const ALWAYS_SET: &[&str] = &["HOME", "USER", "PATH"];

/// The servers of one file.
pub struct Export {
    /// Each server's name, with its entry or the reason that it is unusable.
    pub servers: Vec<(String, Result<ExportedServer, String>)>,
    /// The warnings that reading the file gave.
    pub warnings: Vec<Diagnostic>,
    /// The program that the file belongs to.
    pub program: Program,
}

/// One server, in mcpool's own keys and variables.
pub struct ExportedServer {
    /// The entry, with no default spelt out. It may hold secrets.
    pub entry: Map<String, Value>,
    /// The command line or URL, with secrets masked.
    pub summary: String,
    /// The variables that the server cannot start without.
    pub variables: BTreeSet<String>,
    /// Every variable that the entry reads, with the id of the VS Code input that it stands for, if
    /// any. The project's folder is [`WORKSPACE_VARIABLE`].
    pub references: BTreeMap<String, Option<String>>,
    /// The project that the file belongs to.
    pub project: Option<PathBuf>,
}

/// Exports the servers of `agent` from any program's file. Of the servers that the file keeps for
/// single projects, only those of `project` are among them.
pub fn export(
    source: &Arc<SourceText>,
    agent: &str,
    project: Option<&Path>,
) -> Result<Export, ConfigError> {
    let (mut config, program) = (Config::default(), Program::detect(&document::parse(source)?));
    config.add_file_for_directory(source, project)?;
    let spec = config.with_defaults(config.agent(agent).cloned().unwrap_or_default());
    let servers = spec.servers.iter().map(|entry| match entry {
        ServerEntry::Valid(server) => (server.name.clone(), export_server(server, program)),
        ServerEntry::Invalid { name, reason } => (name.clone(), Err(reason.clone())),
    });
    config.diagnostics.retain(|diagnostic| !diagnostic.is_error());
    Ok(Export { servers: servers.collect(), warnings: config.diagnostics, program })
}

/// As [`export`], for the file at `path`.
pub fn export_file(path: &Path, agent: &str) -> Result<Export, ConfigError> {
    export(&SourceText::read(path)?, agent, None)
}

fn export_server(server: &ServerConfig, program: Program) -> Result<ExportedServer, String> {
    let scope = &*server.scope;
    let has_timeout = server.timeout != DEFAULT_TIMEOUT;
    let mut entry = server.chosen_settings(if has_timeout { &["timeout"] } else { &[] });
    entry.retain(|key, value| match (key.as_str(), &*value) {
        ("transport" | "sse_fallback", _) | ("enabled", Value::Bool(true)) => false,
        ("args", Value::Array(args)) => !args.is_empty(),
        ("env" | "headers", Value::Object(map)) => !map.is_empty(),
        _ => true,
    });
    if matches!(server.endpoint, ServerEndpoint::Stdio(_)) {
        add_inherited_variables(&mut entry, program);
    }
    let (mut variables, mut references) = (BTreeSet::new(), BTreeMap::new());
    for (key, value) in &mut entry {
        let as_written = ["command", "args", "cwd", "url"].contains(&key.as_str());
        let style = if as_written { server.style } else { VariableStyle::Standard };
        each_string(value, &mut |text| {
            let standard = style.to_standard(text);
            references.extend(references_in(&standard));
            *text = make_portable(&standard, scope, &mut variables);
        });
        if PATHS.contains(&key.as_str()) {
            // The third item of `client_cert` is a passphrase.
            let paths = match value {
                Value::Array(items) => items.iter_mut().take(2).collect(),
                other => vec![other],
            };
            paths
                .into_iter()
                .for_each(|path| each_string(path, &mut |it| make_absolute(it, scope)));
        }
    }
    match &server.endpoint {
        ServerEndpoint::Stdio(launch) => {
            shell_scan::check(launch).map_err(|it| ResolveError::Suspicious(it).to_string())?;
            variables
                .retain(|name| !launch.env.contains_key(name) || launch.env[name].contains("${"));
            if let Some(project) = &scope.workspace {
                entry.entry("cwd").or_insert(project.to_string_lossy().into());
            }
            // Alone, a program whose name holds a space would be read as a command line.
            if launch.args.is_empty() && launch.command.contains([' ', '"', '\'']) {
                entry["command"] = Value::Array(vec![entry["command"].take()]);
            }
        }
        ServerEndpoint::Remote(remote) => {
            let falls_back = remote.transport == RemoteTransport::Auto;
            if !falls_back || has_sse_path(&remote.url) {
                entry.insert("transport".into(), server.endpoint.transport_name().into());
                entry.extend(falls_back.then(|| ("sse_fallback".into(), true.into())));
            }
        }
    }
    let shared_file = scope.env_file.clone().or_else(|| {
        let file = scope.program_secrets_file.as_ref().filter(|file| file.exists())?;
        Some(file.to_string_lossy().into_owned())
    });
    if let Some(mut file) = shared_file.filter(|_| !variables.is_empty()) {
        make_absolute(&mut file, scope);
        entry.entry("env_file").or_insert(file.into());
    }
    if entry.contains_key("env_file") {
        variables.clear();
    }
    Ok(ExportedServer {
        entry,
        summary: summary(server),
        variables,
        references,
        project: scope.workspace.clone(),
    })
}

/// Sets `inherit_env` to what the program passes on. Codex's `env_vars`, which are read as optional
/// values of `env`, move there, so that the entry equals other programs' for the same server.
fn add_inherited_variables(entry: &mut Map<String, Value>, program: Program) {
    let mut globs = Vec::from_iter(program.inherited_variables().iter().map(|it| (*it).to_owned()));
    if let (Program::Codex, Some(Value::Object(env))) = (program, entry.get_mut("env")) {
        env.retain(|name, value| {
            let is_passed_on = *value == format!("${{{name}:-}}");
            globs.extend(is_passed_on.then(|| name.clone()));
            !is_passed_on
        });
    }
    entry.retain(|key, value| key != "env" || value.as_object().is_none_or(|it| !it.is_empty()));
    if !globs.is_empty() {
        entry.entry("inherit_env").or_insert(if globs == ["*"] {
            true.into()
        } else {
            globs.into()
        });
    }
}

/// The variables that a text in the standard style reads, as [`ExportedServer::references`] has them.
fn references_in(text: &str) -> Vec<(String, Option<String>)> {
    let segments = VariableStyle::Standard.segments(text).into_iter();
    let found = segments.filter_map(|segment| match segment {
        Segment::Reference(Reference::Variable { name, .. }, _)
            if name.starts_with("workspace") =>
        {
            Some((WORKSPACE_VARIABLE.to_owned(), None))
        }
        Segment::Reference(Reference::Variable { name, .. }, _) => (!BUILT_IN.contains(&name)
            && !ALWAYS_SET.contains(&name))
        .then(|| (name.to_owned(), None)),
        Segment::Reference(Reference::Input(id), _) => {
            Some((input_variable(id), Some(id.to_owned())))
        }
        _ => None,
    });
    found.collect()
}

fn summary(server: &ServerConfig) -> String {
    let shown = server.show();
    let args = shown["args"].as_array().into_iter().flatten();
    let words = [&shown["command"], &shown["url"]].into_iter().chain(args);
    words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

pub(super) fn each_string(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        Value::Object(map) => map.values_mut().for_each(|item| each_string(item, change)),
        _ => {}
    }
}

/// Replaces the references that only the original file could resolve: its project's folder and its
/// inputs. Adds the variables that the user must set to `variables`.
fn make_portable(text: &str, scope: &VariableScope, variables: &mut BTreeSet<String>) -> String {
    let literal = |text: &str| VariableStyle::Literal.to_standard(text);
    let rewrite = |segment| match (segment, &scope.workspace) {
        (Segment::Text(text), _) => literal(text),
        (Segment::Reference(Reference::Variable { name, default }, written), project) => {
            match (name, project) {
                ("CLAUDE_PLUGIN_ROOT", _) if let Some(root) = &scope.plugin_root => {
                    literal(&root.to_string_lossy())
                }
                ("workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR", Some(project)) => {
                    literal(&project.to_string_lossy())
                }
                ("workspaceFolderBasename", Some(project)) => {
                    literal(&project.file_name().unwrap_or_default().to_string_lossy())
                }
                _ => {
                    let is_given = BUILT_IN.contains(&name) || ALWAYS_SET.contains(&name);
                    variables.extend((default.is_none() && !is_given).then(|| name.to_owned()));
                    // One spelling, so that copies from different programs compare equal.
                    match written.strip_prefix("${env:") {
                        Some(rest) if is_name(name) && !BUILT_IN.contains(&name) => {
                            format!("${{{rest}")
                        }
                        _ => written.to_owned(),
                    }
                }
            }
        }
        (Segment::Reference(Reference::Input(id), written), _) => match scope.inputs.get(id) {
            Some(default) => format!("${{{}:-{default}}}", input_variable(id)),
            None => {
                variables.insert(input_variable(id));
                written.to_owned()
            }
        },
        (Segment::Reference(Reference::File(path), _), _) => {
            let mut path = path.to_owned();
            make_absolute(&mut path, scope);
            format!("${{file:{path}}}")
        }
        (Segment::Reference(Reference::Editor(_), written), _) => written.to_owned(),
    };
    VariableStyle::Standard.segments(text).into_iter().map(rewrite).collect()
}

/// Prefixes a relative path with the folder that it starts from.
fn make_absolute(path: &mut String, scope: &VariableScope) {
    if !path.starts_with(['~', '$', '/', '\\']) && path.get(1..2) != Some(":") {
        let base = scope.base.as_deref().unwrap_or("${workspaceFolder}".as_ref());
        *path = base.join(path.trim_start_matches("./")).to_string_lossy().into_owned();
    }
}
