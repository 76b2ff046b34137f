//! A client on this machine, such as an editor, whose servers run as it would have run them itself.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::config::{DaemonSettings, ResolveError, ServerConfig, ServerEndpoint, Share};
use crate::upstream::{ClientRoots, Start};

/// How long a server stays up that was started only to be listed. It may still be adding tools.
const UNUSED_TIMEOUT: Duration = Duration::from_secs(30);

/// What a client on this machine says of itself.
#[derive(Clone, Debug)]
pub struct LocalClient {
    /// Its working directory.
    pub directory: PathBuf,
    /// Its environment.
    pub variables: BTreeMap<String, String>,
    /// The one server that it wants, as that server is. `None` is all of the agent's.
    pub server: Option<String>,
    /// What it is.
    pub kind: LocalClientKind,
}

/// What a [`LocalClient`] is, which decides when its servers start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LocalClientKind {
    /// Its servers are lazy unless they say otherwise, and sleep when they are idle.
    Editor,
    /// Its servers start as the config says.
    Command,
    /// A shell that completes a name. No server starts.
    Completion,
}

/// One local client, as the pool keeps it. Each has a view of its own, and clients whose servers
/// resolve alike share the upstreams. Only clones are equal.
#[derive(Clone)]
pub(crate) struct ClientEnv(Arc<ClientState>);

struct ClientState {
    directory: PathBuf,
    variables: Arc<BTreeMap<String, String>>,
    server: Option<String>,
    kind: LocalClientKind,
    /// The servers at which the client's agent has a login of its own.
    own_logins: Vec<String>,
    /// The client's name, from its first request.
    name: OnceLock<String>,
    roots: Arc<ClientRoots>,
}

impl ClientEnv {
    pub(super) fn new(client: LocalClient, own_logins: Vec<String>) -> Self {
        let LocalClient { directory, variables, server, kind } = client;
        let (roots, variables) = (Arc::new(ClientRoots::new(directory.clone())), variables.into());
        let name = OnceLock::new();
        Self(Arc::new(ClientState { directory, variables, server, kind, own_logins, name, roots }))
    }

    pub(super) fn directory(&self) -> &Path {
        &self.0.directory
    }

    /// The one server that the client wants, if it wants only one.
    pub(super) fn server(&self) -> Option<&str> {
        self.0.server.as_deref()
    }

    pub(super) fn is_editor(&self) -> bool {
        self.0.kind == LocalClientKind::Editor
    }

    pub(super) fn has_own_login(&self, server: &str) -> bool {
        self.0.own_logins.iter().any(|own| own == server)
    }

    pub(super) fn name(&self) -> &OnceLock<String> {
        &self.0.name
    }

    pub(super) fn roots(&self) -> &Arc<ClientRoots> {
        &self.0.roots
    }

    /// When a server starts for this client.
    pub(super) fn start_of(&self, server: &ServerConfig) -> Start {
        match self.0.kind {
            LocalClientKind::Completion => Start::Never,
            LocalClientKind::Editor if server.section("lazy").is_none() => Start::Lazily,
            _ if server.lazy => Start::Lazily,
            _ => Start::AtOnce,
        }
    }

    /// The server with its variables expanded from this environment.
    pub(super) fn expand(&self, config: &ServerConfig) -> Result<ServerConfig, ResolveError> {
        config.resolve_for(&self.0.directory, &self.0.variables)
    }

    /// Makes an expanded server run as this client would have started it.
    pub(super) fn localize(
        &self,
        mut server: ServerConfig,
        daemon: DaemonSettings,
    ) -> ServerConfig {
        let sleeps = self.is_editor() && !server.sets_idle_timeout();
        if sleeps && self.start_of(&server) == Start::Lazily {
            server.idle_timeout = daemon.idle_sleep;
            server.unused_timeout = daemon.idle_sleep.map(|idle| idle.min(UNUSED_TIMEOUT));
        }
        if let ServerEndpoint::Stdio(launch) = &mut server.endpoint {
            let is_fixed = launch.cwd.is_some();
            launch.cwd.get_or_insert_with(|| self.0.directory.clone());
            launch.parent_env = Some(self.0.variables.clone());
            launch.program = crate::process::program_of(launch);
            // A sandboxed server that may not read the project starts in its own home.
            let cannot_read_project = launch.sandbox.as_ref().is_some_and(|sandbox| {
                let mut listed =
                    sandbox.read.iter().chain(&sandbox.write).flat_map(|it| it.canonicalize());
                !listed.any(|path| self.0.directory.starts_with(path))
            });
            if !is_fixed && (server.share == Share::All || cannot_read_project) {
                launch.cwd = None;
            }
        }
        server
    }
}

impl PartialEq for ClientEnv {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ClientEnv {}

impl Hash for ClientEnv {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.0).hash(hasher);
    }
}

impl fmt::Debug for ClientEnv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ClientEnv").field(&self.0.directory).finish()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_sandboxed_server_runs_in_the_project_only_if_it_may_read_it() {
        let project = tempfile::tempdir().unwrap();
        let directory = project.path().canonicalize().unwrap();
        let (variables, kind) = (BTreeMap::new(), LocalClientKind::Editor);
        let client = LocalClient { directory: directory.clone(), variables, server: None, kind };
        let client_env = ClientEnv::new(client, Vec::new());
        for (read, cwd) in [(vec![&directory], Some(&directory)), (vec![], None)] {
            let entry = serde_json::json!({"command": "x", "sandbox": {"read": read}});
            let server = client_env.expand(&ServerConfig::from_json("s", &entry).unwrap()).unwrap();
            let server = client_env.localize(server, crate::config::Config::default().daemon());
            assert!(
                matches!(server.endpoint, ServerEndpoint::Stdio(launch) if launch.cwd.as_ref() == cwd)
            );
        }
    }
}
