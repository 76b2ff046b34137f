//! Variables and endpoints in the sections that other crates read.

use super::agent::read_http_endpoint;
use super::resolve::resolve_text;
use crate::config::model::agent::ENDPOINT_KEYS;
use crate::config::model::config::Config;
use crate::config::model::inherit_env::process_variables;
use crate::config::model::scope::VariableScope;
use crate::config::model::server::ServerConfig;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::strict_map_reader::StrictMapReader;

/// A setting whose variables are expanded when it is used, so that reading a config needs no secret.
#[derive(Clone, PartialEq)]
pub struct DeferredText {
    written: String,
    scope: VariableScope,
}

impl DeferredText {
    /// The text with its variables expanded, or why that fails. This reads the files of variables.
    pub fn expand(&self) -> Result<String, String> {
        resolve_text(&self.written, &self.scope, &process_variables())
            .map_err(|error| error.to_string())
    }
}

impl Config {
    /// A text from one of the top-level sections.
    #[doc(hidden)]
    pub fn deferred(&self, written: String) -> DeferredText {
        DeferredText { written, scope: self.section_scope.clone() }
    }

    /// Reads `{url, headers, ssl_verify}` in one of the top-level sections. `key` names it in errors.
    pub(crate) fn section_endpoint(
        &self,
        key: &str,
        node: &ConfigNode,
    ) -> Result<ServerConfig, Diagnostic> {
        if StrictMapReader::new(node, &format!("`{key}`"), &ENDPOINT_KEYS)?.get("url").is_none() {
            return Err(node
                .error(format!("`{key}` needs a `url`"))
                .help(format!("write `{key}: {{url: \"https://…\"}}`")));
        }
        read_http_endpoint(key, node, &self.section_scope, &Default::default())
    }
}
