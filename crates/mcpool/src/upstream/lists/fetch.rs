//! Fetches one list from a server, page by page.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, code};

use crate::base::workers::Job;
use crate::config::Limits;
use crate::net::Cause;
use crate::upstream::connection::{Connection, into_result};
use crate::upstream::listing::{List, ListKind, Listing};

/// The most JSON whose entries are parsed in place. An entry may take only two bytes.
const INLINE_BYTES: usize = 32 * 1024;

/// Fetches all pages of a list. A list that passes `limits`, or whose later pages fail, is cut
/// short with a note. `known` is the server's listing so far.
pub(super) async fn fetch_list(
    connection: &Connection,
    kind: ListKind,
    limits: &Limits,
    known: Option<Arc<Listing>>,
) -> Result<List, Cause> {
    // A server that declares no list at all more likely forgot to, so ask it for tools anyway.
    let declares_nothing = kind == ListKind::Tools
        && !ListKind::ALL.iter().any(|kind| connection.declares(&[kind.capability()]));
    let is_declared = connection.declares(&[kind.capability()]);
    if !is_declared && !declares_nothing {
        return Ok(List::default());
    }
    let (mut pages, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), None::<Bytes>);
    let (mut ttl, mut is_private, mut bytes) = (None::<Duration>, false, 0);
    let cut_short = loop {
        let reply =
            connection.request(kind.method(), Object::new().maybe("cursor", cursor.as_ref())).await;
        let code = reply.as_ref().ok().and_then(|reply| reply.error_code());
        if code.is_some_and(|code| {
            code == code::METHOD_NOT_FOUND || !is_declared || kind == ListKind::Templates
        }) {
            let is_promised = is_declared && kind == ListKind::Tools;
            break is_promised
                .then(|| "the server declares tools, but has no tools/list".to_owned());
        }
        let page = match into_result(reply, kind.method()) {
            Err(Cause::Protocol(refusal)) if cursor.is_some() => break Some(refusal),
            page => page?,
        };
        let message = page.clone();
        // Copy the members, so that they do not keep the whole read buffer alive.
        let copy = move || {
            [kind.field(), "nextCursor"]
                .map(|key| json::get(message.body(), key).map(Bytes::copy_from_slice))
        };
        let [items, next] = Job::Listing.run_if(Job::is_large(page.bytes().len()), copy).await;
        bytes += items.iter().chain(&next).map(Bytes::len).sum::<usize>();
        pages.extend(items);
        ttl = ttl
            .into_iter()
            .chain(page.get(Key::TtlMs).and_then(json::number).map(Duration::from_millis))
            .min();
        is_private |= page.text(Key::CacheScope).as_deref() != Some("public");
        // An empty cursor is a cursor in the modern era; legacy servers mean "no more" by it.
        let next = next.filter(|next| **next != *b"\"\"" || connection.era() == Era::Modern);
        let Some(next) = next else { break None };
        if !cursors.insert(next.clone()) {
            break Some("the server repeats a cursor".to_owned());
        } else if cursors.len() >= limits.list_pages {
            break Some(format!(
                "it has more than {} pages; raise limits.list_pages",
                limits.list_pages
            ));
        } else if bytes > limits.message_bytes {
            break Some("it is larger than limits.message_bytes".to_owned());
        }
        cursor = Some(next);
    };
    let (needs_headers, limits) = (connection.mirrors_headers(), limits.clone());
    let parse = move || {
        let entries =
            pages.iter().flat_map(|page| json::elements(page).map(|raw| page.slice_ref(raw)));
        let list = List::new(kind, entries, needs_headers, &limits);
        known.inspect(|known| list.inherit_repairs(known.list(kind)));
        list
    };
    let mut list =
        List { ttl, is_private, ..Job::Listing.run_if(bytes > INLINE_BYTES, parse).await };
    cut_short.inspect(|why| list.cut_short(kind, why));
    Ok(list)
}
