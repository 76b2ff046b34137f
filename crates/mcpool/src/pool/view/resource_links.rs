//! Keeping the resource links in results readable when several servers have resources.

use std::collections::HashMap;
use std::sync::Arc;

use mcpool_wire::{Key, Message, Method, json};

use super::View;
use crate::catalog::Catalog;

/// How many URIs each half of [`LinkOwners`] holds.
const REMEMBERED: usize = 4096;
/// The longest URI that is remembered. A longer one carries its content, as `data:` does.
const LONGEST_URI: usize = 2048;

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

impl View {
    /// A copy of a server's result in which each URI that would lead to another server is replaced
    /// by an alias. `None` if there is no such URI.
    pub fn alias_links(&self, at: usize, method: Method, result: &Message) -> Option<Message> {
        let (field, base): (_, &[&str]) = match method {
            Method::CallTool | Method::TaskResult => ("content", &[]),
            Method::ReadResource => ("contents", &[]),
            Method::GetPrompt => ("messages", &["content"]),
            _ => return None,
        };
        let has_resources =
            |catalog: &Arc<Catalog>| catalog.resource_sources().binary_search(&at).is_ok();
        // A server that has not listed yet may turn out to have the same URIs.
        if self.servers.len() == 1 || self.current_catalog().is_some_and(|it| !has_resources(&it)) {
            return None;
        }
        memchr::memmem::find(result.bytes(), b"\"uri\"")?;
        let catalog = Some(self.catalog()).filter(has_resources)?;
        let blocks: Vec<_> = json::elements(json::get(result.body(), field)?).collect();
        let changed: Vec<_> =
            blocks.iter().map(|block| self.alias_block(&catalog, at, block, base)).collect();
        changed.iter().flatten().next()?;
        let blocks = json::array(
            blocks.iter().zip(&changed).map(|(old, new)| new.as_deref().unwrap_or(old)),
        );
        let body = json::with(result.body(), field, Some(&blocks));
        Message::from_frame(result.edit().set(Key::Result, &body).finish()).ok()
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
            let mut link_owners = self.link_owners.lock();
            let owner = catalog.owner(&uri).or_else(|| link_owners.owner(&uri));
            if owner.is_none() {
                link_owners.remember(&uri, at);
            }
            let alias = catalog.alias_if_taken(at, &uri, owner)?;
            Some(json::with_path(block, &path, Some(&json::quote(&alias))))
        })
    }
}
