//! Requests from one node's admin API to the others'. Both the request and the answer are encrypted
//! with the key that the nodes share, since each node may have an admin token of its own.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::{Request, header};
use mcpool::internal::time::timeout;
use mcpool_store::internal::now_ms;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Cluster, HOP_PROOF_TTL, Node};

pub(crate) const PEER_PATH: &str = "/cluster/peer";
const ANSWER_WAIT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 64 << 20;
const REQUEST_AAD: &str = "peer-request";
const ANSWER_AAD: &str = "peer-answer";

impl Cluster {
    /// Sends `request` to every other node, and gives each one's answer or why there is none.
    pub async fn ask_others<A: DeserializeOwned>(
        &self,
        request: &(impl Serialize + Sync),
    ) -> Vec<(Arc<Node>, Result<A, String>)> {
        let ask = async |node: Arc<Node>| {
            let answer = timeout(ANSWER_WAIT, Box::pin(self.ask(&node, request))).await;
            (node, answer.unwrap_or_else(|_| Err("it did not answer in time".to_owned())))
        };
        join_all(self.roster.others().into_iter().map(ask)).await
    }

    async fn ask<A: DeserializeOwned>(
        &self,
        node: &Node,
        request: &(impl Serialize + Sync),
    ) -> Result<A, String> {
        let plain = serde_json::json!([node.id, now_ms(), request]).to_string();
        let sealed = self.store.encrypt(REQUEST_AAD, &plain).map_err(|error| error.to_string())?;
        let request =
            Request::post(PEER_PATH).header(header::HOST, "localhost").body(sealed.into());
        let sent = node.client.send(request.map_err(|error| error.to_string())?).await;
        let (mut response, mut body) = (sent.map_err(|error| error.to_string())?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| error.to_string())? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err("its answer is too large".to_owned());
            }
        }
        let status = response.status();
        response.finish();
        let plain = str::from_utf8(&body)
            .ok()
            .and_then(|sealed| self.store.decrypt(ANSWER_AAD, sealed).ok());
        plain
            .and_then(|plain| serde_json::from_str(&plain).ok())
            .ok_or_else(|| format!("it answered {status}"))
    }

    /// The request in this body, if another node has just made it for this one.
    pub fn open_request<R: DeserializeOwned>(&self, body: &[u8]) -> Option<R> {
        let plain = self.store.decrypt(REQUEST_AAD, str::from_utf8(body).ok()?).ok()?;
        let (node, at, request): (String, i64, R) = serde_json::from_str(&plain).ok()?;
        (node == **self.id() && Duration::from_millis(now_ms().abs_diff(at)) <= HOP_PROOF_TTL)
            .then_some(request)
    }

    pub fn seal_answer(&self, answer: &impl Serialize) -> Option<String> {
        self.store.encrypt(ANSWER_AAD, &serde_json::to_string(answer).ok()?).ok()
    }
}
