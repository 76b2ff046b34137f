//! In a cluster, which node serves a request: this one, unless it needs something that cannot move.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::StatusCode;
use http::request::Parts;
use mcpool::internal::{PeerError, TASKS_EXTENSION};
use mcpool::{Failure, FailureKind};
use mcpool_store::StoreError;
use mcpool_store::internal::Conversation;
use mcpool_wire::{Era, Key, Message, Method, json};
use tokio::time::timeout;

use super::forward::{ForwardedRequest, HOP, lost, owner_gone};
use crate::auth::Access;
use crate::cluster::{Cluster, FAILURE_DETECTION_TIME, HopError, Node, conversation_of};
use crate::http::response::{self, HttpResponse, Rejection};
use crate::mcp::{McpService, PendingRequest, node_token_in};

const LOG_TARGET: &str = "mcpool_gateway::http::crossing";
/// How long news for other nodes may hold up the client that brought it.
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(2);
/// An owner may die, and so may the next, between being named and being reached.
const MAX_OWNER_ATTEMPTS: usize = 3;

/// A request at a node of a cluster. Its methods give a response if the request is not this
/// node's to serve, and else `None`.
pub(crate) struct ClusterRouter<'a> {
    pub(super) mcp: &'a McpService,
    pub(super) cluster: &'a Cluster,
    pub(super) access: &'a Access,
    pub(super) head: &'a Parts,
    pub(super) body: Bytes,
    /// Whether another node sent it. Then it goes no further.
    pub(super) is_forwarded: bool,
}

impl<'a> ClusterRouter<'a> {
    /// `None` on a gateway that stands alone.
    pub fn of(
        mcp: &'a McpService,
        access: &'a Access,
        head: &'a Parts,
        body: &Bytes,
    ) -> Result<Option<Self>, Rejection> {
        let Some(cluster) = mcp.cluster.get() else { return Ok(None) };
        let checked =
            head.headers.get(HOP).map(|proof| cluster.verify_hop_proof(proof)).transpose();
        let checked = checked.map_err(|bad| match bad {
            HopError::Misdirected => Rejection::new(StatusCode::MISDIRECTED_REQUEST, bad),
            HopError::Forged | HopError::Stale => Rejection::new(StatusCode::FORBIDDEN, bad),
        })?;
        let (body, is_forwarded) = (body.clone(), checked.is_some());
        Ok(Some(Self { mcp, cluster, access, head, body, is_forwarded }))
    }

    pub async fn route_modern(&self, request: &Message) -> Option<HttpResponse> {
        let pending = || PendingRequest::of(request, Era::Modern);
        let state = request.text(Key::RequestState);
        if let Some(node) =
            state.and_then(|state| self.cluster.node_id_in_token(node_token_in(&state)?))
        {
            let sent = self.forward_to_node(&node, Some(&pending())).await?;
            return Some(
                sent.unwrap_or_else(|failure| failure_response(Some(&pending()), &failure)),
            );
        }
        let capabilities = request.get(Key::ClientCapabilities).unwrap_or_default();
        let may_start_task = request.method() == Method::CallTool
            && json::path(capabilities, &["extensions", TASKS_EXTENSION]).is_some();
        if may_start_task || is_about_task(request) || self.access.agent.has_session_servers() {
            return self.forward_to_owner(&conversation_of(self.access), Some(&pending())).await;
        }
        None
    }

    /// A new legacy client goes where its API session's own servers are.
    pub async fn route_new_session(&self, init_params: Option<&Message>) -> Option<HttpResponse> {
        if !(self.access.has_stored_session() && self.access.agent.has_session_servers()) {
            return None;
        }
        let pending = init_params.map(|request| PendingRequest::of(request, Era::Legacy));
        self.forward_to_owner(&conversation_of(self.access), pending.as_ref()).await
    }

    /// For what lives on one node and dies with it. `None` if that is this node.
    pub async fn forward_to_node(
        &self,
        id: &str,
        pending: Option<&PendingRequest>,
    ) -> Option<Result<HttpResponse, Failure>> {
        if self.is_forwarded || id == &**self.cluster.id() {
            return None;
        }
        Some(match self.cluster.roster.find(|node| node.id == id).await {
            Ok(Some(node)) => {
                let sent = self.send(&node, self.body.clone(), pending).await;
                sent.map_err(|error| lost(&node, &error))
            }
            Ok(None) => Err(owner_gone()),
            Err(error) => Err(store_failed(&error)),
        })
    }

    /// For what a conversation's owner holds. If that has died, another node takes its place.
    pub async fn forward_to_owner(
        &self,
        conversation: &Conversation,
        pending: Option<&PendingRequest>,
    ) -> Option<HttpResponse> {
        if self.is_forwarded {
            return None;
        }
        let sent = self.send_to_owner(conversation, pending).await;
        sent.unwrap_or_else(|failure| Some(failure_response(pending, &failure)))
    }

    async fn send_to_owner(
        &self,
        conversation: &Conversation,
        pending: Option<&PendingRequest>,
    ) -> Result<Option<HttpResponse>, Failure> {
        for _ in 0..MAX_OWNER_ATTEMPTS {
            let owner = self.cluster.owner_of(conversation, &self.mcp.limits).await;
            let Some(owner) = owner.map_err(|error| store_failed(&error))? else { continue };
            if self.cluster.roster.is_own(&owner) {
                return Ok(None);
            }
            let reason = match self.send(&owner, self.body.clone(), pending).await {
                Ok(response) => return Ok(Some(response)),
                Err(PeerError::NotSent(reason)) => reason,
                Err(error) => return Err(lost(&owner, &error)),
            };
            // Only the store can say that it is dead. To take over sooner could make two owners.
            if timeout(FAILURE_DETECTION_TIME, owner.gone.cancelled()).await.is_err() {
                let Node { id, address, .. } = &*owner;
                tracing::error!(target: LOG_TARGET,
                    "cannot reach the node {id} at {address}: {reason}; check its --advertise"
                );
                break;
            }
        }
        Err(unavailable("The gateway node that holds this session cannot be reached."))
    }

    /// Passes a message to other nodes, and ignores what they say.
    pub async fn notify_nodes(&self, nodes: &[Arc<Node>], message: &Bytes) {
        let sends = nodes.iter().map(|node| self.send(node, message.clone(), None));
        let _ = timeout(NOTIFY_TIMEOUT, join_all(sends)).await;
    }

    async fn send(
        &self,
        node: &Arc<Node>,
        body: Bytes,
        pending: Option<&PendingRequest>,
    ) -> Result<HttpResponse, PeerError> {
        let request = ForwardedRequest::new(&self.mcp.reply_budget, node, pending);
        Box::pin(request.send(self.cluster, self.head, body)).await
    }
}

pub(super) fn is_about_task(request: &Message) -> bool {
    use Method::{CancelTask, GetTask, ListTasks, TaskResult, UpdateTask};
    matches!(request.method(), GetTask | TaskResult | ListTasks | UpdateTask | CancelTask)
}

pub(crate) fn failure_response(
    pending: Option<&PendingRequest>,
    failure: &Failure,
) -> HttpResponse {
    match (pending, failure.kind()) {
        (Some(pending), _) => response::json(StatusCode::OK, pending.failed(failure).frame),
        (None, FailureKind::OutcomeUnknown) => {
            Rejection::new(StatusCode::BAD_GATEWAY, failure).into_response()
        }
        (None, _) => Rejection::new(StatusCode::SERVICE_UNAVAILABLE, failure).into_response(),
    }
}

pub(super) fn store_failed(error: &StoreError) -> Failure {
    tracing::debug!(target: LOG_TARGET, "{error}");
    unavailable("The gateway's store is not working.")
}

fn unavailable(why: &str) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("{why} The request was not sent."))
        .with_retry_after(Duration::from_secs(1))
}
