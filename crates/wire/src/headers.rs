//! The HTTP headers that mirror a modern request's body.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::json;

/// The header that names the protocol revision.
pub const VERSION: &str = "mcp-protocol-version";
/// The header that mirrors `method`.
pub const METHOD: &str = "mcp-method";
/// The header that mirrors the name, URI or task id.
pub const NAME: &str = "mcp-name";
/// The header that names a legacy session.
pub const SESSION: &str = "mcp-session-id";
/// The header that names the last event that a legacy stream delivered.
pub const LAST_EVENT: &str = "last-event-id";

const ANNOTATION: &str = "x-mcp-header";

/// The base64 inside a value of the form `=?base64?…?=`.
fn base64_payload(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// A header value that carries `text` safely.
pub fn encode(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim_ascii().len() == text.len()
        && base64_payload(text).is_none();
    match is_plain {
        true => Cow::Borrowed(text),
        false => Cow::Owned(format!("=?base64?{}?=", STANDARD.encode(text))),
    }
}

/// The text that a header value carries, unless it is malformed.
pub fn decode(value: &[u8]) -> Option<Cow<'_, str>> {
    let value = str::from_utf8(value).ok().filter(|value| value.is_ascii())?.trim_ascii();
    match base64_payload(value) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(Cow::Borrowed(value)),
    }
}

/// A tool argument that `x-mcp-header` mirrors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    header: String,
    path: Vec<String>,
}

/// Why a schema's `x-mcp-header` annotations cannot be honoured.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParamError {
    /// An annotation is not an HTTP token.
    #[error("an x-mcp-header value is not a header name")]
    Name,
    /// Two annotations are the same, ignoring case.
    #[error("two arguments have the same x-mcp-header")]
    Repeated,
    /// An annotation is on an object, array, `number` or `null`.
    #[error("x-mcp-header is on an argument that is not a string, integer or boolean")]
    Type,
    /// An annotation is on a schema that is not reached through `properties` alone.
    #[error("x-mcp-header is not on a plain property")]
    NotOnProperty,
}

impl Param {
    /// The mirrored arguments of an input schema.
    pub fn all_in(schema: &[u8]) -> Result<Vec<Self>, ParamError> {
        let mut found = Vec::new();
        collect(schema, Some(&[]), &mut found)?;
        Ok(found)
    }

    /// The header's name, in lower case.
    pub fn header(&self) -> &str {
        &self.header
    }

    /// The text to mirror, if the arguments have one.
    pub fn value<'a>(&self, arguments: &'a [u8]) -> Option<Cow<'a, str>> {
        let raw = self.find(arguments)?;
        match raw.first()? {
            b'"' => json::text(raw),
            b'{' | b'[' => None,
            _ => str::from_utf8(raw).ok().map(Cow::Borrowed),
        }
    }

    /// Whether a received header, or its absence, agrees with the arguments.
    pub fn agrees(&self, arguments: &[u8], header: Option<&[u8]>) -> bool {
        let (Some(expected), Some(header)) = (self.value(arguments), header) else {
            return self.value(arguments).is_none() && header.is_none();
        };
        let Some(received) = decode(header) else { return false };
        let is_number = self.find(arguments).is_some_and(|raw| raw[0] != b'"');
        received == expected
            || (is_number
                && matches!((received.parse::<f64>(), expected.parse::<f64>()), (Ok(a), Ok(b)) if a == b))
    }

    fn find<'a>(&self, arguments: &'a [u8]) -> Option<&'a [u8]> {
        self.path.iter().try_fold(arguments, |value, key| json::get(value, key))
    }
}

/// Adds the mirrored arguments in `schema` to `found`. `path` leads from the arguments to `schema`,
/// and is `None` once the walk has left the chain of `properties`.
fn collect(
    schema: &[u8],
    path: Option<&[String]>,
    found: &mut Vec<Param>,
) -> Result<(), ParamError> {
    if memchr::memmem::find(schema, ANNOTATION.as_bytes()).is_none() {
        return Ok(());
    }
    for element in json::elements(schema) {
        collect(element, None, found)?;
    }
    for (key, value) in json::members(schema) {
        match &*json::text(key).unwrap_or_default() {
            ANNOTATION => {
                let path = path.filter(|path| !path.is_empty()).ok_or(ParamError::NotOnProperty)?;
                let header = header_for(schema, value)?;
                if found.iter().any(|param| param.header == header) {
                    return Err(ParamError::Repeated);
                }
                found.push(Param { header, path: path.to_vec() });
            }
            keyword @ ("properties" | "$defs" | "definitions" | "patternProperties") => {
                for (name, property) in json::members(value) {
                    let name = json::text(name).unwrap_or_default().into_owned();
                    let path = path
                        .filter(|_| keyword == "properties")
                        .map(|path| [path, &[name]].concat());
                    collect(property, path.as_deref(), found)?;
                }
            }
            // These hold data, not schemas.
            "default" | "examples" | "const" | "enum" => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

/// Validates a property's annotation, and gives the name of its header.
fn header_for(property: &[u8], annotation: &[u8]) -> Result<String, ParamError> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let name = json::text(annotation).filter(|name| !name.is_empty() && name.bytes().all(is_token));
    let name = name.ok_or(ParamError::Name)?;
    let types = json::get(property, "type").unwrap_or_default();
    let is_forbidden =
        |raw: &[u8]| ["number", "object", "array"].iter().any(|name| json::is_text(raw, name));
    // `null` may stand beside a permitted type, but not alone.
    if is_forbidden(types)
        || json::elements(types).any(is_forbidden)
        || json::is_text(types, "null")
    {
        return Err(ParamError::Type);
    }
    Ok(format!("mcp-param-{}", name.to_ascii_lowercase()))
}
