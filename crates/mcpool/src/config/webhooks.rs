//! The endpoints of `webhook` rules. Each is read as a remote server, which gives it the same
//! variables, masking and TLS settings.

use std::sync::Arc;

use serde_json::Value;

use super::agent::{AgentSpec, read_server};
use super::diagnostic::Diagnostic;
use super::document::ConfigNode;
use super::foreign::Dialect;
use super::table::Warnings;
use super::variables::Scope;

const ENDPOINT_KEYS: [&str; 3] = ["url", "headers", "ssl_verify"];

impl AgentSpec {
    /// Takes in the webhooks of rules that are about to be added to `policies`.
    pub(super) fn add_webhooks(
        &mut self,
        rules: Option<&ConfigNode>,
        scope: &Scope,
        warnings: &Warnings,
    ) -> Result<(), Diagnostic> {
        for rule in rules.and_then(ConfigNode::items).unwrap_or_default() {
            let read = |node: &ConfigNode| {
                if node.get("url").is_none() {
                    let fault = node.error("`webhook` needs a `url`");
                    return Err(fault.help("write `webhook: {url: \"https://…\"}`"));
                }
                let own = node.entries().filter(|(name, ..)| ENDPOINT_KEYS.contains(name));
                let entry =
                    node.with_entries(own.map(|(_, key, value)| (key.clone(), value.clone())));
                read_server("webhook", &entry, &Dialect::own(), &Arc::new(scope.clone()), warnings)
            };
            self.webhooks.push(rule.get("webhook").map(read).transpose()?.map(Arc::new));
        }
        Ok(())
    }

    /// Masks the secrets in `rules`, which is `policies` as JSON.
    pub(super) fn mask_webhooks(&self, rules: &mut Value) {
        for (rule, endpoint) in rules.as_array_mut().into_iter().flatten().zip(&self.webhooks) {
            let Some(shown) = endpoint.as_ref().map(|endpoint| endpoint.show()) else { continue };
            for key in ENDPOINT_KEYS {
                if let Some(written) = rule["webhook"].get_mut(key) {
                    *written = shown[key].clone();
                }
            }
        }
    }
}
