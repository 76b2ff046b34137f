//! A client that stays: a legacy HTTP session, or a stdio connection of either era.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use futures_util::future::{AbortHandle, AbortRegistration};
use mcpool::internal::{Client, Watch, random_id};
use mcpool_store::internal::Conversation;
use mcpool_wire::{Key, Message, Method};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::outlet::Outlet;
use super::peer::Peer;
use crate::auth::Access;

type RequestId = SmallVec<[u8; 24]>;

/// What the `initialize` handshake set up.
pub(crate) struct Greeted {
    pub peer: Arc<Peer>,
    pub watch: Watch,
}

struct Calls {
    last_serial: u64,
    running: HashMap<RequestId, (u64, AbortHandle)>,
    last_used: Instant,
}

#[derive(Default)]
struct Streams {
    last_id: u64,
    open: HashMap<u64, Arc<Outlet>>,
}

/// What a session is known by.
pub(crate) struct Name {
    pub id: String,
    /// What its client shows instead of the id, so that other nodes can serve it.
    pub passport: Option<String>,
    /// This node, in a cluster.
    pub node: Option<Arc<str>>,
}

impl Name {
    /// For a session that stays on this node. Its id says so, and its labels need no store.
    pub fn random() -> std::io::Result<Self> {
        Ok(Self { id: format!("conn_{}", random_id()?), passport: None, node: None })
    }
}

pub(crate) struct Session {
    name: Name,
    /// Its agent is narrowed to this session.
    pub access: Access,
    /// Whether the agent's session is this one's own, and so ends with it.
    owns_scope: bool,
    /// What it is before any handshake.
    pub client: Client,
    /// The standing stream.
    pub outlet: Arc<Outlet>,
    pub greeted: ArcSwapOption<Greeted>,
    /// Cancelled when the client will send nothing more.
    pub hung_up: CancellationToken,
    calls: Mutex<Calls>,
    /// The streams of requests that a client may resume.
    streams: Mutex<Streams>,
}

impl Session {
    pub fn new(name: Name, access: Access) -> Arc<Self> {
        let owns_scope = !access.has_stored_session();
        let agent = if owns_scope { access.agent.for_session(&*name.id) } else { access.agent };
        Arc::new(Self {
            name,
            client: agent.plain_client(),
            access: Access { agent, ..access },
            owns_scope,
            outlet: Outlet::new(),
            greeted: ArcSwapOption::empty(),
            hung_up: CancellationToken::new(),
            calls: Mutex::new(Calls {
                last_serial: 0,
                running: HashMap::new(),
                last_used: Instant::now(),
            }),
            streams: Mutex::default(),
        })
    }

    /// What its client calls it.
    pub fn key(&self) -> &str {
        self.name.passport.as_deref().unwrap_or(&self.name.id)
    }

    pub fn node(&self) -> Option<&str> {
        self.name.node.as_deref()
    }

    pub fn conversation(&self) -> Conversation {
        Conversation::new(self.access.agent.name(), &*self.name.id)
    }

    /// `params` are those of `initialize`.
    pub fn greet(&self, params: &[u8]) {
        let (client, outlet) = (self.client.clone(), self.outlet.clone());
        let peer = Arc::new(Peer::new(params, client, outlet, self.name.node.clone()));
        let watch = Watch::new(&self.access.agent, peer.clone());
        self.greeted
            .swap(Some(Arc::new(Greeted { peer, watch })))
            .inspect(|earlier| earlier.peer.hang_up());
    }

    /// Takes a notification, or the answer to a question.
    pub fn take(&self, message: &Message) {
        self.touch();
        let greeted = self.greeted.load();
        match (message.method(), &*greeted) {
            (Method::Cancelled, _) => {
                let calls = self.calls.lock();
                message
                    .get(Key::RequestId)
                    .and_then(|id| calls.running.get(id))
                    .inspect(|(_, call)| call.abort());
            }
            (Method::RootsChanged, Some(greeted)) => greeted.watch.roots_changed(),
            (_, Some(greeted)) if message.is_reply() => greeted.peer.take_answer(message),
            _ => {}
        }
    }

    /// Makes a request cancellable for as long as the guard lives.
    pub fn track(self: &Arc<Self>, id: &[u8]) -> (Tracked, AbortRegistration) {
        let (handle, registration) = AbortHandle::new_pair();
        let mut calls = self.calls.lock();
        calls.last_serial += 1;
        let serial = calls.last_serial;
        calls.running.insert(id.into(), (serial, handle));
        (Tracked { session: self.clone(), id: id.into(), serial }, registration)
    }

    pub fn is_running(&self, request: &[u8]) -> bool {
        self.calls.lock().running.contains_key(request)
    }

    pub fn is_busy(&self) -> bool {
        !self.calls.lock().running.is_empty()
    }

    pub fn touch(&self) {
        self.calls.lock().last_used = Instant::now();
    }

    /// Since when it has had no request and no open stream.
    pub fn idle_since(&self) -> Option<Instant> {
        let mut calls = self.calls.lock();
        if self.outlet.has_reader() || !calls.running.is_empty() {
            calls.last_used = Instant::now();
            return None;
        }
        Some(calls.last_used)
    }

    /// Numbers a request's stream so that it can be resumed. The standing stream is number 0.
    pub fn add_stream(&self, outlet: &Arc<Outlet>) -> u64 {
        outlet.make_resumable();
        let mut streams = self.streams.lock();
        streams.last_id += 1;
        let id = streams.last_id;
        streams.open.insert(id, outlet.clone());
        id
    }

    pub fn stream(&self, id: u64) -> Option<Arc<Outlet>> {
        if id == 0 { Some(self.outlet.clone()) } else { self.streams.lock().open.get(&id).cloned() }
    }

    pub fn remove_stream(&self, id: u64) {
        self.streams.lock().open.remove(&id);
    }

    /// The client will send nothing more, though it may still read.
    pub fn hang_up(&self) {
        self.hung_up.cancel();
        self.greeted.load().as_ref().inspect(|greeted| greeted.peer.hang_up());
    }

    /// Cancels its calls, closes its streams and releases its servers.
    pub fn end(&self) {
        self.hang_up();
        self.greeted.store(None);
        self.calls.lock().running.values().for_each(|(_, call)| call.abort());
        self.streams.lock().open.drain().for_each(|(_, outlet)| outlet.close());
        self.outlet.close();
        self.release_servers();
    }

    fn release_servers(&self) {
        if self.owns_scope {
            self.access.agent.end_session();
        }
    }
}

/// A request that was on its way when the session ended may have started its servers again.
impl Drop for Session {
    fn drop(&mut self) {
        self.release_servers();
    }
}

pub(crate) struct Tracked {
    session: Arc<Session>,
    id: RequestId,
    serial: u64,
}

impl Drop for Tracked {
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
