//! The settings of search by meaning.

use std::sync::Arc;

use super::scope::VariableScope;
use super::server::ServerConfig;

/// An agent's `search`: the model that turns texts into vectors.
#[derive(Clone, PartialEq)]
pub(crate) struct SearchSettings {
    /// A name at the endpoint or the hub, or a folder. Its variables are not expanded.
    pub model: String,
    /// The OpenAI-compatible API that runs the model. Without one, this process does.
    pub endpoint: Option<Arc<ServerConfig>>,
    /// What the model wants before a query.
    pub query_prefix: String,
    /// What the model wants before a tool's text.
    pub document_prefix: String,
    pub(in crate::config) scope: VariableScope,
}
