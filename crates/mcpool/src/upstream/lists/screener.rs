//! Screens each listing, by the description scan and the pins, before anyone can see it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures_util::future::BoxFuture;
use mcpool_wire::json;
use tokio::sync::Notify;

use crate::base::error::Failure;
use crate::base::workers::Job;
use crate::config::{ServerConfig, Share};
use crate::screening::{ALL_AGENTS, Definition, ListingSource, PinKey, PinRecord, Pins, scan};
use crate::upstream::listing::{ListKind, ListedItem, Listing, ScreeningReport};
use crate::upstream::server_info::ServerInfo;
use crate::upstream::watchers::Watchers;

/// How often the pins are read while something is withheld, to notice that another process accepted
/// it.
const PIN_POLL: Duration = Duration::from_millis(500);
const LOGGED_FINDINGS: usize = 20;
const LOGGED_NAMES: usize = 10;
/// The most text that is screened in place. Nested text is read once for each of its levels.
const INLINE_BYTES: usize = 32 * 1024;
/// The name under which the instructions are pinned.
const INSTRUCTIONS: &str = "";

/// Holds an instance's current listing. The only way to replace the listing is through screening.
pub(crate) struct Screener {
    server: Arc<ServerInfo>,
    watchers: Arc<Watchers>,
    pins: Pins,
    /// Set for a pinned server.
    pin_key: Option<PinKey>,
    current: ArcSwapOption<Listing>,
    /// Locked for the whole of a [`ListingUpdate`].
    known_pins: tokio::sync::Mutex<KnownPins>,
    /// Wakes [`Self::poll_pins`] when a listing is installed.
    installed: Notify,
}

/// The pins as they were last read, which are used while the store fails.
#[derive(Default)]
struct KnownPins {
    record: Option<Box<PinRecord>>,
    /// The record's revision in the store. `None` after a failure.
    revision: Option<i64>,
}

/// The sole right to replace the listing. Take it before reading the listing that is to be
/// changed, so that no other update is lost.
pub(super) struct ListingUpdate<'a> {
    screener: &'a Screener,
    known_pins: tokio::sync::MutexGuard<'a, KnownPins>,
}

impl ListingUpdate<'_> {
    /// Screens a listing, and makes the result the current listing.
    pub async fn install(mut self, unscreened: Listing, source: ListingSource) {
        self.screener.install(&mut self.known_pins, unscreened, source).await;
    }
}

impl Screener {
    pub fn new(server: Arc<ServerInfo>, watchers: Arc<Watchers>, pins: Pins) -> Self {
        Self {
            pin_key: pin_key(&server.config, &server.label),
            server,
            watchers,
            pins,
            current: ArcSwapOption::empty(),
            known_pins: Default::default(),
            installed: Notify::new(),
        }
    }

    /// The current listing, without what pins withhold.
    pub fn listing(&self) -> Option<Arc<Listing>> {
        self.current.load_full()
    }

    /// The current listing as the server gave it, including what pins withhold.
    pub(super) fn unscreened(&self) -> Option<Listing> {
        let listing = self.listing()?;
        let unscreened = listing.screened.unscreened.as_ref().unwrap_or(&listing);
        Some(Listing { screened: ScreeningReport::default(), ..(**unscreened).clone() })
    }

    /// Fails if a pin withholds the tool `name`. Otherwise returns the tool's current definition,
    /// if that is not the one that the caller has `seen`.
    pub fn check_tool(
        &self,
        server: &str,
        name: &str,
        seen: Option<&Arc<ListedItem>>,
    ) -> Result<Option<Arc<ListedItem>>, Failure> {
        let current = self.current.load();
        let Some(listing) = current.as_ref() else { return Ok(None) };
        listing.check_pin(server, name)?;
        let is_new = |tool: &&Arc<ListedItem>| seen.is_none_or(|seen| !Arc::ptr_eq(seen, tool));
        Ok(listing.list(ListKind::Tools).find(name).filter(is_new).cloned())
    }

    pub(super) async fn begin_update(&self) -> ListingUpdate<'_> {
        ListingUpdate { screener: self, known_pins: self.known_pins.lock().await }
    }

    async fn install(&self, known: &mut KnownPins, unscreened: Listing, source: ListingSource) {
        let (redactor, is_costly) = (self.server.redactor(), is_costly(&unscreened));
        let find = move || {
            let tools = unscreened.list(ListKind::Tools).items.iter();
            let tools = tools.map(|tool| (tool.key(), &tool.raw[..]));
            (scan(unscreened.instructions.as_deref(), tools, &redactor), unscreened)
        };
        let (findings, unscreened) = Job::Listing.run_if(is_costly, find).await;
        let mut listing = match &self.pin_key {
            Some(key) => Box::pin(self.apply_pins(key, known, unscreened, source)).await,
            None => unscreened,
        };
        listing.screened.findings = findings;
        let before = self.listing();
        if before.as_deref() == Some(&listing) {
            return;
        }
        if let Some(change) = before.as_ref().and_then(|it| changed_names(it, &listing)) {
            tracing::warn!(server = self.server.label, "{}", self.server.sanitize(&change));
        }
        let nothing = ScreeningReport::default();
        let (old, new) = (before.as_ref().map_or(&nothing, |it| &it.screened), &listing.screened);
        for finding in new.findings.iter().take(LOGGED_FINDINGS) {
            if !old.findings.contains(finding) {
                tracing::warn!(server = self.server.label, "{finding}");
            }
        }
        if let Some(warning) = new.warning.as_ref().filter(|_| new.warning != old.warning) {
            tracing::warn!(server = self.server.label, "{warning}");
        }
        self.current.store(Some(Arc::new(listing)));
        self.installed.notify_one();
        self.watchers.listing_changed();
    }

    /// Records the listing's definitions in the pin store, and withholds those that are not
    /// accepted.
    async fn apply_pins(
        &self,
        key: &PinKey,
        known: &mut KnownPins,
        unscreened: Listing,
        source: ListingSource,
    ) -> Listing {
        let (redactor, is_costly) = (self.server.redactor(), is_costly(&unscreened));
        let define_all = move || {
            let define = |name: &str, raw: &[u8]| (name.into(), Definition::new(raw, &redactor));
            let tools =
                unscreened.list(ListKind::Tools).items.iter().map(|it| define(&it.key, &it.raw));
            let instructions = unscreened.instructions.as_deref().map(json::quote);
            let definitions: BTreeMap<String, _> =
                tools.chain(instructions.map(|raw| define(INSTRUCTIONS, &raw))).collect();
            (definitions, unscreened)
        };
        let (definitions, unscreened) = Job::Listing.run_if(is_costly, define_all).await;
        let failure = match self.pins.observe(key, &definitions, source).await {
            Ok((revision, record)) => {
                *known = KnownPins { revision, record: Some(Box::new(record)) };
                None
            }
            Err(error) => {
                known.revision = None;
                Some(error)
            }
        };
        let admits = |name: &str| {
            let both = known.record.as_ref().zip(definitions.get(name));
            both.is_some_and(|(record, definition)| record.is_accepted(name, definition))
        };
        let mut listing = unscreened.clone();
        let tools = &mut listing.lists[ListKind::Tools as usize].items;
        let withheld: Vec<_> =
            tools.extract_if(.., |tool| !admits(&tool.key)).map(|tool| tool.key.clone()).collect();
        let has_lost_instructions =
            listing.instructions.take_if(|_| !admits(INSTRUCTIONS)).is_some();
        let count = withheld.len() + usize::from(has_lost_instructions);
        if count > 0 {
            let reason = match failure {
                Some(error) => format!("the pins cannot be read or written: {error}"),
                None => "`mcpool pins` shows what is new or has changed".to_owned(),
            };
            let warning =
                self.server.sanitize(&format_args!("{count} withheld by `pin`; {reason}"));
            let unscreened = Some(Arc::new(unscreened));
            listing.screened = ScreeningReport {
                unscreened,
                withheld,
                findings: Vec::new(),
                warning: Some(warning),
            };
        }
        listing
    }

    fn is_withholding(&self) -> bool {
        self.listing().is_some_and(|listing| listing.screened.unscreened.is_some())
    }

    /// Screens the listing again if something is withheld and the pins have changed.
    pub fn recheck_pins(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let Some(key) = self.pin_key.as_ref().filter(|_| self.is_withholding()) else { return };
            let mut known = self.known_pins.lock().await;
            let revision = self.pins.revision(key).await.ok().flatten();
            if (revision.is_none() || revision != known.revision)
                && let Some(unscreened) = self.unscreened()
            {
                self.install(&mut known, unscreened, ListingSource::Cache).await;
            }
        })
    }

    /// Rechecks the pins at intervals, whenever something is withheld. Never returns.
    pub async fn poll_pins(&self) {
        loop {
            self.installed.notified().await;
            while self.is_withholding() {
                tokio::time::sleep(PIN_POLL).await;
                self.recheck_pins().await;
            }
        }
    }
}

/// Whether screening this listing would hold up other tasks.
fn is_costly(listing: &Listing) -> bool {
    let instructions = listing.instructions.as_ref().map_or(0, String::len);
    listing.list(ListKind::Tools).weight + instructions > INLINE_BYTES
}

/// Describes which tools were added and removed, for the log.
fn changed_names(old: &Listing, new: &Listing) -> Option<String> {
    let only_in = |verb: &str, one: &Listing, other: &Listing| {
        let names = one.list(ListKind::Tools).items.iter().map(|tool| tool.key());
        let mut names = names.filter(|name| other.list(ListKind::Tools).find(name).is_none());
        let first: Vec<_> = names.by_ref().take(LOGGED_NAMES).collect();
        let rest = match names.count() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        (!first.is_empty()).then(|| format!("{verb} {}{rest}", first.join(", ")))
    };
    let parts: Vec<_> =
        only_in("added", new, old).into_iter().chain(only_in("removed", old, new)).collect();
    (!parts.is_empty()).then(|| format!("its tools changed: {}", parts.join("; ")))
}

/// The key of a pinned server's record. A server that all agents share has one record for all.
fn pin_key(config: &ServerConfig, label: &str) -> Option<PinKey> {
    let agent = label.strip_suffix(&config.name).and_then(|rest| rest.strip_suffix('/'));
    let agent = agent.filter(|_| config.share != Share::All).unwrap_or(ALL_AGENTS);
    config.pin.then(|| PinKey::new(agent, &config.name))
}
