//! Makes text fit to show: without credentials, and without terminal controls.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

#[cfg(test)]
mod tests;

const MASK: &str = "[REDACTED]";

/// The shortest value that is masked. Shorter values (`1`, `true`, `debug`) are settings, and
/// masking them would garble every message.
const SHORTEST_SECRET: usize = 6;

/// What credentials look like. In each branch, the one group is the part to mask.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let branches = [
        r"(?-u:\b((?i:gh[pousr]_|github_pat_|sk-)[\w-]+))",
        r"(?-u:\b(?i:bearer)[ \t]+([\w.~+/=-]+))",
        r"(?-u:(?i:authorization:[ \t]*basic)[ \t]+([\w+/=]+))",
        r#"(?i-u:token|key|password|secret)=("[^"\n]*"|'[^'\n]*'|["']?[^ \t\r\n&,;"']+)"#,
        r#"(?i-u:token|api[_-]?key|password|secret)": ?"((?:[^"\\\n]|\\.)+)""#,
        r#"://([^ \t\r\n/?#"]+)@"#,
    ];
    Regex::new(&branches.join("|")).expect("the pattern is a constant")
});

/// Masks known secrets, and whatever looks like a credential.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<String>,
}

impl Redactor {
    /// A redactor of these values, also in their JSON-escaped and URL-encoded forms.
    pub fn new(secrets: Vec<String>) -> Self {
        let mut secrets: Vec<String> = secrets.iter().flat_map(|secret| forms(secret)).collect();
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.sort_unstable();
        secrets.dedup();
        Self { secrets }
    }

    /// `text` with every secret replaced by `[REDACTED]`.
    pub fn redact(&self, text: &str) -> String {
        let likely = CREDENTIAL
            .captures_iter(text)
            .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()));
        self.mask(text, likely)
    }

    /// Masks only the known values. It is for text that a person vets, whose author could otherwise
    /// hide a part by making it look like a credential.
    pub(crate) fn redact_known(&self, text: &str) -> String {
        self.mask(text, std::iter::empty())
    }

    fn mask(&self, text: &str, likely: impl Iterator<Item = Range<usize>>) -> String {
        // Find every secret in the original text first, so that masking one cannot hide part of
        // another.
        let known = self.secrets.iter().flat_map(|secret| {
            text.match_indices(secret.as_str()).map(|(at, found)| at..at + found.len())
        });
        let mut spans: Vec<Range<usize>> = known.chain(likely).collect();
        spans.sort_unstable_by_key(|span| span.start);

        let mut redacted = String::with_capacity(text.len());
        let mut copied = 0;
        for span in spans {
            if span.start > copied || copied == 0 {
                redacted.push_str(&text[copied..span.start]);
                redacted.push_str(MASK);
            }
            copied = copied.max(span.end);
        }
        redacted.push_str(&text[copied..]);
        redacted
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

/// The shapes in which a program may print a secret that it was given.
fn forms(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let encoded: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let mut forms =
        vec![quoted[1..quoted.len() - 1].to_owned(), encoded.replace('+', "%20"), encoded];
    forms.extend(secret.lines().map(|line| line.trim().to_owned()));
    if let Some((scheme, credential)) = secret.split_once(' ')
        && ["bearer", "basic", "token"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
    {
        forms.push(credential.trim().to_owned());
    }
    forms
}

/// `text` as one harmless line: colours are removed, and line breaks, other controls and
/// characters that reorder or hide text are spelled out as escapes. Tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_harmful) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in without_colours(text).chars() {
        if is_harmful(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// `text` without terminal colours. Do this before redaction, because a colour may stand inside a
/// credential.
pub(crate) fn without_colours(text: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-9;:]*m").expect("the pattern is a constant"));
    if text.contains('\x1b') { COLOUR.replace_all(text, "") } else { Cow::Borrowed(text) }
}

fn is_harmful(c: char) -> bool {
    (c.is_control() && c != '\t')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

/// The first `chars` characters of `line`, with a mark if there were more.
pub(crate) fn shorten(line: &str, chars: usize) -> String {
    match line.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}
