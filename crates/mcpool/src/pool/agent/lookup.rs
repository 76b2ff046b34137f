//! Finding the server behind a name or URI that a caller sent.

use std::sync::Arc;

use tokio::time::Instant;

use super::Agent;
use crate::base::deadline::timeout_at;
use crate::base::error::{Error, Failure, FailureKind};
use crate::base::redact::shorten;
use crate::base::workers::Job;
use crate::catalog::{Catalog, Fit};
use crate::config::{Expose, ServerEntry};
use crate::pool::route::{Route, RouteTarget};
use crate::pool::view::{ServerHandle, View};
use crate::upstream::{ListKind, PendingLists, Watcher};

/// The lookups that the gateway and the toolset build on.
#[doc(hidden)]
impl Agent {
    /// The catalog, after a bounded wait for servers that are still loading their lists. With
    /// `fresh`, lists of that kind whose time to live has passed are fetched again first.
    pub async fn catalog(&self, fresh: Option<ListKind>) -> Result<Arc<Catalog>, Error> {
        let view = self.settled_view(fresh).await?;
        let catalog = self.prepared_catalog(&view).await;
        // Whoever lists the tools will soon search them.
        if let (Some(meaning), Some(ListKind::Tools)) = (&view.plan.meaning, fresh)
            && view.presentation.exposure.mode != Expose::All
        {
            meaning.prepare(&catalog);
        }
        Ok(catalog)
    }

    /// Waits as [`catalog`](Self::catalog) does for servers, but builds nothing.
    pub async fn wait_for_lists(&self) -> Result<(), Error> {
        self.settled_view(None).await.map(drop)
    }

    /// The catalog to describe in a handshake, after a short wait for servers that are starting.
    pub async fn catalog_for_handshake(&self) -> Result<Arc<Catalog>, Error> {
        self.view()?.settle_for_handshake().await;
        self.current_catalog().await
    }

    async fn settled_view(&self, fresh: Option<ListKind>) -> Result<Arc<View>, Error> {
        loop {
            let view = self.view()?;
            if let Some(kind) = fresh {
                view.servers.iter().for_each(|handle| handle.upstream.refresh_if_stale(kind));
            }
            view.settle().await;
            if !view.is_retired() {
                return Ok(view);
            }
        }
    }

    /// The visible catalog. A large one is built, and filtered by policy, on a blocking thread.
    pub(in crate::pool) async fn prepared_catalog(&self, view: &Arc<View>) -> Arc<Catalog> {
        view.prepare_catalog().await;
        let interceptor = view.plan.interceptor.as_ref();
        let has_rules = interceptor.is_some_and(|it| it.applies_to(self.identity.as_deref()));
        if !has_rules || !view.catalog().is_large() {
            return self.visible_catalog(view);
        }
        let (agent, view) = (self.clone(), view.clone());
        Box::pin(Job::Catalog.run(move || agent.visible_catalog(&view))).await
    }

    /// The catalog without a wait for servers.
    pub async fn current_catalog(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.prepared_catalog(&self.view()?).await)
    }

    /// The catalog without any wait. It is built on the calling thread, however large.
    pub fn catalog_now(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.visible_catalog(&*self.view()?))
    }

    /// As [`catalog_now`](Self::catalog_now), with what policy hides. It is for the operator alone.
    pub fn unfiltered_catalog(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.view()?.catalog())
    }

    /// The route to the tool or prompt with this exposed name.
    pub async fn route(&self, kind: ListKind, name: &str) -> Result<Route, Error> {
        let find = |view: &View| {
            let (at, item) = view.find(kind, name)?;
            Some(Route::new(self, view, at, RouteTarget::Listed(item)))
        };
        let could_have = |view: &View, at: usize, found: Option<&Route>| {
            !view.servers[at].config.name_prefix().is_empty()
                || found.is_none_or(|found| found.handle.config.name_prefix().is_empty())
        };
        let (view, found) = self.find_when_listed(Some(name), find, could_have).await?;
        if let Some(route) = found {
            return Ok(route);
        }
        // A name with no server's prefix may come from the page of any server's App.
        let has_prefix = |at: &usize| !view.servers[*at].config.name_prefix().is_empty();
        if kind == ListKind::Tools && !view.candidates_for(name).iter().any(has_prefix) {
            Box::pin(view.settle()).await;
        }
        route_unlisted(self, &view, kind, name)
    }

    /// The route to a tool or prompt of `server`, by the server's own name for it.
    pub async fn route_within(
        &self,
        server: &str,
        kind: ListKind,
        name: &str,
    ) -> Result<Route, Error> {
        let route = self.route_to(server, name)?;
        let handle = &route.handle;
        if !handle.config.exposes(kind, name) {
            return Err(Error::UnknownTool(name.to_owned()));
        }
        let listing = handle.upstream.listing_for(server, kind, name).await?;
        if kind == ListKind::Tools {
            listing.check_pin(server, name)?;
        }
        match listing.list(kind).find(name) {
            Some(item) => Ok(route.with_target(RouteTarget::Listed(item.clone()))),
            None if handle.config.forward_unlisted => Ok(route),
            None => Err(Error::UnknownTool(name.to_owned())),
        }
    }

    /// The route to a URI or task id of `server`. It is not for tools, since it skips the filters
    /// that withhold them.
    pub fn route_to(&self, server: &str, name: &str) -> Result<Route, Error> {
        let view = self.unstarted_view()?;
        let at = view.position_of(server).ok_or_else(|| {
            let entry = view.plan.servers.iter().find(|entry| entry.name() == server);
            entry.map_or_else(
                || Error::UnknownServer(server.to_owned()),
                |entry| not_running(&view, entry).into(),
            )
        })?;
        view.start(at);
        Ok(Route::new(self, &view, at, RouteTarget::Unlisted(name.to_owned())))
    }

    /// Routes to the servers that may have a resource or template: its owner where that is known,
    /// else every server that has resources, in order. Those on which policy denies the URI come
    /// last, so that they answer for no other server.
    pub async fn routes_to_resource(&self, uri: &str) -> Result<Vec<Route>, Error> {
        let find = |view: &View| {
            let catalog = view.catalog();
            let plain = || {
                Some((
                    catalog.owner(uri).or_else(|| view.link_owners.lock().owner(uri))?,
                    uri.to_owned(),
                ))
            };
            catalog
                .behind_alias(uri)
                .or_else(plain)
                .map(|(at, own)| Route::new(self, view, at, RouteTarget::Unlisted(own)))
        };
        let (view, found) = self
            .find_when_listed(None, find, |_, at, found| {
                found.is_none_or(|found| at < found.server_index)
            })
            .await?;
        let anyone = || {
            let catalog = view.catalog();
            let (mut sources, likely) =
                (catalog.resource_sources().to_vec(), catalog.template_owner(uri, Fit::Loose));
            sources.sort_by_cached_key(|at| {
                (self.hides_resource(&view, *at, uri), Some(*at) != likely)
            });
            sources
                .iter()
                .map(|at| Route::new(self, &view, *at, RouteTarget::Unlisted(uri.to_owned())))
                .collect()
        };
        Ok(found.map_or_else(anyone, |route| vec![route]))
    }

    /// Runs `find`, waiting only for servers whose lists could change its answer. With a `name`,
    /// only the servers that could expose it are considered. `could_have` says whether a server
    /// could still beat what was found.
    async fn find_when_listed(
        &self,
        name: Option<&str>,
        find: impl Fn(&View) -> Option<Route>,
        could_have: impl Fn(&View, usize, Option<&Route>) -> bool,
    ) -> Result<(Arc<View>, Option<Route>), Error> {
        let mut started = None;
        loop {
            let view = self.unstarted_view()?;
            let changed = view.changed.notified();
            match name {
                Some(name) => view.prepare_lookup(name).await,
                None => Box::pin(view.prepare_catalog()).await,
            }
            let positions = match name {
                _ if view.is_settled() => Vec::new(),
                Some(name) => view.candidates_for(name),
                None => (0..view.servers.len()).collect(),
            };
            positions.iter().for_each(|at| view.start(*at));
            let pending =
                positions.into_iter().map(|at| (at, view.servers[at].upstream.pending_lists()));
            let (pending, found) = (pending.collect::<Vec<_>>(), find(&view));
            let deadlines =
                pending.into_iter().filter(|(at, _)| could_have(&view, *at, found.as_ref()));
            let deadlines = deadlines.filter_map(|(_, pending)| match (pending, &found) {
                (PendingLists::Refresh { .. }, Some(_)) => None,
                (PendingLists::FirstAttempt { .. }, None) => {
                    Some(*started.get_or_insert_with(Instant::now) + view.presentation.startup_wait)
                }
                _ => view.wait_deadline(pending),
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

/// The route for a call from the page of an App, which uses its server's own name for a tool. `None`
/// if no App has such a tool.
fn route_from_page(agent: &Agent, view: &View, name: &str) -> Option<Result<Route, Error>> {
    let servers = view.servers.iter().enumerate();
    let mut meant = servers.filter(|(_, handle)| handle.source().has_tool_for_pages(name));
    let (at, handle) = meant.next()?;
    if meant.next().is_some() {
        return Some(Err(Error::InvalidRequest(format!(
            "Several MCP Apps have a tool {:?}, and a call does not say which page made it. \
             Serve each of those servers through an agent of its own.",
            shorten(name, 200)
        ))));
    }
    let listing = handle.upstream.listing()?;
    let tool =
        listing.list(ListKind::Tools).find(name).filter(|_| handle.config.tools.admits(name));
    let route = tool.map(|tool| Route::new(agent, view, at, RouteTarget::Listed(tool.clone())));
    Some(route.ok_or_else(|| Error::UnknownTool(shorten(name, 200))))
}

/// The route for a name that the catalog lacks, if an App's page means it or a server forwards
/// unlisted names. Otherwise the most useful error: the tool is withheld, its server is down, or it is unknown.
fn route_unlisted(agent: &Agent, view: &View, kind: ListKind, name: &str) -> Result<Route, Error> {
    if kind == ListKind::Tools
        && let Some(outcome) = route_from_page(agent, view, name)
    {
        return outcome;
    }
    let naming = &view.presentation.naming;
    for handle in view.servers.iter().filter(|_| kind == ListKind::Tools) {
        let Some(listing) = handle.upstream.listing() else { continue };
        let is_meant = |own: &&String| {
            handle.config.exposes(kind, own)
                && naming.spell(handle.config.name_prefix(), own) == name
        };
        if let Some(own) = listing.screened.withheld.iter().find(is_meant) {
            listing.check_pin(&handle.config.name, own)?;
        }
    }
    let fits = |prefix: &str| !prefix.is_empty() && naming.could_name(prefix, name);
    if let Some(handle) = view
        .servers
        .iter()
        .find(|handle| fits(handle.config.name_prefix()) && handle.upstream.listing().is_none())
    {
        handle.upstream.wake();
        return Err(handle.upstream.unavailable(&handle.config.name).into());
    }
    if let Some(entry) = view
        .plan
        .servers
        .iter()
        .find(|entry| fits(entry.name()) && view.config_error_of(entry).is_some())
    {
        return Err(not_running(view, entry).into());
    }
    // A name under another server's prefix is never forwarded, since that server may be withholding
    // it.
    let is_claimed = view.servers.iter().any(|handle| fits(handle.config.name_prefix()));
    let own = name.strip_prefix(&*naming.tool_prefix).filter(|own| !is_claimed && !own.is_empty());
    let takes = |handle: &Arc<ServerHandle>, own: &str| {
        let is_listed =
            handle.upstream.listing().is_some_and(|listing| listing.list(kind).find(own).is_some());
        handle.config.forward_unlisted
            && handle.config.name_prefix().is_empty()
            && handle.config.exposes(kind, own)
            && !is_listed
    };
    let route = own.and_then(|own| {
        Some(Route::new(
            agent,
            view,
            view.servers.iter().position(|handle| takes(handle, own))?,
            RouteTarget::Unlisted(own.to_owned()),
        ))
    });
    route.ok_or_else(|| Error::UnknownTool(name.chars().take(200).collect()))
}

/// The failure of a call to a server that is disabled or misconfigured.
pub(super) fn not_running(view: &View, entry: &ServerEntry) -> Failure {
    let reason = view.config_error_of(entry).unwrap_or("it is disabled");
    Failure::new(
        FailureKind::Unavailable,
        format!("The server {:?} cannot start until its config is changed: {reason}", entry.name()),
    )
}
