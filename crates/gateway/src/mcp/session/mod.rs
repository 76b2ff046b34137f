//! A client that stays connected: a legacy HTTP session, or a stdio connection of either era.

mod legacy_client;
mod registry;
mod token;

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use futures_util::future::{AbortHandle, AbortRegistration};
use mcpool::internal::calls::{Caller, Client, ListenerRegistration, Question};
use mcpool::internal::system::random_id;
use mcpool::internal::time::timeout;
use mcpool_store::internal::Conversation;
use mcpool_wire::{Key, Message, Method};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::legacy_client::LegacyClient;
pub(crate) use self::legacy_client::node_in_question_id;
pub(crate) use self::registry::{OpenError, SessionRegistry};
pub(crate) use self::token::SessionToken;
use super::outbound::OutboundQueue;
use crate::auth::Access;

/// How long a client has to name its roots. After that they stay as they were.
const ROOTS_WAIT: Duration = Duration::from_secs(3);

type RequestId = SmallVec<[u8; 24]>;

/// What the `initialize` handshake set up.
pub(crate) struct InitializedSession {
    pub legacy_client: Arc<LegacyClient>,
    pub watch: ListenerRegistration,
}

/// The session's requests in flight, so that the client can cancel them.
struct RunningRequests {
    last_serial: u64,
    running: HashMap<RequestId, (u64, AbortHandle)>,
    last_used: Instant,
}

/// The response streams that a client may resume, by number.
#[derive(Default)]
struct ResumableStreams {
    last_id: u64,
    open: HashMap<u64, Arc<OutboundQueue>>,
}

/// The names of a session.
pub(crate) struct SessionId {
    pub id: String,
    /// In a cluster, the [`SessionToken`] that the client sends instead of the id, so that other
    /// nodes can serve it.
    pub token: Option<String>,
    /// This node, in a cluster.
    pub node: Option<Arc<str>>,
}

impl SessionId {
    /// A new id for a session that stays on this node. The prefix `conn_` tells policy so, which
    /// then keeps the session's rule state out of the store.
    pub fn random() -> std::io::Result<Self> {
        Ok(Self { id: format!("conn_{}", random_id()?), token: None, node: None })
    }
}

/// The state of one client between its requests.
pub(crate) struct Session {
    name: SessionId,
    /// The access that opened the session, with the agent narrowed to this session.
    pub access: Access,
    /// The same under the JWT that the client showed last, once it has shown a second.
    latest_jwt: Mutex<Option<Arc<Access>>>,
    /// Whether the agent's session was made for this client, and so ends with it. An API session
    /// does not.
    owns_scope: bool,
    /// The client as it is before any handshake.
    pub client: Client,
    /// The standing stream, for messages that belong to no request.
    pub queue: Arc<OutboundQueue>,
    pub initialized: ArcSwapOption<InitializedSession>,
    /// Cancelled when the client will send nothing more.
    pub input_closed: CancellationToken,
    /// Cancelled when a legacy client has finished its handshake, and so may be asked a question.
    is_ready: CancellationToken,
    /// Held while the client is asked for its roots, so that it is asked once.
    asking_for_roots: tokio::sync::Mutex<()>,
    calls: Mutex<RunningRequests>,
    /// The response streams that the client may resume.
    streams: Mutex<ResumableStreams>,
}

impl Session {
    pub fn new(name: SessionId, access: Access) -> Arc<Self> {
        let owns_scope = !access.has_stored_session();
        let agent = if owns_scope { access.agent.for_session(&*name.id) } else { access.agent };
        Arc::new(Self {
            name,
            client: Client { is_session: true, ..agent.plain_client() },
            access: Access { agent, ..access },
            latest_jwt: Mutex::default(),
            owns_scope,
            queue: OutboundQueue::new(),
            initialized: ArcSwapOption::empty(),
            input_closed: CancellationToken::new(),
            is_ready: CancellationToken::new(),
            asking_for_roots: tokio::sync::Mutex::default(),
            calls: Mutex::new(RunningRequests {
                last_serial: 0,
                running: HashMap::new(),
                last_used: Instant::now(),
            }),
            streams: Mutex::default(),
        })
    }

    /// The value by which the client names the session.
    pub fn key(&self) -> &str {
        self.name.token.as_deref().unwrap_or(&self.name.id)
    }

    pub fn node(&self) -> Option<&str> {
        self.name.node.as_deref()
    }

    pub fn conversation(&self) -> Conversation {
        Conversation::new(self.access.agent.name(), &*self.name.id)
    }

    /// The session's access under the JWT that a request came with, or `None` if the client has
    /// shown no other than its first. What the client is told outside its requests follows that JWT
    /// from now on.
    pub fn access_under(&self, presented: &Access) -> Option<Arc<Access>> {
        let claims = presented.claims()?;
        let mut latest = self.latest_jwt.lock();
        let known = latest.as_deref().unwrap_or(&self.access);
        if known.claims() != Some(claims) {
            let renewed = latest.insert(Arc::new(self.access.with_jwt_of(presented)));
            if let (Some(initialized), Some(identity)) =
                (&*self.initialized.load(), renewed.agent.identity())
            {
                initialized.watch.set_identity(identity.clone());
            }
        }
        latest.clone()
    }

    /// Sets the session up from the parameters of `initialize`, replacing any earlier handshake.
    pub fn initialize(&self, params: &[u8]) {
        let (client, queue) = (self.client.clone(), self.queue.clone());
        let legacy_client =
            Arc::new(LegacyClient::new(params, client, queue, self.name.node.clone()));
        let latest = self.latest_jwt.lock();
        let access = latest.as_deref().unwrap_or(&self.access);
        let watch = ListenerRegistration::new(&access.agent, legacy_client.clone());
        self.initialized
            .swap(Some(Arc::new(InitializedSession { legacy_client, watch })))
            .inspect(|earlier| earlier.legacy_client.close_input());
    }

    /// Handles a notification, or the answer to a question.
    pub fn handle_message(&self, message: &Message) {
        self.touch();
        let initialized = self.initialized.load();
        match (message.method(), &*initialized) {
            (Method::Cancelled, _) => {
                let calls = self.calls.lock();
                message
                    .get(Key::RequestId)
                    .and_then(|id| calls.running.get(id))
                    .inspect(|(_, call)| call.abort());
            }
            (Method::Initialized, Some(_)) => self.is_ready.cancel(),
            (Method::RootsChanged, initialized) => {
                self.access.agent.roots_changed();
                initialized.as_ref().inspect(|initialized| initialized.watch.roots_changed());
            }
            (_, Some(initialized)) if message.is_reply() => {
                initialized.legacy_client.take_answer(message)
            }
            _ => {}
        }
    }

    /// Asks a local legacy client for its roots, if a server wants them and they are not known.
    pub async fn confirm_roots(&self) {
        let (_alone, agent) = (self.asking_for_roots.lock().await, &self.access.agent);
        if let Some(initialized) = self.initialized.load_full().filter(|_| agent.needs_roots()) {
            let question = Question::new(Method::ListRoots, Bytes::from_static(b"{}"));
            let answer = timeout(ROOTS_WAIT, initialized.legacy_client.ask(question)).await;
            agent.set_roots(answer.ok().and_then(Result::ok).as_deref()).await;
        }
    }

    /// Confirms the roots whenever a server asks outside a call, or the client changes them. Never
    /// returns.
    pub async fn follow_roots(&self) {
        self.is_ready.cancelled().await;
        loop {
            self.access.agent.roots_wanted().await;
            self.confirm_roots().await;
        }
    }

    /// Makes a request cancellable for as long as the guard lives.
    pub fn track(self: &Arc<Self>, id: &[u8]) -> (RequestGuard, AbortRegistration) {
        let (handle, registration) = AbortHandle::new_pair();
        let mut calls = self.calls.lock();
        calls.last_serial += 1;
        let serial = calls.last_serial;
        calls.running.insert(id.into(), (serial, handle));
        (RequestGuard { session: self.clone(), id: id.into(), serial }, registration)
    }

    pub fn is_running(&self, request: &[u8]) -> bool {
        self.calls.lock().running.contains_key(request)
    }

    pub fn is_busy(&self) -> bool {
        !self.calls.lock().running.is_empty()
    }

    /// Marks the session as used now.
    pub fn touch(&self) {
        self.calls.lock().last_used = Instant::now();
    }

    /// The time since which the session has had no request and no open standing stream. `None` if
    /// it has one.
    pub fn idle_since(&self) -> Option<Instant> {
        let mut calls = self.calls.lock();
        if self.queue.has_reader() || !calls.running.is_empty() {
            calls.last_used = Instant::now();
            return None;
        }
        Some(calls.last_used)
    }

    /// Numbers a request's stream so that it can be resumed. The standing stream is number 0.
    pub fn add_stream(&self, queue: &Arc<OutboundQueue>) -> u64 {
        queue.make_resumable();
        let mut streams = self.streams.lock();
        streams.last_id += 1;
        let id = streams.last_id;
        streams.open.insert(id, queue.clone());
        id
    }

    pub fn stream(&self, id: u64) -> Option<Arc<OutboundQueue>> {
        if id == 0 { Some(self.queue.clone()) } else { self.streams.lock().open.get(&id).cloned() }
    }

    pub fn remove_stream(&self, id: u64) {
        self.streams.lock().open.remove(&id);
    }

    /// Notes that the client will send nothing more, though it may still read.
    pub fn close_input(&self) {
        self.input_closed.cancel();
        self.initialized
            .load()
            .as_ref()
            .inspect(|initialized| initialized.legacy_client.close_input());
    }

    /// Cancels its calls, closes its streams and releases its servers.
    pub fn end(&self) {
        self.close_input();
        self.initialized.store(None);
        self.calls.lock().running.values().for_each(|(_, call)| call.abort());
        self.streams.lock().open.drain().for_each(|(_, queue)| queue.close());
        self.queue.close();
        self.release_servers();
    }

    fn release_servers(&self) {
        if self.owns_scope {
            self.access.agent.end_session();
        }
    }
}

/// Releases the servers again, as a request in flight when the session ended may have restarted
/// them.
impl Drop for Session {
    fn drop(&mut self) {
        self.release_servers();
    }
}

/// Keeps a request listed as running, until dropped.
pub(crate) struct RequestGuard {
    session: Arc<Session>,
    id: RequestId,
    serial: u64,
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        let mut calls = self.session.calls.lock();
        calls.last_used = Instant::now();
        // A client may have used the id again for a request that is still running.
        if let Some(other) =
            calls.running.remove(&self.id).filter(|(serial, _)| *serial != self.serial)
        {
            calls.running.insert(std::mem::take(&mut self.id), other);
        }
    }
}
