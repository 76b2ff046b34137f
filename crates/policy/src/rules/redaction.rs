//! Replaces the text that a rule's `redact` patterns match.

use std::borrow::Cow;

use regex::{NoExpand, Regex};

use crate::input::texts::replace_texts;

/// A rule's `redact` and `replacement`.
pub(crate) struct Redaction {
    pub(super) patterns: Vec<Regex>,
    pub(super) replacement: String,
}

/// The JSON `raw` with every match replaced, or `None` if the redactions match nothing.
pub(crate) fn redact(raw: &[u8], redactions: &[&Redaction]) -> Option<Vec<u8>> {
    replace_texts(raw, false, &mut |original, _| {
        let mut changed: Option<String> = None;
        for Redaction { patterns, replacement } in redactions {
            for pattern in patterns {
                let text = changed.as_deref().unwrap_or(original);
                if let Cow::Owned(text) = pattern.replace_all(text, NoExpand(replacement)) {
                    changed = Some(text);
                }
            }
        }
        changed
    })
}
