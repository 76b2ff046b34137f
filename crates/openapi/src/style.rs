//! OpenAPI's styles of writing a value in a path, a query, a header or a form.
//!
//! Values are read as JSON text, so a number keeps its digits. Whatever comes from a value is
//! escaped before it is joined, so it cannot pass for a separator.

use mcpool_wire::json;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// Everything but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The `style` of a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
    /// The value's JSON text, for a parameter with `content`.
    Json,
}

/// How one value is written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Style {
    kind: Kind,
    explode: bool,
}

impl Style {
    /// The style of a parameter or of a form's `encoding` entry.
    pub fn of(declared: &Value, default: Kind) -> Self {
        let is_json = |media: &str| media.contains("json");
        let has_json_content = declared["contentType"].as_str().is_some_and(is_json)
            || declared["content"].as_object().is_some_and(|all| all.keys().any(|it| is_json(it)));
        let kind = match declared["style"].as_str() {
            Some("label") => Kind::Label,
            Some("matrix") => Kind::Matrix,
            Some("spaceDelimited") => Kind::SpaceDelimited,
            Some("pipeDelimited") => Kind::PipeDelimited,
            Some("deepObject") => Kind::DeepObject,
            None if has_json_content => Kind::Json,
            _ => default,
        };
        Self { kind, explode: declared["explode"].as_bool().unwrap_or(kind == Kind::Form) }
    }

    /// A value as part of a path.
    pub fn in_path(self, name: &str, value: &[u8]) -> String {
        let name = escape(name);
        match (self.kind, self.explode, value.first()) {
            (Kind::Label, true, _) => format!(".{}", self.join(value, ".", escape)),
            (Kind::Label, false, _) => format!(".{}", self.join(value, ",", escape)),
            (Kind::Matrix, true, Some(b'{')) => format!(";{}", self.join(value, ";", escape)),
            (Kind::Matrix, true, _) => {
                format!(";{name}={}", self.join(value, &format!(";{name}="), escape))
            }
            (Kind::Matrix, false, _) => format!(";{name}={}", self.join(value, ",", escape)),
            _ => self.join(value, ",", escape),
        }
    }

    pub fn in_header(self, value: &[u8]) -> String {
        self.join(value, ",", str::to_owned)
    }

    /// A value as the escaped names and values of a query, a cookie or a form.
    pub fn pairs(self, name: &str, value: &[u8], pairs: &mut Vec<(String, String)>) {
        let name = escape(name);
        match (self.kind, self.explode, value.first()) {
            (Kind::Json, ..) => pairs.push((name, self.join(value, ",", escape))),
            (Kind::DeepObject, ..) => nest(name, value, pairs),
            (_, true, Some(b'[')) => {
                pairs.extend(json::elements(value).map(|it| (name.clone(), escape(&plain(it)))));
            }
            (_, true, Some(b'{')) => {
                json::members(value).for_each(|(key, it)| nest(escape(&plain(key)), it, pairs));
            }
            (Kind::SpaceDelimited, ..) => pairs.push((name, self.join(value, "%20", escape))),
            (Kind::PipeDelimited, ..) => pairs.push((name, self.join(value, "%7C", escape))),
            _ => pairs.push((name, self.join(value, ",", escape))),
        }
    }

    fn join(self, value: &[u8], separator: &str, escape: fn(&str) -> String) -> String {
        let text = |value| escape(&plain(value));
        let link = if self.explode { "=" } else { separator };
        let parts: Vec<_> = match value.first() {
            _ if self.kind == Kind::Json => vec![escape(&String::from_utf8_lossy(value))],
            Some(b'[') => json::elements(value).map(text).collect(),
            Some(b'{') => {
                json::members(value).map(|(key, it)| text(key) + link + &text(it)).collect()
            }
            _ => vec![text(value)],
        };
        parts.join(separator)
    }
}

/// Writes `a[b][0]=c`. OpenAPI defines only one level; the rest is as Stripe, Rails and PHP read it.
fn nest(name: String, value: &[u8], pairs: &mut Vec<(String, String)>) {
    let mut inner = |key: String, value| {
        // Each level repeats the names above it, so a small value could otherwise grow huge.
        if !is_too_long(pairs) {
            nest(format!("{name}%5B{key}%5D"), value, pairs);
        }
    };
    match value.first() {
        Some(b'{') => json::members(value).for_each(|(key, it)| inner(escape(&plain(key)), it)),
        Some(b'[') => {
            json::elements(value).zip(0..).for_each(|(it, at)| inner(format!("{at}"), it))
        }
        _ => pairs.push((name, escape(&plain(value)))),
    }
}

/// Whether a query or a form has more fields, or a longer name, than any server takes.
pub(crate) fn is_too_long(pairs: &[(String, String)]) -> bool {
    pairs.len() > 20_000 || pairs.last().is_some_and(|(name, _)| name.len() > 1024)
}

/// A string's text, nothing for null, and the JSON of any other value.
pub(crate) fn plain(value: &[u8]) -> String {
    match json::text(value) {
        Some(text) => text.into_owned(),
        None if value == b"null" => String::new(),
        None => String::from_utf8_lossy(value).into_owned(),
    }
}

pub(crate) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(crate) fn join_pairs(pairs: &[(String, String)], separator: &str) -> String {
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(separator)
}
