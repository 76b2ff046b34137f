//! A canonical form of a definition, which does not depend on key order, spacing or escapes.

use aws_lc_rs::digest::{Context, SHA256};
use mcpool_wire::json;
use serde::{Deserialize, Serialize};

use crate::base::redact::{Redactor, printable};

/// The most text kept for display, which is more than a person reads. The digest covers the whole
/// definition.
const MAX_TEXT_BYTES: usize = 256 * 1024;
const MAX_INDENT: usize = 16;
const TRUNCATION_NOTICE: &str = "… the rest is too long to show, and may differ";

/// A tool's definition or a server's instructions, in canonical form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// The SHA-256 of the canonical form. It is stored, so its input must not change between
    /// releases.
    pub(super) digest: String,
    /// Indented JSON for a person, with secrets redacted and invisible characters spelled out.
    pub(super) text: String,
}

impl Definition {
    /// `raw` is the definition's JSON.
    pub fn new(raw: &[u8], redactor: &Redactor) -> Self {
        let mut writer =
            CanonicalWriter { digest: Context::new(&SHA256), text: String::new(), redactor };
        writer.value(raw, 0);
        let CanonicalWriter { digest, mut text, .. } = writer;
        if text.len() > MAX_TEXT_BYTES {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
            text.extend(["\n", TRUNCATION_NOTICE]);
        }
        Self { digest: hex::encode(digest.finish()), text }
    }

    pub(super) fn is_truncated(&self) -> bool {
        self.text.ends_with(TRUNCATION_NOTICE)
    }
}

/// Walks a JSON value, and feeds both the digest and the text.
struct CanonicalWriter<'a> {
    digest: Context,
    text: String,
    redactor: &'a Redactor,
}

impl CanonicalWriter<'_> {
    fn value(&mut self, raw: &[u8], depth: usize) {
        let (brackets, mut entries): (_, Vec<_>) = match raw.first() {
            Some(b'{') => {
                (["{", "}"], json::members(raw).map(|(key, it)| (json::text(key), it)).collect())
            }
            Some(b'[') => (["[", "]"], json::elements(raw).map(|value| (None, value)).collect()),
            Some(b'"') => return self.string(&json::text(raw).unwrap_or_default()),
            _ => return self.token(&String::from_utf8_lossy(raw)),
        };
        // A repeated key is kept, and in its order: parsers differ on which one counts.
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        self.token(brackets[0]);
        for (at, (key, value)) in entries.iter().enumerate() {
            self.token(if at == 0 { "" } else { "," });
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key);
                self.token(": ");
            }
            self.value(value, depth + 1);
        }
        if !entries.is_empty() {
            self.new_line(depth);
        }
        self.token(brackets[1]);
    }

    fn string(&mut self, text: &str) {
        self.digest.update(format!("\"{}:", text.len()).as_bytes());
        self.digest.update(text.as_bytes());
        if self.text.len() <= MAX_TEXT_BYTES {
            let quoted = json::quote(&self.redactor.redact_known(text));
            for letter in printable(&String::from_utf8_lossy(&quoted)).chars() {
                match is_invisible(letter) {
                    true => self.text.extend(letter.escape_unicode()),
                    false => self.text.push(letter),
                }
            }
        }
    }

    fn token(&mut self, token: &str) {
        self.digest.update(token.as_bytes());
        if self.text.len() <= MAX_TEXT_BYTES {
            self.text.push_str(token);
        }
    }

    fn new_line(&mut self, depth: usize) {
        if self.text.len() <= MAX_TEXT_BYTES {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n("  ", depth.min(MAX_INDENT)));
        }
    }
}

/// Whether this is a zero-width character or a variation selector, which can hide a message.
fn is_invisible(letter: char) -> bool {
    matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}' | '\u{feff}')
        || matches!(letter, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}
