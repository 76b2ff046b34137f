//! Servers' text, made fit for a model.

use std::borrow::Cow;

const FLAG: char = '\u{1f3f4}';
const CANCEL_TAG: char = '\u{e007f}';
/// The most tag characters in the flag of a region. A longer run is hidden text.
const REGION_TAGS: usize = 7;

fn is_tag(c: char) -> bool {
    ('\u{e0000}'..=CANCEL_TAG).contains(&c)
}

/// Removes tag characters, which a model reads and a person does not see. Flags of regions, which
/// are spelled with them, stay.
pub(crate) fn visible(text: &str) -> Cow<'_, str> {
    if memchr::memmem::find(text.as_bytes(), b"\xf3\xa0").is_none() {
        return Cow::Borrowed(text);
    }
    let is_region = |c: &char| matches!(c, '\u{e0030}'..='\u{e0039}' | '\u{e0061}'..='\u{e007a}');
    let mut kept = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if !is_tag(c) {
            kept.push(c);
        }
        if c == FLAG {
            let length = chars.clone().take(REGION_TAGS).take_while(is_region).count();
            if length > 0 && chars.clone().nth(length) == Some(CANCEL_TAG) {
                kept.extend(chars.by_ref().take(length + 1));
            }
        }
    }
    Cow::Owned(kept)
}

/// At most `limit` characters of `text`: two fifths from its start, and the rest from its end.
pub(crate) fn head_and_tail(text: String, limit: usize) -> String {
    let total = if text.len() > limit { text.chars().count() } else { 0 };
    if total <= limit {
        return text;
    }
    let (head, omitted) = (limit / 5 * 2, total - limit);
    let offset = |chars| text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset);
    let (head, tail) = (&text[..offset(head)], &text[offset(head + omitted)..]);
    format!("{head}\n[… {omitted} of {total} characters omitted …]\n{tail}")
}
