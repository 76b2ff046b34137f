//! From a name to its server. Every request to a server leaves through [`Route::send`].

use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpool_wire::{Kind, Message};
use tokio::time::{Instant, timeout_at};

use super::agent::Agent;
use super::fallback_sampler::Sponsored;
use super::interceptor::Origin;
use super::passage::Guard;
use super::view::{Seat, View};
use crate::base::error::{Error, Failure, FailureKind};
use crate::caller::Caller;
use crate::catalog::Catalog;
use crate::config::{ServerConfig, ServerEntry};
use crate::upstream::{Call, ListKind, ListedItem, PendingLists, Reply, Watcher};

/// How long a question may stay open where the server's settings say nothing.
const QUESTION_LIFE: Duration = Duration::from_secs(300);

#[derive(Clone)]
enum Target {
    Listed(Arc<ListedItem>),
    Unlisted(String),
}

/// One thing on one server, with a lease on that server.
#[derive(Clone)]
pub struct Route {
    pub(super) seat: Arc<Seat>,
    target: Target,
    /// Weak, so that a long call keeps only its own server through a reload.
    view: Weak<View>,
    at: usize,
    /// Set unless the way is open.
    pub(super) guard: Option<Guard>,
    /// The call that made the task which this route leads to.
    pub(super) origin: Option<Arc<Origin>>,
    /// Whether a utility tool takes it, which counts as a tool of its server.
    pub(super) is_utility: bool,
}

impl Route {
    fn new(agent: &Agent, view: &View, at: usize, target: Target) -> Self {
        let seat = view.seats[at].clone();
        let guard = agent.guard(&view.plan, &seat.config);
        Self { seat, target, view: view.this.clone(), at, guard, origin: None, is_utility: false }
    }

    /// The server's name.
    pub fn server(&self) -> &str {
        &self.seat.config.name
    }

    /// The server's own name, URI or task id.
    pub fn name(&self) -> &str {
        match &self.target {
            Target::Listed(item) => &item.key,
            Target::Unlisted(name) => name,
        }
    }

    /// What the server listed, unless the name is forwarded unlisted.
    pub fn item(&self) -> Option<&Arc<ListedItem>> {
        match &self.target {
            Target::Listed(item) => Some(item),
            Target::Unlisted(_) => None,
        }
    }

    pub(crate) fn config(&self) -> &ServerConfig {
        &self.seat.config
    }

    /// Why the server, which has no connection, cannot serve.
    pub(crate) fn unavailable(&self) -> Failure {
        self.seat.upstream.unavailable(self.server())
    }

    /// The same for all routes to one upstream, and for no other.
    pub fn upstream_key(&self) -> [u8; 32] {
        self.seat.key
    }

    /// How long a question from this server may stay open.
    pub fn question_life(&self) -> Duration {
        self.seat.config.elicitation.timeout.unwrap_or(QUESTION_LIFE)
    }

    /// Sends a client's request, and gives the server's reply under mcpool's id.
    pub async fn send(&self, request: &Message, caller: &dyn Caller) -> Result<Reply, Failure> {
        match &self.guard {
            None => self.forward(request, caller).await,
            Some(guard) => guard.pass(self, request, caller).await,
        }
    }

    pub(crate) async fn forward(
        &self,
        request: &Message,
        caller: &dyn Caller,
    ) -> Result<Reply, Failure> {
        let method = request.method();
        let tool = self.item().filter(|_| method == mcpool_wire::Method::CallTool);
        let call = Call {
            request,
            server: self.server(),
            name: method.name_key().map(|_| self.name()),
            tool,
            caller,
        };
        let lender = self.view.upgrade().filter(|view| view.plan.sampler.is_some());
        let lender = lender.map(|view| (view.plan.clone(), view.agent.clone()));
        let sponsored = lender.as_ref().and_then(|(plan, agent)| {
            Sponsored::new(caller, plan.sampler.as_ref()?, agent, self, request)
        });
        let call = sponsored.as_ref().map_or(call, |caller| Call { caller, ..call });
        let mut reply = self.seat.upstream.call(call).await?;
        if reply.message.kind() == Kind::Result
            && let Some(relinked) =
                self.view.upgrade().and_then(|view| view.relink(self.at, method, &reply.message))
        {
            reply.message = relinked;
        }
        Ok(reply)
    }
}

/// The lookups that the gateway and the toolset build on.
#[doc(hidden)]
impl Agent {
    /// The catalog, once the servers that are worth waiting for have listed.
    pub async fn catalog(&self, fresh: Option<ListKind>) -> Result<Arc<Catalog>, Error> {
        loop {
            let view = self.view()?;
            if let Some(kind) = fresh {
                view.seats.iter().for_each(|seat| seat.upstream.refresh_if_stale(kind));
            }
            view.settle().await;
            if !view.is_retired() {
                return Ok(self.sight(&view));
            }
        }
    }

    /// The catalog as it is now.
    pub fn catalog_now(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.sight(&*self.view()?))
    }

    /// The tool or prompt with this exposed name.
    pub async fn route(&self, kind: ListKind, name: &str) -> Result<Route, Error> {
        let find = |view: &View| {
            let (at, item) = view.find(kind, name)?;
            Some(Route::new(self, view, at, Target::Listed(item)))
        };
        let could_have = |view: &View, at: usize, found: Option<&Route>| {
            !view.seats[at].config.name_prefix().is_empty()
                || found.is_none_or(|found| found.seat.config.name_prefix().is_empty())
        };
        let (view, found) = self.search(|view| view.seats_for(name), find, could_have).await?;
        found.map_or_else(|| unlisted(self, &view, kind, name), Ok)
    }

    /// The tool or prompt that a server calls `name`.
    pub async fn route_within(
        &self,
        server: &str,
        kind: ListKind,
        name: &str,
    ) -> Result<Route, Error> {
        let route = self.route_to(server, name)?;
        let seat = &route.seat;
        if !seat.config.exposes(kind, name) {
            return Err(Error::UnknownTool(name.to_owned()));
        }
        let listing = seat.upstream.listing_for(server, kind, name).await?;
        if kind == ListKind::Tools {
            listing.check_pin(server, name)?;
        }
        match listing.list(kind).find(name) {
            Some(item) => Ok(Route { target: Target::Listed(item.clone()), ..route }),
            None if seat.config.forward_unlisted => Ok(route),
            None => Err(Error::UnknownTool(name.to_owned())),
        }
    }

    /// A URI or task id of a server's own. It is not for tools, which filters may withhold.
    pub fn route_to(&self, server: &str, name: &str) -> Result<Route, Error> {
        let view = self.view()?;
        let at = view.seat_named(server).ok_or_else(|| {
            let entry = view.plan.servers.iter().find(|entry| entry.name() == server);
            entry.map_or_else(
                || Error::UnknownServer(server.to_owned()),
                |entry| not_running(&view, entry).into(),
            )
        })?;
        Ok(Route::new(self, &view, at, Target::Unlisted(name.to_owned())))
    }

    /// The servers that may have a resource or template: one where that is known, else all that
    /// have resources, in order.
    pub async fn routes_to_resource(&self, uri: &str) -> Result<Vec<Route>, Error> {
        let find = |view: &View| {
            let catalog = view.catalog();
            let plain = || {
                Some((
                    catalog.holder(uri).or_else(|| view.links.lock().giver(uri))?,
                    uri.to_owned(),
                ))
            };
            catalog
                .behind_alias(uri)
                .or_else(plain)
                .map(|(at, own)| Route::new(self, view, at, Target::Unlisted(own)))
        };
        let all = |view: &View| (0..view.seats.len()).collect();
        let (view, found) =
            self.search(all, find, |_, at, found| found.is_none_or(|found| at < found.at)).await?;
        let anyone = || {
            view.catalog()
                .resource_sources()
                .iter()
                .map(|at| Route::new(self, &view, *at, Target::Unlisted(uri.to_owned())))
                .collect()
        };
        Ok(found.map_or_else(anyone, |route| vec![route]))
    }

    /// Looks something up, waiting only for servers whose lists could change the answer.
    async fn search(
        &self,
        seats: impl Fn(&View) -> Vec<usize>,
        find: impl Fn(&View) -> Option<Route>,
        could_have: impl Fn(&View, usize, Option<&Route>) -> bool,
    ) -> Result<(Arc<View>, Option<Route>), Error> {
        let mut started = None;
        loop {
            let view = self.view()?;
            let changed = view.changed.notified();
            let seats = if view.is_settled() { Vec::new() } else { seats(&view) };
            let awaited = seats.into_iter().map(|at| (at, view.seats[at].upstream.pending_lists()));
            let (awaited, found) = (awaited.collect::<Vec<_>>(), find(&view));
            let deadlines =
                awaited.into_iter().filter(|(at, _)| could_have(&view, *at, found.as_ref()));
            let deadlines = deadlines.filter_map(|(_, awaited)| match (awaited, &found) {
                (PendingLists::Refresh { .. }, Some(_)) => None,
                (PendingLists::FirstAttempt { .. }, None) => {
                    Some(*started.get_or_insert_with(Instant::now) + view.startup_wait)
                }
                _ => view.patience_ends(awaited),
            });
            match deadlines.max().filter(|until| Instant::now() < *until) {
                Some(_) if view.is_retired() => {}
                Some(until) => drop(Box::pin(timeout_at(until, changed)).await),
                None => {
                    drop(changed);
                    return Ok((view, found));
                }
            }
        }
    }
}

/// What becomes of a name that the catalog lacks.
fn unlisted(agent: &Agent, view: &View, kind: ListKind, name: &str) -> Result<Route, Error> {
    let naming = &view.plan.naming;
    for seat in view.seats.iter().filter(|_| kind == ListKind::Tools) {
        let Some(listing) = seat.upstream.listing() else { continue };
        let is_meant = |own: &&String| {
            seat.config.exposes(kind, own) && naming.spell(seat.config.name_prefix(), own) == name
        };
        if let Some(own) = listing.screened.withheld.iter().find(is_meant) {
            listing.check_pin(&seat.config.name, own)?;
        }
    }
    let fits = |prefix: &str| !prefix.is_empty() && naming.could_name(prefix, name);
    if let Some(seat) = view
        .seats
        .iter()
        .find(|seat| fits(seat.config.name_prefix()) && seat.upstream.listing().is_none())
    {
        seat.upstream.wake();
        return Err(seat.upstream.unavailable(&seat.config.name).into());
    }
    if let Some(entry) =
        view.plan.servers.iter().find(|entry| fits(entry.name()) && view.fault_of(entry).is_some())
    {
        return Err(not_running(view, entry).into());
    }
    // A name under another server's prefix is that server's to withhold.
    let is_claimed = view.seats.iter().any(|seat| fits(seat.config.name_prefix()));
    let own = name.strip_prefix(&*naming.tool_prefix).filter(|own| !is_claimed && !own.is_empty());
    let takes = |seat: &Arc<Seat>, own: &str| {
        let is_listed =
            seat.upstream.listing().is_some_and(|listing| listing.list(kind).find(own).is_some());
        seat.config.forward_unlisted
            && seat.config.name_prefix().is_empty()
            && seat.config.exposes(kind, own)
            && !is_listed
    };
    let route = own.and_then(|own| {
        Some(Route::new(
            agent,
            view,
            view.seats.iter().position(|seat| takes(seat, own))?,
            Target::Unlisted(own.to_owned()),
        ))
    });
    route.ok_or_else(|| Error::UnknownTool(name.chars().take(200).collect()))
}

fn not_running(view: &View, entry: &ServerEntry) -> Failure {
    let reason = view.fault_of(entry).unwrap_or("it is disabled");
    Failure::new(
        FailureKind::Unavailable,
        format!("The server {:?} cannot start until its config is changed: {reason}", entry.name()),
    )
}
