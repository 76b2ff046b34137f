//! Keeping the resource links in results readable when several servers have resources.

use std::collections::HashMap;
use std::sync::Arc;

use mcpool_wire::{Key, Message, Method, json};

use super::view::View;
use crate::catalog::Catalog;

const REMEMBERED: usize = 4096;
/// A longer URI carries its content, as `data:` does.
const LONGEST_URI: usize = 2048;

/// Which seat gave out each URI that no list or template explains. The older half is forgotten
/// when the newer one is full.
#[derive(Default)]
pub(super) struct Links {
    newer: HashMap<String, usize>,
    older: HashMap<String, usize>,
}

impl Links {
    pub fn giver(&self, uri: &str) -> Option<usize> {
        self.newer.get(uri).or_else(|| self.older.get(uri)).copied()
    }

    fn remember(&mut self, uri: &str, seat: usize) {
        if self.newer.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        if uri.len() <= LONGEST_URI {
            self.newer.insert(uri.to_owned(), seat);
        }
    }
}

impl View {
    /// A copy of a seat's result in which each URI that would lead to another server is an alias.
    /// `None` if there is no such URI.
    pub(super) fn relink(&self, seat: usize, method: Method, result: &Message) -> Option<Message> {
        let (field, base): (_, &[&str]) = match method {
            Method::CallTool | Method::TaskResult => ("content", &[]),
            Method::ReadResource => ("contents", &[]),
            Method::GetPrompt => ("messages", &["content"]),
            _ => return None,
        };
        let has_resources =
            |catalog: &Arc<Catalog>| catalog.resource_sources().binary_search(&seat).is_ok();
        // A server that has not listed yet may turn out to be a rival.
        if self.seats.len() == 1 || self.current_catalog().is_some_and(|it| !has_resources(&it)) {
            return None;
        }
        memchr::memmem::find(result.bytes(), b"\"uri\"")?;
        let catalog = Some(self.catalog()).filter(has_resources)?;
        let blocks: Vec<_> = json::elements(json::get(result.body(), field)?).collect();
        let changed: Vec<_> =
            blocks.iter().map(|block| self.relink_block(&catalog, seat, block, base)).collect();
        changed.iter().flatten().next()?;
        let blocks = json::array(
            blocks.iter().zip(&changed).map(|(old, new)| new.as_deref().unwrap_or(old)),
        );
        let body = json::with(result.body(), field, Some(&blocks));
        Message::from_frame(result.edit().set(Key::Result, &body).finish()).ok()
    }

    fn relink_block(
        &self,
        catalog: &Catalog,
        seat: usize,
        block: &[u8],
        base: &[&str],
    ) -> Option<Vec<u8>> {
        [&["uri"][..], &["resource", "uri"]].into_iter().find_map(|place| {
            let path = [base, place].concat();
            let uri = json::text(json::path(block, &path)?)?;
            let mut links = self.links.lock();
            let holder = catalog.holder(&uri).or_else(|| links.giver(&uri));
            if holder.is_none() {
                links.remember(&uri, seat);
            }
            let alias = catalog.alias_if_taken(seat, &uri, holder)?;
            Some(json::with_path(block, &path, Some(&json::quote(&alias))))
        })
    }
}
