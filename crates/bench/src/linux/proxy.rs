//! Starts each proxy in front of an echo server of its own.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Options;
use super::echo::{Era, Tool, Transport};
use super::front::{Front, FrontKind};
use super::process::{Cores, Service, free_port};
use super::workload::Workload;

/// The programs that are compared.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ProxyKind {
    Nginx,
    McpProxy,
    Mcpool,
}

impl ProxyKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nginx => "nginx",
            Self::McpProxy => "mcp-proxy",
            Self::Mcpool => "mcpool",
        }
    }

    /// The path of the proxy's MCP endpoint.
    pub fn path(self) -> &'static str {
        if self == Self::McpProxy { "/" } else { "/mcp" }
    }

    /// The name under which the proxy lists one of the echo server's tools.
    pub fn exposed_name(self, tool: Tool) -> String {
        match self {
            Self::Nginx => tool.name().to_owned(),
            Self::McpProxy | Self::Mcpool => format!("bench__{}", tool.name()),
        }
    }
}

/// A running proxy, and the echo server behind it.
pub struct Proxy {
    pub service: Service,
    pub front: Front,
    _server: Option<Service>,
    _folder: TempDir,
}

impl Proxy {
    pub async fn start(
        kind: ProxyKind,
        workload: &Workload,
        options: &Options,
        cores: Cores,
    ) -> Result<Self> {
        let folder = TempDir::new()?;
        let dir = folder.path();
        // mcp-proxy is set up with none of the fronts, so it is measured bare.
        let front = if kind == ProxyKind::McpProxy { FrontKind::Plain } else { workload.front };
        let front = Front::prepare(front, dir, options).await?;
        // nginx cannot run a child, so its figure for HTTP stands in.
        let transport = match (kind, workload.transport) {
            (ProxyKind::Nginx, Transport::Stdio) => Transport::Json,
            (_, transport) => transport,
        };
        let args = echo_args(transport, workload.load.tools(), cores);
        let program = std::env::current_exe()?;
        let (server, mut entry) = if transport == Transport::Stdio {
            (None, json!({"command": program, "args": args}))
        } else {
            let server = echo_server(transport, workload.load.tools(), dir, cores).await?;
            let url = format!("http://127.0.0.1:{}/mcp", server.port);
            (Some(server), json!({"url": url}))
        };
        let service = match (kind, &server) {
            (ProxyKind::Nginx, Some(server)) => {
                nginx(server.port, &front, dir, options, cores).await?
            }
            (ProxyKind::McpProxy, _) => mcp_proxy(&entry, dir, options, cores).await?,
            _ => {
                let legacy = workload.server_era == Era::Legacy;
                entry["protocol"] = json!(if legacy { "legacy" } else { "modern" });
                let (mut settings, mut command) =
                    (front.settings(), pinned(&options.mcpool, cores));
                settings["mcpServers"] = json!({"bench": entry});
                command.envs(front.environment());
                start_serve(command, &front.flags(), &settings, dir).await?
            }
        };
        Ok(Self { service, front, _server: server, _folder: folder })
    }
}

/// An echo server's config entry. An HTTP server runs for as long as this value lives; a stdio
/// server is started by its client.
pub struct EchoServer {
    pub entry: Value,
    _listener: Option<Service>,
    _folder: TempDir,
}

impl EchoServer {
    pub async fn start(transport: Transport, tools: usize, cores: Cores) -> Result<Self> {
        let folder = TempDir::new()?;
        let (mut entry, listener) = if transport == Transport::Stdio {
            let args = echo_args(transport, tools, cores);
            (json!({"command": std::env::current_exe()?, "args": args}), None)
        } else {
            let listener = echo_server(transport, tools, folder.path(), cores).await?;
            (json!({"url": format!("http://127.0.0.1:{}/mcp", listener.port)}), Some(listener))
        };
        entry["protocol"] = json!("legacy");
        Ok(Self { entry, _listener: listener, _folder: folder })
    }
}

/// The arguments that make this program an echo server. They name the load core, since a child of
/// the proxy would otherwise stay on the proxy's core.
pub fn echo_args(transport: Transport, tools: usize, cores: Cores) -> Vec<String> {
    let transport = match transport {
        Transport::Json => "json",
        Transport::Sse => "sse",
        Transport::Stdio => "stdio",
    };
    let core = format!("--core={}", cores.load);
    vec!["echo".into(), transport.into(), format!("--tools={tools}"), core]
}

/// Starts an echo server on HTTP.
pub async fn echo_server(
    transport: Transport,
    tools: usize,
    dir: &Path,
    cores: Cores,
) -> Result<Service> {
    let (port, mut command) = (free_port()?, Command::new(std::env::current_exe()?));
    command.args(echo_args(transport, tools, cores)).arg(format!("--port={port}"));
    Service::start(command, port, &dir.join("echo.log")).await
}

/// A command that runs `program` on the proxy's cores.
pub fn pinned(program: &Path, cores: Cores) -> Command {
    let mut command = Command::new("taskset");
    command.arg("-c").arg(cores.of_proxy()).arg(program);
    command
}

/// Starts mcpool over these servers, with default settings.
pub async fn mcpool(
    servers: &Value,
    home: &Path,
    options: &Options,
    cores: Cores,
) -> Result<Service> {
    mcpool_with_config(&json!({"mcpServers": servers}), home, options, cores).await
}

pub async fn mcpool_with_config(
    settings: &Value,
    home: &Path,
    options: &Options,
    cores: Cores,
) -> Result<Service> {
    mcpool_from_command(pinned(&options.mcpool, cores), settings, home).await
}

/// Starts `mcpool serve` by adding its arguments to `command`, which may be a wrapper.
pub async fn mcpool_from_command(
    mut command: Command,
    settings: &Value,
    home: &Path,
) -> Result<Service> {
    command.env_remove("MCPOOL_STORE");
    start_serve(command, &[], settings, home).await
}

async fn start_serve(
    mut command: Command,
    flags: &[OsString],
    settings: &Value,
    home: &Path,
) -> Result<Service> {
    let (port, config) = (free_port()?, home.join("bench.json"));
    std::fs::write(&config, settings.to_string())?;
    command.args(["serve", "--listen", &format!("127.0.0.1:{port}"), "--config"]).arg(config);
    command.env("MCPOOL_HOME", home).env_remove("MCPOOL_ADMIN_TOKEN").args(flags);
    Service::start(command, port, &home.join("proxy.log")).await
}

async fn mcp_proxy(entry: &Value, dir: &Path, options: &Options, cores: Cores) -> Result<Service> {
    let (port, config) = (free_port()?, dir.join("proxy.toml"));
    // JSON strings and arrays of them are valid TOML.
    let backend = match entry.get("url") {
        Some(url) => format!("transport = \"http\"\nurl = {url}"),
        None => format!(
            "transport = \"stdio\"\ncommand = {}\nargs = {}",
            entry["command"], entry["args"]
        ),
    };
    let text = format!(
        r#"[proxy]
name = "bench"
separator = "__"
listen = {{ host = "127.0.0.1", port = {port} }}

[observability]
log_level = "warn"

[[backends]]
name = "bench"
{backend}
"#
    );
    std::fs::write(&config, text)?;
    let mut command = pinned(&options.mcp_proxy, cores);
    command.arg("--config").arg(config);
    Service::start(command, port, &dir.join("proxy.log")).await
}

/// Starts nginx as one process that keeps its connections alive on both sides, logs nothing and
/// buffers nothing on disk.
async fn nginx(
    upstream: u16,
    front: &Front,
    dir: &Path,
    options: &Options,
    cores: Cores,
) -> Result<Service> {
    let (port, config) = (free_port()?, dir.join("nginx.conf"));
    let tls = front.nginx_tls();
    let text = format!(
        r#"daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path spool;
    proxy_temp_path spool;
    fastcgi_temp_path spool;
    scgi_temp_path spool;
    uwsgi_temp_path spool;
    keepalive_requests 1000000000;
    upstream echo {{
        server 127.0.0.1:{upstream};
        keepalive 64;
        keepalive_requests 1000000000;
    }}
    server {{
        listen 127.0.0.1:{port}{tls};
        location / {{
            proxy_pass http://echo;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_buffering off;
            proxy_buffer_size 64k;
            proxy_buffers 4 64k;
        }}
    }}
}}
"#
    );
    std::fs::write(&config, text)?;
    let mut command = pinned(&options.nginx, cores);
    command.args(["-e", "stderr", "-p"]).arg(dir).arg("-c").arg(config);
    Service::start(command, port, &dir.join("proxy.log")).await
}
