//! The two metadata documents that discovery reads.

use serde::Deserialize;
use serde_json::{Map, Value};

/// What an MCP server publishes about itself (RFC 9728).
#[derive(Debug, Default, Deserialize)]
pub(super) struct ProtectedResourceMetadata {
    /// A string. GitLab has a list of them.
    #[serde(default)]
    resource: Value,
    /// A nonstandard form of `authorization_servers`, with one server.
    authorization_server: Option<String>,
    authorization_servers: Option<Vec<String>>,
    pub scopes_supported: Option<Vec<String>>,
}

impl ProtectedResourceMetadata {
    /// The resources that the document is about.
    pub fn resources(&self) -> impl Iterator<Item = &str> {
        let all =
            self.resource.as_array().map_or(std::slice::from_ref(&self.resource), Vec::as_slice);
        all.iter().filter_map(Value::as_str)
    }

    /// The authorization servers that the document names, in order and without repeats.
    pub fn authorization_servers(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        let listed = self.authorization_servers.iter().flatten();
        let named = self.authorization_server.iter().chain(listed).map(|server| server.trim());
        named.filter(|server| !server.is_empty() && seen.insert(*server)).collect()
    }
}

/// What an authorization server publishes about itself (RFC 8414, OpenID Connect Discovery).
#[derive(Debug, Default, Deserialize)]
pub(in crate::credentials::oauth) struct AuthorizationServerMetadata {
    pub issuer: Option<String>,
    /// Empty if there is a token endpoint alone.
    #[serde(default)]
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub response_types_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    #[serde(flatten)]
    pub(super) other_fields: Map<String, Value>,
}

impl AuthorizationServerMetadata {
    /// What identifies the authorization server: its `issuer`, or else its token endpoint.
    pub fn name(&self) -> &str {
        self.issuer.as_ref().unwrap_or(&self.token_endpoint)
    }

    /// A field that the struct does not declare. `Null` if the document lacks it.
    pub fn field(&self, name: &str) -> &Value {
        self.other_fields.get(name).unwrap_or(&Value::Null)
    }

    /// Whether the list in [`field`](Self::field) `name` has `item`. `None` without such a list.
    pub fn lists(&self, name: &str, item: &str) -> Option<bool> {
        Some(self.field(name).as_array()?.iter().any(|listed| listed == item))
    }
}
