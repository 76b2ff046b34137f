//! How a server is reached: the command that starts it, or its URL.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::inherit_env::{InheritEnv, Variables};

/// The program or URL of a server.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(
    clippy::large_enum_variant,
    reason = "there is one for each server, and it is seldom moved"
)]
pub(crate) enum ServerEndpoint {
    Stdio(CommandSpec),
    Remote(RemoteEndpoint),
}

impl ServerEndpoint {
    /// `stdio`, `http` or `sse`: the transport that is tried first.
    pub fn transport_name(&self) -> &'static str {
        match self {
            ServerEndpoint::Stdio(_) => "stdio",
            ServerEndpoint::Remote(RemoteEndpoint { transport: RemoteTransport::Sse, .. }) => "sse",
            ServerEndpoint::Remote(_) => "http",
        }
    }
}

/// A program to run: a stdio server, or a command that prints credentials.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct CommandSpec {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub sandbox: Option<Sandbox>,
    pub inherit_env: InheritEnv,
    /// The variables that `inherit_env` selected when the server was resolved.
    pub inherited: Variables,
    /// The variables of the parent by which two copies of the server must be kept apart.
    pub distinguishing: Variables,
    /// The environment of the client that the child is started for. If set, the child's safe
    /// variables come from it and not from this process's environment.
    pub parent_env: Option<Arc<Variables>>,
    /// The file that `command` leads to for that client.
    pub program: Option<String>,
}

/// The `sandbox` map: what a child process may use. Its paths are absolute once the server is
/// resolved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    pub unix_sockets: bool,
    pub max_memory: u64,
    pub max_open_files: u64,
    pub max_file_size: Option<u64>,
    pub max_cpu_seconds: Option<u64>,
}

/// A server that is reached over HTTP.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct RemoteEndpoint {
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub transport: RemoteTransport,
    pub skip_preflight: bool,
    /// Whether a legacy session's listening stream is opened.
    pub listens: bool,
    pub verify: TlsVerification,
    /// The file or URL of an OpenAPI document, if `url` is a REST API and not an MCP endpoint.
    pub openapi: Option<String>,
}

/// Whether a header, named in lower case, is one that only the transport sets: only that knows how
/// a message is framed and which session it is in. It applies a configured `Accept` itself.
pub(crate) fn is_reserved_header(name: &str) -> bool {
    matches!(
        name,
        "accept"
            | "connection"
            | "content-length"
            | "content-type"
            | "mcp-protocol-version"
            | "mcp-session-id"
            | "transfer-encoding"
    )
}

/// The MCP transport of a remote server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RemoteTransport {
    /// Streamable HTTP, falling back to SSE if the server refuses that.
    Auto,
    Http,
    Sse,
}

/// The values of `transport`. `None` is stdio.
pub(crate) const TRANSPORTS: &[(&str, Option<RemoteTransport>)] =
    &[("stdio", None), ("http", Some(RemoteTransport::Http)), ("sse", Some(RemoteTransport::Sse))];

/// The value of `ssl_verify`: verify certificates against the platform's roots, against a CA
/// bundle, or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TlsVerification {
    Platform,
    Bundle(PathBuf),
    Off,
}
