//! A webhook: an outside service that takes JSON and answers in JSON.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::JsonApi;
use crate::base::redact::Redactor;
use crate::config::{AgentSpec, Config, ConfigNode, Diagnostic, ServerConfig};

/// A client for one webhook. It expands its variables and connects on first use.
pub struct Webhook {
    endpoint: Arc<ServerConfig>,
    connected: OnceCell<(JsonApi, Redactor)>,
}

impl AgentSpec {
    /// The webhook of the rule at this position in `policies`.
    #[doc(hidden)]
    pub fn webhook(&self, rule: usize) -> Option<Webhook> {
        Some(Webhook { endpoint: self.webhooks.get(rule)?.clone()?, connected: OnceCell::new() })
    }
}

impl Config {
    /// Reads `{url, headers, ssl_verify}` in one of the top-level sections. `key` names it in errors.
    #[doc(hidden)]
    pub fn webhook(&self, key: &str, node: &ConfigNode) -> Result<Webhook, Diagnostic> {
        Ok(Webhook {
            endpoint: Arc::new(self.section_endpoint(key, node)?),
            connected: OnceCell::new(),
        })
    }
}

impl Webhook {
    /// Posts JSON. Returns the body of a successful response, or else the reason, without secrets.
    pub async fn post(&self, body: Vec<u8>) -> Result<Vec<u8>, String> {
        self.post_below("", body).await
    }

    /// As [`post`](Self::post), to `path` below the URL, unless the URL ends in it. All of one
    /// webhook's requests must give the same path.
    pub fn post_below<'a>(
        &'a self,
        path: &'a str,
        body: Vec<u8>,
    ) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move {
            let connect = async || {
                let endpoint = self.endpoint.resolve().map_err(|error| error.to_string())?;
                let redactor = Redactor::new(endpoint.secrets());
                match JsonApi::new(&endpoint, path).await {
                    Ok(api) => Ok((api, redactor)),
                    Err(cause) => Err(redactor.redact(&cause.to_string())),
                }
            };
            let (api, redactor) = self.connected.get_or_try_init(connect).await?;
            match api.post(body).await {
                Ok((status, reply)) if status.is_success() => Ok(reply),
                Ok((status, _)) => Err(format!("it answered {status}")),
                Err(cause) => Err(redactor.redact(&cause.to_string())),
            }
        })
    }
}
