//! The facts about a server that do not change while its upstream lives.

use std::fmt::Display;
use std::sync::Arc;

use super::client_roots::SharedRoots;
use crate::base::redact::{Redactor, printable};
use crate::config::ServerConfig;
use crate::credentials::Credential;

/// A server's settings, its name in the log, and its secrets.
pub(super) struct ServerInfo {
    /// The server's settings, with variables expanded.
    pub config: Arc<ServerConfig>,
    /// `<agent>/<server>`, for logs.
    pub label: String,
    pub credential: Option<Arc<Credential>>,
    /// Set if the server gets the roots of local clients.
    pub roots: Option<SharedRoots>,
    /// Redacts the secrets in the settings, but not the credential's.
    config_redactor: Arc<Redactor>,
}

impl ServerInfo {
    pub fn new(
        config: Arc<ServerConfig>,
        credential: Option<Arc<Credential>>,
        label: String,
        roots: Option<SharedRoots>,
    ) -> Self {
        let config_redactor = Arc::new(Redactor::new(config.secrets()));
        Self { config, label, credential, roots, config_redactor }
    }

    /// The redactor for the secrets of both the settings and the credential.
    pub fn redactor(&self) -> Arc<Redactor> {
        let with_credential = self.credential.as_ref().and_then(|it| it.redactor());
        with_credential.unwrap_or_else(|| self.config_redactor.clone())
    }

    /// Makes text from or about the server safe to show: no secrets, no control characters.
    pub fn sanitize(&self, text: &dyn Display) -> String {
        printable(&self.redactor().redact(&text.to_string())).into_owned()
    }
}
