//! Embeddings from an endpoint that speaks OpenAI's API.

use std::time::Duration;

use mcpool_embed::Embedding;
use serde::Deserialize;
use serde_json::json;

use super::error::MeaningError;
use crate::base::deadline::timeout;
use crate::base::redact::{Redactor, shorten};
use crate::base::workers::Job;
use crate::config::{ServerConfig, ServerEndpoint};
use crate::net::{Cause, JsonApi};

/// How long a search waits for its query's vector before words answer.
const QUERY_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a batch may take. A local server may have to load its model first.
const BATCH_TIMEOUT: Duration = Duration::from_secs(120);
/// The most values in a vector. The largest models have a quarter as many.
const MAX_VALUES: usize = 16_384;

#[derive(Deserialize)]
struct Reply {
    data: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

/// One model at one endpoint.
pub(super) struct Endpoint {
    api: JsonApi,
    redactor: Redactor,
    model: String,
    /// What tells this model's vectors from others'.
    pub identity: String,
}

impl Endpoint {
    pub async fn open(config: &ServerConfig, model: String) -> Result<Self, MeaningError> {
        let config = config.resolve().map_err(|error| MeaningError::Settings(error.to_string()))?;
        let redactor = Redactor::new(config.secrets());
        let api = JsonApi::new(&config, "embeddings").await;
        let api =
            api.map_err(|cause| MeaningError::Endpoint(redactor.redact(&cause.to_string())))?;
        let identity = match &config.endpoint {
            ServerEndpoint::Remote(remote) => format!("{} {model}", remote.url),
            ServerEndpoint::Stdio(_) => model.clone(),
        };
        Ok(Self { api, redactor, model, identity })
    }

    pub async fn query(&self, text: String) -> Result<Vec<Embedding>, MeaningError> {
        self.embed(&[text], QUERY_TIMEOUT).await
    }

    pub async fn documents(&self, texts: &[String]) -> Result<Vec<Embedding>, MeaningError> {
        self.embed(texts, BATCH_TIMEOUT).await
    }

    async fn embed(
        &self,
        texts: &[String],
        limit: Duration,
    ) -> Result<Vec<Embedding>, MeaningError> {
        let failed = |why: &str| MeaningError::Endpoint(shorten(&self.redactor.redact(why), 300));
        let body = json!({ "model": self.model, "input": texts }).to_string();
        let posted = timeout(limit, self.api.post(body.into_bytes())).await;
        let posted = posted.unwrap_or(Err(Cause::Timeout(limit)));
        let (status, body) = posted.map_err(|cause| failed(&cause.to_string()))?;
        if !status.is_success() {
            return Err(failed(&format!("HTTP {status}: {}", String::from_utf8_lossy(&body))));
        }
        let is_large = Job::is_large(body.len());
        let reply =
            Job::Search.run_if(is_large, move || serde_json::from_slice::<Reply>(&body)).await;
        let mut data = reply.map(|reply| reply.data).unwrap_or_default();
        let is_fit = |it: &Entry| (1..=MAX_VALUES).contains(&it.embedding.len());
        if data.len() != texts.len() || !data.iter().all(is_fit) {
            return Err(failed(
                "its answer lacks a vector for each text; check that it is an embeddings API",
            ));
        }
        data.sort_by_key(|it| it.index);
        Ok(data.into_iter().map(|it| Embedding::from_vector(it.embedding)).collect())
    }
}
