//! Installs the packages of a server that will have no network.
//!
//! The launcher runs once in a sandbox that has the network, but nothing to send over it: an empty
//! cache, none of the listed paths, and none of the server's own arguments or variables.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::SandboxError;
use crate::base::deadline::timeout;
use crate::base::redact::Redactor;
use crate::config::{CommandSpec, Sandbox};
use crate::process::packages::fetch_arguments;
use crate::process::{SpawnError, Spawner, open_private};

const LOCK_POLL: Duration = Duration::from_millis(100);

impl Spawner {
    /// Downloads a server's packages into its cache. It does nothing unless `launch` runs `npx` or
    /// `uvx` in a sandbox without a network, for the first time.
    pub(crate) async fn fetch_packages(
        &self,
        label: &str,
        launch: &CommandSpec,
        redactor: Arc<Redactor>,
        limit: Duration,
    ) -> Result<(), SpawnError> {
        let offline = launch.sandbox.as_ref().filter(|sandbox| !sandbox.network);
        let (Some(sandbox), Some(args)) = (offline, fetch_arguments(launch)) else {
            return Ok(());
        };
        let sandbox = Sandbox { read: vec![], write: vec![], network: true, ..sandbox.clone() };
        let mut fetch = CommandSpec { args, cwd: None, sandbox: Some(sandbox), ..launch.clone() };
        fetch.env.retain(|name, _| is_for_launcher(name));

        let cache = self.sandbox_paths.cache(label, launch)?;
        let fetching = async {
            let _lock = lock(&cache.with_extension("lock")).await?;
            let marker = cache.with_extension("fetched");
            if marker.exists() && cache.exists() {
                return Ok(());
            }
            let (stale_marker, stale) = (marker.clone(), cache.clone());
            let emptied = self.tasks.spawn_blocking(move || {
                let _ = fs::remove_file(stale_marker);
                if stale.exists() { fs::remove_dir_all(stale) } else { Ok(()) }
            });
            emptied.await.map_err(io::Error::other)??;
            let (child, _, mut output) =
                self.spawn_with(label, &fetch, Some(cache), redactor).await?;
            let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
            let (exit, stderr) = (child.exited().await, child.stderr_tail().await);
            // Nothing that has the network may run beside the server.
            child.stop().await;
            match exit.is_success() {
                true => Ok(fs::write(marker, "")?),
                false => Err(SandboxError::Fetch(format!("the launcher {exit}: {stderr}")).into()),
            }
        };
        let timed_out = || SandboxError::Fetch("it took longer than connect_timeout".to_owned());
        timeout(limit, fetching).await.map_err(|_| timed_out())?
    }
}

/// Whether a variable configures the launcher: its registries, proxies and certificates.
fn is_for_launcher(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["NPM_CONFIG_", "UV_", "SSL_CERT_"].iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_PROXY")
        || ["PATH", "NODE_EXTRA_CA_CERTS"].contains(&name.as_str())
}

/// Waits for an exclusive lock on the file at `path`, which is held until the file is dropped.
async fn lock(path: &Path) -> io::Result<File> {
    let file = open_private(path, File::options().write(true))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => sleep(LOCK_POLL).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
