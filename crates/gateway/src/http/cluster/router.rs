//! Decides which node of a cluster serves a request: this one, unless the request needs state that
//! lives on another.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::StatusCode;
use http::request::Parts;
use mcpool::internal::net::PeerError;
use mcpool::{Failure, FailureKind};
use mcpool_store::StoreError;
use mcpool_store::internal::Conversation;
use mcpool_wire::TASKS_EXTENSION;
use mcpool_wire::{Era, Key, Message, Method, json};
use tokio::time::timeout;

use super::forward::{ForwardedRequest, HOP, lost, owner_gone};
use crate::auth::Access;
use crate::cluster::{Cluster, FAILURE_DETECTION_TIME, HopError, Node, conversation_of};
use crate::http::response::{self, HttpResponse, Rejection};
use crate::mcp::{McpService, PendingRequest, node_token_in};

const LOG_TARGET: &str = "mcpool_gateway::http::crossing";
/// How long notifying other nodes may hold up a client's request.
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(2);
/// How many owners are tried in turn, since each may die between being looked up and being reached.
const MAX_OWNER_ATTEMPTS: usize = 3;

/// Routes one request within the cluster. Its methods return a response if they have dealt with the
/// request, usually by forwarding it, and `None` if this node must serve it.
pub(crate) struct ClusterRouter<'a> {
    pub(super) mcp: &'a McpService,
    pub(super) cluster: &'a Cluster,
    pub(super) access: &'a Access,
    pub(super) head: &'a Parts,
    pub(super) body: Bytes,
    /// Whether another node forwarded the request. It is then never forwarded again.
    pub(super) is_forwarded: bool,
}

impl<'a> ClusterRouter<'a> {
    /// Returns `None` if the gateway is not in a cluster. Rejects an invalid `Mcpool-Hop` header.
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

    /// Routes a modern request: to the node that issued its `requestState`, or to the
    /// conversation's owner if it involves a task or a `share: session` server.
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

    /// Routes a new legacy client of an API session to the node that runs that session's own
    /// servers.
    pub async fn route_new_session(&self, init_params: Option<&Message>) -> Option<HttpResponse> {
        if !(self.access.has_stored_session() && self.access.agent.has_session_servers()) {
            return None;
        }
        let pending = init_params.map(|request| PendingRequest::of(request, Era::Legacy));
        self.forward_to_owner(&conversation_of(self.access), pending.as_ref()).await
    }

    /// Forwards the request to a given node, for state that dies with that node. `None` if this
    /// node must serve it.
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

    /// Forwards the request to the conversation's owner. If the owner has died, another node takes
    /// its place.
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
            // Wait until the store lists the owner as dead. Taking over sooner could make two
            // owners.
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

    /// Sends a message to other nodes, and ignores their responses.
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

/// Reports a routing failure: as the reply to `pending` if there is one, or else as an HTTP error.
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
