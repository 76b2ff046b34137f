//! The settings of the malware check and of a sandbox.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::Diagnostic;
use super::check::{Unknown, check_keys};
use super::entry::MAX_COUNT;
use super::keys::{self, Key};
use super::resolve::parse_url;
use super::table::Table;

const OSV_ENDPOINT: &str = "https://api.osv.dev/v1/query";
const ON_FAILURE: &[(&str, OsvFailureMode)] =
    &[("allow", OsvFailureMode::Allow), ("refuse", OsvFailureMode::Refuse)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OsvFailureMode {
    Allow,
    Refuse,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OsvSettings {
    /// `None` if the check is off.
    pub endpoint: Option<String>,
    pub on_failure: OsvFailureMode,
    pub timeout: Duration,
    pub cache_for: Duration,
    /// Ids of reports, and names of packages.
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

impl OsvSettings {
    pub(super) fn update(&mut self, root: Table<'_>) -> Result<(), Diagnostic> {
        let table = match switched_table(root, "osv", keys::OSV)? {
            Some(Some(table)) => table,
            Some(None) => {
                self.endpoint = None;
                return Ok(());
            }
            None => return Ok(()),
        };
        if let (Some(url), Some(node)) = (table.text("endpoint")?, table.get("endpoint")) {
            let fault = |why| node.error(format!("`endpoint` {why}")).help("write a whole URL");
            self.endpoint = Some(parse_url(&url).map_err(fault)?.into());
        }
        self.on_failure = table.choice("on_failure", ON_FAILURE)?.unwrap_or(self.on_failure);
        self.timeout = table.duration("timeout")?.unwrap_or(self.timeout);
        self.cache_for = table.pause("cache_for")?.unwrap_or(self.cache_for);
        self.allow.extend(table.texts("allow")?.unwrap_or_default());
        Ok(())
    }

    pub(super) fn show(&self) -> Value {
        let Some(endpoint) = &self.endpoint else { return false.into() };
        let mask = |url: String, secret: &str| url.replace(secret, "***");
        json!({
            "endpoint": super::secrets::in_url(endpoint).into_iter().fold(endpoint.clone(), mask),
            "on_failure": super::show::name_of(ON_FAILURE, self.on_failure),
            "timeout": self.timeout.as_secs_f64(),
            "cache_for": self.cache_for.as_secs_f64(),
            "allow": self.allow,
        })
    }
}

/// What a child may use. Its paths are absolute once the server is resolved.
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

impl Sandbox {
    pub(super) fn read(entry: Table<'_>) -> Result<Option<Self>, Diagnostic> {
        let Some(table) = switched_table(entry, "sandbox", keys::SANDBOX)?.flatten() else {
            return Ok(None);
        };
        let paths = |key| {
            let texts = table.texts(key)?.unwrap_or_default();
            Ok::<_, Diagnostic>(texts.into_iter().map(PathBuf::from).collect())
        };
        Ok(Some(Self {
            read: paths("read")?,
            write: paths("write")?,
            network: table.strict_flag("network")?.unwrap_or(true),
            unix_sockets: table.strict_flag("unix_sockets")?.unwrap_or(false),
            // Node's largest default heap is 4 GiB.
            max_memory: table.bytes("max_memory")?.map_or(8 << 30, |bytes| bytes as u64),
            max_open_files: table.count("max_open_files", 16..=MAX_COUNT)?.unwrap_or(4096).into(),
            max_file_size: table.bytes("max_file_size")?.map(|bytes| bytes as u64),
            max_cpu_seconds: table.duration("max_cpu_time")?.map(|time| time.as_secs().max(1)),
        }))
    }
}

/// A table in which a typo is an error. `true` stands for an empty one; `false` gives `Some(None)`.
fn switched_table<'a>(
    parent: Table<'a>,
    key: &str,
    known: &[Key],
) -> Result<Option<Option<Table<'a>>>, Diagnostic> {
    let Some(node) = parent.get(key) else { return Ok(None) };
    if let Some(is_on) = node.flag() {
        return Ok(Some(is_on.then(|| Table::new(None, parent.warnings))));
    }
    let table = parent.table(key)?;
    check_keys(node, &[known], Unknown::Error, parent.warnings)?;
    Ok(Some(Some(table)))
}
