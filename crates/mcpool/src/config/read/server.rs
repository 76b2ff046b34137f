//! Reads one server's entry, and supplies the defaults of its keys.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::credentials;
use super::features::require_feature;
use super::unknown_keys::check_keys;
use crate::config::foreign::FileDialect;
use crate::config::model::endpoint::{
    CommandSpec, RemoteEndpoint, RemoteTransport, Sandbox, ServerEndpoint, TRANSPORTS,
    TlsVerification, is_reserved_header,
};
use crate::config::model::inherit_env::InheritEnv;
use crate::config::model::keys;
use crate::config::model::scope::VariableScope;
use crate::config::model::server::{
    BreakerSettings, DEFAULT_MAX_TIMEOUT, DEFAULT_TIMEOUT, ElicitationSettings, PROTOCOLS,
    Protocol, RetrySettings, Root, SHARES, SamplingSettings, ServerConfig, Share, TRUSTS, Trust,
};
use crate::config::model::tool_filter::ToolFilter;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::globs::Globs;
use crate::config::syntax::map_reader::{MAX_COUNT, MapReader, Warnings};
use crate::config::syntax::urls::{has_sse_path, is_web_url, parse_url};
use crate::config::syntax::variables::VariableStyle;

/// The longest name of a server or an agent, in bytes. A longer name would bloat every log line and
/// metric.
const MAX_NAME: usize = 256;

/// Translates an entry to mcpool's keys, validates those, and reads their values.
pub(super) fn read_server(
    name: &str,
    entry: &ConfigNode,
    dialect: &FileDialect,
    scope: &Arc<VariableScope>,
    warnings: &Warnings,
) -> Result<ServerConfig, Diagnostic> {
    check_name(name, entry)?;
    if !entry.is_map() {
        return Err(entry
            .error("the entry must be a map")
            .help("write `command:` or `url:` under the name, indented further"));
    }
    let (written, style) = dialect.translate(name, entry, warnings)?;
    check_keys(&written, &[keys::SERVER], dialect.unknown_keys(), warnings)?;
    refuse_env_file(&written, scope)?;
    let is_exclusion = |it: &ConfigNode| it.text().is_some_and(|glob| glob.starts_with('!'));
    let only_excludes =
        |it: &ConfigNode| it.items().is_some_and(|all| all.iter().all(is_exclusion));
    if let Some(node) =
        written.get("inherit_env").filter(|it| it.flag() != Some(false) && !only_excludes(it))
        && !scope.reads_host
    {
        return Err(node
            .error("`inherit_env` is only read from a config file")
            .help("give the values in `env`"));
    }
    check_openapi(&written, scope)?;
    read_settings(name, written, style, scope, warnings)
}

/// Validates `openapi`, if the entry has that key.
fn check_openapi(entry: &ConfigNode, scope: &VariableScope) -> Result<(), Diagnostic> {
    let Some(node) = entry.get("openapi").filter(|node| !node.is_null()) else { return Ok(()) };
    require_feature(cfg!(feature = "openapi"), "openapi", "`openapi`", node)?;
    if entry.get("url").is_none() || entry.get("command").is_some() {
        let problem = node.error("`openapi` needs a `url`, and no `command`");
        return Err(
            problem.help("put the API's base URL in `url`; a document's `servers` are not used")
        );
    } else if !scope.reads_host && !node.text().is_some_and(is_web_url) {
        return Err(node
            .error("a file in `openapi` is only read from a config file")
            .help("give the document's URL"));
    }
    Ok(())
}

/// Validates the name of a server or an agent.
pub(super) fn check_name(name: &str, location: &ConfigNode) -> Result<(), Diagnostic> {
    if name.trim().is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
        return Err(location
            .error(format!("a name must be 1 to {MAX_NAME} bytes, with no control character"))
            .help("rename it"));
    }
    Ok(())
}

/// Refuses `env_file` in a spec that did not come from a config file, and so may not read files.
pub(super) fn refuse_env_file(map: &ConfigNode, scope: &VariableScope) -> Result<(), Diagnostic> {
    match map.get("env_file") {
        Some(node) if !scope.reads_host => Err(node
            .error("`env_file` is only read from a config file")
            .help("give the values in the agent's `secrets`")),
        _ => Ok(()),
    }
}

/// Reads an entry that is in mcpool's own keys.
fn read_settings(
    name: &str,
    written: ConfigNode,
    style: VariableStyle,
    scope: &Arc<VariableScope>,
    warnings: &Warnings,
) -> Result<ServerConfig, Diagnostic> {
    let entry = MapReader::new(Some(&written), warnings);
    let endpoint = endpoint(entry, &written)?;
    let trust = entry.choice("trust", TRUSTS).unwrap_or_else(|problem| {
        warnings.add(problem.help("the server is taken as untrusted"));
        Some(Trust::Untrusted)
    });
    let trust = trust.unwrap_or(Trust::Full);
    let protocol = entry.choice("protocol", PROTOCOLS).unwrap_or_else(|problem| {
        warnings.add(problem.help("it is taken as auto"));
        None
    });
    let lifecycle = entry.nested("lifecycle")?;
    let lifecycle_duration = |key| {
        // To hermes, a negative time is no limit.
        if entry
            .get(key)
            .or(lifecycle.get(key))
            .and_then(ConfigNode::number)
            .is_some_and(|it| it < 0.0)
        {
            return Ok(None);
        }
        Ok::<_, Diagnostic>(
            entry.duration_or_off(key)?.or(lifecycle.duration_or_off(key)?).flatten(),
        )
    };
    let timeout = entry.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
    let keepalive = matches!(endpoint, ServerEndpoint::Remote(_)).then_some(seconds(180));
    let connect_timeout = entry.duration("connect_timeout")?.unwrap_or(seconds(60));
    // An HTTP server answers even an unknown method, so its silence mostly means a cold start.
    let probe_silence = match endpoint {
        ServerEndpoint::Remote(_) => (connect_timeout / 2).max(seconds(2)),
        ServerEndpoint::Stdio(_) => seconds(2),
    };
    let breaker = entry.nested("breaker")?;
    let mut server = ServerConfig {
        name: name.to_owned(),
        description: entry.text("description")?.filter(|text| !text.is_empty()),
        enabled: has_variables(entry.get("enabled")) || entry.flag("enabled", true),
        project: entry.text("project")?,
        endpoint,
        protocol: protocol.unwrap_or(Protocol::Auto),
        share: entry.choice("share", SHARES)?.unwrap_or(Share::Agent),
        trust,
        pin: entry.strict_flag("pin")?.unwrap_or(trust == Trust::Untrusted),
        lazy: entry.flag("lazy", false),
        prefix: entry.text("prefix")?,
        forward_unlisted: entry.flag("forward_unlisted", false),
        tools: tool_filter(entry)?,
        interactive: name_globs(entry, "interactive")?,
        idempotent: name_globs(entry, "idempotent")?,
        supports_parallel_tool_calls: entry.flag("supports_parallel_tool_calls", false),
        requests_progress: entry.flag("request_progress", true),
        timeout,
        max_timeout: entry.duration("max_timeout")?.unwrap_or(DEFAULT_MAX_TIMEOUT).max(timeout),
        connect_timeout,
        queue_timeout: entry.duration_or_zero("queue_timeout")?.unwrap_or(seconds(60)),
        keepalive_interval: entry.duration_or_off("keepalive_interval")?.unwrap_or(keepalive),
        idle_timeout: lifecycle_duration("idle_timeout_seconds")?,
        unused_timeout: None,
        max_lifetime: lifecycle_duration("max_lifetime_seconds")?,
        max_concurrent_calls: entry.count("max_concurrent_calls", 1..=MAX_COUNT)?.unwrap_or(1024),
        max_processes: entry.count("max_processes", 1..=1024)?.unwrap_or(1),
        retry: retry(entry.nested("retry")?, probe_silence)?,
        breaker: BreakerSettings {
            strikes: breaker.count("strikes", 1..=MAX_COUNT)?.unwrap_or(3),
            open_for: breaker.duration_or_zero("open_for")?.unwrap_or(seconds(60)),
        },
        roots: roots(entry)?,
        sampling: sampling(entry, trust)?,
        elicitation: elicitation(entry)?,
        extensions: extensions(entry)?,
        credentials: Arc::default(),
        env_file: entry.text("env_file")?,
        inherit_env_file: entry.flag("inherit_env_file", false),
        style,
        scope: scope.clone(),
        expanded_secrets: Vec::new(),
        expanded_workspace: None,
        written,
    };
    credentials::read(&mut server, Default::default(), warnings)?;
    Ok(server)
}

fn has_variables(node: Option<&ConfigNode>) -> bool {
    node.and_then(ConfigNode::text).is_some_and(|it| VariableStyle::Standard.has_references(it))
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Reads the command or the URL, and warns of keys that belong to the other transport.
fn endpoint(entry: MapReader<'_>, location: &ConfigNode) -> Result<ServerEndpoint, Diagnostic> {
    let filled = |key| Ok::<_, Diagnostic>(entry.text(key)?.filter(|it| !it.trim().is_empty()));
    let transport = entry.choice("transport", TRANSPORTS)?;
    let (endpoint, unused): (_, &[&str]) = match (transport, filled("command")?, filled("url")?) {
        (Some(None), Some(command), _) | (None, Some(command), None) => {
            let launch = CommandSpec {
                command,
                args: entry.texts("args")?.unwrap_or_default(),
                env: entry.text_map("env")?,
                cwd: filled("cwd")?.map(PathBuf::from),
                sandbox: Sandbox::read(entry)?,
                inherit_env: InheritEnv(name_globs(entry, "inherit_env")?.patterns().to_vec()),
                ..CommandSpec::default()
            };
            (ServerEndpoint::Stdio(launch), &["url", "headers"])
        }
        (Some(Some(_)) | None, _, Some(url)) => {
            (ServerEndpoint::Remote(remote(entry, url, transport.flatten())?), &["command", "cwd"])
        }
        (Some(None), None, _) => {
            return Err(location
                .error("a stdio server needs a `command`")
                .help("name the program"));
        }
        (Some(Some(_)), _, None) => {
            return Err(location.error("a remote server needs a `url`").help("add the endpoint"));
        }
        (None, None, None) => {
            return Err(location
                .error("there is neither a `command` nor a `url`")
                .help("add the program to run, or the endpoint to reach"));
        }
    };
    let kind = if matches!(endpoint, ServerEndpoint::Stdio(_)) { "stdio" } else { "remote" };
    for (key, node) in unused.iter().filter_map(|key| Some((key, entry.get(key)?))) {
        let ignored = node.warning(format!("`{key}` is ignored, as this is a {kind} server"));
        entry.warnings.add(ignored.help("remove it, or set `transport`"));
    }
    Ok(endpoint)
}

fn remote(
    entry: MapReader<'_>,
    url: String,
    declared: Option<RemoteTransport>,
) -> Result<RemoteEndpoint, Diagnostic> {
    if !url.contains(['$', '{'])
        && let (Err(problem), Some(node)) = (parse_url(&url), entry.get("url"))
    {
        return Err(node.error(format!("`url` {problem}")).help("write it as https://host/path"));
    }
    if let (Some(_), Some(node)) = (Sandbox::read(entry)?, entry.get("sandbox")) {
        let problem = node.error("a remote server cannot be put in a `sandbox`");
        return Err(
            problem.help("remove it; `trust: untrusted` and `policies` apply to any server")
        );
    }
    let openapi = entry.text("openapi")?;
    let transport = match declared {
        _ if openapi.is_some() => RemoteTransport::Http,
        Some(RemoteTransport::Sse) => RemoteTransport::Sse,
        None if has_sse_path(&url) => RemoteTransport::Sse,
        _ if entry.flag("sse_fallback", declared.is_none()) => RemoteTransport::Auto,
        _ => RemoteTransport::Http,
    };
    let verify =
        match (entry.get("ssl_verify").and_then(ConfigNode::flag), entry.text("ssl_verify")?) {
            (Some(false), _) => TlsVerification::Off,
            (None, Some(path)) => TlsVerification::Bundle(path.into()),
            _ => TlsVerification::Platform,
        };
    warn_of_reserved_headers(entry);
    Ok(RemoteEndpoint {
        url,
        headers: entry.text_map("headers")?,
        transport,
        skip_preflight: entry.flag("skip_preflight", false),
        listens: entry.flag("listening_stream", true),
        verify,
        openapi,
    })
}

/// Warns of the `headers` that are not sent as they are written.
fn warn_of_reserved_headers(entry: MapReader<'_>) {
    for (name, _, node) in entry.get("headers").into_iter().flat_map(ConfigNode::entries) {
        let name = name.to_ascii_lowercase();
        let is_json = node.text().is_some_and(|text| text.starts_with("application/json"));
        if is_reserved_header(&name) && name != "accept" && !(name == "content-type" && is_json) {
            let ignored =
                node.warning(format!("the header `{name}` is ignored, as mcpool sets it"));
            entry.warnings.add(ignored.help("remove it"));
        }
    }
}

fn tool_filter(entry: MapReader<'_>) -> Result<ToolFilter, Diagnostic> {
    if entry.get("tools").is_some_and(|tools| tools.items().is_some()) {
        let include = entry.texts("tools")?.map(Globs::new);
        return Ok(ToolFilter { include, ..ToolFilter::default() });
    }
    let tools = entry
        .nested("tools")
        .map_err(|problem| problem.help("write `tools: {include: [name]}`, or `tools: [name]`"))?;
    let filter = ToolFilter {
        include: tools.texts("include")?.map(Globs::new),
        exclude: Globs::new(tools.texts("exclude")?.unwrap_or_default()),
        resources: tools.strict_flag("resources")?.unwrap_or(true),
        prompts: tools.strict_flag("prompts")?.unwrap_or(true),
    };
    if let Some(exclude) = tools.get("exclude")
        && filter.include.is_some()
        && !filter.exclude.is_empty()
    {
        let ignored = exclude.warning("`exclude` is ignored, as `include` is set");
        entry.warnings.add(ignored.help("list in `include` only the tools to expose"));
    }
    Ok(filter)
}

/// Reads a key that selects names: `true` for all, or a list of globs.
fn name_globs(entry: MapReader<'_>, key: &str) -> Result<Globs, Diagnostic> {
    Ok(Globs::new(match entry.get(key).and_then(ConfigNode::flag) {
        Some(true) => vec!["*".into()],
        Some(false) => Vec::new(),
        None => entry.texts(key)?.unwrap_or_default(),
    }))
}

fn retry(reader: MapReader<'_>, probe_silence: Duration) -> Result<RetrySettings, Diagnostic> {
    // A configured cap shortens the first wait. A default cap grows to a configured first wait.
    let first_and_cap = |first: Option<Duration>, cap: Option<Duration>, defaults: (u64, u64)| {
        let first = first.unwrap_or(seconds(defaults.0));
        let cap = cap.unwrap_or(seconds(defaults.1).max(first));
        (first.min(cap), cap)
    };
    let (backoff_base, backoff_max) = first_and_cap(
        reader.duration_or_zero("backoff_base_s")?,
        reader.duration_or_zero("backoff_max_s")?,
        (1, 60),
    );
    let (park_interval, park_interval_max) = first_and_cap(
        reader.duration("park_interval")?,
        reader.duration("park_interval_max")?,
        (300, 3600),
    );
    let (cooldown, cooldown_max) = first_and_cap(
        reader.duration_or_zero("cooldown")?,
        reader.duration_or_zero("cooldown_max")?,
        (30, 600),
    );
    Ok(RetrySettings {
        first_connect_retries: reader.count("first_connect_retries", 0..=MAX_COUNT)?.unwrap_or(3),
        max_retries: reader.count("max_retries", 0..=MAX_COUNT)?.unwrap_or(5),
        backoff_base,
        backoff_max,
        jitter: reader.flag("jitter", true),
        park_interval,
        park_interval_max,
        cooldown,
        cooldown_max,
        probe_silence: reader.duration_or_zero("probe_silence")?.unwrap_or(probe_silence),
        keepalive_timeout: reader.duration("keepalive_timeout")?.unwrap_or(seconds(30)),
        check_timeout: reader.duration("check_timeout")?.unwrap_or(seconds(5)),
    })
}

fn roots(entry: MapReader<'_>) -> Result<Vec<Root>, Diagnostic> {
    let Some(node) = entry.get("roots") else { return Ok(Vec::new()) };
    let root = |item: &ConfigNode| {
        let reader = MapReader::new(Some(item), entry.warnings);
        let uri = item.text().map(str::to_owned).or(reader.text("uri")?).ok_or_else(|| {
            item.error("a root has no `uri`").help("write a path, or `{uri: …, name: …}`")
        })?;
        Ok(Root { uri, name: reader.text("name")? })
    };
    node.items().unwrap_or(std::slice::from_ref(node)).iter().map(root).collect()
}

/// Reads a map with an `enabled` key, or a boolean that stands for that key.
fn switch<'a>(
    entry: MapReader<'a>,
    key: &str,
    default: bool,
) -> Result<(bool, MapReader<'a>), Diagnostic> {
    let enabled = entry.get(key).and_then(|map| map.get("enabled"));
    if let Some(node) = enabled.filter(|_| has_variables(enabled)) {
        return Err(node
            .error(format!("`{key}.enabled` takes no variable"))
            .help("write true or false"));
    }
    match entry.get(key).and_then(ConfigNode::flag) {
        Some(flag) => Ok((flag, MapReader::new(None, entry.warnings))),
        None => entry.nested(key).map(|reader| (reader.flag("enabled", default), reader)),
    }
}

fn sampling(entry: MapReader<'_>, trust: Trust) -> Result<SamplingSettings, Diagnostic> {
    let (enabled, reader) = switch(entry, "sampling", trust == Trust::Full)?;
    Ok(SamplingSettings {
        enabled,
        model: reader.text("model")?,
        allowed_models: reader.texts("allowed_models")?.unwrap_or_default(),
        max_rpm: reader.at_least("max_rpm", 1)?,
        timeout: answer_timeout(reader)?,
        max_tokens_cap: reader.at_least("max_tokens_cap", 1)?.map(u64::from),
        max_tool_rounds: reader.at_least("max_tool_rounds", 0)?,
    })
}

fn elicitation(entry: MapReader<'_>) -> Result<ElicitationSettings, Diagnostic> {
    let (enabled, reader) = switch(entry, "elicitation", true)?;
    Ok(ElicitationSettings { enabled, timeout: answer_timeout(reader)? })
}

/// Reads the `timeout` of a question. Zero or less is taken as one second.
fn answer_timeout(reader: MapReader<'_>) -> Result<Option<Duration>, Diagnostic> {
    match reader.get("timeout").and_then(ConfigNode::number) {
        Some(..=0.0) => Ok(Some(seconds(1))),
        _ => reader.duration("timeout"),
    }
}

/// Reads `extensions`. The default declares MCP Apps.
fn extensions(entry: MapReader<'_>) -> Result<Arc<Map<String, Value>>, Diagnostic> {
    // All servers share the default, since a copy would double the size of a server's config.
    static APPS: LazyLock<Arc<Map<String, Value>>> = LazyLock::new(|| {
        let apps = json!({"mimeTypes": ["text/html;profile=mcp-app"]});
        Arc::new(Map::from_iter([("io.modelcontextprotocol/ui".to_owned(), apps)]))
    });
    entry.nested("extensions")?;
    let Some(map) = entry.get("extensions") else { return Ok(APPS.clone()) };
    Ok(Arc::new(map.entries().map(|(id, _, node)| (id.to_owned(), node.to_json())).collect()))
}
