//! Cluster sessions: legacy sessions that any node can serve. Each node that serves one keeps a
//! copy. One node owns what must exist only once: the standing stream, subscriptions, tasks and the
//! session's own servers.

use std::sync::Arc;

use http::StatusCode;
use mcpool_store::internal::{Conversation, now_ms};
use mcpool_wire::framing::Packet;
use mcpool_wire::{Era, Key, Kind, Message, Method};

use super::router::{ClusterRouter, failure_response, is_about_task, store_failed};
use crate::cluster::{conversation_of, conversation_ttl_ms};
use crate::http::body::EventStream;
use crate::http::event_id::StreamId;
use crate::http::request::{session_id_in, unknown_session};
use crate::http::response::{self, HttpResponse, Rejection};
use crate::mcp::{
    OutboundQueue, PendingRequest, Session, SessionId, SessionToken, node_in_question_id,
};

/// A response, or `None` if this node must serve the request.
type Routed = Result<Option<HttpResponse>, Rejection>;

/// Whether this node has a copy of a session, or only the token that the client sent.
enum SessionLocation {
    Here(Arc<Session>),
    Elsewhere(SessionToken),
}

impl ClusterRouter<'_> {
    /// Makes this node the owner of a new session that has servers of its own, because those start
    /// with the handshake.
    pub async fn claim_session(&self, session: &Session) -> Result<(), Rejection> {
        if self.access.has_stored_session() || !self.access.agent.has_session_servers() {
            return Ok(());
        }
        let (conversation, limits) = (session.conversation(), &self.mcp.limits);
        self.cluster.owner_of(&conversation, limits).await.map(drop).map_err(|error| {
            self.mcp.sessions.end(session.key());
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, store_failed(&error))
        })
    }

    /// Routes a POST. If this returns `None`, this node has a copy of the session.
    pub async fn route_session_post(&self, packet: &Packet) -> Routed {
        let location = self.find()?;
        let parsed = match packet {
            Packet::Single(parsed) => std::slice::from_ref(parsed),
            Packet::Batch(items) => items,
        };
        let messages = || parsed.iter().flatten();
        if !self.is_forwarded {
            for message in messages() {
                self.propagate(&location, message).await;
            }
        }
        let is_propagated = |it: &Message| it.is_reply() || it.method() == Method::Cancelled;
        if parsed.iter().all(|it| it.as_ref().is_ok_and(is_propagated)) {
            let is_here = matches!(location, SessionLocation::Here(_));
            return Ok((!is_here).then(|| response::empty(StatusCode::ACCEPTED)));
        }
        if self.access.agent.has_session_servers() || messages().any(needs_owner) {
            let pending = match packet {
                Packet::Single(Ok(request)) if request.kind() == Kind::Request => {
                    Some(PendingRequest::of(request, Era::Legacy))
                }
                _ => None,
            };
            if let Some(response) =
                self.forward_to_session_owner(&location, pending.as_ref()).await?
            {
                return Ok(Some(response));
            }
        }
        self.ensure_local_copy(location).await.map(|()| None)
    }

    /// Routes a GET, which opens the standing stream or resumes a stream. Clears `resumed` if that
    /// stream was on a node other than this one and is lost.
    pub async fn route_session_get(&self, resumed: &mut Option<(StreamId, u64)>) -> Routed {
        let location = self.find()?;
        match resumed {
            Some((StreamId { number: 1.., node: Some(node), pending }, _)) => {
                match self.forward_to_node(node, pending.as_ref()).await {
                    Some(Ok(response)) => return Ok(Some(response)),
                    Some(Err(failure)) => {
                        return Ok(Some(match pending {
                            Some(pending) => last_event(pending.failed(&failure).frame),
                            None => failure_response(None, &failure),
                        }));
                    }
                    None => {}
                }
            }
            _ => {
                if let Some(response) = self.forward_to_session_owner(&location, None).await? {
                    return Ok(Some(response));
                }
            }
        }
        resumed.take_if(|(name, _)| name.node.as_deref() != Some(self.cluster.id()));
        self.ensure_local_copy(location).await.map(|()| None)
    }

    /// Ends the session on every node. A node that misses the message finds out when it next renews
    /// its conversations.
    pub async fn end_session(&self) -> Result<(), Rejection> {
        let location = self.find()?;
        if !self.is_forwarded {
            self.check_alive(&location).await?;
            let until = now_ms().saturating_add(conversation_ttl_ms(&self.mcp.limits));
            let ended = self
                .cluster
                .store
                .conversations()
                .end(&self.own_conversation(&location), until)
                .await;
            ended
                .map_err(|it| Rejection::new(StatusCode::SERVICE_UNAVAILABLE, store_failed(&it)))?;
            self.notify_nodes(&self.cluster.roster.others(), &self.body).await;
        }
        if let SessionLocation::Here(session) = location {
            self.mcp.sessions.end(session.key());
        }
        Ok(())
    }

    /// Sends an answer, a cancellation or a new log level to the other nodes that need it.
    async fn propagate(&self, location: &SessionLocation, message: &Message) {
        let roster = &self.cluster.roster;
        let is_running_here = || match (location, message.get(Key::RequestId)) {
            (SessionLocation::Here(session), Some(id)) => session.is_running(id),
            _ => false,
        };
        let nodes = match message.method() {
            _ if message.is_reply() => {
                let asker =
                    node_in_question_id(message.id()).filter(|id| *id != &**self.cluster.id());
                let Some(asker) = asker else { return };
                Vec::from_iter(roster.find(|node| node.id == asker).await.ok().flatten())
            }
            Method::Cancelled if !is_running_here() => roster.others(),
            Method::SetLevel if !self.access.agent.has_session_servers() => roster.others(),
            _ => return,
        };
        self.notify_nodes(&nodes, message.bytes()).await;
    }

    async fn forward_to_session_owner(
        &self,
        location: &SessionLocation,
        pending: Option<&PendingRequest>,
    ) -> Routed {
        let conversation = match self.access.has_stored_session() {
            true => conversation_of(self.access),
            false => self.own_conversation(location),
        };
        // A claim renews the conversation, which must not bring an expired one back.
        if !self.is_forwarded && self.cluster.owners.known(&conversation).is_none() {
            self.check_alive(location).await?;
        }
        Ok(self.forward_to_owner(&conversation, pending).await)
    }

    fn find(&self) -> Result<SessionLocation, Rejection> {
        let key = session_id_in(&self.head.headers)?;
        let here = self.mcp.sessions.find(key, self.access).map(SessionLocation::Here);
        here.or_else(|| {
            SessionToken::read(&self.cluster.store, self.access, key)
                .map(SessionLocation::Elsewhere)
        })
        .ok_or_else(unknown_session)
    }

    fn own_conversation(&self, location: &SessionLocation) -> Conversation {
        match location {
            SessionLocation::Here(session) => session.conversation(),
            SessionLocation::Elsewhere(token) => {
                Conversation::new(self.access.agent.name(), &*token.id)
            }
        }
    }

    /// Rejects a session that has ended or expired. While the store is down, a valid token is
    /// enough, for as long as its principal is still authenticated.
    async fn check_alive(&self, location: &SessionLocation) -> Result<(), Rejection> {
        let SessionLocation::Elsewhere(token) = location else { return Ok(()) };
        let age = now_ms().saturating_sub(token.issued_at);
        let is_alive = match self
            .cluster
            .store
            .conversations()
            .is_active(&self.own_conversation(location))
            .await
        {
            Ok(known) => known.unwrap_or(age < conversation_ttl_ms(&self.mcp.limits)),
            Err(_) => true,
        };
        is_alive.then_some(()).ok_or_else(unknown_session)
    }

    /// Creates this node's copy of the session from its token, unless there is one.
    async fn ensure_local_copy(&self, location: SessionLocation) -> Result<(), Rejection> {
        self.check_alive(&location).await?;
        let SessionLocation::Elsewhere(SessionToken { id, init_params, .. }) = location else {
            return Ok(());
        };
        let key = session_id_in(&self.head.headers)?.to_owned();
        let name = SessionId { id, token: Some(key), node: Some(self.cluster.id().clone()) };

        Ok(self.mcp.sessions.resume(name, init_params.as_bytes(), self.access.clone())?)
    }
}

/// Whether only the session's owner can handle the message.
fn needs_owner(message: &Message) -> bool {
    matches!(message.method(), Method::Subscribe | Method::Unsubscribe)
        || is_about_task(message)
        || (message.kind() == Kind::Request && message.get(Key::Task).is_some())
}

/// A stream that carries only this reply.
fn last_event(reply: mcpool_wire::Frame) -> HttpResponse {
    let queue = OutboundQueue::new();
    queue.send(reply);
    queue.close();
    response::events(EventStream::new(queue.read_from(None), ()))
}
