//! The one upstream subscription that serves all of a server's subscribers.

use std::collections::{BTreeSet, HashMap};
use std::future::pending;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Kind, Method, RpcError};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use super::Core;
use super::connection::Connection;
use super::listing::ListKind;

/// Some servers never acknowledge a listen.
const ACKNOWLEDGE_WAIT: Duration = Duration::from_secs(1);
const REOPEN: Duration = Duration::from_millis(250);
const REOPEN_MAX: Duration = Duration::from_secs(60);

/// Rounds of bringing the server in line with what subscribers want.
#[derive(Default)]
pub(crate) struct Subscriptions {
    requested: watch::Sender<u64>,
    /// The number of requests served, counting the first round as one.
    served: watch::Sender<u64>,
    refused: Mutex<HashMap<String, RpcError>>,
}

impl Subscriptions {
    /// Asks for another round.
    pub fn request(&self) {
        self.requested.send_modify(|count| *count += 1);
    }

    /// Waits for the rounds asked for so far.
    pub async fn served(&self, limit: Duration) {
        let (wanted, mut served) = (*self.requested.borrow(), self.served.subscribe());
        let _ = timeout(limit, served.wait_for(|served| *served > wanted)).await;
    }

    pub fn refusal(&self, uri: &str) -> Option<RpcError> {
        self.refused.lock().get(uri).cloned()
    }
}

/// How a listen stream ended.
enum Listened {
    Refused,
    Dropped,
}

impl Core {
    /// Runs for as long as the connection lives.
    pub(super) async fn follow_subscriptions(&self, connection: &Connection) {
        match connection.era() {
            Era::Legacy => self.follow_legacy(connection).await,
            Era::Modern => self.follow_modern(connection).await,
        }
    }

    async fn follow_legacy(&self, connection: &Connection) {
        let rounds = &connection.subscriptions;
        let (mut requested, mut active) = (rounds.requested.subscribe(), BTreeSet::new());
        loop {
            let round = *requested.borrow_and_update();
            let wanted = self.subscribed_uris();
            rounds.refused.lock().retain(|uri, _| wanted.contains(uri));
            for uri in active.symmetric_difference(&wanted).cloned().collect::<Vec<_>>() {
                let method =
                    if active.remove(&uri) { Method::Unsubscribe } else { Method::Subscribe };
                let request = connection.request(method, Object::new().text("uri", &uri));
                match timeout(self.config.retry.check_timeout, request).await {
                    _ if method == Method::Unsubscribe => {}
                    Ok(Ok(reply)) if reply.kind() == Kind::Error => {
                        drop(rounds.refused.lock().insert(uri, RpcError::of(&reply)))
                    }
                    Ok(Err(fault)) => self.disturbed(connection, &fault.cause),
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

    async fn follow_modern(&self, connection: &Connection) {
        let rounds = &connection.subscriptions;
        let mut requested = rounds.requested.subscribe();
        let mut stream: BoxFuture<'_, Listened> = Box::pin(pending());
        let (mut active, mut pause, mut has_gap) = (b"{}".to_vec(), REOPEN, false);
        loop {
            let round = *requested.borrow_and_update();
            let filter = self.filter(connection);
            let mut ended = None;
            if filter != active {
                let (acknowledge, acknowledged) = oneshot::channel();
                let mut next = Box::pin(self.listen(connection, filter.clone(), acknowledge));
                // The old stream stays open until the new one is, so that nothing falls between.
                tokio::select! {
                    biased;
                    end = &mut next => ended = Some(end),
                    _ = timeout(ACKNOWLEDGE_WAIT, acknowledged) => {}
                    _ = &mut stream => {}
                }
                (stream, active) = (next, filter);
                if ended.is_none() && std::mem::take(&mut has_gap) {
                    ListKind::ALL.into_iter().for_each(|kind| self.mark_stale(connection, kind));
                }
            }
            rounds.served.send_replace(round + 1);
            let since = tokio::time::Instant::now();
            let ended = match ended {
                Some(ended) => ended,
                None => {
                    tokio::select! { ended = &mut stream => ended, _ = requested.changed() => continue }
                }
            };
            stream = Box::pin(pending());
            if let Listened::Dropped = ended {
                pause = if since.elapsed() > pause { REOPEN } else { (pause * 2).min(REOPEN_MAX) };
                tokio::select! { () = sleep(pause) => {}, _ = requested.changed() => {} }
                (active, has_gap) = (b"{}".to_vec(), true);
            }
        }
    }

    fn filter(&self, connection: &Connection) -> Vec<u8> {
        let announces = |list| connection.offers(&[list, "listChanged"]).then_some("true");
        let uris = self.subscribed_uris();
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

    async fn listen(
        &self,
        connection: &Connection,
        filter: Vec<u8>,
        acknowledge: oneshot::Sender<()>,
    ) -> Listened {
        let mut acknowledge = Some(acknowledge);
        if filter == b"{}" {
            acknowledge.take();
            return pending().await;
        }
        let params = Object::new().raw("notifications", filter);
        match connection
            .request_in(connection.version(), Method::Listen, params, |_| drop(acknowledge.take()))
            .await
        {
            Ok(reply) if reply.kind() == Kind::Error => Listened::Refused,
            Ok(_) => Listened::Dropped,
            Err(fault) => {
                self.disturbed(connection, &fault.cause);
                Listened::Dropped
            }
        }
    }
}
