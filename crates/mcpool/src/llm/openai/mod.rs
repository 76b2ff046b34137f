//! Sampling through any endpoint that speaks OpenAI's Chat Completions.

mod quirks;
mod translate;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::quirks::ExtraContent;
use self::translate::ChatRequest;
use crate::base::error::BoxError;
use crate::base::redact::{Redactor, printable, shorten};
use crate::base::tool_result::to_value;
use crate::caller::{CallContext, Sampler};
use crate::config::{ConfigError, ServerConfig};
use crate::net::JsonApi;

const PATH: &str = "chat/completions";
const ERROR_CHARS: usize = 300;

/// A [`Sampler`] for any endpoint that speaks OpenAI's Chat Completions.
///
/// It uses the model that a request hints at, and its default model if there is no hint or the
/// endpoint does not know the hinted model.
pub struct OpenAiSampler {
    /// The endpoint, in the form of a remote server, whose variables and TLS settings it shares.
    endpoint: Arc<ServerConfig>,
    model: String,
    connected: OnceCell<(JsonApi, Redactor)>,
    extra_content: ExtraContent,
}

impl OpenAiSampler {
    /// A sampler whose default model is `model`. `base_url` is the part before `/chat/completions`,
    /// such as `https://api.openai.com/v1`.
    pub fn new(base_url: &str, api_key: Option<&str>, model: &str) -> Result<Self, ConfigError> {
        let headers: Value =
            api_key.map(|key| ("Authorization", format!("Bearer {key}"))).into_iter().collect();
        let endpoint =
            ServerConfig::from_json("sampler", &json!({ "url": base_url, "headers": headers }))?;
        Ok(Self::at(Arc::new(endpoint), model))
    }

    /// A sampler for an endpoint from the config.
    pub(crate) fn at(endpoint: Arc<ServerConfig>, model: &str) -> Self {
        Self {
            endpoint,
            model: model.to_owned(),
            connected: OnceCell::new(),
            extra_content: ExtraContent::default(),
        }
    }

    /// Posts a request, and corrects it if the endpoint refuses a parameter or the hinted model.
    async fn complete(&self, mut body: Value) -> Result<Value, BoxError> {
        let connect = async || -> Result<_, BoxError> {
            let endpoint = self.endpoint.resolve()?;
            Ok((JsonApi::new(&endpoint, PATH).await?, Redactor::new(endpoint.secrets())))
        };
        let (api, redactor) = self.connected.get_or_try_init(connect).await?;
        loop {
            let posted = api.post(body.to_string().into_bytes()).await;
            let (status, text) = posted.map_err(|cause| redactor.redact(&cause.to_string()))?;
            let reply: Value = match mcpool_wire::json::validate(&text, 128) {
                Ok(()) => to_value(text.trim_ascii()),
                Err(_) => Value::Null,
            };
            // Retrying is safe: a refused request cost nothing, and each correction applies once.
            if status.is_success() {
                return Ok(reply);
            } else if matches!(status.as_u16(), 400 | 422)
                && quirks::correct(&mut body, &String::from_utf8_lossy(&text))
            {
                continue;
            } else if matches!(status.as_u16(), 400 | 404) && body["model"] != self.model {
                body["model"] = self.model.as_str().into();
            } else {
                // The endpoint's message may name the account, so it is logged and not returned.
                let said = redactor.redact(&String::from_utf8_lossy(&text));
                tracing::warn!(
                    "the sampler answered {status}: {}",
                    printable(&shorten(&said, ERROR_CHARS))
                );
                return Err(format!("the model's endpoint answered HTTP {status}").into());
            }
        }
    }
}

#[async_trait]
impl Sampler for OpenAiSampler {
    async fn sample(&self, _: &CallContext, request: Value) -> Result<Value, BoxError> {
        let chat = ChatRequest::new(&request, &self.model, &self.extra_content)?;
        chat.result(&self.complete(chat.body.clone()).await?)
    }

    fn takes_tools(&self) -> bool {
        true
    }
}

impl fmt::Debug for OpenAiSampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAiSampler").field("model", &self.model).finish_non_exhaustive()
    }
}
