//! Finds what to replace in one text, which may hold JSON at any depth of encoding.
//!
//! A text is searched as it is written. Then each part between quotes is decoded and searched as a
//! text of its own. That needs no valid JSON, so it also covers JSON within a sentence or cut short.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use mcpool_wire::json;

use super::Redaction;
use crate::budget;
use crate::input::escapes::{MAX_ENCODINGS, escapes, is_json, segments, unescape};

/// One replacement in a text.
struct Edit<'r> {
    range: Range<usize>,
    replacement: Cow<'r, str>,
}

/// `text` with every match replaced, or `None` if there is none.
pub(super) fn redact_text(
    text: &str,
    redactions: &[&Arc<Redaction>],
) -> Result<Option<String>, String> {
    let edits = find_edits(text, redactions, 0)?;
    if edits.is_empty() {
        return Ok(None);
    }
    budget::allocate(edits.iter().map(|edit| edit.replacement.len()).sum())?;
    let (mut redacted, mut at) = (String::with_capacity(text.len()), 0);
    for Edit { range, replacement } in edits {
        redacted.extend([&text[at..range.start], &replacement]);
        at = range.end;
    }
    Ok(Some(redacted + &text[at..]))
}

/// The edits of a text that has been decoded `depth` times. They are in order and do not overlap.
fn find_edits<'r>(
    text: &str,
    redactions: &[&'r Arc<Redaction>],
    depth: usize,
) -> Result<Vec<Edit<'r>>, String> {
    if depth > MAX_ENCODINGS {
        return Err(format!("a text in it is escaped more than {MAX_ENCODINGS} times over"));
    }
    let mut edits = Vec::new();
    add_matches(&mut edits, text, 0..text.len(), redactions)?;
    let has_anchor = redactions.iter().flat_map(|it| &it.patterns).any(|it| it.has_anchor);
    let is_json = (has_anchor || !edits.is_empty()) && is_json(text);
    if has_anchor {
        add_anchored_matches(&mut edits, text, is_json, redactions)?;
    }
    merge(&mut edits);
    if is_json {
        keep_json_valid(&mut edits, text)?;
    }
    // These come first, so that of two edits at one place the more deeply encoded is kept.
    let mut all = Vec::new();
    for segment in text.contains('\\').then(|| segments(text)).into_iter().flatten() {
        budget::spend(16 + segment.len())?;
        let written = &text[segment.clone()];
        let Some(decoded) = unescape(written) else { continue };
        let found = budget::temporarily(|| {
            budget::allocate(decoded.len())?;
            find_edits(&decoded, redactions, depth + 1)
        })?;
        let mut to_written = written_offsets(written, segment.start);
        for Edit { range, replacement } in found {
            let replacement = escape(replacement);
            budget::allocate(2 * size_of::<Edit>() + replacement.len())?;
            all.push(Edit { range: to_written(range.start)..to_written(range.end), replacement });
        }
    }
    edits.splice(..0, all);
    merge(&mut edits);
    Ok(edits)
}

/// Adds the matches in one part of `text`. In less than the whole, only a pattern with an anchor
/// can find more.
fn add_matches<'r>(
    edits: &mut Vec<Edit<'r>>,
    text: &str,
    part: Range<usize>,
    redactions: &[&'r Arc<Redaction>],
) -> Result<(), String> {
    for &redaction in redactions {
        for pattern in
            redaction.patterns.iter().filter(|it| it.has_anchor || part.len() == text.len())
        {
            pattern.for_each_match(&text[part.clone()], &mut |found| {
                budget::allocate(size_of::<Edit>())?;
                let range = part.start + found.start..part.start + found.end;
                edits.push(Edit { range, replacement: Cow::Borrowed(&redaction.replacement) });
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// Adds the matches of patterns such as `^\d+$` in each string and number that `text` holds.
fn add_anchored_matches<'r>(
    edits: &mut Vec<Edit<'r>>,
    text: &str,
    is_json: bool,
    redactions: &[&'r Arc<Redaction>],
) -> Result<(), String> {
    for (at, segment) in segments(text).enumerate() {
        if is_json && at.is_multiple_of(2) {
            let mut start = segment.start;
            for token in text.as_bytes()[segment].split(|byte| !is_in_number(*byte)) {
                if token.iter().any(u8::is_ascii_digit) {
                    add_matches(edits, text, start..start + token.len(), redactions)?;
                }
                start += token.len() + 1;
            }
        } else if segment.len() < text.len() {
            add_matches(edits, text, segment, redactions)?;
        }
    }
    Ok(())
}

fn is_in_number(byte: u8) -> bool {
    byte.is_ascii_digit() || b"+-.eE".contains(&byte)
}

/// Sorts the edits, and joins those that overlap.
fn merge(edits: &mut Vec<Edit>) {
    edits.sort_by_key(|edit| edit.range.start);
    edits.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });
}

/// Changes the edits of a JSON text so that none cuts an escape in two, and so that a number
/// becomes a string as a whole.
fn keep_json_valid(edits: &mut [Edit], text: &str) -> Result<(), String> {
    let bytes = text.as_bytes();
    let mut strings = segments(text).skip(1).step_by(2).peekable();
    let mut escapes = escapes(text).map(|(range, _)| range).peekable();
    let mut escape_around = |at: usize| {
        while escapes.next_if(|escape| escape.end <= at).is_some() {}
        escapes.peek().filter(|escape| escape.start < at).cloned()
    };
    let mut number = 0..0;
    for Edit { range, replacement } in edits {
        budget::spend(16)?;
        while strings.next_if(|string| string.end <= range.start).is_some() {}
        let is_in_string = strings.peek().is_some_and(|string| string.start <= range.start);
        range.start = escape_around(range.start).map_or(range.start, |it| it.start);
        range.end = escape_around(range.end).map_or(range.end, |it| it.end);
        if is_in_string {
            *replacement = escape(std::mem::take(replacement));
        } else if bytes[range.clone()].iter().all(|it| is_in_number(*it)) {
            if range.start >= number.end {
                let before = bytes[..range.start].iter().rev().take_while(|it| is_in_number(**it));
                let after = bytes[range.end..].iter().take_while(|it| is_in_number(**it));
                number = range.start - before.count()..range.end + after.count();
            }
            *range = number.clone();
            *replacement = quote(replacement).into();
        }
        if let Cow::Owned(owned) = replacement {
            budget::allocate(owned.len())?;
        }
    }
    Ok(())
}

fn quote(text: &str) -> String {
    String::from_utf8_lossy(&json::quote(text)).into_owned()
}

/// `text` as it is written inside a JSON string.
fn escape(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains(|it| it < ' ' || it == '"' || it == '\\') {
        return text;
    }
    let quoted = quote(&text);
    quoted[1..quoted.len() - 1].to_owned().into()
}

/// A function from rising offsets in the decoded form of `written` to offsets in the text in which
/// `written` begins at `start`.
fn written_offsets(written: &str, start: usize) -> impl FnMut(usize) -> usize {
    let (mut escapes, mut shift) = (escapes(written).peekable(), 0);
    move |offset| {
        while let Some((escape, letter)) = escapes.next_if(|(it, _)| it.start - shift < offset) {
            shift += escape.len() - letter.len_utf8();
        }
        start + offset + shift
    }
}
