//! The roots of editors, and what a server that they share is told of them.
//!
//! Roots are the state of a whole legacy process. So clients share a process if they have the same
//! roots, or if the server is known never to ask for any. A client is asked for its roots only once
//! a server wants them; until then they are taken to be its directory.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use mcpool_wire::Era;
use mcpool_wire::json::{self, Object};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use url::Url;

/// How long a modern client's roots count as current. It cannot say that they have changed.
const MODERN_ROOTS_TTL: Duration = Duration::from_secs(10);
/// How long a server's request for roots waits for a legacy client to finish its handshake and
/// answer.
const CLIENT_WAIT: Duration = Duration::from_secs(5);
/// The longest answer that is kept.
const MAX_ROOTS_BYTES: usize = 256 * 1024;
/// How long a server gets to apply new roots before a call is sent. The reference filesystem server
/// checks them in the background, and refuses every path meanwhile.
pub(crate) const ROOTS_SETTLE: Duration = Duration::from_millis(150);

/// One client's roots.
pub(crate) struct ClientRoots {
    directory: PathBuf,
    state: Mutex<RootsState>,
    /// Wakes whoever can ask the client.
    wanted: Notify,
    named: Notify,
}

#[derive(Default)]
struct RootsState {
    /// The client's era, if it has declared that it has roots.
    declared: Option<Era>,
    /// The client's latest answer to `roots/list`.
    answer: Option<Bytes>,
    /// When that answer came, unless the client has reported a change since.
    answered_at: Option<Instant>,
}

impl ClientRoots {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, state: Mutex::default(), wanted: Notify::new(), named: Notify::new() }
    }

    pub fn declare(&self, era: Era) {
        self.state.lock().declared = Some(era);
    }

    pub fn is_declared(&self) -> bool {
        self.state.lock().declared.is_some()
    }

    /// Whether the client has roots that it has not named, or that may have changed.
    pub fn is_unconfirmed(&self) -> bool {
        let state = self.state.lock();
        match (state.declared, state.answered_at) {
            (None, _) | (Some(Era::Legacy), Some(_)) => false,
            (_, answered_at) => answered_at.is_none_or(|at| at.elapsed() > MODERN_ROOTS_TTL),
        }
    }

    pub fn mark_changed(&self) {
        self.state.lock().answered_at = None;
        self.wanted.notify_one();
    }

    /// Resolves when the client should perhaps be asked.
    pub async fn wanted(&self) {
        self.wanted.notified().await;
    }

    /// Records the client's answer. Without a usable one, the roots stay as they were. Returns
    /// whether they differ from those that were known or assumed.
    pub fn name(&self, answer: Option<&[u8]>) -> bool {
        let is_usable =
            |it: &&[u8]| it.len() <= MAX_ROOTS_BYTES && json::get(it, "roots").is_some();
        let before = self.current();
        let now = answer.filter(is_usable).map_or(before.clone(), Bytes::copy_from_slice);
        let was_assumed = {
            let mut state = self.state.lock();
            state.answered_at = Some(Instant::now());
            state.answer.replace(now.clone()).is_none()
        };
        self.named.notify_waiters();
        was_assumed || uris(&before) != uris(&now)
    }

    fn answer(&self) -> Option<Bytes> {
        self.state.lock().answer.clone()
    }

    /// The result of `roots/list`: the client's own, or else one with its directory.
    fn current(&self) -> Bytes {
        self.answer().unwrap_or_else(|| {
            let uri = Url::from_file_path(&self.directory).ok();
            let roots = uri.map(|uri| Object::new().text("uri", uri.as_str()).finish());
            Object::new().raw("roots", json::array(roots)).finish().into()
        })
    }

    /// Whether one process can serve both clients, for all that is known.
    fn agrees_with(&self, other: &Self) -> bool {
        match (self.is_declared(), other.is_declared(), self.answer().zip(other.answer())) {
            (true, true, Some((own, others))) => uris(&own) == uris(&others),
            (true, true, None) => self.directory == other.directory,
            (own, others, _) => own == others,
        }
    }

    /// Has a legacy client asked, and waits for its first answer.
    async fn ask(&self) {
        let named = self.named.notified();
        if self.answer().is_none() && self.state.lock().declared == Some(Era::Legacy) {
            self.wanted.notify_one();
            let _ = timeout(CLIENT_WAIT, named).await;
        }
    }
}

/// The URIs in a result of `roots/list`. The names are only labels, and editors differ in them.
fn uris(answer: &[u8]) -> Vec<String> {
    let roots = json::elements(json::get(answer, "roots").unwrap_or_default());
    let uris = roots.filter_map(|root| json::get_text(root, "uri"));
    uris.map(|uri| uri.trim_end_matches('/').to_owned()).collect()
}

/// Whether a server asks for roots. The catalog cache keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RootsUse {
    /// It has never been offered any.
    #[default]
    Unknown,
    /// It has been offered roots, and has not asked.
    Ignores,
    Asks,
}

/// A view of one client that includes the server.
pub(crate) trait RootsHolder: Send + Sync {
    /// The client's roots, unless the view has been replaced or closed.
    fn client_roots(&self) -> Option<Arc<ClientRoots>>;
}

/// The roots of the clients that share one upstream.
pub(crate) struct SharedRoots {
    /// Whether the upstream was made for a client with roots, or has asked while one used it.
    is_for_roots: AtomicBool,
    holders: Mutex<Vec<Weak<dyn RootsHolder>>>,
    usage: Mutex<RootsUse>,
    /// The URIs that the server was last given, if it has asked. They are empty if a caller answered.
    told: Mutex<Option<Vec<String>>>,
    usage_changed: Notify,
}

impl SharedRoots {
    pub fn new(first: &ClientRoots) -> Self {
        Self {
            is_for_roots: first.is_declared().into(),
            holders: Mutex::default(),
            usage: Mutex::default(),
            told: Mutex::default(),
            usage_changed: Notify::new(),
        }
    }

    pub fn add_holder(&self, holder: Weak<dyn RootsHolder>) {
        let mut holders = self.holders.lock();
        holders.retain(|holder| holder.strong_count() > 0);
        holders.push(holder);
    }

    fn clients(&self) -> Vec<Arc<ClientRoots>> {
        let holders = self.holders.lock().clone();
        holders.iter().filter_map(|holder| holder.upgrade()?.client_roots()).collect()
    }

    pub fn has(&self, client: &Arc<ClientRoots>) -> bool {
        self.clients().iter().any(|own| Arc::ptr_eq(own, client))
    }

    /// Whether `client` may use the upstream.
    pub fn admits(&self, client: &ClientRoots) -> bool {
        let agrees = |other: &Arc<ClientRoots>| self.excludes(other) || other.agrees_with(client);
        self.usage() == RootsUse::Ignores
            || (!self.excludes(client) && self.clients().iter().all(agrees))
    }

    /// Whether the upstream is for clients with roots and `client` has none, or the reverse. Such a
    /// client may have joined while the server seemed to ignore roots.
    pub fn excludes(&self, client: &ClientRoots) -> bool {
        self.is_for_roots.load(Ordering::Relaxed) != client.is_declared()
            && self.usage() != RootsUse::Ignores
    }

    /// Whether the server is offered roots. One that ignores them always is, so that any client can
    /// join it.
    pub fn is_offered(&self) -> bool {
        self.is_for_roots.load(Ordering::Relaxed) || self.usage() == RootsUse::Ignores
    }

    pub fn usage(&self) -> RootsUse {
        *self.usage.lock()
    }

    /// Adds to what is known of the server. One that has asked may always ask again.
    pub fn learn(&self, usage: RootsUse) {
        let mut known = self.usage.lock();
        if usage > *known {
            *known = usage;
            self.usage_changed.notify_one();
        }
    }

    pub async fn usage_changed(&self) {
        self.usage_changed.notified().await;
    }

    /// Records that the server asks. Returns the answer if every client has named the same roots.
    pub fn agreed_answer(&self) -> Option<Bytes> {
        self.learn(RootsUse::Asks);
        let clients = self.clients();
        self.is_for_roots.fetch_or(clients.iter().any(|it| it.is_declared()), Ordering::Relaxed);
        let answers: Option<Vec<_>> = clients.iter().map(|it| it.answer()).collect();
        self.tell(answers.unwrap_or_default())
    }

    /// The answer for a request that belongs to no call. It is `None` if the clients differ.
    pub async fn best_answer(&self) -> Option<Bytes> {
        if let Some(first) = self.clients().iter().find(|client| client.is_declared()) {
            first.ask().await;
        }
        let mut clients = self.clients();
        clients.retain(|client| client.is_declared());
        let named: Vec<_> = clients.iter().filter_map(|client| client.answer()).collect();
        let assumed = || clients.iter().map(|client| client.current()).collect();
        self.tell(if named.is_empty() { assumed() } else { named })
    }

    fn tell(&self, answers: Vec<Bytes>) -> Option<Bytes> {
        let agreed = answers.first().filter(|it| answers.iter().all(|one| uris(one) == uris(it)));
        *self.told.lock() = Some(agreed.map(|answer| uris(answer)).unwrap_or_default());
        agreed.cloned()
    }

    /// Whether the server has asked since it last started.
    pub fn was_told(&self) -> bool {
        self.told.lock().is_some()
    }

    pub fn forget_told(&self) {
        *self.told.lock() = None;
    }

    /// Whether the server was given roots, and other ones than this client's.
    pub fn is_outdated_for(&self, client: &ClientRoots) -> bool {
        let now = uris(&client.current());
        self.told.lock().as_ref().is_some_and(|told| *told != now)
    }
}
