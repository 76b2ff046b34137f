//! Fetches one list from a server, page by page.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, code};

use crate::config::Limits;
use crate::net::Cause;
use crate::upstream::connection::{Connection, into_result};
use crate::upstream::listing::{List, ListKind};

/// Fetches all pages of a list. A list that passes `limits`, or whose later pages fail, is cut
/// short with a note.
pub(super) async fn fetch_list(
    connection: &Connection,
    kind: ListKind,
    limits: &Limits,
) -> Result<List, Cause> {
    // A server that declares no list at all more likely forgot to, so ask it for tools anyway.
    let declares_nothing = kind == ListKind::Tools
        && !ListKind::ALL.iter().any(|kind| connection.declares(&[kind.capability()]));
    let is_declared = connection.declares(&[kind.capability()]);
    if !is_declared && !declares_nothing {
        return Ok(List::default());
    }
    let (mut entries, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), None::<Bytes>);
    let (mut ttl, mut is_private, mut bytes) = (None::<Duration>, false, 0);
    let cut_short = loop {
        let reply =
            connection.request(kind.method(), Object::new().maybe("cursor", cursor.as_ref())).await;
        let code = reply.as_ref().ok().and_then(|reply| reply.error_code());
        if code.is_some_and(|code| {
            code == code::METHOD_NOT_FOUND || !is_declared || kind == ListKind::Templates
        }) {
            break None;
        }
        let page = match into_result(reply, kind.method()) {
            Err(Cause::Protocol(refusal)) if cursor.is_some() => break Some(refusal),
            page => page?,
        };
        // Copy the items, so that they do not keep the whole read buffer alive.
        let items =
            Bytes::copy_from_slice(json::get(page.body(), kind.field()).unwrap_or_default());
        entries.extend(json::elements(&items).map(|raw| items.slice_ref(raw)));
        bytes += items.len();
        ttl = ttl
            .into_iter()
            .chain(page.get(Key::TtlMs).and_then(json::number).map(Duration::from_millis))
            .min();
        is_private |= page.text(Key::CacheScope).as_deref() != Some("public");
        // An empty cursor is a cursor in the modern era; legacy servers mean "no more" by it.
        let next = json::get(page.body(), "nextCursor")
            .filter(|next| *next != b"\"\"" || connection.era() == Era::Modern);
        let Some(next) = next.map(Bytes::copy_from_slice) else { break None };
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
    let needs_headers = connection.mirrors_headers();
    let mut list = List { ttl, is_private, ..List::new(kind, entries, needs_headers) };
    list.notes
        .extend(cut_short.map(|why| format!("the list of {} is cut short: {why}", kind.field())));
    Ok(list)
}
