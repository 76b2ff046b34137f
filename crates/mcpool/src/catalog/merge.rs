//! The instructions, capabilities and cache lifetimes of a catalog's servers, merged into one.

use std::time::Duration;

use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, TASKS_EXTENSION};

use super::{Catalog, CatalogServer};
use crate::upstream::{IMPLEMENTATION, ListKind, Listing};

const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

impl Catalog {
    /// The servers' instructions, each under its name if there are several servers.
    pub fn instructions(&self) -> Option<String> {
        let is_alone = self.shown_sources().count() == 1;
        let parts = self.shown_sources().filter_map(|source| {
            let text = source.listing.as_ref()?.instructions.as_ref()?;
            Some(if is_alone {
                text.clone()
            } else {
                format!("# {}\n\n{text}", source.config.name)
            })
        });
        Some(parts.collect::<Vec<_>>().join("\n\n")).filter(|merged| !merged.is_empty())
    }

    /// The capabilities to declare to a client of this era, as JSON. The core ones are always
    /// declared, since a server that has them may arrive later.
    pub fn capabilities(&self, era: Era) -> Vec<u8> {
        let merged = self.merged_capabilities(era);
        let Some((source, listing)) = self.verbatim_source() else { return merged };
        let mut own = listing.capabilities.to_vec();
        for key in ["tasks", "extensions"] {
            own = json::with(&own, key, json::get(&merged, key));
        }
        let filter = &source.config.tools;
        let lists =
            [("tools", true), ("prompts", filter.prompts()), ("resources", filter.resources())];
        for (key, is_exposed) in lists {
            // The list may be from the cache, and so may change once the server runs.
            let declared = json::get(&own, key).filter(|_| is_exposed).map(|settings| {
                let settings = if json::is_object(settings) { settings } else { b"{}" };
                json::with(settings, "listChanged", Some(b"true"))
            });
            own = json::with(&own, key, declared.as_deref());
        }
        own
    }

    /// The name and version to give a client, as JSON: mcpool's, or those of a server that is served
    /// as it is.
    pub fn server_info(&self) -> &[u8] {
        let own = self.verbatim_source().and_then(|(_, listing)| listing.server_info.as_deref());
        own.unwrap_or(IMPLEMENTATION.as_ref())
    }

    /// The one server that is served as it is, once it has listed.
    fn verbatim_source(&self) -> Option<(&CatalogServer, &Listing)> {
        let source = self.shown_sources().next().filter(|_| self.is_verbatim)?;
        Some((source, source.listing.as_deref()?))
    }

    fn merged_capabilities(&self, era: Era) -> Vec<u8> {
        let has_legacy_tasks = era == Era::Legacy
            && self.shown_sources().any(|source| {
                source.is_of(Era::Legacy)
                    && source.capability(&["tasks", "requests", "tools", "call"]).is_some()
            });
        Object::new()
            .raw("tools", r#"{"listChanged":true}"#)
            .raw("prompts", r#"{"listChanged":true}"#)
            .raw("resources", r#"{"subscribe":true,"listChanged":true}"#)
            .raw("completions", "{}")
            .raw("logging", "{}")
            .maybe(
                "tasks",
                has_legacy_tasks
                    .then_some(r#"{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}"#),
            )
            .maybe("extensions", self.extensions(era))
            .finish()
    }

    /// The extensions that any server declares and that mcpool can relay to a client of this era.
    /// Any other may have methods, for which mcpool knows neither the server nor the rules.
    fn extensions(&self, era: Era) -> Option<Vec<u8>> {
        let mut merged = std::collections::BTreeMap::new();
        for source in self.shown_sources() {
            for (name, settings) in
                json::members(source.capability(&["extensions"]).unwrap_or_default())
            {
                let can_bridge = json::is_text(name, APPS_EXTENSION)
                    || (json::is_text(name, TASKS_EXTENSION)
                        && era == Era::Modern
                        && source.is_of(era));
                if can_bridge && json::is_object(settings) {
                    merged.entry(name).or_insert(settings);
                }
            }
        }
        let object = merged
            .iter()
            .fold(Object::new(), |object, (name, settings)| object.member(name, settings));
        (!merged.is_empty()).then(|| object.finish())
    }

    /// How long a list stays fresh, and whether every caller may be given the same copy.
    pub fn freshness(&self, kind: ListKind) -> (Duration, bool) {
        let (mut ttl, mut is_public) = (None::<Duration>, true);
        for source in &self.sources {
            let list = source.listing.as_ref().map(|listing| listing.list(kind));
            if list.is_some() && source.capability(&[kind.capability()]).is_none() {
                continue;
            }
            let own = list.and_then(|list| list.ttl).unwrap_or_default();
            ttl = Some(ttl.map_or(own, |ttl| ttl.min(own)));
            is_public &=
                list.is_some_and(|list| !list.is_private) && !source.config.tools.is_filtering();
        }
        (ttl.unwrap_or_default(), is_public && ttl.is_some())
    }
}

impl CatalogServer {
    fn is_of(&self, era: Era) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.era == era)
    }
}
