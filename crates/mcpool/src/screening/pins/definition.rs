//! A definition in a form that does not depend on key order, spacing or escapes.

use aws_lc_rs::digest::{Context, SHA256};
use mcpool_wire::json;
use serde::{Deserialize, Serialize};

use crate::base::redact::{Redactor, printable};

/// More than a person reads. The digest covers the rest as well.
const SHOWN_BYTES: usize = 256 * 1024;
const DEEPEST_INDENT: usize = 16;
const CUT: &str = "… the rest is too long to show, and may differ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// It is stored, so its input must not change between releases.
    pub(super) digest: String,
    /// Indented JSON for a person, with secrets redacted and invisible characters spelled out.
    pub(super) text: String,
}

impl Definition {
    pub fn new(raw: &[u8], redactor: &Redactor) -> Self {
        let mut writer = Writer { digest: Context::new(&SHA256), text: String::new(), redactor };
        writer.value(raw, 0);
        let Writer { digest, mut text, .. } = writer;
        if text.len() > SHOWN_BYTES {
            text.truncate(text.floor_char_boundary(SHOWN_BYTES));
            text.extend(["\n", CUT]);
        }
        Self { digest: hex::encode(digest.finish()), text }
    }

    pub(super) fn is_cut(&self) -> bool {
        self.text.ends_with(CUT)
    }
}

struct Writer<'a> {
    digest: Context,
    text: String,
    redactor: &'a Redactor,
}

impl Writer<'_> {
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
        if self.text.len() <= SHOWN_BYTES {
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
        if self.text.len() <= SHOWN_BYTES {
            self.text.push_str(token);
        }
    }

    fn new_line(&mut self, depth: usize) {
        if self.text.len() <= SHOWN_BYTES {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n("  ", depth.min(DEEPEST_INDENT)));
        }
    }
}

/// Zero-width characters and variation selectors, in which a message can be spelled.
fn is_invisible(letter: char) -> bool {
    matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}' | '\u{feff}')
        || matches!(letter, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}
