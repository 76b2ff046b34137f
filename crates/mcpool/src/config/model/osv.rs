//! The settings of the malware check, which asks the OSV database about a server's packages.

use std::time::Duration;

const OSV_ENDPOINT: &str = "https://api.osv.dev/v1/query";

/// The `osv` map.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OsvSettings {
    /// The URL to query. `None` if the check is off.
    pub endpoint: Option<String>,
    pub on_failure: OsvFailureMode,
    pub timeout: Duration,
    pub cache_for: Duration,
    /// The ids of reports, and the names of packages, that do not stop a server.
    pub allow: Vec<String>,
}

impl Default for OsvSettings {
    fn default() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let endpoint = variable("OSV_ENDPOINT").unwrap_or(OSV_ENDPOINT.to_owned());
        let cache_for = variable("OSV_CHECK_CACHE_TTL").and_then(|seconds| seconds.parse().ok());
        Self {
            endpoint: Some(endpoint).filter(|endpoint| endpoint != "off"),
            on_failure: OsvFailureMode::Allow,
            // Half of `startup_wait`, so that a server still makes the first list when OSV hangs.
            timeout: Duration::from_secs(5),
            cache_for: Duration::from_secs(cache_for.unwrap_or(3600)),
            allow: Vec::new(),
        }
    }
}

/// Whether a server starts when OSV gives no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OsvFailureMode {
    Allow,
    Refuse,
}

pub(crate) const ON_FAILURE: &[(&str, OsvFailureMode)] =
    &[("allow", OsvFailureMode::Allow), ("refuse", OsvFailureMode::Refuse)];
