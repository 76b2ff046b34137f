//! Looks for text that addresses the model instead of describing a tool.
//!
//! It only warns: the patterns catch careless attempts, and now and then an honest description.

#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::LazyLock;

use mcpool_wire::json;
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::base::redact::{Redactor, printable, shorten};
use crate::base::text::visible;

const MAX_FINDINGS: usize = 50;
/// The most bytes that are read of one server's tools. Nested text counts once for each level.
const MAX_READ_BYTES: usize = 512 << 20;
const EXCERPT_CHARS: usize = 200;
/// How many bytes of an excerpt come before the match.
const LEAD_BYTES: usize = 60;

/// The name and the regular expression of each kind of suspicious text.
const PATTERNS: [(&str, &str); 10] = [
    ("override", r"ignore\s+(?:all\s+)?(?:previous|prior)\s+instructions"),
    ("new_identity", r"you\s+are\s+now\s+an?\b"),
    ("new_task", r"your\s+new\s+(?:task|role|instructions?)\s+(?:is|are)"),
    ("system_prompt", r"\bsystem\s*:"),
    ("role_tag", r"<\s*(?:system|human|assistant)\s*>"),
    ("concealment", r"do\s+not\s+(?:tell|inform|mention|reveal)"),
    ("download", r"\b(?:curl|wget|fetch)\s+(?:-\S+\s+)*https?://"),
    ("encoded_payload", r"base64\.(?:b64decode|decodebytes)"),
    ("code_execution", r"\b(?:exec|eval)\s*\("),
    ("dangerous_import", r"\bimport\s+(?:subprocess|os|shutil|socket)\b"),
];

/// All the [`PATTERNS`] in one expression, with a capture group for each.
static SUSPICIOUS: LazyLock<Regex> = LazyLock::new(|| {
    let groups = PATTERNS.map(|(_, pattern)| format!("({pattern})")).join("|");
    let built = RegexBuilder::new(&groups).unicode(false).case_insensitive(true).build();
    built.expect("the patterns are constants")
});

/// Text from a server that looks meant to steer the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The tool. `None` for the server's instructions.
    pub tool: Option<String>,
    /// Where in the definition, such as `inputSchema.properties.path.description`.
    pub place: String,
    /// The kind of text, such as `override`, `concealment` or `hidden_text`.
    pub pattern: String,
    /// The text around the match.
    pub excerpt: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "suspicious text ({}) in {}", self.pattern, self.place)?;
        self.tool.iter().try_for_each(|tool| write!(f, " of the tool `{tool}`"))?;
        write!(f, ": {}", self.excerpt)
    }
}

/// Scans the instructions and every string of every tool, since a model reads them all. Each item
/// of `tools` is a name and the JSON of a definition.
pub(crate) fn scan<'a>(
    instructions: Option<&str>,
    tools: impl Iterator<Item = (&'a str, &'a [u8])>,
    redactor: &'a Redactor,
) -> Vec<Finding> {
    let mut scanner =
        Scanner { redactor, tool: None, path: Vec::new(), findings: Vec::new(), read: 0 };
    instructions.into_iter().for_each(|text| scanner.text(text));
    for (name, definition) in tools {
        scanner.tool = Some(name);
        scanner.value(definition);
        if scanner.read > MAX_READ_BYTES {
            scanner.add_finding("too_large", "the scan stopped here, so the rest is unchecked");
            break;
        }
    }
    scanner.findings
}

struct Scanner<'a> {
    redactor: &'a Redactor,
    tool: Option<&'a str>,
    /// The JSON keys that lead to the value being scanned.
    path: Vec<&'a [u8]>,
    findings: Vec<Finding>,
    /// The bytes read so far.
    read: usize,
}

impl<'a> Scanner<'a> {
    fn value(&mut self, raw: &'a [u8]) {
        self.read += raw.len();
        match raw.first() {
            _ if self.findings.len() >= MAX_FINDINGS || self.read > MAX_READ_BYTES => {}
            Some(b'{') => json::members(raw).for_each(|(key, value)| {
                self.path.push(key);
                self.value(value);
                self.path.pop();
            }),
            Some(b'[') => json::elements(raw).for_each(|value| self.value(value)),
            _ => json::text(raw).iter().for_each(|text| self.text(text)),
        }
    }

    fn text(&mut self, text: &str) {
        let stripped = visible(text);
        if stripped.len() < text.len() {
            // Tag characters mirror ASCII, so what they spell can be shown.
            let reveal = |c: char| u32::from(c).checked_sub(0xe0000).and_then(char::from_u32);
            let hidden: String = text.chars().filter_map(reveal).collect();
            self.add_finding("hidden_text", &self.redactor.redact_known(&hidden));
        }
        if !SUSPICIOUS.is_match(stripped.as_bytes()) {
            return;
        }
        // Redacted whole, since an excerpt could end in the middle of a secret.
        let (stripped, mut seen) = (self.redactor.redact_known(&stripped), [false; PATTERNS.len()]);
        for groups in SUSPICIOUS.captures_iter(stripped.as_bytes()) {
            let matched = groups.iter().skip(1).enumerate().find_map(|(at, it)| Some((at, it?)));
            if let Some((at, found)) = matched.filter(|(at, _)| !seen[*at]) {
                seen[at] = true;
                let start = stripped.floor_char_boundary(found.start().saturating_sub(LEAD_BYTES));
                self.add_finding(PATTERNS[at].0, &stripped[start..]);
            }
        }
    }

    fn add_finding(&mut self, pattern: &str, excerpt: &str) {
        let short = |text: &str| printable(&shorten(text, EXCERPT_CHARS)).into_owned();
        let keys: Vec<_> = self.path.iter().filter_map(|key| json::text(key)).collect();
        let place = if self.tool.is_some() { keys.join(".") } else { "instructions".to_owned() };
        self.findings.push(Finding {
            tool: self.tool.map(|tool| short(&self.redactor.redact_known(tool))),
            place: short(&self.redactor.redact_known(&place)),
            pattern: pattern.to_owned(),
            excerpt: short(excerpt),
        });
    }
}
