//! A stream of the changes in an agent's servers and tools.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};

use super::agent::Agent;
use crate::catalog::Catalog;
use crate::upstream::{ListKind, ListedItem, ServerStatus};

/// A change in an agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A server is new, has changed its state, or has restarted.
    Server(Box<ServerStatus>),
    /// The server of this name is no longer the agent's.
    ServerRemoved(String),
    /// The agent's tools have changed. Each list holds exposed names.
    #[non_exhaustive]
    Tools {
        /// New tools.
        added: Vec<String>,
        /// Tools that are gone.
        removed: Vec<String>,
        /// Tools with another definition.
        changed: Vec<String>,
    },
}

/// The changes in an agent, until the agent is removed. This is also a `futures` stream.
///
/// Nothing queues up: a slow reader gets the difference from the state that it last saw.
pub struct Events(BoxStream<'static, Event>);

impl Events {
    /// Starts from the present state of `agent`, which is not reported.
    pub(super) fn of(agent: Agent) -> Self {
        let mut cursor = EventCursor {
            agent,
            servers: BTreeMap::new(),
            catalog: None,
            pending: VecDeque::new(),
        };
        cursor.compare();
        cursor.pending.clear();
        Self(
            stream::unfold(cursor, async |mut cursor| Some((cursor.next().await?, cursor)))
                .fuse()
                .boxed(),
        )
    }

    /// The next change. Cancel-safe.
    pub async fn recv(&mut self) -> Option<Event> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// The state that a reader of [`Events`] last saw, and the events that it has yet to get.
struct EventCursor {
    agent: Agent,
    servers: BTreeMap<String, ServerStatus>,
    /// The last catalog seen. It is kept while the agent is cold.
    catalog: Option<Arc<Catalog>>,
    pending: VecDeque<Event>,
}

impl EventCursor {
    async fn next(&mut self) -> Option<Event> {
        let registered = self.agent.registered.clone();
        while self.pending.is_empty() {
            let status_changed = registered.listeners.status_changed.notified();
            if let Some(view) = self.agent.warm_view() {
                view.prepare_catalog().await;
            }
            let is_removed = registered.state.lock().plan.is_none();
            self.compare();
            if is_removed {
                break;
            } else if self.pending.is_empty() {
                status_changed.await;
            }
        }
        self.pending.pop_front()
    }

    /// Compares the agent with what was last seen, and queues an event for each difference.
    fn compare(&mut self) {
        let view = self.agent.warm_view();
        let rows: Vec<ServerStatus> = match &view {
            Some(view) => view.status(self.agent.name()).map(|(_, row)| row).collect(),
            None => self.agent.registered.idle_status(),
        };
        let mut before = std::mem::take(&mut self.servers);
        for row in rows {
            let known = before.remove(&row.name).map(|known| (known.state, known.restarts));
            if known != Some((row.state, row.restarts)) {
                self.pending.push_back(Event::Server(Box::new(row.clone())));
            }
            self.servers.insert(row.name.clone(), row);
        }
        self.pending.extend(before.into_keys().map(Event::ServerRemoved));

        if let Some(now) = view.map(|view| self.agent.visible_catalog(&view))
            && !self.catalog.as_ref().is_some_and(|before| Arc::ptr_eq(before, &now))
        {
            self.pending.extend(difference(self.catalog.as_deref(), &now));
            self.catalog = Some(now);
        }
    }
}

fn difference(before: Option<&Catalog>, now: &Catalog) -> Option<Event> {
    fn tools(catalog: Option<&Catalog>) -> BTreeMap<&str, &Arc<ListedItem>> {
        let entries = catalog.into_iter().flat_map(|catalog| catalog.entries(ListKind::Tools));
        entries.map(|entry| (entry.name(), entry.item())).collect()
    }
    let (mut before, mut added, mut changed) = (tools(before), Vec::new(), Vec::new());
    for (name, item) in tools(Some(now)) {
        match before.remove(name) {
            None => added.push(name.to_owned()),
            Some(old) if old.raw != item.raw => changed.push(name.to_owned()),
            Some(_) => {}
        }
    }
    let removed: Vec<String> = before.into_keys().map(str::to_owned).collect();
    let differs = !(added.is_empty() && removed.is_empty() && changed.is_empty());
    differs.then_some(Event::Tools { added, removed, changed })
}
