//! The one upstream subscription that serves all of a server's subscribers.

use std::collections::{BTreeSet, HashMap};
use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Kind, Method, RpcError};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use super::Connection;
use crate::base::deadline::timeout;
use crate::transport::MessageHandler;
use crate::upstream::watchers::Watchers;

/// How long to wait for the acknowledgement of `subscriptions/listen`, which some servers never
/// send.
const ACKNOWLEDGE_WAIT: Duration = Duration::from_secs(1);
/// The first and the longest pause before a dropped or refused stream is opened again.
const REOPEN: Duration = Duration::from_millis(250);
const REOPEN_MAX: Duration = Duration::from_secs(60);

/// Lets callers ask [`SubscriptionSync`] for a round of updates, and wait for its outcome.
#[derive(Default)]
pub(crate) struct Subscriptions {
    /// The number of rounds requested.
    requested: watch::Sender<u64>,
    /// The number of requested rounds that are done, plus one for the first round.
    served: watch::Sender<u64>,
    /// The server's error for each URI that it refused to subscribe to.
    refused: Mutex<HashMap<String, RpcError>>,
    /// Whether a modern server has refused or ended its stream, and no other is open yet.
    is_interrupted: AtomicBool,
}

impl Subscriptions {
    /// Asks for another round of updates.
    pub fn request_sync(&self) {
        self.requested.send_modify(|count| *count += 1);
    }

    /// Waits for the rounds requested so far, for at most `limit`.
    pub async fn synced(&self, limit: Duration) {
        let (wanted, mut served) = (*self.requested.borrow(), self.served.subscribe());
        let _ = timeout(limit, served.wait_for(|served| *served > wanted)).await;
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }

    pub fn refusal(&self, uri: &str) -> Option<RpcError> {
        self.refused.lock().get(uri).cloned()
    }
}

/// Keeps a connection's subscriptions equal to what the watchers' clients want.
pub(crate) struct SubscriptionSync<'a> {
    connection: &'a Connection,
    watchers: &'a Watchers,
    /// The limit on one legacy `resources/subscribe` or `resources/unsubscribe`.
    request_timeout: Duration,
}

impl<'a> SubscriptionSync<'a> {
    pub fn new(
        connection: &'a Connection,
        watchers: &'a Watchers,
        request_timeout: Duration,
    ) -> Self {
        Self { connection, watchers, request_timeout }
    }

    /// Runs for as long as the connection lives.
    pub async fn run(self) {
        match self.connection.era() {
            Era::Legacy => self.sync_legacy().await,
            Era::Modern => self.sync_modern().await,
        }
    }

    /// Subscribes to, or unsubscribes from, each URI that changed since the last round.
    async fn sync_legacy(&self) {
        let connection = self.connection;
        let rounds = &connection.subscriptions;
        let (mut requested, mut active) = (rounds.requested.subscribe(), BTreeSet::new());
        loop {
            let round = *requested.borrow_and_update();
            let wanted = self.watchers.subscribed_uris();
            rounds.refused.lock().retain(|uri, _| wanted.contains(uri));
            for uri in active.symmetric_difference(&wanted).cloned().collect::<Vec<_>>() {
                let method =
                    if active.remove(&uri) { Method::Unsubscribe } else { Method::Subscribe };
                let request = connection.request(method, Object::new().text("uri", &uri));
                match timeout(self.request_timeout, request).await {
                    _ if method == Method::Unsubscribe => {}
                    Ok(Ok(reply)) if reply.kind() == Kind::Error => {
                        drop(rounds.refused.lock().insert(uri, RpcError::of(&reply)))
                    }
                    Ok(Err(fault)) => connection.on_failure(fault.cause),
                    _ => {
                        rounds.refused.lock().remove(&uri);
                        active.insert(uri);
                    }
                }
            }
            rounds.served.send_replace(round + 1);
            let _ = requested.changed().await;
        }
    }

    /// Holds one `subscriptions/listen` stream open, and replaces it when it ends or the filter
    /// changes.
    async fn sync_modern(&self) {
        let connection = self.connection;
        let rounds = &connection.subscriptions;
        let mut requested = rounds.requested.subscribe();
        let mut stream: BoxFuture<'_, ()> = Box::pin(pending());
        let (mut active, mut pause, mut has_gap) = (b"{}".to_vec(), REOPEN, false);
        loop {
            let round = *requested.borrow_and_update();
            let filter = self.filter();
            let mut has_ended = false;
            if filter != active {
                let (acknowledge, acknowledged) = oneshot::channel();
                let mut next = Box::pin(self.listen(filter.clone(), acknowledge));
                // The old stream stays open until the new one is, so that nothing falls between.
                tokio::select! {
                    biased;
                    () = &mut next => has_ended = true,
                    _ = timeout(ACKNOWLEDGE_WAIT, acknowledged) => {}
                    _ = &mut stream => {}
                }
                (stream, active) = (next, filter);
                if !has_ended && std::mem::take(&mut has_gap) {
                    connection.on_gap();
                }
            }
            rounds.served.send_replace(round + 1);
            let since = tokio::time::Instant::now();
            rounds.is_interrupted.store(has_ended, Ordering::Relaxed);
            if !has_ended {
                tokio::select! { () = &mut stream => {}, _ = requested.changed() => continue }
            }
            rounds.is_interrupted.store(true, Ordering::Relaxed);
            stream = Box::pin(pending());
            pause = if since.elapsed() > pause { REOPEN } else { (pause * 2).min(REOPEN_MAX) };
            tokio::select! { () = sleep(pause) => {}, _ = requested.changed() => {} }
            (active, has_gap) = (b"{}".to_vec(), true);
        }
    }

    /// The notifications to listen for, as JSON.
    fn filter(&self) -> Vec<u8> {
        let connection = self.connection;
        let announces = |list| connection.declares(&[list, "listChanged"]).then_some("true");
        let uris = self.watchers.subscribed_uris();
        Object::new()
            .maybe("toolsListChanged", announces("tools"))
            .maybe("promptsListChanged", announces("prompts"))
            .maybe("resourcesListChanged", announces("resources"))
            .maybe(
                "resourceSubscriptions",
                (!uris.is_empty()).then(|| json::array(uris.iter().map(|uri| json::quote(uri)))),
            )
            .finish()
    }

    /// Runs one listen stream until it ends. Drops `acknowledge` once the stream is open.
    async fn listen(&self, filter: Vec<u8>, acknowledge: oneshot::Sender<()>) {
        let mut acknowledge = Some(acknowledge);
        if filter == b"{}" {
            acknowledge.take();
            return pending().await;
        }
        let params = Object::new().raw("notifications", filter);
        let connection = self.connection;
        let on_notification = |_| drop(acknowledge.take());
        let stream =
            connection.request_in(connection.version(), Method::Listen, params, on_notification);
        if let Err(fault) = stream.await {
            connection.on_failure(fault.cause);
        }
    }
}
