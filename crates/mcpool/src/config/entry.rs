//! Reads one server's entry, once it is in mcpool's own keys.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Diagnostic;
use super::document::ConfigNode;
use super::globs::{Globs, ToolFilter};
use super::guards::Sandbox;
use super::server::*;
use super::table::{Table, Warnings};
use super::variables::{Scope, Style};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// Fits a semaphore on any platform.
pub(super) const MAX_COUNT: u32 = 100_000_000;

pub(super) const TRANSPORTS: &[(&str, Option<RemoteTransport>)] =
    &[("stdio", None), ("http", Some(RemoteTransport::Http)), ("sse", Some(RemoteTransport::Sse))];
pub(super) const SHARES: &[(&str, Share)] = &[
    ("all", Share::All),
    ("agent", Share::Agent),
    ("user", Share::User),
    ("session", Share::Session),
];
pub(super) const TRUSTS: &[(&str, Trust)] =
    &[("full", Trust::Full), ("untrusted", Trust::Untrusted)];
pub(super) const PROTOCOLS: &[(&str, Protocol)] = &[
    ("auto", Protocol::Auto),
    ("modern", Protocol::Modern),
    ("legacy", Protocol::Legacy),
    ("stateless", Protocol::Modern),
    ("2026-07-28", Protocol::Modern),
    ("handshake", Protocol::Legacy),
];

pub(super) fn read(
    name: &str,
    written: ConfigNode,
    style: Style,
    scope: &Arc<Scope>,
    warnings: &Warnings,
) -> Result<ServerConfig, Diagnostic> {
    let entry = Table::new(Some(&written), warnings);
    let endpoint = endpoint(entry, &written)?;
    let trust = entry.choice("trust", TRUSTS).unwrap_or_else(|fault| {
        warnings.add(fault.help("the server is taken as untrusted"));
        Some(Trust::Untrusted)
    });
    let trust = trust.unwrap_or(Trust::Full);
    let protocol = entry.choice("protocol", PROTOCOLS).unwrap_or_else(|fault| {
        warnings.add(fault.help("it is taken as auto"));
        None
    });
    let lifecycle = entry.table("lifecycle")?;
    let recycling =
        |key| Ok::<_, Diagnostic>(entry.interval(key)?.or(lifecycle.interval(key)?).flatten());
    let timeout = entry.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
    let keepalive = matches!(endpoint, ServerEndpoint::Remote(_)).then_some(seconds(180));
    let connect_timeout = entry.duration("connect_timeout")?.unwrap_or(seconds(60));
    // HTTP servers answer even what they do not know, so their silence is mostly a cold start.
    let probe_silence = match endpoint {
        ServerEndpoint::Remote(_) => (connect_timeout / 2).max(seconds(2)),
        ServerEndpoint::Stdio(_) => seconds(2),
    };
    let breaker = entry.table("breaker")?;
    let mut server = ServerConfig {
        name: name.to_owned(),
        description: entry.text("description")?.filter(|text| !text.is_empty()),
        enabled: entry.flag("enabled", true),
        endpoint,
        protocol: protocol.unwrap_or(Protocol::Auto),
        share: entry.choice("share", SHARES)?.unwrap_or(Share::Agent),
        trust,
        pin: entry.strict_flag("pin")?.unwrap_or(trust == Trust::Untrusted),
        lazy: entry.flag("lazy", false),
        prefix: entry.text("prefix")?,
        forward_unlisted: entry.flag("forward_unlisted", false),
        tools: tool_filter(entry)?,
        interactive: some_tools(entry, "interactive")?,
        idempotent: some_tools(entry, "idempotent")?,
        supports_parallel_tool_calls: entry.flag("supports_parallel_tool_calls", false),
        timeout,
        max_timeout: entry.duration("max_timeout")?.unwrap_or(DEFAULT_MAX_TIMEOUT).max(timeout),
        connect_timeout,
        queue_timeout: entry.pause("queue_timeout")?.unwrap_or(seconds(60)),
        keepalive_interval: entry.interval("keepalive_interval")?.unwrap_or(keepalive),
        idle_timeout: recycling("idle_timeout_seconds")?,
        max_lifetime: recycling("max_lifetime_seconds")?,
        max_concurrent_calls: entry.count("max_concurrent_calls", 1..=MAX_COUNT)?.unwrap_or(1024),
        max_processes: entry.count("max_processes", 1..=1024)?.unwrap_or(1),
        retry: retry(entry.table("retry")?, probe_silence)?,
        breaker: BreakerSettings {
            strikes: breaker.count("strikes", 1..=MAX_COUNT)?.unwrap_or(3),
            open_for: breaker.pause("open_for")?.unwrap_or(seconds(60)),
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
        written,
    };
    super::credentials::read(&mut server, Default::default(), warnings)?;
    Ok(server)
}

impl ServerConfig {
    /// Takes `timeout` unless the entry sets its own.
    pub(crate) fn inherit_timeout(&mut self, timeout: Duration) {
        if self.written.get("timeout").is_none() {
            let cap = self.written.get("max_timeout").and_then(super::table::duration);
            self.timeout = timeout.min(cap.unwrap_or(timeout));
            self.max_timeout = cap.unwrap_or(DEFAULT_MAX_TIMEOUT).max(self.timeout);
        }
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn endpoint(entry: Table<'_>, place: &ConfigNode) -> Result<ServerEndpoint, Diagnostic> {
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
                inherited: None,
            };
            (ServerEndpoint::Stdio(launch), &["url", "headers"])
        }
        (Some(Some(_)) | None, _, Some(url)) => {
            (ServerEndpoint::Remote(remote(entry, url, transport.flatten())?), &["command", "cwd"])
        }
        (Some(None), None, _) => {
            return Err(place.error("a stdio server needs a `command`").help("name the program"));
        }
        (Some(Some(_)), _, None) => {
            return Err(place.error("a remote server needs a `url`").help("add the endpoint"));
        }
        (None, None, None) => {
            return Err(place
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
    entry: Table<'_>,
    url: String,
    declared: Option<RemoteTransport>,
) -> Result<RemoteEndpoint, Diagnostic> {
    if !url.contains(['$', '{'])
        && let (Err(fault), Some(node)) = (super::resolve::parse_url(&url), entry.get("url"))
    {
        return Err(node.error(format!("`url` {fault}")).help("write it as https://host/path"));
    }
    if let (Some(_), Some(node)) = (Sandbox::read(entry)?, entry.get("sandbox")) {
        let fault = node.error("a remote server cannot be put in a `sandbox`");
        return Err(fault.help("remove it; `trust: untrusted` and `policies` apply to any server"));
    }
    let transport = match declared {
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
    Ok(RemoteEndpoint {
        url,
        headers: entry.text_map("headers")?,
        transport,
        skip_preflight: entry.flag("skip_preflight", false),
        verify,
    })
}

pub(super) fn has_sse_path(url: &str) -> bool {
    url.split(['?', '#']).next().is_some_and(|path| path.trim_end_matches('/').ends_with("/sse"))
}

fn tool_filter(entry: Table<'_>) -> Result<ToolFilter, Diagnostic> {
    if entry.get("tools").is_some_and(|tools| tools.items().is_some()) {
        let include = entry.texts("tools")?.map(Globs::new);
        return Ok(ToolFilter { include, ..ToolFilter::default() });
    }
    let tools = entry
        .table("tools")
        .map_err(|fault| fault.help("write `tools: {include: [name]}`, or `tools: [name]`"))?;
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

/// `true` for all tools, or globs.
fn some_tools(entry: Table<'_>, key: &str) -> Result<Globs, Diagnostic> {
    Ok(Globs::new(match entry.get(key).and_then(ConfigNode::flag) {
        Some(true) => vec!["*".into()],
        Some(false) => Vec::new(),
        None => entry.texts(key)?.unwrap_or_default(),
    }))
}

fn retry(table: Table<'_>, probe_silence: Duration) -> Result<RetrySettings, Diagnostic> {
    // A cap that the operator set holds; a default cap gives way to the operator's first wait.
    let ladder = |first: Option<Duration>, cap: Option<Duration>, defaults: (u64, u64)| {
        let first = first.unwrap_or(seconds(defaults.0));
        let cap = cap.unwrap_or(seconds(defaults.1).max(first));
        (first.min(cap), cap)
    };
    let (backoff_base, backoff_max) =
        ladder(table.pause("backoff_base_s")?, table.pause("backoff_max_s")?, (1, 60));
    let (park_interval, park_interval_max) =
        ladder(table.duration("park_interval")?, table.duration("park_interval_max")?, (300, 3600));
    let (cooldown, cooldown_max) =
        ladder(table.pause("cooldown")?, table.pause("cooldown_max")?, (30, 600));
    Ok(RetrySettings {
        first_connect_retries: table.count("first_connect_retries", 0..=MAX_COUNT)?.unwrap_or(3),
        max_retries: table.count("max_retries", 0..=MAX_COUNT)?.unwrap_or(5),
        backoff_base,
        backoff_max,
        jitter: table.flag("jitter", true),
        park_interval,
        park_interval_max,
        cooldown,
        cooldown_max,
        probe_silence: table.pause("probe_silence")?.unwrap_or(probe_silence),
        keepalive_timeout: table.duration("keepalive_timeout")?.unwrap_or(seconds(30)),
        check_timeout: table.duration("check_timeout")?.unwrap_or(seconds(5)),
    })
}

fn roots(entry: Table<'_>) -> Result<Vec<Root>, Diagnostic> {
    let Some(node) = entry.get("roots") else { return Ok(Vec::new()) };
    let root = |item: &ConfigNode| {
        let table = Table::new(Some(item), entry.warnings);
        let uri = item.text().map(str::to_owned).or(table.text("uri")?).ok_or_else(|| {
            item.error("a root has no `uri`").help("write a path, or `{uri: …, name: …}`")
        })?;
        Ok(Root { uri, name: table.text("name")? })
    };
    node.items().unwrap_or(std::slice::from_ref(node)).iter().map(root).collect()
}

/// A table with an `enabled` key, or a flag that stands for that key.
fn switch<'a>(entry: Table<'a>, key: &str, default: bool) -> Result<(bool, Table<'a>), Diagnostic> {
    match entry.get(key).and_then(ConfigNode::flag) {
        Some(flag) => Ok((flag, Table::new(None, entry.warnings))),
        None => entry.table(key).map(|table| (table.flag("enabled", default), table)),
    }
}

fn sampling(entry: Table<'_>, trust: Trust) -> Result<SamplingSettings, Diagnostic> {
    let (enabled, table) = switch(entry, "sampling", trust == Trust::Full)?;
    Ok(SamplingSettings {
        enabled,
        model: table.text("model")?,
        allowed_models: table.texts("allowed_models")?.unwrap_or_default(),
        max_rpm: table.at_least("max_rpm", 1)?,
        timeout: answer_timeout(table)?,
        max_tokens_cap: table.at_least("max_tokens_cap", 1)?.map(u64::from),
        max_tool_rounds: table.at_least("max_tool_rounds", 0)?,
    })
}

fn elicitation(entry: Table<'_>) -> Result<Elicitation, Diagnostic> {
    let (enabled, table) = switch(entry, "elicitation", true)?;
    Ok(Elicitation { enabled, timeout: answer_timeout(table)? })
}

fn answer_timeout(table: Table<'_>) -> Result<Option<Duration>, Diagnostic> {
    match table.get("timeout").and_then(ConfigNode::number) {
        Some(..=0.0) => Ok(Some(seconds(1))),
        _ => table.duration("timeout"),
    }
}

fn extensions(entry: Table<'_>) -> Result<serde_json::Map<String, serde_json::Value>, Diagnostic> {
    entry.table("extensions")?;
    Ok(match entry.get("extensions") {
        Some(map) => map.entries().map(|(id, _, node)| (id.to_owned(), node.to_json())).collect(),
        None => {
            let apps = json!({"mimeTypes": ["text/html;profile=mcp-app"]});
            [("io.modelcontextprotocol/ui".to_owned(), apps)].into_iter().collect()
        }
    })
}
