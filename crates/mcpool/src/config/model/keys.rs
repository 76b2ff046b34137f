//! Every key of the config. These lists drive the check for unknown keys and the JSON schema.

use crate::base::provider::Provider;

use ValueShape::*;

/// How an unknown key is reported.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnknownKeyPolicy {
    /// Not at all, because the file belongs to another program that may know the key.
    Ignored,
    Warning,
    Error,
}

/// One config key. `doc` is its description in the JSON schema.
pub(crate) struct Key {
    pub name: &'static str,
    pub shape: ValueShape,
    pub doc: &'static str,
}

/// The type of a key's value.
#[derive(Clone, Copy)]
pub(crate) enum ValueShape {
    Flag,
    Text,
    /// A string or a list of them.
    Texts,
    TextMap,
    Count,
    Bytes,
    Seconds,
    Choice(&'static [&'static str]),
    /// A boolean, or a value of the other shape.
    FlagOr(&'static ValueShape),
    Map(&'static [Key]),
    /// A map, or a list that stands for the map's `include`.
    Filter(&'static [Key]),
    Servers,
    Agents,
    Any,
    /// A value that is kept as written, for the feature that owns it to read through `section`.
    Section,
}

const fn key(name: &'static str, shape: ValueShape, doc: &'static str) -> Key {
    Key { name, shape, doc }
}

/// The keys that restrict access. A misspelling of them is an error and not a warning, since the
/// restriction would otherwise be lost.
pub(crate) const SECURITY_KEYS: &[&str] =
    &["policies", "audit", "auth", "trust", "tools", "sandbox", "pin", "osv", "project"];

/// The keys that only the top level takes.
pub(crate) const TOP_LEVEL: &[Key] = &[
    key("$schema", Text, "Where editors find this schema."),
    key("agents", Agents, "Named sets of servers, secrets and rules."),
    key("startup_wait", Seconds, "How long a list waits for servers on their first attempt."),
    key("mcp_discovery_timeout", Seconds, "Another name for `startup_wait`."),
    key("timeouts", Any, "`timeouts.mcp.tool_call` is another name for `timeout`."),
    key("pool", Map(POOL_SIZE), "The size of the pool."),
    key("limits", Map(LIMITS), "Bounds on what clients and servers may ask."),
    key("osv", FlagOr(&Map(OSV)), "The malware check before `npx`, `uvx` and the like."),
    key("auth", Section, "Who may call the gateway."),
    key("audit", Section, "The audit trail."),
    key("approval_webhook", Section, "Where approvers are told that a call waits."),
    key("daemon", Map(DAEMON), "The daemon behind `mcpool stdio`."),
    key("registry", Map(REGISTRY), "The MCP registry that `search` and `add` use."),
];

/// The keys of an agent and of the top level.
pub(crate) const AGENT: &[Key] = &[
    key("mcp_servers", Servers, "The servers, by name."),
    key("mcpServers", Servers, "Another name for `mcp_servers`."),
    key("description", Text, "A note for people."),
    key("tool_prefix", Text, "Put before every exposed name."),
    key(
        "expose",
        Choice(&["all", "search", "code"]),
        "List every tool, or a tool that finds them.",
    ),
    key("search", Map(SEARCH), "The model for search by meaning."),
    key("keep_listed", Texts, "The tools that are listed even with `expose: search`."),
    key("schema_dialect", Choice(&DIALECTS), "The model API whose schema rules clients need."),
    key("sampler", Map(SAMPLER), "Samples for clients that cannot."),
    key("timeout", Seconds, "The `timeout` of servers that set none."),
    key("secrets", TextMap, "Variables for this agent's own servers."),
    key("env_file", Text, "A file of variables for this agent's own servers."),
    key("policies", Section, "Rules that allow, deny or hold calls."),
];

const DIALECTS: [&str; Provider::ALL.len() + 1] = {
    let mut names = ["none"; Provider::ALL.len() + 1];
    let mut at = 0;
    while at < Provider::ALL.len() {
        names[at + 1] = Provider::ALL[at].name();
        at += 1;
    }
    names
};

const SAMPLER: &[Key] = &[
    key("url", Text, "An OpenAI-compatible API, up to `/chat/completions`."),
    key("model", Text, "The model for requests that name none, or one that the API lacks."),
    key("headers", TextMap, "Headers for every request, such as `Authorization`."),
    key("ssl_verify", FlagOr(&Text), "False, or the path of a CA bundle."),
];

const SEARCH: &[Key] = &[
    key("model", Text, "A name at the Hugging Face hub or a folder; with `url`, a name there."),
    key("url", Text, "An OpenAI-compatible API, up to `/embeddings`."),
    key("headers", TextMap, "Headers for every request, such as `Authorization`."),
    key("ssl_verify", FlagOr(&Text), "False, or the path of a CA bundle."),
    key("query_prefix", Text, "What the model wants before a query."),
    key("document_prefix", Text, "What the model wants before a tool's text."),
];

/// The keys that only a named agent takes.
pub(crate) const NAMED_AGENT: &[Key] =
    &[key("servers", Texts, "Top-level servers to use as well.")];

const POOL_SIZE: &[Key] = &[key("max_agents", Count, "How many agents stay warm.")];

const DAEMON: &[Key] = &[
    key("idle_exit", Seconds, "How long the daemon outlives its last client."),
    key("linger", Seconds, "How long a server outlives its last client."),
    key("idle_sleep", Seconds, "Stop an editor's server when unused this long; 0 is never."),
    key("handshake_wait", Seconds, "How long an editor's handshake waits for a new server."),
];

const REGISTRY: &[Key] = &[key("url", Text, "The registry, without `/v0.1/servers`.")];

const LIMITS: &[Key] = &[
    key("message_bytes", Bytes, "The largest message, in either direction."),
    key("json_depth", Count, "The deepest nesting of a message."),
    key("list_pages", Count, "The most pages read of one list."),
    key("list_items", Count, "The most entries read of one list."),
    key("name_length", Count, "The longest exposed name."),
    key("connections", Count, "The most client connections at once."),
    key("stall", Seconds, "How long a client may pause within a request, or not read."),
    key("client_sessions", Count, "The most legacy client sessions at once."),
    key("session_idle", Seconds, "How long an unused client session lives."),
    key("calls_in_flight", Count, "The most calls that one principal has in flight."),
    key("parked_calls", Count, "The most calls that one principal has waiting for answers."),
    key("buffered_bytes", Bytes, "The most bytes of large messages held at each stage."),
    key("drain", Seconds, "How long shutdown waits for calls in flight."),
    key("code_compute", Seconds, "How long a script may compute."),
    key("code_timeout", Seconds, "How long a script may take in all, with its calls."),
    key("code_memory_bytes", Bytes, "The most memory of a script."),
    key("code_output_bytes", Bytes, "The most that a script may print and return."),
    key("code_calls", Count, "The most calls that a script may make."),
    key("code_scripts", Count, "The most scripts that one user or principal runs at once."),
];

pub(crate) const SERVER: &[Key] = &[
    key("name", Text, "The server's name, in a file that holds one server."),
    key("description", Text, "What the server is for."),
    key("enabled", Flag, "False: never started."),
    key("transport", Choice(&["stdio", "http", "sse"]), "Inferred from `command` or `url`."),
    key("command", Texts, "The program to run."),
    key("args", Texts, "The program's arguments."),
    key("env", TextMap, "The program's environment, on top of a small safe one."),
    key("inherit_env", FlagOr(&Texts), "Variables of the client, or of mcpool, to pass on."),
    key("project", Text, "The folder outside which no client gets the server."),
    key("cwd", Text, "The program's directory."),
    key("env_file", Text, "A file of variables for this entry's `${NAME}`s."),
    key("inherit_env_file", Flag, "Also put all of `env_file` in the program's environment."),
    key("url", Text, "The endpoint of a remote server."),
    key("headers", TextMap, "Headers for every request."),
    key("openapi", Text, "The file or URL of the OpenAPI document of the REST API at `url`."),
    key("sse_fallback", Flag, "Try legacy SSE if Streamable HTTP is refused."),
    key("skip_preflight", Flag, "Do not check that the URL looks like an MCP endpoint."),
    key("listening_stream", Flag, "False: open no GET stream to a legacy server."),
    key("ssl_verify", FlagOr(&Text), "False, or a PEM file of certificates to trust."),
    key("protocol", Choice(&["auto", "modern", "legacy"]), "Pins the protocol era."),
    key("share", Choice(&["all", "agent", "user", "session"]), "Who shares one connection."),
    key("trust", Choice(&["full", "untrusted"]), "Whether the server's own claims count."),
    key("lazy", Flag, "List from the cache, and start on first use."),
    key("prefix", Text, "Put before tool names; the server's name by default."),
    key("forward_unlisted", Flag, "Forward calls to names that the server did not list."),
    key("tools", Filter(TOOLS), "Which tools are exposed."),
    key("interactive", FlagOr(&Texts), "The tools that ask questions."),
    key("idempotent", FlagOr(&Texts), "The tools that are safe to send again."),
    key("supports_parallel_tool_calls", Flag, "A toolset may run this server's calls at once."),
    key("timeout", Seconds, "How long a call may be silent. Progress renews it."),
    key("request_progress", Flag, "False: ask for progress only if the client does."),
    key("max_timeout", Seconds, "How long a call may take in all."),
    key("connect_timeout", Seconds, "How long a connection may take to open."),
    key("queue_timeout", Seconds, "How long a call waits for its turn."),
    key("keepalive_interval", Seconds, "The time between liveness checks; 0 is never."),
    key("idle_timeout_seconds", Seconds, "Stop the server when unused this long; 0 is never."),
    key("max_lifetime_seconds", Seconds, "Replace the server at this age; 0 is never."),
    key("lifecycle", Map(LIFECYCLE), "Another place for the two keys above."),
    key("max_concurrent_calls", Count, "The most calls in flight."),
    key("max_processes", Count, "The most copies, when interactive calls hold one each."),
    key("retry", Map(RETRY), "Reconnection."),
    key("breaker", Map(BREAKER), "The circuit breaker."),
    key("roots", Any, "Folders offered to the server: paths, URIs or `{uri, name}`."),
    key("sampling", FlagOr(&Map(SAMPLING)), "The server's requests for a model."),
    key("elicitation", FlagOr(&Map(ELICITATION)), "The server's questions to the user."),
    key("extensions", Any, "The client extensions declared to a legacy server."),
    key("auth", Section, "How to log in to the server."),
    key("oauth", Section, "The OAuth client's settings."),
    key("client_cert", Section, "The certificate for mutual TLS."),
    key("client_key", Section, "The key for mutual TLS."),
    key("identity_header", Section, "A header that names the caller."),
    key("strict_redirect_headers", Section, "Accepted for hermes; redirects are always strict."),
    key("allow_private_addresses", Section, "Let the server point to private addresses."),
    key("pin", Flag, "Withhold a tool whose definition changed. On when untrusted."),
    key("sandbox", Section, "What the program may read, write and reach."),
];

pub(crate) const OSV: &[Key] = &[
    key("endpoint", Text, "The URL of OSV's `/v1/query`."),
    key("on_failure", Choice(&["allow", "refuse"]), "Whether a server starts without a verdict."),
    key("timeout", Seconds, "How long the check of one package may take."),
    key("cache_for", Seconds, "How long a verdict is kept."),
    key("allow", Texts, "Ids of reports, and names of packages, to let through."),
];

pub(crate) const SANDBOX: &[Key] = &[
    key("read", Texts, "Paths to read and run."),
    key("write", Texts, "Paths to read, run and change."),
    key("network", Flag, "False: no socket of any network, loopback included."),
    key("unix_sockets", Flag, "True: any Unix socket may be reached."),
    key("max_memory", Bytes, "The most memory of each process."),
    key("max_open_files", Count, "The most open files of each process."),
    key("max_file_size", Bytes, "The largest file that may be written."),
    key("max_cpu_time", Seconds, "The most processor time of each process."),
];

pub(crate) const SERVER_AUTH: &[Key] = &[
    key(
        "type",
        Choice(&["oauth", "secret", "command", "databricks", "token_exchange", "none"]),
        "The kind.",
    ),
    key("audience", Text, "The audience to ask for in a token exchange."),
    key(
        "resource",
        Text,
        "The resource to ask for in a token exchange; by default `url`, unless there is an `audience`.",
    ),
    key("scope", Texts, "The scopes to ask for in a token exchange."),
    key("command", Texts, "A program that prints a token or headers."),
    key("args", Texts, "Its arguments."),
    key("ttl", Seconds, "The longest time that its output is used."),
    key("timeout", Seconds, "How long it may run."),
    key("profile", Text, "The Databricks profile."),
    key("header", Text, "The header that carries the token."),
    key("scheme", Text, "The word before the token."),
    key("variable", Text, "The variable in which a stdio server gets its secret."),
];

pub(crate) const OAUTH: &[Key] = &[
    key("flow", Choice(&["browser", "device", "client_credentials"]), "How to get a token."),
    key("client_id", Text, "A client that is already registered."),
    key("client_secret", Text, "Its secret."),
    key("private_key_file", Text, "Its key, in place of a secret."),
    key("certificate_file", Text, "That key's certificate, which Entra needs."),
    key("key_id", Text, "That key's id, for a provider that has several."),
    key("token_endpoint_auth_method", Text, "How the client proves itself."),
    key("client_name", Text, "The name under which mcpool registers."),
    key("client_metadata_url", Text, "A client metadata document, in place of registering."),
    key("cimd", Flag, "False: do not use that document."),
    key("scope", Texts, "The scopes to ask for first."),
    key("offline_access", Flag, "False: do not add that scope."),
    key("resource", FlagOr(&Text), "The `resource` to accept and ask for. False: ask for none."),
    key("issuer", Text, "The only authorization server to accept, wherever it is published."),
    key("metadata_url", Text, "Where the authorization server's metadata is."),
    key("authorization_params", TextMap, "More parameters for the authorization request."),
    key("authorization_url", Text, "The authorization endpoint."),
    key("token_url", Text, "The token endpoint."),
    key("redirect_uri", Text, "Where the browser comes back to."),
    key("redirect_host", Text, "The host in that URI."),
    key("redirect_port", Count, "The port to listen on."),
    key("user_agent", Text, "The `User-Agent` of OAuth requests."),
    key("timeout", Seconds, "How long a person has to log in."),
];

pub(crate) const IDENTITY_HEADER: &[Key] = &[
    key("name", Text, "The header."),
    key("value_from", Choice(&["static", "agent", "user"]), "What it names."),
    key("value", Text, "The static value."),
];

const TOOLS: &[Key] = &[
    key("include", Texts, "Only these tools. It overrides `exclude`."),
    key("exclude", Texts, "All tools but these."),
    key("resources", Flag, "Expose the server's resources."),
    key("prompts", Flag, "Expose the server's prompts."),
];

const LIFECYCLE: &[Key] = &[
    key("idle_timeout_seconds", Seconds, "Stop the server when unused this long."),
    key("max_lifetime_seconds", Seconds, "Replace the server at this age."),
];

const RETRY: &[Key] = &[
    key("first_connect_retries", Count, "Retries of a server that has never connected."),
    key("max_retries", Count, "Retries of a lost connection before the server is parked."),
    key("backoff_base_s", Seconds, "The first wait between retries."),
    key("backoff_max_s", Seconds, "The longest wait between retries."),
    key("jitter", Flag, "Vary the waits at random."),
    key("park_interval", Seconds, "The first wait of a parked server between probes."),
    key("park_interval_max", Seconds, "The longest wait of a parked server."),
    key("cooldown", Seconds, "The first pause before a call may retry a failed server."),
    key("cooldown_max", Seconds, "The longest such pause."),
    key("probe_silence", Seconds, "How long the era probe waits before `initialize` is tried."),
    key("keepalive_timeout", Seconds, "The limit on a liveness check."),
    key("check_timeout", Seconds, "The limit on checking a suspect connection."),
];

const BREAKER: &[Key] = &[
    key("strikes", Count, "The failures in a row that open the breaker."),
    key("open_for", Seconds, "How long it stays open."),
];

const SAMPLING: &[Key] = &[
    key("enabled", Flag, "On unless the server is untrusted."),
    key("model", Text, "The model to use, whatever the server asks for."),
    key("allowed_models", Texts, "The models that the server may name."),
    key("max_rpm", Count, "The most requests in a minute."),
    key("timeout", Seconds, "How long an answer may take."),
    key("max_tokens_cap", Count, "The cap on `maxTokens`."),
    key("max_tool_rounds", Count, "The most tool rounds in a row."),
    key("log_level", Text, "Accepted for hermes; the process's log filter decides."),
];

const ELICITATION: &[Key] = &[
    key("enabled", Flag, "On by default."),
    key("timeout", Seconds, "How long an answer may take."),
];

/// The names of those keys that features read for themselves.
pub(crate) fn sections(reader: &'static [Key]) -> impl Iterator<Item = &'static str> {
    reader.iter().filter(|key| matches!(key.shape, Section)).map(|key| key.name)
}
