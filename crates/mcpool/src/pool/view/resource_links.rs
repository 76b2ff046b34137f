//! Keeping the resource links in results readable when several servers have resources.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use mcpool_wire::{Key, Message, Method, json};

use super::View;
use crate::base::error::{Failure, FailureKind};
use crate::base::workers::Job;
use crate::catalog::Catalog;

/// How many URIs each half of [`LinkOwners`] holds.
const REMEMBERED: usize = 4096;
/// The longest URI that is remembered. A longer one carries its content, as `data:` does.
const LONGEST_URI: usize = 2048;
/// The most links of a result that are looked up in place.
const INLINE_LINKS: usize = 16;
/// The most links in one result. Each is matched against every server's templates.
const MAX_LINKS: usize = 100_000;

/// Which server gave out each URI that no list or template covers. The older half is forgotten when
/// the newer half is full.
#[derive(Default)]
pub struct LinkOwners {
    newer: HashMap<String, usize>,
    older: HashMap<String, usize>,
}

impl LinkOwners {
    pub fn owner(&self, uri: &str) -> Option<usize> {
        self.newer.get(uri).or_else(|| self.older.get(uri)).copied()
    }

    fn remember(&mut self, uri: &str, at: usize) {
        if self.newer.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        if uri.len() <= LONGEST_URI {
            self.newer.insert(uri.to_owned(), at);
        }
    }
}

const URI_KEY: &[u8] = b"\"uri\"";

/// The array of a method's result that holds links, and the path to a link within its elements.
fn link_places(method: Method) -> Option<(&'static str, &'static [&'static str])> {
    match method {
        Method::CallTool | Method::TaskResult => Some(("content", &[])),
        Method::ReadResource => Some(("contents", &[])),
        Method::GetPrompt => Some(("messages", &["content"])),
        _ => None,
    }
}

fn has_resources(catalog: &Catalog, at: usize) -> bool {
    catalog.resource_sources().binary_search(&at).is_ok()
}

impl View {
    /// Whether a result of the server at `at` may have links that need an alias.
    pub fn may_need_aliases(&self, at: usize, method: Method, result: &Message) -> bool {
        // A server that has not listed yet may turn out to have the same URIs.
        self.servers.len() > 1
            && link_places(method).is_some()
            && self.current_catalog().is_none_or(|catalog| has_resources(&catalog, at))
            && memchr::memmem::find(result.bytes(), URI_KEY).is_some()
    }

    /// A server's result in which each URI that would lead to another server is replaced by an
    /// alias.
    pub async fn alias_links(
        self: Arc<Self>,
        at: usize,
        method: Method,
        result: Message,
    ) -> Result<Message, Failure> {
        let listing = self.servers[at].upstream.listing();
        if listing.is_none_or(|it| json::get(&it.capabilities, "resources").is_none()) {
            return Ok(result);
        }
        self.prepare_catalog().await;
        let server = self.servers[at].config.clone();
        let is_costly = Job::is_large(result.bytes().len())
            || memchr::memmem::find_iter(result.bytes(), URI_KEY).nth(INLINE_LINKS).is_some();
        let alias = move || Ok(self.aliased(at, method, &result)?.unwrap_or(result));
        if is_costly { Job::Call.run_for(&server.name, alias).await } else { alias() }
    }

    /// A copy of the result with aliases, or `None` if it needs none.
    fn aliased(
        &self,
        at: usize,
        method: Method,
        result: &Message,
    ) -> Result<Option<Message>, Failure> {
        let catalog = self.catalog();
        let Some((field, base)) = link_places(method).filter(|_| has_resources(&catalog, at))
        else {
            return Ok(None);
        };
        let list = json::get(result.body(), field).unwrap_or_default();
        if memchr::memmem::find_iter(list, URI_KEY).nth(MAX_LINKS).is_some() {
            let message = format!(
                "The call ran, but its result has more than {MAX_LINKS} resource links. \
                 Ask for fewer at a time."
            );
            return Err(Failure::new(FailureKind::TooLarge, message));
        }
        let alias = |block| self.alias_block(&catalog, at, block, base);
        if json::elements(list).all(|block| alias(block).is_none()) {
            return Ok(None);
        }
        let blocks = json::elements(list).map(|old| alias(old).map_or(Cow::from(old), Cow::from));
        let body = json::with(result.body(), field, Some(&json::array(blocks)));
        Ok(Message::from_frame(result.edit().set(Key::Result, &body).finish()).ok())
    }

    fn alias_block(
        &self,
        catalog: &Catalog,
        at: usize,
        block: &[u8],
        base: &[&str],
    ) -> Option<Vec<u8>> {
        [&["uri"][..], &["resource", "uri"]].into_iter().find_map(|keys| {
            let path = [base, keys].concat();
            let uri = json::text(json::path(block, &path)?)?;
            let owner = catalog.owner(&uri).or_else(|| {
                let mut link_owners = self.link_owners.lock();
                let owner = link_owners.owner(&uri);
                if owner.is_none() {
                    link_owners.remember(&uri, at);
                }
                owner
            });
            let alias = catalog.alias_if_taken(at, &uri, owner)?;
            Some(json::with_path(block, &path, Some(&json::quote(&alias))))
        })
    }
}
