//! Repairs listed items for strict clients.
//!
//! The official SDKs refuse a whole list over one item that departs from the schema. Directly, that
//! costs one server's tools; behind a gateway it would cost every server's. `shapes` has what the
//! SDKs demand of each member, and `output_schema` what the TypeScript SDK can compile. A sound
//! item keeps its bytes. Rules and pins read the item as it was before these repairs.

mod output_schema;
mod shapes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use bytes::Bytes;
use mcpool_wire::{Era, json};

use self::shapes::Shape;

/// What an item is, as far as its shape goes.
#[derive(Clone, Copy)]
pub(super) enum ItemShape {
    Tool,
    Prompt,
    /// A resource or a template. Its URI stands in for a missing name.
    Resource,
}

/// An item as the clients of each era get it, where that differs from what the server listed.
#[derive(Debug, PartialEq)]
pub(super) struct RepairedItem {
    by_era: [Bytes; 2],
    /// The names of the members that were changed.
    pub members: String,
}

impl RepairedItem {
    /// `None` if the item is sound. `key` is its name or URI.
    pub fn of(shape: ItemShape, key: &str, raw: &Bytes) -> Option<Box<Self>> {
        // Whatever a legacy client takes, a modern one takes too.
        let legacy = repair(shape, key, raw, Era::Legacy)?;
        let modern = repair(shape, key, raw, Era::Modern).map_or(raw.clone(), Bytes::from);
        let is_changed = |name: &&str| json::get(raw, name) != json::get(&legacy, name);
        let changed: Vec<_> = shapes::of(shape).iter().map(|it| it.0).filter(is_changed).collect();
        let members = if changed.is_empty() { "text".to_owned() } else { changed.join(", ") };
        Some(Box::new(Self { members, by_era: [legacy.into(), modern] }))
    }

    pub fn for_era(&self, era: Era) -> &Bytes {
        &self.by_era[era as usize]
    }
}

/// The item for clients of this era, or `None` if it needs no repair.
fn repair(shape: ItemShape, key: &str, raw: &[u8], era: Era) -> Option<Vec<u8>> {
    let whole = without_lone_surrogates(raw);
    let mut item = Shape::Object(shapes::of(shape), &[]).conform(&whole, era)?;
    if matches!(shape, ItemShape::Resource) && json::get(&item, "name").is_none() {
        item = json::with(&item, "name", Some(&json::quote(key))).into();
    }
    (*item != *raw).then(|| item.into_owned())
}

/// Replaces each half of a surrogate pair that stands alone, as when JavaScript cuts a description
/// within an emoji. The Python SDK refuses the whole message.
fn without_lone_surrogates(raw: &[u8]) -> Cow<'_, [u8]> {
    let unit = |at: usize| {
        let digits = raw.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut repaired, mut at) = (Cow::Borrowed(raw), 0);
    while let Some(found) = raw.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                repaired.to_mut()[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired
}

/// Maps the members of an object, and drops those for which `change` gives `None`. An object whose
/// members all stay as they are keeps its bytes.
fn map_members<'a>(
    raw: &'a [u8],
    mut change: impl FnMut(&str, &'a [u8]) -> Option<Cow<'a, [u8]>>,
) -> Cow<'a, [u8]> {
    let members = json::members(raw);
    let mapped: Vec<_> = members
        .map(|(key, old)| (key, change(&json::text(key).unwrap_or_default(), old)))
        .collect();
    if mapped.iter().all(|(_, value)| matches!(value, Some(Cow::Borrowed(_)))) {
        return Cow::Borrowed(raw);
    }
    let kept = mapped.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    kept.fold(json::Object::new(), |object, (key, value)| object.member(key, value)).finish().into()
}

/// As [`map_members`], for the elements of an array.
fn map_elements<'a>(
    raw: &'a [u8],
    change: impl FnMut(&'a [u8]) -> Option<Cow<'a, [u8]>>,
) -> Cow<'a, [u8]> {
    let mapped: Vec<_> = json::elements(raw).map(change).collect();
    match mapped.iter().all(|value| matches!(value, Some(Cow::Borrowed(_)))) {
        true => Cow::Borrowed(raw),
        false => json::array(mapped.into_iter().flatten()).into(),
    }
}

fn is_text(raw: &[u8]) -> bool {
    raw.first() == Some(&b'"')
}

fn is_flag(raw: &[u8]) -> bool {
    matches!(raw, b"true" | b"false")
}

fn is_list(raw: &[u8]) -> bool {
    raw.first() == Some(&b'[')
}

fn number(raw: &[u8]) -> Option<f64> {
    json::number(raw).filter(|number: &f64| !is_text(raw) && number.is_finite())
}
