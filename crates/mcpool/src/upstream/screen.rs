//! What stands between a server and its users: the checks before a start, and those of its lists.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mcpool_wire::json;
use tokio::sync::Notify;

use super::Core;
use super::listing::{ListKind, Listing};
use crate::base::error::{Failure, FailureKind};
use crate::config::{ServerConfig, ServerEndpoint, Share};
use crate::net::Cause;
use crate::screening::{
    ALL_AGENTS, Definition, Finding, LaunchRefusal, ListingSource, PinKey, PinRecord, scan,
};

/// How soon an acceptance by another process is noticed.
const PIN_POLL: Duration = Duration::from_millis(500);
const LOGGED_FINDINGS: usize = 20;
const LOGGED_NAMES: usize = 10;
/// The name under which the instructions are pinned.
const INSTRUCTIONS: &str = "";

/// What screening made of a listing.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Screened {
    /// The listing as the server gave it, if pins hold part of it back.
    pub offered: Option<Arc<Listing>>,
    pub withheld: Vec<String>,
    pub findings: Vec<Finding>,
    pub warning: Option<String>,
}

pub(super) struct Screen {
    /// Set for a pinned server.
    key: Option<PinKey>,
    /// Held from the reading of the current listing until the next one is in place.
    pub turn: tokio::sync::Mutex<Known>,
    holds_back: Notify,
    /// What the malware check could not settle at the last start.
    pub doubts: parking_lot::Mutex<Vec<String>>,
}

/// The pins as they were last read, which serve while the store fails.
#[derive(Default)]
pub(super) struct Known {
    record: Option<Box<PinRecord>>,
    /// `None` after a failure.
    revision: Option<i64>,
}

impl Screen {
    pub fn new(config: &ServerConfig, label: &str) -> Self {
        let agent = label.strip_suffix(&config.name).and_then(|rest| rest.strip_suffix('/'));
        let agent = agent.filter(|_| config.share != Share::All).unwrap_or(ALL_AGENTS);
        Self {
            key: config.pin.then(|| PinKey::new(agent, &config.name)),
            turn: Default::default(),
            holds_back: Notify::new(),
            doubts: Default::default(),
        }
    }
}

impl Listing {
    /// Fails if a pin withholds this tool. Some servers take names loosely, so a variant of a
    /// withheld name is withheld too.
    pub(crate) fn check_pin(&self, server: &str, tool: &str) -> Result<(), Failure> {
        let is_same = |withheld: &String| withheld.trim().eq_ignore_ascii_case(tool.trim());
        if !self.screened.withheld.iter().any(is_same)
            || self.list(ListKind::Tools).find(tool).is_some()
        {
            return Ok(());
        }
        let message = format!(
            "The tool {tool:?} of the server {server:?} is withheld: its definition is new or has \
             changed, and a person must accept it with `mcpool pins`. The call was not sent."
        );
        Err(Failure::new(FailureKind::Denied, message))
    }
}

impl Core {
    /// What comes before a child is started.
    pub(super) async fn clear_for_start(&self) -> Result<(), Cause> {
        let ServerEndpoint::Stdio(launch) = &self.config.endpoint else { return Ok(()) };
        let doubts = self.deps.osv.check(launch).await.map_err(|refusal| match refusal {
            LaunchRefusal::Malware { .. } => Cause::Misconfigured(refusal.to_string()),
            LaunchRefusal::Inconclusive(_) => Cause::Unreachable(refusal.to_string()),
        })?;
        let doubts: Vec<_> = doubts.iter().map(|doubt| self.sanitize(doubt)).collect();
        doubts.iter().for_each(|doubt| tracing::warn!(server = self.label, "{doubt}"));
        *self.screen.doubts.lock() = doubts;
        let (spawner, limit) = (&self.deps.io.spawner, self.config.connect_timeout);
        Ok(spawner.fetch_packages(&self.label, launch, self.redactor(), limit).await?)
    }

    /// The current listing, with whatever pins withhold from it.
    pub(super) fn offered(&self) -> Option<Listing> {
        let listing = self.listing()?;
        let offered = listing.screened.offered.as_ref().unwrap_or(&listing);
        Some(Listing { screened: Screened::default(), ..(**offered).clone() })
    }

    /// Screens a listing, and makes the result the current one. No other way leads there.
    pub(super) async fn install(&self, known: &mut Known, offered: Listing, source: ListingSource) {
        let tools = offered.list(ListKind::Tools).items.iter();
        let tools = tools.map(|tool| (tool.key(), &tool.raw[..]));
        let findings = scan(offered.instructions.as_deref(), tools, &self.redactor());
        let mut listing = match &self.screen.key {
            Some(key) => Box::pin(self.apply_pins(key, known, offered, source)).await,
            None => offered,
        };
        listing.screened.findings = findings;
        let before = self.listing();
        if before.as_deref() == Some(&listing) {
            return;
        }
        if let Some(change) = before.as_ref().and_then(|it| changed_names(it, &listing)) {
            tracing::warn!(server = self.label, "{}", self.sanitize(&change));
        }
        let nothing = Screened::default();
        let (old, new) = (before.as_ref().map_or(&nothing, |it| &it.screened), &listing.screened);
        for finding in new.findings.iter().take(LOGGED_FINDINGS) {
            if !old.findings.contains(finding) {
                tracing::warn!(server = self.label, "{finding}");
            }
        }
        if let Some(warning) = new.warning.as_ref().filter(|_| new.warning != old.warning) {
            tracing::warn!(server = self.label, "{warning}");
        }
        self.state.lock().listing = Some(Arc::new(listing));
        self.screen.holds_back.notify_one();
        self.listing_changed();
    }

    async fn apply_pins(
        &self,
        key: &PinKey,
        known: &mut Known,
        offered: Listing,
        source: ListingSource,
    ) -> Listing {
        let redactor = self.redactor();
        let define = |name: &str, raw: &[u8]| (name.into(), Definition::new(raw, &redactor));
        let tools = offered.list(ListKind::Tools).items.iter().map(|it| define(&it.key, &it.raw));
        let instructions = offered.instructions.as_deref().map(json::quote);
        let definitions: BTreeMap<String, _> =
            tools.chain(instructions.map(|raw| define(INSTRUCTIONS, &raw))).collect();
        let failure = match self.deps.pins.observe(key, &definitions, source).await {
            Ok((revision, record)) => {
                *known = Known { revision, record: Some(Box::new(record)) };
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
        let mut listing = offered.clone();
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
            let warning = self.sanitize(&format_args!("{count} withheld by `pin`; {reason}"));
            let offered = Some(Arc::new(offered));
            listing.screened =
                Screened { offered, withheld, findings: Vec::new(), warning: Some(warning) };
        }
        listing
    }

    fn holds_back(&self) -> bool {
        self.listing().is_some_and(|listing| listing.screened.offered.is_some())
    }

    /// Screens the listing again if something is withheld and the pins have changed.
    pub(super) async fn recheck_pins(&self) {
        let Some(key) = self.screen.key.as_ref().filter(|_| self.holds_back()) else { return };
        let mut known = self.screen.turn.lock().await;
        let revision = self.deps.pins.revision(key).await.ok().flatten();
        if (revision.is_none() || revision != known.revision)
            && let Some(offered) = self.offered()
        {
            self.install(&mut known, offered, ListingSource::Cache).await;
        }
    }

    /// Watches for acceptances, while there is something to accept.
    pub(super) async fn follow_pins(&self) {
        loop {
            self.screen.holds_back.notified().await;
            while self.holds_back() {
                tokio::time::sleep(PIN_POLL).await;
                Box::pin(self.recheck_pins()).await;
            }
        }
    }
}

/// Which tools have come and gone, for the log.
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
