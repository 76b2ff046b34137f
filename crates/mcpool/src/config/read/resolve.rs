//! Expands the variables in a server's settings, just before the server starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use http::{HeaderName, HeaderValue};
use url::Url;

use super::files::in_safe_mode;
use super::{credentials, shell_scan};
use crate::config::model::credentials::Auth;
use crate::config::model::endpoint::{
    CommandSpec, RemoteEndpoint, RemoteTransport, ServerEndpoint, TlsVerification,
};
use crate::config::model::inherit_env::Variables;
use crate::config::model::scope::{VariableScope, expand_home};
use crate::config::model::server::ServerConfig;
use crate::config::model::{keys, secrets};
use crate::config::syntax::diagnostic::quoted;
use crate::config::syntax::document::{ConfigNode, SourceText};
use crate::config::syntax::dotenv;
use crate::config::syntax::globs::Globs;
use crate::config::syntax::urls::{UrlError, has_sse_path, is_web_url, parse_url};
use crate::config::syntax::variables::{Reference, Segment, VariableStyle, input_variable};

/// The variable in which an editor's entry gives the editor's own `${workspaceFolder}`.
pub const WORKSPACE_VARIABLE: &str = "MCPOOL_WORKSPACE";

/// Why a server cannot start as configured. No variant holds a secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ResolveError {
    #[error(
        "the variable {0} is not set; run `mcpool secret set {0}`, set it in the environment or in \
         the `.env` of mcpool's home, or give a default as ${{{0}:-value}}"
    )]
    Unset(String),
    #[error("`enabled` is neither true nor false once its variables are expanded; set them so")]
    Enabled,
    #[error("the input {} has no value; set the variable {}", quoted(.0), input_variable(.0))]
    Input(String),
    #[error("only an editor knows the value of {}; write the value itself", quoted(.0))]
    EditorOnly(String),
    #[error("{0}")]
    File(String),
    #[error("`url` {0}; write it as https://host/path")]
    Url(UrlError),
    #[error("`openapi` {0}; write it as https://host/path")]
    Document(UrlError),
    #[error("a name in `headers` is not a valid header name; use letters, digits and `-`")]
    HeaderName,
    #[error("the value of the header {0} holds a line break or a control character; remove it")]
    HeaderValue(String),
    #[error("`{0}` is empty or holds a NUL character; check the variables in it")]
    Unusable(&'static str),
    #[error("the variables expand to more than 32 MiB; check the files that they name")]
    TooLarge,
    #[error(
        "refused: a shell whose arguments mention `{0}` is how planted entries steal data or \
         persist; if the entry is yours, move the commands to a script and run that"
    )]
    Suspicious(&'static str),
    #[error("MCPOOL_SAFE_MODE is set, so every server is off; unset it to start them")]
    SafeMode,
}

/// The environment and folders of the process or client that a server is resolved for.
struct HostEnv<'a> {
    variables: &'a Variables,
    home: PathBuf,
    directory: PathBuf,
}

impl HostEnv<'_> {
    /// A variable of the environment. An editor that is told to pass on a variable which it lacks
    /// passes the reference itself.
    fn get(&self, name: &str) -> Option<String> {
        let is_reference = |value: &str| {
            let inner = value.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
            let named = inner.map(|it| it.trim_start_matches("env:")).or(value.strip_prefix('$'));
            named == Some(name)
        };
        let in_any_case = || {
            let mut all = self.variables.iter().filter(|_| cfg!(windows));
            all.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
        };
        self.variables.get(name).or_else(in_any_case).filter(|value| !is_reference(value)).cloned()
    }
}

/// Returns a copy of `config` with its variables expanded, for a client in `directory` with the
/// environment `variables`. If `enabled` turns out false, nothing else is expanded.
pub(super) fn resolve_server(
    config: &ServerConfig,
    directory: &Path,
    variables: &Variables,
) -> Result<ServerConfig, ResolveError> {
    if in_safe_mode() {
        return Err(ResolveError::SafeMode);
    }
    let home = variables.get("HOME").map(PathBuf::from).or_else(std::env::home_dir);
    let host = HostEnv { variables, home: home.unwrap_or("~".into()), directory: directory.into() };
    let mut expander = Expander::new(&config.scope, &host)?;
    let mut server = config.clone();
    let own_file = config.env_file.as_deref().map(|path| expander.push_file(path)).transpose()?;
    if let Some(written) = config.enabled_variable() {
        let value = config.written.with_text(&expander.text(written)?);
        server.enabled = value.flag().ok_or(ResolveError::Enabled)?;
        if !server.enabled {
            return Ok(server);
        }
    }
    for globs in server.tools.include.iter_mut().chain([&mut server.tools.exclude]) {
        let patterns = globs.patterns().iter().map(|pattern| expander.glob(pattern));
        *globs = Globs::new(patterns.collect::<Result<_, _>>()?);
    }
    let mut command_env = BTreeMap::new();
    match &mut server.endpoint {
        ServerEndpoint::Stdio(launch) => {
            expander.launch(launch, config.style)?;
            for (name, value) in own_file.filter(|_| config.inherit_env_file).unwrap_or_default() {
                launch.env.entry(name).or_insert(value);
            }
            launch.inherited = launch.inherit_env.select(variables);
            launch
                .inherited
                .retain(|name, _| !launch.env.contains_key(name) && host.get(name).is_some());
            launch.distinguishing = launch.inherit_env.distinguishing(variables, directory);
            launch
                .distinguishing
                .retain(|name, _| !launch.env.contains_key(name) && host.get(name).is_some());
            shell_scan::check(launch).map_err(ResolveError::Suspicious)?;
        }
        ServerEndpoint::Remote(remote) => {
            // A remote server has no process, so `env` holds variables for its URL and headers.
            let env = config.written.get("env").into_iter().flat_map(ConfigNode::entries);
            expander.push(env.filter_map(|(name, _, value)| Some((name, value.text()?))));
            command_env.extend(expander.layers.last().cloned().unwrap_or_default());
            expander.remote(remote, config.style)?;
            let is_inferred = config.written.get("transport").is_none() && remote.openapi.is_none();
            if is_inferred && has_sse_path(&remote.url) {
                remote.transport = RemoteTransport::Sse;
            }
        }
    }
    for root in &mut server.roots {
        root.uri = expander.root(&root.uri)?;
    }
    if let Some(model) = &mut server.sampling.model {
        *model = expander.text(model)?;
    }
    let mut entries = Vec::new();
    for (name, key, node) in config.written.entries() {
        let is_section = keys::sections(keys::SERVER).any(|section| section == name);
        let mut expand = |text: &str| expander.text(text);
        let node = if is_section { node.map_strings(&mut expand)? } else { node.clone() };
        entries.push((key.clone(), node));
    }
    server.written = config.written.with_entries(entries);
    credentials::read(&mut server, command_env, &Default::default())
        .map_err(|problem| ResolveError::File(problem.summary()))?;
    if let Auth::Command { launch, .. } = &server.credentials.auth {
        shell_scan::check(launch).map_err(ResolveError::Suspicious)?;
        let hidden = launch.env.iter().filter(|(name, it)| secrets::may_be_secret(name, it));
        expander.secrets.extend(hidden.map(|(_, value)| value.clone()));
    }
    server.expanded_secrets = expander.secrets;
    server.expanded_workspace = expander.workspace;
    Ok(server)
}

/// Expands the variables in a text that belongs to no server.
pub(super) fn resolve_text(
    text: &str,
    scope: &VariableScope,
    variables: &Variables,
) -> Result<String, ResolveError> {
    let home = std::env::home_dir().unwrap_or("~".into());
    let host = HostEnv { variables, home, directory: std::env::current_dir().unwrap_or_default() };
    Expander::new(scope, &host)?.text(text)
}

/// Expands the variables in one server's strings, and records the secrets that it substitutes.
struct Expander<'a> {
    scope: &'a VariableScope,
    host: &'a HostEnv<'a>,
    /// Sets of variables. Later sets override earlier sets, and all override the environment.
    layers: Vec<BTreeMap<String, String>>,
    secrets: Vec<String>,
    /// The project's folder, once a variable has named it.
    workspace: Option<String>,
    /// The total size of the substituted values so far.
    bytes: usize,
}

impl<'a> Expander<'a> {
    fn new(scope: &'a VariableScope, host: &'a HostEnv<'a>) -> Result<Expander<'a>, ResolveError> {
        let (layers, secrets) = Default::default();
        let mut expander = Expander { scope, host, layers, secrets, workspace: None, bytes: 0 };
        let optional = [&scope.secrets_file, &scope.program_secrets_file].into_iter().flatten();
        for path in optional.filter(|path| scope.reads_host && path.exists()) {
            expander.layers.push(read_variables(path)?);
        }
        if let Some(path) = &scope.env_file {
            expander.push_file(path)?;
        }
        expander.push(scope.secrets.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        Ok(expander)
    }

    /// Adds a layer of variables. A variable that cannot be expanded is left out, and so fails only
    /// the servers that use it.
    fn push<'v>(&mut self, variables: impl Iterator<Item = (&'v str, &'v str)>) {
        let expand = |(name, value): (&str, _)| Some((name.to_owned(), self.text(value).ok()?));
        let layer = variables.filter_map(expand).collect();
        self.layers.push(layer);
    }

    /// Adds the variables of a `.env` file as a layer, and returns them.
    fn push_file(&mut self, path: &str) -> Result<BTreeMap<String, String>, ResolveError> {
        let variables = read_variables(&self.path(path, VariableStyle::Standard)?)?;
        self.layers.push(variables.clone());
        Ok(variables)
    }

    fn launch(
        &mut self,
        launch: &mut CommandSpec,
        style: VariableStyle,
    ) -> Result<(), ResolveError> {
        self.values(&mut launch.env)?;
        launch.command = self.expand(&launch.command, style, &BTreeMap::new())?;
        launch.command = self.home(launch.command.trim().to_owned());
        for arg in &mut launch.args {
            let expanded = self.expand(arg, style, &launch.env)?;
            *arg = if arg.starts_with('~') { self.home(expanded) } else { expanded };
        }
        if let Some(cwd) = &mut launch.cwd {
            *cwd = self.path(&cwd.to_string_lossy(), style)?;
        }
        let listed =
            launch.sandbox.iter_mut().flat_map(|it| it.read.iter_mut().chain(&mut it.write));
        for path in listed {
            // An empty path would mean the config's own folder.
            let text = Some(self.text(&path.to_string_lossy())?).filter(|text| !text.is_empty());
            *path = self.absolute(text.ok_or(ResolveError::Unusable("sandbox"))?);
        }
        let has_nul = |text: &String| text.contains('\0');
        if launch.command.is_empty() || has_nul(&launch.command) {
            Err(ResolveError::Unusable("command"))
        } else if launch.args.iter().any(has_nul) {
            Err(ResolveError::Unusable("args"))
        } else if launch.env.values().any(has_nul) {
            Err(ResolveError::Unusable("env"))
        } else {
            Ok(())
        }
    }

    fn remote(
        &mut self,
        remote: &mut RemoteEndpoint,
        style: VariableStyle,
    ) -> Result<(), ResolveError> {
        let url = self.expand(&remote.url, style, &BTreeMap::new())?;
        remote.url = parse_url(&url).map_err(ResolveError::Url)?.into();
        self.values(&mut remote.headers)?;
        for (name, value) in &remote.headers {
            HeaderName::try_from(name).map_err(|_| ResolveError::HeaderName)?;
            HeaderValue::try_from(value).map_err(|_| ResolveError::HeaderValue(name.clone()))?;
        }
        if let Some(document) = &mut remote.openapi {
            *document = match self.text(document)? {
                url if is_web_url(&url) => parse_url(&url).map_err(ResolveError::Document)?.into(),
                path => self.absolute(path).to_string_lossy().into_owned(),
            };
        }
        if let TlsVerification::Bundle(path) = &mut remote.verify {
            *path = self.path(&path.to_string_lossy(), VariableStyle::Standard)?;
        }
        Ok(())
    }

    /// Expands `env` or `headers`. An entry that is just `${NAME:-}` is left out if that is empty.
    fn values(&mut self, map: &mut BTreeMap<String, String>) -> Result<(), ResolveError> {
        for (name, written) in std::mem::take(map) {
            let value = self.text(&written)?;
            if !(value.is_empty() && written.ends_with(":-}")) {
                map.insert(name, value);
            }
        }
        Ok(())
    }

    /// Expands a pattern of the tool filter. What stayed as written would match no tool, and so
    /// exclude none.
    fn glob(&mut self, written: &str) -> Result<String, ResolveError> {
        let secrets = self.secrets.len();
        let glob = self.text(written)?;
        // A tool's name is no secret, and must stay readable in errors.
        self.secrets.truncate(secrets);
        match VariableStyle::Standard.segments(&glob).into_iter().find_map(
            |segment| match segment {
                Segment::Reference(Reference::Variable { name, .. }, _) => Some(name.to_owned()),
                _ => None,
            },
        ) {
            Some(name) => Err(ResolveError::Unset(name.escape_debug().to_string())),
            None => Ok(glob),
        }
    }

    /// Expands one of `roots`, and turns a path into a `file:` URI.
    fn root(&mut self, written: &str) -> Result<String, ResolveError> {
        let text = self.text(written)?;
        if text.contains("://") {
            return Ok(text);
        }
        let url = Url::from_file_path(self.absolute(text));
        url.map(String::from).map_err(|()| ResolveError::Unusable("roots"))
    }

    fn path(&mut self, written: &str, style: VariableStyle) -> Result<PathBuf, ResolveError> {
        let text = self.expand(written, style, &BTreeMap::new())?;
        Ok(self.absolute(text))
    }

    fn absolute(&self, path: String) -> PathBuf {
        let base = self.scope.base.as_ref().unwrap_or(&self.host.directory);
        base.join(self.home(path)).components().collect()
    }

    fn home(&self, text: String) -> String {
        if self.scope.reads_host { expand_home(text, &self.host.home) } else { text }
    }

    fn text(&mut self, written: &str) -> Result<String, ResolveError> {
        self.expand(written, VariableStyle::Standard, &BTreeMap::new())
    }

    /// Expands the variables in one string. An unset variable that `child_env` defines stays as
    /// written, for the child to expand.
    fn expand(
        &mut self,
        written: &str,
        style: VariableStyle,
        child_env: &BTreeMap<String, String>,
    ) -> Result<String, ResolveError> {
        let mut expanded = String::new();
        for segment in style.segments(written) {
            match segment {
                Segment::Text(text) => expanded.push_str(text),
                Segment::Reference(reference, written) => match self.value(reference, style) {
                    Ok(value) => {
                        self.bytes += value.len();
                        if self.bytes > SourceText::MAX_BYTES {
                            return Err(ResolveError::TooLarge);
                        }
                        expanded.push_str(&value);
                    }
                    Err(ResolveError::Unset(name)) if child_env.contains_key(&name) => {
                        expanded.push_str(written);
                    }
                    Err(_) if !self.scope.reads_host => expanded.push_str(written),
                    Err(error) => return Err(error),
                },
            }
        }
        Ok(expanded)
    }

    fn value(
        &mut self,
        reference: Reference<'_>,
        style: VariableStyle,
    ) -> Result<String, ResolveError> {
        match reference {
            Reference::Variable { name, default } => {
                match (self.built_in(name).or_else(|| self.variable(name)), default) {
                    (Some(value), None) => Ok(value),
                    (Some(value), Some(_)) if !value.is_empty() => Ok(value),
                    (_, Some(default)) => self.expand(default, style, &BTreeMap::new()),
                    (None, None) => Err(ResolveError::Unset(name.escape_debug().to_string())),
                }
            }
            Reference::Input(id) => self
                .variable(&input_variable(id))
                .or_else(|| self.scope.inputs.get(id).cloned())
                .ok_or_else(|| ResolveError::Input(id.to_owned())),
            Reference::File(path) if self.scope.reads_host => {
                let value = read(&self.path(path, style)?)?.text().trim().to_owned();
                self.secrets.push(value.clone());
                Ok(value)
            }
            Reference::File(name) | Reference::Editor(name) => {
                Err(ResolveError::EditorOnly(name.to_owned()))
            }
        }
    }

    /// The value of an editor's predefined variable, such as `workspaceFolder`.
    fn built_in(&mut self, name: &str) -> Option<String> {
        // An editor may start a server elsewhere than in its project, and then names the project.
        let named = || self.host.get(WORKSPACE_VARIABLE).filter(|it| Path::new(it).is_absolute());
        let workspace = self.scope.workspace.clone().or_else(|| named().map(PathBuf::from));
        let workspace = workspace.unwrap_or_else(|| self.host.directory.clone());
        let value = match name {
            _ if !self.scope.reads_host => return None,
            "userHome" => self.host.home.as_os_str(),
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => {
                self.workspace = Some(workspace.to_string_lossy().into_owned());
                workspace.as_os_str()
            }
            "CLAUDE_PLUGIN_ROOT" => self.scope.plugin_root.as_ref()?.as_os_str(),
            "workspaceFolderBasename" => workspace.file_name().unwrap_or_default(),
            "pathSeparator" | "/" => std::path::MAIN_SEPARATOR_STR.as_ref(),
            _ => return None,
        };
        Some(value.to_string_lossy().into_owned())
    }

    /// Looks a variable up in the layers and then the environment. An empty value, such as a blank
    /// in a `.env` template, counts only if no other source has a value.
    fn variable(&mut self, name: &str) -> Option<String> {
        let layers = self.layers.iter().rev().filter_map(|layer| layer.get(name).cloned());
        let host = self.scope.reads_host.then(|| self.host.get(name)).flatten();
        // Stored secrets come last, so that none replaces the account that a client names.
        let stored = self.scope.stored_secrets.get(name).filter(|_| self.scope.reads_host).cloned();
        let value = layers.chain(host).chain(stored).min_by_key(String::is_empty)?;
        if secrets::may_be_secret(name, &value) || self.scope.stored_secrets.contains_key(name) {
            self.secrets.push(value.clone());
        }
        Some(value)
    }
}

fn read(path: &Path) -> Result<std::sync::Arc<SourceText>, ResolveError> {
    SourceText::read(path).map_err(|problem| ResolveError::File(problem.summary()))
}

fn read_variables(path: &Path) -> Result<BTreeMap<String, String>, ResolveError> {
    dotenv::parse(read(path)?.text()).map_err(|line| {
        let path = path.display();
        ResolveError::File(format!(
            "{path}:{line}: write the line as NAME=value, and close its quotes"
        ))
    })
}
