//! Clients that listen for list changes, resource updates and logs outside their calls.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use mcpool_wire::{Key, LogLevel, Message, RpcError, json};
use parking_lot::Mutex;

use super::agent::Agent;
use super::interceptor::Identity;
use super::registry::Scope;
use super::route::Route;
use super::subscription_index::SubscriptionIndex;
use super::view::View;
use crate::base::error::Failure;
use crate::base::pacer::Pacer;
use crate::caller::Caller;
use crate::catalog::Catalog;
use crate::config::Share;
use crate::upstream::{ListKind, Recipients, Watcher};

/// How long to gather changes, so that those of several servers become one notification.
const COALESCE_DELAY: Duration = Duration::from_millis(20);
const MAX_SUBSCRIPTIONS: usize = 1024;

/// A client with an open stream for notifications. Resource updates and logs reach it through
/// `notify`.
pub trait Listener: Caller {
    /// Says that a list differs from what this client could last see. It must not block.
    fn list_changed(&self, kind: ListKind);
}

/// A listener with what it has seen and subscribed to.
struct ListenerState {
    listener: Arc<dyn Listener>,
    /// The client's handle. Only its identity ever changes.
    agent: ArcSwap<Agent>,
    /// The digests of the lists, once the client has been shown a catalog.
    seen: Mutex<Option<[u64; 4]>>,
    /// For each exposed URI that the client subscribed to: the server, and the server's own URI.
    subscriptions: Mutex<HashMap<String, (String, String)>>,
    hidden_servers: Mutex<HiddenServers>,
}

/// The servers that policy hides from a client, kept so that a log message costs no evaluation of
/// rules.
#[derive(Default)]
struct HiddenServers {
    view: Weak<View>,
    /// The whole catalog that they were found in.
    catalog: Weak<Catalog>,
    positions: Vec<usize>,
}

/// One agent's listeners.
#[derive(Default)]
pub(super) struct Listeners {
    /// The listeners of each scope, keyed by address, so that removing one of thousands is cheap.
    all: Mutex<HashMap<Scope, HashMap<usize, Arc<ListenerState>>>>,
    subscribed: Mutex<SubscriptionIndex>,
    /// Wakes the agent's [`Events`](super::Events) streams when a server's status may have changed.
    pub status_changed: tokio::sync::Notify,
}

impl Listeners {
    /// The listeners that `view` serves.
    fn of(&self, view: &View) -> Vec<Arc<ListenerState>> {
        let all = self.all.lock();
        if view.plan.narrowest_share == Share::Session {
            return all.get(&view.scope).into_iter().flat_map(HashMap::values).cloned().collect();
        }
        let is_served = |scope: &Scope| scope.narrowed(view.plan.narrowest_share) == view.scope;
        all.iter()
            .filter(|(scope, _)| is_served(scope))
            .flat_map(|(_, some)| some.values().cloned())
            .collect()
    }

    pub fn scopes(&self) -> Vec<Scope> {
        self.all.lock().keys().cloned().collect()
    }

    pub fn has_subscribers(&self) -> bool {
        !self.subscribed.lock().is_empty()
    }

    /// The URIs of `server` that the listeners of `view` have subscribed to.
    pub fn subscribed_uris(&self, view: &View, server: &str) -> Vec<String> {
        if view.plan.narrowest_share != Share::Session {
            let is_served = |scope: &Scope| scope.narrowed(view.plan.narrowest_share) == view.scope;
            return self.subscribed.lock().uris(server, is_served);
        }
        let mut uris = Vec::new();
        for listening in self.of(view) {
            let subscriptions = listening.subscriptions.lock();
            uris.extend(
                subscriptions
                    .values()
                    .filter(|(owner, _)| owner == server)
                    .map(|(_, own)| own.clone()),
            );
        }
        uris
    }

    /// The client of a session's view, if there is exactly one.
    pub fn session_client(&self, view: &View) -> Option<Arc<dyn Caller>> {
        match &self.of(view)[..] {
            [only] if view.scope.session.is_some() => Some(only.listener.clone()),
            _ => None,
        }
    }

    /// Passes a notification of the server at `at` to those listeners of `view` that are its
    /// recipients.
    pub fn forward_notification(
        &self,
        view: &View,
        at: usize,
        message: &Message,
        recipients: &Recipients,
    ) {
        for listening in self.of(view) {
            let client = listening.listener.client();
            match recipients {
                Recipients::Client(id) if client.id == *id => listening.listener.notify(message),
                Recipients::User(user)
                    if client.user_key() == *user && listening.sees_server(view, at) =>
                {
                    listening.listener.notify(message)
                }
                Recipients::Subscribers => listening.resource_updated(view, at, message),
                _ => {}
            }
        }
    }
}

impl ListenerState {
    fn agent(&self) -> Arc<Agent> {
        self.agent.load_full()
    }

    /// Whether policy lets the client know of the server at `at`. A large catalog is never filtered
    /// here: the answer is then that of the last [`refresh`](Self::refresh), and no before the first.
    fn sees_server(&self, view: &View, at: usize) -> bool {
        if view.plan.interceptor.is_none() {
            return true;
        }
        let mut known = self.hidden_servers.lock();
        let is_of_view = |known: &HiddenServers| known.view.ptr_eq(&view.this);
        let is_current = is_of_view(&known)
            && view.current_catalog().is_some_and(|it| known.catalog.as_ptr() == Arc::as_ptr(&it));
        if !is_current && !view.has_large_catalog() {
            let catalog = Arc::downgrade(&view.catalog());
            let positions = self.agent().visible_catalog(view).hidden_sources().to_vec();
            *known = HiddenServers { view: view.this.clone(), catalog, positions };
        }
        is_of_view(&known) && known.positions.binary_search(&at).is_err()
    }

    /// Filters the catalog for the client, notes the hidden servers, and reports changed lists.
    async fn refresh(&self, view: &Arc<View>) {
        let agent = self.agent();
        let visible = agent.prepared_catalog(view).await;
        let mut known = self.hidden_servers.lock();
        // A new identity or a new view has a refresh of its own.
        if Arc::ptr_eq(&agent, &self.agent()) && !view.is_retired() {
            let positions = visible.hidden_sources().to_vec();
            *known = HiddenServers { view: view.this.clone(), catalog: Weak::new(), positions };
            drop(known);
            self.compare(digests(&visible));
        }
    }

    /// Passes on a resource update under the URI that the client subscribed with, unless policy now
    /// denies the resource. An update may name a part of the subscribed resource.
    fn resource_updated(&self, view: &View, at: usize, update: &Message) {
        let server = &view.servers[at].config.name;
        let Some(uri) = update.text(Key::Uri) else { return };
        let covering = self.subscriptions.lock().iter().find_map(|(exposed, (owner, own))| {
            let rest = uri.strip_prefix(&**own).filter(|_| owner == server)?;
            (rest.is_empty() || own.ends_with('/') || rest.starts_with(['/', '#', '?']))
                .then(|| format!("{exposed}{rest}"))
        });
        let covering = covering.filter(|_| !self.agent().hides_resource(view, at, &uri));
        let Some(exposed) = covering.map(|exposed| json::quote(&exposed)) else { return };
        if let Ok(update) = Message::from_frame(
            update.edit().set(Key::Uri, &exposed).remove(Key::SubscriptionId).finish(),
        ) {
            self.listener.notify(&update);
        }
    }

    /// Records the lists' digests, and tells the listener which lists differ from before.
    fn compare(&self, now: [u64; 4]) {
        let Some(before) = self.seen.lock().as_mut().map(|seen| std::mem::replace(seen, now))
        else {
            return;
        };
        let mut changed: Vec<_> = ListKind::ALL
            .into_iter()
            .filter(|kind| before[*kind as usize] != now[*kind as usize])
            .collect();
        changed.dedup_by_key(|kind| kind.notification());
        changed.into_iter().for_each(|kind| self.listener.list_changed(kind));
    }
}

fn digests(catalog: &Catalog) -> [u64; 4] {
    ListKind::ALL.map(|kind| catalog.digest(kind))
}

impl View {
    /// Tells the view's listeners which of their lists changed, after a short delay.
    pub(super) fn announce_changes(&self) {
        if self.listeners.all.lock().is_empty() || self.is_announcing.swap(true, Ordering::AcqRel) {
            return;
        }
        let this = self.this.clone();
        self.runtime.spawn(async move {
            tokio::time::sleep(COALESCE_DELAY).await;
            let Some(view) = this.upgrade() else { return };
            view.settle().await;
            view.prepare_catalog().await;
            view.is_announcing.store(false, Ordering::Release);
            let (listeners, mut pacer) = (view.listeners.of(&view), Pacer::default());
            for listening in listeners.iter().filter(|_| !view.is_retired()) {
                listening.refresh(&view).await;
                pacer.after_message(false).await;
            }
        });
    }
}

/// A listener's registration. Dropping it ends its subscriptions.
pub struct ListenerRegistration(Arc<ListenerState>);

impl ListenerRegistration {
    /// Registers a listener with an agent.
    pub fn new(agent: &Agent, listener: Arc<dyn Listener>) -> Self {
        let listening = Arc::new(ListenerState {
            listener,
            agent: ArcSwap::from_pointee(agent.clone()),
            seen: Mutex::default(),
            subscriptions: Mutex::default(),
            hidden_servers: Mutex::default(),
        });
        agent
            .registered
            .listeners
            .all
            .lock()
            .entry(agent.scope.clone())
            .or_default()
            .insert(Arc::as_ptr(&listening).addr(), listening.clone());
        Self(listening)
    }

    /// Takes `catalog` as what the client has seen, so that later changes are reported.
    pub fn start_from(&self, catalog: &Catalog) {
        *self.0.seen.lock() = Some(digests(catalog));
        // The catalog may have been replaced since the caller took it.
        self.report_changes();
    }

    /// Lets the client see what `identity` may see from now on, as after it has renewed its token.
    pub fn set_identity(&self, identity: Arc<Identity>) {
        let agent = Agent::clone(&self.0.agent()).with_identity(identity);
        self.0.agent.store(Arc::new(agent));
        *self.0.hidden_servers.lock() = Default::default();
        self.report_changes();
    }

    /// Tells the client which of its lists differ from those that it has seen.
    fn report_changes(&self) {
        let agent = self.0.agent();
        let Some(view) = agent.warm_view() else { return };
        if view.has_large_catalog() {
            let listening = self.0.clone();
            view.runtime.clone().spawn(async move { listening.refresh(&view).await });
        } else {
            self.0.compare(digests(&agent.visible_catalog(&view)));
        }
    }

    /// Subscribes to the resource behind `uri`. Returns the server's refusal, if there is one.
    pub async fn subscribe(&self, uri: &str, route: &Route) -> Result<Option<RpcError>, Failure> {
        route.check_subscription(self.0.listener.client()).await?;
        {
            let mut subscriptions = self.0.subscriptions.lock();
            if subscriptions.len() >= MAX_SUBSCRIPTIONS {
                return Ok(Some(RpcError::invalid_params(format!(
                    "A client may have at most {MAX_SUBSCRIPTIONS} subscriptions."
                ))));
            }
            let (agent, resource) = (self.0.agent(), (route.server().into(), route.name().into()));
            let mut subscribed = agent.registered.listeners.subscribed.lock();
            subscribed.add(&resource, &agent.scope);
            if let Some(replaced) = subscriptions.insert(uri.to_owned(), resource) {
                subscribed.remove(&replaced, &agent.scope);
            }
        }
        let outcome = route.handle.upstream.subscribe(route.server(), route.name()).await;
        if !matches!(outcome, Ok(None)) {
            self.unsubscribe(uri);
        }
        outcome
    }

    /// Ends one subscription.
    pub fn unsubscribe(&self, uri: &str) {
        let Some(resource) = self.0.subscriptions.lock().remove(uri) else { return };
        self.0
            .agent()
            .registered
            .listeners
            .subscribed
            .lock()
            .remove(&resource, &self.0.agent().scope);
        if let Some(view) = self.0.agent().warm_view() {
            view.position_of(&resource.0).inspect(|at| view.servers[*at].upstream.resubscribe());
        }
    }

    /// The servers that are running, and that policy lets the client know of.
    async fn visible_servers(&self) -> Vec<Arc<super::view::ServerHandle>> {
        let Some(view) = self.0.agent().warm_view() else { return Vec::new() };
        let catalog = self.0.agent().prepared_catalog(&view).await;
        let is_visible = |at: &usize| catalog.hidden_sources().binary_search(at).is_err();
        let visible = (0..view.servers.len()).filter(is_visible);
        visible.map(|at| view.servers[at].clone()).collect()
    }

    /// Passes the client's log level to the servers that are running.
    pub async fn set_log_level(&self, level: LogLevel) {
        let servers = self.visible_servers().await;
        futures_util::future::join_all(
            servers.iter().map(|handle| handle.upstream.lower_log_level(level)),
        )
        .await;
    }

    /// Tells the servers that have this client's roots that they changed.
    pub fn roots_changed(&self) {
        let servers =
            self.0.agent().warm_view().map(|view| view.servers.clone()).unwrap_or_default();
        let is_own = |handle: &&Arc<super::view::ServerHandle>| {
            handle.config.share == Share::Session && handle.config.roots.is_empty()
        };
        servers.iter().filter(is_own).for_each(|handle| handle.upstream.roots_changed());
    }
}

impl Drop for ListenerRegistration {
    fn drop(&mut self) {
        let uris: Vec<_> = self.0.subscriptions.lock().keys().cloned().collect();
        uris.iter().for_each(|uri| self.unsubscribe(uri));
        let agent = self.0.agent();
        let mut all = agent.registered.listeners.all.lock();
        let some = all.entry(agent.scope.clone()).or_default();
        some.remove(&Arc::as_ptr(&self.0).addr());
        if some.is_empty() {
            all.remove(&agent.scope);
        }
    }
}
