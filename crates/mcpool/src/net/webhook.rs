//! The webhook of a policy rule: an outside service that takes JSON and answers in JSON.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::JsonApi;
use crate::base::redact::Redactor;
use crate::config::{AgentSpec, ServerConfig};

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

impl Webhook {
    /// Posts JSON. Returns the body of a successful response, or else the reason, without secrets.
    pub async fn post(&self, body: Vec<u8>) -> Result<Vec<u8>, String> {
        let connect = async || {
            let endpoint = self.endpoint.resolve().map_err(|error| error.to_string())?;
            let redactor = Redactor::new(endpoint.secrets());
            match JsonApi::new(&endpoint, "").await {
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
    }
}
