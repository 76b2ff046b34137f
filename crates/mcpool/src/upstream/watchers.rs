//! The views that include an upstream, and so want to hear of its changes.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpool_wire::json::Object;
use mcpool_wire::{Message, Method};
use parking_lot::Mutex;

use crate::base::pacer::Pacer;
use crate::caller::{Caller, ClientId, UserKey};

/// How long dropped resource updates are gathered before subscribers are told.
const MISSED_UPDATES_DELAY: Duration = Duration::from_secs(1);

/// Who may receive a notification that belongs to no call.
pub(crate) enum Recipients {
    /// The clients that subscribed to the notification's resource.
    Subscribers,
    Client(ClientId),
    /// This user's clients that asked for logs.
    User(UserKey),
}

/// A view that includes the upstream. `index` is the server's position in that view.
pub(crate) trait Watcher: Send + Sync {
    /// Whether the view has been replaced or shut down.
    fn is_retired(&self) -> bool;
    /// The server's listing changed, or whether a list should wait for the server did.
    fn listing_changed(&self);
    /// The server's status may have changed.
    fn state_changed(&self);
    /// The server's resources to which the view's clients have subscribed.
    fn subscribed_uris(&self, index: usize) -> Vec<String>;
    /// Passes on a notification that belongs to no call.
    fn forward_notification(&self, index: usize, message: &Message, recipients: &Recipients);
    /// The client that the view's session belongs to.
    fn session_client(&self) -> Option<Arc<dyn Caller>>;
}

/// The watchers of one instance, each with the server's position in its view.
#[derive(Default)]
pub(super) struct Watchers {
    all: Mutex<Vec<(Weak<dyn Watcher>, usize)>>,
    /// Whether a resource update has been dropped that subscribers have yet to be told of.
    has_missed_updates: AtomicBool,
}

impl Watchers {
    pub fn add(&self, watcher: Weak<dyn Watcher>, index: usize) {
        let mut watchers = self.all.lock();
        // Pruning only when full keeps this cheap for a server that many sessions share.
        if watchers.len() == watchers.capacity() {
            watchers.retain(|(watcher, _)| watcher.strong_count() > 0);
        }
        watchers.push((watcher, index));
    }

    pub fn is_empty(&self) -> bool {
        self.live().is_empty()
    }

    pub fn listing_changed(&self) {
        self.live().iter().for_each(|(watcher, _)| watcher.listing_changed());
    }

    pub fn state_changed(&self) {
        self.live().iter().for_each(|(watcher, _)| watcher.state_changed());
    }

    pub fn forward_notification(&self, message: &Message, recipients: &Recipients) {
        for (watcher, index) in self.live() {
            watcher.forward_notification(index, message, recipients);
        }
    }

    /// Sends an update of every subscribed resource shortly, since a dropped update may have been
    /// for any of them. A client then reads once too often, and is never left with a stale copy.
    pub fn report_missed_updates(self: &Arc<Self>) {
        if self.has_missed_updates.swap(true, Ordering::AcqRel) {
            return;
        }
        let this = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(MISSED_UPDATES_DELAY).await;
            this.has_missed_updates.store(false, Ordering::Release);
            let mut pacer = Pacer::default();
            for uri in this.subscribed_uris() {
                let params = Object::new().text("uri", &uri).finish();
                let frame = mcpool_wire::notification(Method::ResourceUpdated, Some(&params));
                if let Ok(update) = Message::from_frame(frame) {
                    this.forward_notification(&update, &Recipients::Subscribers);
                }
                pacer.after_message(false).await;
            }
        });
    }

    pub fn subscribed_uris(&self) -> BTreeSet<String> {
        self.live().iter().flat_map(|(watcher, index)| watcher.subscribed_uris(*index)).collect()
    }

    pub fn session_client(&self) -> Option<Arc<dyn Caller>> {
        self.live().iter().find_map(|(watcher, _)| watcher.session_client())
    }

    /// Copies the watchers that are not retired, so that none is called under the lock.
    fn live(&self) -> Vec<(Arc<dyn Watcher>, usize)> {
        let mut live: Vec<_> = self
            .all
            .lock()
            .iter()
            .filter_map(|(watcher, index)| Some((watcher.upgrade()?, *index)))
            .collect();
        live.retain(|(watcher, _)| !watcher.is_retired());
        live
    }
}
