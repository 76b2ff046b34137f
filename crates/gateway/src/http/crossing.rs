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

use super::hop::{HOP, Hop, lost, owner_gone};
use super::reply::{self, HttpResponse, Rejection};
use crate::Shared;
use crate::auth::Access;
use crate::cluster::{BadHop, Cluster, Node, PATIENCE, conversation_of};
use crate::mcp::{Awaiting, badge_in};

/// How long news for other nodes may hold up the client that brought it.
const TELL_LIMIT: Duration = Duration::from_secs(2);
/// An owner may die, and so may the next, between being named and being reached.
const OWNERS_TRIED: usize = 3;

/// A request at a node of a cluster. Its methods give a response if the request is not this
/// node's to serve, and else `None`.
pub(super) struct Crossing<'a> {
    pub shared: &'a Arc<Shared>,
    pub cluster: &'a Cluster,
    pub access: &'a Access,
    pub head: &'a Parts,
    pub body: Bytes,
    /// Whether another node sent it. Then it goes no further.
    pub is_hop: bool,
}

impl<'a> Crossing<'a> {
    /// `None` on a gateway that stands alone.
    pub fn of(
        shared: &'a Arc<Shared>,
        access: &'a Access,
        head: &'a Parts,
        body: &Bytes,
    ) -> Result<Option<Self>, Rejection> {
        let Some(cluster) = shared.cluster.get() else { return Ok(None) };
        let checked = head.headers.get(HOP).map(|proof| cluster.check_hop(proof)).transpose();
        let checked = checked.map_err(|bad| match bad {
            BadHop::Misdirected => Rejection::new(StatusCode::MISDIRECTED_REQUEST, bad),
            BadHop::Forged | BadHop::Stale => Rejection::new(StatusCode::FORBIDDEN, bad),
        })?;
        let (body, is_hop) = (body.clone(), checked.is_some());
        Ok(Some(Self { shared, cluster, access, head, body, is_hop }))
    }

    pub async fn modern(&self, request: &Message) -> Option<HttpResponse> {
        let awaiting = || Awaiting::of(request, Era::Modern);
        let state = request.text(Key::RequestState);
        if let Some(node) = state.and_then(|state| self.cluster.bearer_of(badge_in(&state)?)) {
            let sent = self.at_node(&node, Some(&awaiting())).await?;
            return Some(sent.unwrap_or_else(|failure| refuse(Some(&awaiting()), &failure)));
        }
        let capabilities = request.get(Key::ClientCapabilities).unwrap_or_default();
        let may_start_task = request.method() == Method::CallTool
            && json::path(capabilities, &["extensions", TASKS_EXTENSION]).is_some();
        if may_start_task || is_about_task(request) || self.access.agent.has_session_servers() {
            return self.at_owner(&conversation_of(self.access), Some(&awaiting())).await;
        }
        None
    }

    /// A new legacy client goes where its API session's own servers are.
    pub async fn newcomer(&self, greeting: Option<&Message>) -> Option<HttpResponse> {
        if !(self.access.has_stored_session() && self.access.agent.has_session_servers()) {
            return None;
        }
        let awaiting = greeting.map(|request| Awaiting::of(request, Era::Legacy));
        self.at_owner(&conversation_of(self.access), awaiting.as_ref()).await
    }

    /// For what lives on one node and dies with it. `None` if that is this node.
    pub async fn at_node(
        &self,
        id: &str,
        awaiting: Option<&Awaiting>,
    ) -> Option<Result<HttpResponse, Failure>> {
        if self.is_hop || id == &**self.cluster.id() {
            return None;
        }
        Some(match self.cluster.roster.find(|node| node.id == id).await {
            Ok(Some(node)) => {
                let sent = self.send(&node, self.body.clone(), awaiting).await;
                sent.map_err(|error| lost(&node, &error))
            }
            Ok(None) => Err(owner_gone()),
            Err(error) => Err(store_failed(&error)),
        })
    }

    /// For what a conversation's owner holds. If that has died, another node takes its place.
    pub async fn at_owner(
        &self,
        conversation: &Conversation,
        awaiting: Option<&Awaiting>,
    ) -> Option<HttpResponse> {
        if self.is_hop {
            return None;
        }
        let sent = self.send_to_owner(conversation, awaiting).await;
        sent.unwrap_or_else(|failure| Some(refuse(awaiting, &failure)))
    }

    async fn send_to_owner(
        &self,
        conversation: &Conversation,
        awaiting: Option<&Awaiting>,
    ) -> Result<Option<HttpResponse>, Failure> {
        for _ in 0..OWNERS_TRIED {
            let owner = self.cluster.owner_of(conversation, self.shared.pool.limits()).await;
            let Some(owner) = owner.map_err(|error| store_failed(&error))? else { continue };
            if self.cluster.roster.is_own(&owner) {
                return Ok(None);
            }
            let reason = match self.send(&owner, self.body.clone(), awaiting).await {
                Ok(response) => return Ok(Some(response)),
                Err(PeerError::NotSent(reason)) => reason,
                Err(error) => return Err(lost(&owner, &error)),
            };
            // Only the store can say that it is dead. To take over sooner could make two owners.
            if timeout(PATIENCE, owner.gone.cancelled()).await.is_err() {
                let Node { id, address, .. } = &*owner;
                tracing::error!(
                    "cannot reach the node {id} at {address}: {reason}; check its --advertise"
                );
                break;
            }
        }
        Err(unavailable("The gateway node that holds this session cannot be reached."))
    }

    /// Passes a message to other nodes, and ignores what they say.
    pub async fn tell(&self, nodes: &[Arc<Node>], message: &Bytes) {
        let told = nodes.iter().map(|node| self.send(node, message.clone(), None));
        let _ = timeout(TELL_LIMIT, join_all(told)).await;
    }

    async fn send(
        &self,
        node: &Arc<Node>,
        body: Bytes,
        awaiting: Option<&Awaiting>,
    ) -> Result<HttpResponse, PeerError> {
        Box::pin(Hop::new(self.shared, node, awaiting).send(self.cluster, self.head, body)).await
    }
}

pub(super) fn is_about_task(request: &Message) -> bool {
    use Method::{CancelTask, GetTask, ListTasks, TaskResult, UpdateTask};
    matches!(request.method(), GetTask | TaskResult | ListTasks | UpdateTask | CancelTask)
}

pub(super) fn refuse(awaiting: Option<&Awaiting>, failure: &Failure) -> HttpResponse {
    match (awaiting, failure.kind()) {
        (Some(awaiting), _) => reply::json(StatusCode::OK, awaiting.failed(failure).frame),
        (None, FailureKind::OutcomeUnknown) => {
            Rejection::new(StatusCode::BAD_GATEWAY, failure).into_response()
        }
        (None, _) => Rejection::new(StatusCode::SERVICE_UNAVAILABLE, failure).into_response(),
    }
}

pub(super) fn store_failed(error: &StoreError) -> Failure {
    tracing::debug!("{error}");
    unavailable("The gateway's store is not working.")
}

fn unavailable(why: &str) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("{why} The request was not sent."))
        .with_retry_after(Duration::from_secs(1))
}
