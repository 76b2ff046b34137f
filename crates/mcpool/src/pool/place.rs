//! A client's directory and environment, for a pool that serves clients from another process.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use super::Agent;
use super::registry::Scope;
use crate::config::{ResolveError, ServerConfig, ServerEndpoint, ServerEntry, Share};

/// Where one client runs. Each place has a view of its own, and places whose servers resolve alike
/// share the upstreams. Only clones are equal.
#[derive(Clone)]
pub(crate) struct Place {
    directory: Arc<PathBuf>,
    variables: Arc<BTreeMap<String, String>>,
}

impl Place {
    fn expand(&self, config: &ServerConfig) -> Result<ServerConfig, ResolveError> {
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
            let is_shut_out = launch.sandbox.as_ref().is_some_and(|sandbox| {
                let mut listed =
                    sandbox.read.iter().chain(&sandbox.write).flat_map(|it| it.canonicalize());
                !listed.any(|path| self.directory.starts_with(path))
            });
            if !is_fixed && (server.share == Share::All || is_shut_out) {
                launch.cwd = None;
            }
        }
        Ok(server)
    }
}

impl Agent {
    /// The same agent for a client in `directory` with these environment variables. Its servers
    /// are kept until [`leave_place`](Self::leave_place).
    #[doc(hidden)]
    #[must_use]
    pub fn at_place(&self, directory: PathBuf, variables: BTreeMap<String, String>) -> Self {
        let place = Place { directory: Arc::new(directory), variables: Arc::new(variables) };
        Self { scope: Scope { place: Some(place), ..self.scope.clone() }, ..self.clone() }
    }

    /// Says of each server whose variables fail in this place why they do. It starts none.
    #[doc(hidden)]
    pub fn faults_of_place(&self) -> Vec<String> {
        let plan = self.core.state.lock().plan.clone();
        let fault = |entry: &ServerEntry| match entry {
            ServerEntry::Valid(server) if server.enabled => {
                let error = self.scope.place.as_ref()?.expand(server).err()?;
                Some(format!("server `{}`: {error}", server.name))
            }
            _ => None,
        };
        plan.iter().flat_map(|plan| &plan.servers).filter_map(fault).collect()
    }

    /// Stops the servers that no other place uses, once their calls have ended.
    #[doc(hidden)]
    pub fn leave_place(&self) {
        let is_here = |scope: &Scope| scope.place.is_some() && scope.place == self.scope.place;
        let left: Vec<_> =
            self.core.state.lock().views.extract_if(|scope, _| is_here(scope)).collect();
        left.iter().for_each(|(_, view)| view.retire());
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.directory, &other.directory)
    }
}

impl Eq for Place {}

impl Hash for Place {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.directory).hash(hasher);
    }
}

impl fmt::Debug for Place {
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
        let place = Place { directory: Arc::new(directory.clone()), variables: Arc::default() };
        for (read, cwd) in [(vec![&directory], Some(&directory)), (vec![], None)] {
            let entry = serde_json::json!({"command": "x", "sandbox": {"read": read}});
            let server = place.resolve(&ServerConfig::from_json("s", &entry).unwrap()).unwrap();
            assert!(
                matches!(server.endpoint, ServerEndpoint::Stdio(launch) if launch.cwd.as_ref() == cwd)
            );
        }
    }
}
