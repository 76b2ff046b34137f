//! A test's handle on a scripted MCP server.

mod call;
mod child;
mod http_service;
mod listener;
mod lists;
mod protocol;
mod streams;
mod tls;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::http_service::HttpService;
use self::listener::Listener;
use self::protocol::MockProtocol;
use crate::{Era, Event, Ledger, Script, merged, until};

/// How a server is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// A child process.
    Stdio,
    /// Streamable HTTP that answers in JSON, unless something precedes the reply.
    Json,
    /// Streamable HTTP that always answers with an event stream.
    Events,
    /// As `Json`, over TLS and HTTP/2 only.
    Tls,
    /// The legacy HTTP+SSE transport.
    Sse,
}

/// A server's era and transport.
pub type ServerKind = (Era, Transport);

/// A scripted server. Its processes exit by themselves once this value is dropped.
pub struct Server {
    // Declared first, so that the listener stops before the folder is removed.
    listener: Option<Listener>,
    transport: Transport,
    dir: TempDir,
}

impl Server {
    /// Every era on every transport that carries it.
    pub const KINDS: [ServerKind; 9] = [
        (Era::Legacy, Transport::Stdio),
        (Era::Legacy, Transport::Json),
        (Era::Legacy, Transport::Events),
        (Era::Legacy, Transport::Tls),
        (Era::Legacy, Transport::Sse),
        (Era::Modern, Transport::Stdio),
        (Era::Modern, Transport::Json),
        (Era::Modern, Transport::Events),
        (Era::Modern, Transport::Tls),
    ];

    /// Creates a server. A stdio server is launched by its client; any other listens on loopback,
    /// on the current Tokio runtime.
    pub fn new(transport: Transport, script: Script) -> Self {
        let dir = tempfile::Builder::new().prefix("scripted-").tempdir().expect("a folder");
        write_script(dir.path(), &script);
        let listener = (transport != Transport::Stdio).then(|| {
            let service = HttpService::new(MockProtocol::new(dir.path()), transport);
            let tls = (transport == Transport::Tls).then(|| tls::acceptor(dir.path()));
            Listener::new(Arc::new(service), tls)
        });
        Self { listener, transport, dir }
    }

    /// A stdio server, which its client launches.
    pub fn stdio(script: Script) -> Self {
        Self::new(Transport::Stdio, script)
    }

    /// A Streamable HTTP server.
    pub fn http(script: Script) -> Self {
        Self::new(Transport::Json, script)
    }

    /// The entry for this server under `mcp_servers`.
    pub fn entry(&self) -> Value {
        match self.transport {
            Transport::Stdio => json!({
                "command": std::env::current_exe().expect("the test's executable"),
                "env": {
                    child::FOLDER_VARIABLE: self.dir.path(),
                    child::OWNER_VARIABLE: std::process::id().to_string(),
                },
            }),
            Transport::Json | Transport::Events => json!({"url": self.url()}),
            Transport::Tls => {
                json!({"url": self.url(), "ssl_verify": self.dir.path().join(tls::AUTHORITY_FILE)})
            }
            Transport::Sse => json!({"url": self.url(), "transport": "sse"}),
        }
    }

    /// The entry, with `settings` merged into it.
    pub fn entry_with(&self, settings: Value) -> Value {
        merged(self.entry(), settings)
    }

    /// The address of an HTTP server.
    pub fn url(&self) -> String {
        let scheme = if self.transport == Transport::Tls { "https" } else { "http" };
        format!("{scheme}://{}/mcp", self.listener().address())
    }

    /// What the server has seen so far.
    pub fn ledger(&self) -> Ledger {
        Ledger::read(self.dir.path())
    }

    /// Waits until the ledger holds `event`.
    pub async fn wait_for_event(&self, event: Event) {
        self.wait_for(&format!("{event:?}"), |ledger| ledger.count(&event) > 0).await;
    }

    /// Waits until `accept` takes the ledger. A timeout reports the ledger's events.
    pub async fn wait_for(&self, what: &str, accept: impl Fn(&Ledger) -> bool) {
        until(what, || self.ledger(), accept).await;
    }

    /// Waits until the call with this text runs.
    pub async fn wait_for_run(&self, text: &str) {
        self.wait_for_event(Event::Ran(text.to_owned())).await;
    }

    /// Waits until none of the server's processes is left.
    pub async fn wait_for_exit(&self) {
        until("the server's processes to end", || self.ledger().alive(), Vec::is_empty).await;
    }

    /// Whether `pid` is one of this server's running processes. Only on Linux is a process that
    /// has since been given the id told from it.
    pub fn owns(&self, pid: u32) -> bool {
        if !cfg!(target_os = "linux") {
            return self.ledger().alive().contains(&pid);
        }
        let environment = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.contains(&*self.dir.path().to_string_lossy())
    }

    /// Opens a gate permanently, which releases the calls that wait at [`crate::Step::Gate`].
    pub fn open(&self, gate: &str) {
        fs::write(protocol::gate_file(self.dir.path(), gate), "").expect("a gate");
    }

    /// Changes the script. A running child notices at the next list request.
    pub fn rewrite(&self, change: impl FnOnce(&mut Script)) {
        let mut script = read_script(self.dir.path()).expect("a script");
        change(&mut script);
        write_script(self.dir.path(), &script);
        if let Some(listener) = &self.listener {
            listener.service().protocol.reload();
        }
    }

    /// Makes an HTTP server forget its sessions.
    pub fn forget_sessions(&self) {
        self.listener().service().forget_sessions();
    }

    /// Makes an HTTP server forget its tasks, so that it uses their ids again.
    pub fn forget_tasks(&self) {
        self.listener().service().protocol.tasks.lock().clear();
    }

    /// Drops every connection of an HTTP server.
    pub fn drop_connections(&self) {
        self.listener().drop_connections();
    }

    /// Makes an HTTP server refuse connections and lose its state, as if it were killed.
    pub async fn go_down(&self) {
        self.listener().stop().await;
    }

    /// Undoes [`Self::go_down`], on the same port.
    pub fn come_up(&self) {
        self.listener().start();
    }

    /// Makes an HTTP server leave new requests unanswered, or resume answering them.
    pub fn set_frozen(&self, frozen: bool) {
        self.listener().service().frozen.send_replace(frozen);
    }

    fn listener(&self) -> &Listener {
        self.listener.as_ref().expect("an HTTP server")
    }
}

fn read_script(dir: &Path) -> Option<Script> {
    serde_json::from_slice(&fs::read(dir.join("script")).ok()?).ok()
}

fn write_script(dir: &Path, script: &Script) {
    let draft = dir.join("script.new");
    fs::write(&draft, serde_json::to_vec(script).expect("JSON")).expect("a script");
    fs::rename(draft, dir.join("script")).expect("a script");
}
