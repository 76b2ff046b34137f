//! Keeping the resource links in results readable when several servers have resources.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use mcpool_wire::{Key, Message, Method, json};

use super::View;
use crate::base::error::{Failure, FailureKind};
use crate::base::workers::Job;
use crate::catalog::Catalog;
use crate::upstream::{PAGE_LINKS, PAGE_SCHEME};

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

/// Where the links in a method's result are.
struct LinkPaths {
    /// The path to the result proper, which a modern task has inside its own.
    result: &'static [&'static str],
    /// The member of that result that is an array of blocks.
    blocks: &'static str,
    /// The path within a block to what has a link.
    content: &'static [&'static str],
}

impl LinkPaths {
    fn of(method: Method) -> Option<Self> {
        let (result, blocks, content): (&[_], _, &[_]) = match method {
            Method::CallTool | Method::TaskResult => (&[], "content", &[]),
            Method::GetTask => (&["result"], "content", &[]),
            Method::ReadResource => (&[], "contents", &[]),
            Method::GetPrompt => (&[], "messages", &["content"]),
            _ => return None,
        };
        Some(Self { result, blocks, content })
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
            && LinkPaths::of(method).is_some()
            && self.current_catalog().is_none_or(|catalog| has_resources(&catalog, at))
            && (memchr::memmem::find(result.bytes(), URI_KEY).is_some()
                || memchr::memmem::find(result.bytes(), PAGE_SCHEME.as_bytes()).is_some())
    }

    /// A server's result in which each URI that would lead to another server is replaced by an
    /// alias.
    pub async fn alias_links(
        self: Arc<Self>,
        at: usize,
        method: Method,
        result: Message,
    ) -> Result<Message, Failure> {
        if !self.servers[at].source().serves_resources() {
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
        let Some(paths) = LinkPaths::of(method).filter(|_| has_resources(&catalog, at)) else {
            return Ok(None);
        };
        let list_path = [paths.result, &[paths.blocks]].concat();
        let list = json::path(result.body(), &list_path).unwrap_or_default();
        if memchr::memmem::find_iter(list, URI_KEY).nth(MAX_LINKS).is_some() {
            let message = format!(
                "The call ran, but its result has more than {MAX_LINKS} resource links. \
                 Ask for fewer at a time."
            );
            return Err(Failure::new(FailureKind::TooLarge, message));
        }
        let alias = |block| {
            let keys = [&["uri"][..], &["resource", "uri"]];
            keys.iter()
                .find_map(|it| self.with_alias(&catalog, at, block, &[paths.content, it].concat()))
        };
        let mut body = Cow::from(result.body());
        if json::elements(list).any(|block| alias(block).is_some()) {
            let blocks =
                json::elements(list).map(|old| alias(old).map_or(Cow::from(old), Cow::from));
            body = json::with_path(&body, &list_path, Some(&json::array(blocks))).into();
        }
        for path in PAGE_LINKS {
            if let Some(changed) =
                self.with_alias(&catalog, at, &body, &[paths.result, path].concat())
            {
                body = changed.into();
            }
        }
        let Cow::Owned(body) = body else { return Ok(None) };
        Ok(Message::from_frame(result.edit().set(Key::Result, &body).finish()).ok())
    }

    /// A copy of `object` with an alias for the URI at `path`, or `None` if it needs none.
    fn with_alias(
        &self,
        catalog: &Catalog,
        at: usize,
        object: &[u8],
        path: &[&str],
    ) -> Option<Vec<u8>> {
        let uri = json::text(json::path(object, path)?)?;
        let owner = catalog.owner(&uri).or_else(|| {
            let mut link_owners = self.link_owners.lock();
            let owner = link_owners.owner(&uri);
            if owner.is_none() {
                link_owners.remember(&uri, at);
            }
            owner
        });
        let alias = catalog.alias_if_taken(at, &uri, owner)?;
        Some(json::with_path(object, path, Some(&json::quote(&alias))))
    }
}
