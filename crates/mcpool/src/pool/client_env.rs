//! A client's directory and environment, for a pool that serves clients from another process.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{ResolveError, ServerConfig, ServerEndpoint, Share};

/// The working directory and environment variables of one client. Each has a view of its own, and
/// clients whose servers resolve alike share the upstreams. Only clones are equal.
#[derive(Clone)]
pub(crate) struct ClientEnv {
    directory: Arc<PathBuf>,
    variables: Arc<BTreeMap<String, String>>,
}

impl ClientEnv {
    pub(super) fn new(directory: PathBuf, variables: BTreeMap<String, String>) -> Self {
        Self { directory: Arc::new(directory), variables: Arc::new(variables) }
    }

    /// The server with its variables expanded from this environment.
    pub(super) fn expand(&self, config: &ServerConfig) -> Result<ServerConfig, ResolveError> {
        config.resolve_for(&self.directory, &|name| self.variables.get(name).cloned())
    }

    /// The server as this client would have started it itself, but lazy unless it says otherwise.
    pub(super) fn resolve(&self, config: &ServerConfig) -> Result<ServerConfig, ResolveError> {
        let mut server = self.expand(config)?;
        server.lazy |= config.section("lazy").is_none();
        if let ServerEndpoint::Stdio(launch) = &mut server.endpoint {
            let is_fixed = launch.cwd.is_some();
            launch.cwd.get_or_insert_with(|| self.directory.to_path_buf());
            // The rest of the environment is no part of the key, so the first client's is used.
            launch.inherited = Some(self.variables.clone());
            if let Some(program) = crate::process::program_of(launch) {
                launch.command = program;
            }
            // A sandboxed server that may not read the project starts in its own home.
            let cannot_read_project = launch.sandbox.as_ref().is_some_and(|sandbox| {
                let mut listed =
                    sandbox.read.iter().chain(&sandbox.write).flat_map(|it| it.canonicalize());
                !listed.any(|path| self.directory.starts_with(path))
            });
            if !is_fixed && (server.share == Share::All || cannot_read_project) {
                launch.cwd = None;
            }
        }
        Ok(server)
    }
}

impl PartialEq for ClientEnv {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.directory, &other.directory)
    }
}

impl Eq for ClientEnv {}

impl Hash for ClientEnv {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.directory).hash(hasher);
    }
}

impl fmt::Debug for ClientEnv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Place").field(&self.directory).finish()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_sandboxed_server_runs_in_the_project_only_if_it_may_read_it() {
        let project = tempfile::tempdir().unwrap();
        let directory = project.path().canonicalize().unwrap();
        let client_env = ClientEnv::new(directory.clone(), BTreeMap::new());
        for (read, cwd) in [(vec![&directory], Some(&directory)), (vec![], None)] {
            let entry = serde_json::json!({"command": "x", "sandbox": {"read": read}});
            let server =
                client_env.resolve(&ServerConfig::from_json("s", &entry).unwrap()).unwrap();
            assert!(
                matches!(server.endpoint, ServerEndpoint::Stdio(launch) if launch.cwd.as_ref() == cwd)
            );
        }
    }
}
