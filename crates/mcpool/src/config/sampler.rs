//! An agent's `sampler`. Its endpoint is read as a remote server, which gives it the same
//! variables, masking and TLS settings.

use std::sync::Arc;

use serde_json::Value;

use super::agent::read_server;
use super::diagnostic::Diagnostic;
use super::foreign::Dialect;
use super::server::ServerConfig;
use super::table::{Table, Warnings};
use super::variables::Scope;

const ENDPOINT_KEYS: [&str; 3] = ["url", "headers", "ssl_verify"];

#[derive(Clone)]
pub(crate) struct SamplerConfig {
    pub endpoint: Arc<ServerConfig>,
    pub model: String,
}

impl SamplerConfig {
    pub(super) fn read(
        agent: &Table,
        scope: &Scope,
        warnings: &Warnings,
    ) -> Result<Option<Self>, Diagnostic> {
        let Some(node) = agent.get("sampler") else { return Ok(None) };
        let table = agent.table("sampler")?;
        let (Some(_), Some(model)) = (table.text("url")?, table.text("model")?) else {
            return Err(node
                .error("`sampler` needs `url` and `model`")
                .help("add what is missing"));
        };
        let own = node.entries().filter(|(name, ..)| ENDPOINT_KEYS.contains(name));
        let entry = node.with_entries(own.map(|(_, key, value)| (key.clone(), value.clone())));
        let endpoint =
            read_server("sampler", &entry, &Dialect::own(), &Arc::new(scope.clone()), warnings)?;
        Ok(Some(Self { endpoint: Arc::new(endpoint), model }))
    }

    pub(super) fn show(&self) -> Value {
        let endpoint = self.endpoint.show();
        let shown = ENDPOINT_KEYS.iter().filter_map(|key| Some((*key, endpoint.get(key)?.clone())));
        shown.chain([("model", self.model.as_str().into())]).collect()
    }
}
