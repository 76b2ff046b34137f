//! What comes before a server's process is started.

use parking_lot::Mutex;

use crate::config::ServerEndpoint;
use crate::net::Cause;
use crate::process::Spawner;
use crate::screening::{LaunchRefusal, OsvChecker};
use crate::upstream::server_info::ServerInfo;

/// Checks a server's packages for malware, and fetches them if the sandbox has no network.
#[derive(Default)]
pub(super) struct StartCheck {
    /// What the malware check could not settle at the last start.
    warnings: Mutex<Vec<String>>,
}

impl StartCheck {
    /// Fails if the server must not start. A remote server always passes.
    pub async fn run(
        &self,
        server: &ServerInfo,
        osv: &OsvChecker,
        spawner: &Spawner,
    ) -> Result<(), Cause> {
        let ServerEndpoint::Stdio(launch) = &server.config.endpoint else { return Ok(()) };
        let checked = osv.check(launch, &server.redactor()).await;
        let warnings = checked.map_err(|refusal| match refusal {
            LaunchRefusal::Malware { .. } => Cause::Misconfigured(refusal.to_string()),
            LaunchRefusal::Inconclusive(_) => Cause::Unreachable(refusal.to_string()),
        })?;
        let warnings: Vec<_> = warnings.iter().map(|warning| server.sanitize(warning)).collect();
        warnings.iter().for_each(|warning| tracing::warn!(server = server.label, "{warning}"));
        *self.warnings.lock() = warnings;
        let limit = server.config.connect_timeout;
        Ok(spawner.fetch_packages(&server.label, launch, server.redactor(), limit).await?)
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lock().clone()
    }
}
