//! The body of a request: JSON, a form, multipart, or the bytes of one file.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::HeaderValue;
use mcpool_wire::json;
use serde_json::{Value, json};

use crate::document::{elements, members};
use crate::error::ArgumentError;
use crate::style::{Kind, Style, is_too_long, join_pairs, plain};

const BYTES: &str = "application/octet-stream";

/// The kinds of body, with the one that suits a model best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    Json,
    Form,
    Multipart,
    Raw,
}

impl Format {
    /// The format to send to an operation that takes `media_type`.
    pub fn of(media_type: &str, media: &Value) -> Self {
        match essence(media_type).as_str() {
            "application/x-www-form-urlencoded" => Self::Form,
            "multipart/form-data" => Self::Multipart,
            "*/*" if media.get("schema").is_some_and(|it| it["type"] != "string") => Self::Json,
            other if is_json(other) => Self::Json,
            _ => Self::Raw,
        }
    }
}

/// A media type in lower case, without its parameters.
pub(crate) fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub(crate) fn is_json(essence: &str) -> bool {
    essence.ends_with("/json") || essence.ends_with("+json")
}

/// How an operation's body is written.
pub(crate) struct Body {
    format: Format,
    media_type: String,
    /// The fields of a form that declare an `encoding`, each with its style and its media type.
    encodings: BTreeMap<String, (Style, Option<String>)>,
    /// The fields of a multipart body that are files.
    files: BTreeSet<String>,
}

impl Body {
    /// Also rewrites the parts of `schema` that stand for bytes, which JSON cannot hold.
    pub fn new(media_type: &str, media: &Value, schema: &mut Value) -> Self {
        let (format, mut files) = (Format::of(media_type, media), BTreeSet::new());
        let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
        for (name, field) in fields.into_iter().flatten().filter(|_| format == Format::Multipart) {
            if describe_files(field) {
                files.insert(name.clone());
            }
        }
        if format == Format::Raw {
            *schema = file_schema(schema);
        }
        let media_type = match format {
            Format::Json if media_type.contains('*') => "application/json",
            _ => concrete(Some(media_type)).unwrap_or(BYTES),
        };
        let encodings = members(&media["encoding"]).map(|(name, declared)| {
            let media_type = concrete(declared["contentType"].as_str()).map(str::to_owned);
            (name.clone(), (Style::of(declared, Kind::Form), media_type))
        });
        Self { format, media_type: media_type.to_owned(), encodings: encodings.collect(), files }
    }

    /// The media type and the bytes for `value`, which is the argument `name`.
    pub fn write(&self, name: &str, value: &[u8]) -> Result<(HeaderValue, Vec<u8>), ArgumentError> {
        let (media_type, bytes) = match self.format {
            Format::Json => (self.media_type.clone(), value.to_vec()),
            Format::Raw => {
                let file = File::read(name, value)?;
                // The document's type holds, so that no argument changes how the server reads it.
                let chosen = file.media_type.filter(|_| self.media_type == BYTES);
                (chosen.unwrap_or_else(|| self.media_type.clone()), file.bytes)
            }
            _ if !json::is_object(value) => return Err(unfit(name, "must be an object")),
            Format::Form => (self.media_type.clone(), self.form(value)?),
            Format::Multipart => self.multipart(value)?,
        };
        let media_type = HeaderValue::try_from(media_type);
        Ok((media_type.map_err(|_| unfit(name, "has an invalid content type"))?, bytes))
    }

    fn form(&self, value: &[u8]) -> Result<Vec<u8>, ArgumentError> {
        let mut pairs = Vec::new();
        for (name, value) in fields(value) {
            // By default, the keys of an object would become fields of the form itself.
            let default = if json::is_object(value) { Kind::DeepObject } else { Kind::Form };
            let declared = self.encodings.get(&name).map(|(style, _)| *style);
            declared.unwrap_or(Style::of(&Value::Null, default)).pairs(&name, value, &mut pairs);
            if is_too_long(&pairs) {
                return Err(unfit(&name, "has too many values, or too long a key, for a form"));
            }
        }
        Ok(join_pairs(&pairs, "&").into_bytes())
    }

    fn multipart(&self, value: &[u8]) -> Result<(String, Vec<u8>), ArgumentError> {
        // The boundary is random, so that no value can contain it.
        let (boundary, mut body) = (format!("mcpool{:032x}", fastrand::u128(..)), Vec::new());
        let mut parts = 0;
        for (name, value) in fields(value) {
            let declared = self.encodings.get(&name).and_then(|(_, media_type)| media_type.clone());
            let is_list = value.starts_with(b"[") && !declared.as_deref().is_some_and(is_json);
            let values =
                json::elements(value).filter(|_| is_list).chain((!is_list).then_some(value));
            for value in values {
                parts += 1;
                if parts > 10_000 || name.len() > 1024 {
                    return Err(unfit(
                        &name,
                        "has too many values, or too long a name, for a form",
                    ));
                }
                let mut head =
                    format!("Content-Disposition: form-data; name=\"{}\"", quoted(&name));
                let (media_type, bytes) = if self.files.contains(&name) {
                    let file = File::read(&name, value)?;
                    head += &format!("; filename=\"{}\"", quoted(&file.name));
                    (file.media_type.or(declared.clone()).or(Some(BYTES.to_owned())), file.bytes)
                } else {
                    let is_nested = matches!(value.first(), Some(b'{' | b'['));
                    let json = is_nested.then(|| "application/json".to_owned());
                    (declared.clone().or(json), plain(value).into_bytes())
                };
                head.extend(media_type.map(|it| format!("\r\nContent-Type: {it}")));
                body.extend(format!("--{boundary}\r\n{head}\r\n\r\n").bytes());
                body.extend(bytes.into_iter().chain(*b"\r\n"));
            }
        }
        body.extend(format!("--{boundary}--\r\n").bytes());
        Ok((format!("multipart/form-data; boundary={boundary}"), body))
    }
}

/// A file as a model gives it: a text, or an object that follows [`file_schema`].
struct File {
    name: String,
    media_type: Option<String>,
    bytes: Vec<u8>,
}

impl File {
    fn read(argument: &str, value: &[u8]) -> Result<Self, ArgumentError> {
        let text = |key| json::get_text(value, key);
        let bytes = match (json::text(value).or(text("text")), text("base64")) {
            (Some(text), None) => text.into_owned().into_bytes(),
            (None, Some(encoded)) => STANDARD_NO_PAD
                .decode(encoded.split_ascii_whitespace().collect::<String>().trim_end_matches('='))
                .map_err(|_| unfit(argument, "has `base64` that is not valid"))?,
            _ => return Err(unfit(argument, "must be a text, or have one of `text` and `base64`")),
        };
        let media_type = text("content_type");
        if media_type.is_some() && concrete(media_type.as_deref()).is_none() {
            return Err(unfit(argument, "has an invalid content type"));
        }
        let name = text("filename").map_or(argument.to_owned(), Into::into);
        Ok(Self { name, media_type: media_type.map(Into::into), bytes })
    }
}

/// Replaces each schema of bytes within a field's, and says whether there was one.
fn describe_files(schema: &mut Value) -> bool {
    let is_file = schema["format"] == "binary"
        || (schema["contentMediaType"].is_string() && schema["contentEncoding"].is_null());
    if is_file {
        *schema = file_schema(schema);
        return true;
    }
    let mut found = schema.get_mut("items").is_some_and(describe_files);
    for at in 0..elements(&schema["anyOf"]).len() {
        found |= describe_files(&mut schema["anyOf"][at]);
    }
    found
}

fn file_schema(original: &Value) -> Value {
    let text = json!({"type": "string"});
    let fields = json!({"base64": text, "text": text, "filename": text, "content_type": text});
    let own = original["description"].as_str().unwrap_or_default();
    let description =
        format!("{own} Give the content as text, or as an object with `text` or `base64`.");
    json!({
        "description": description.trim(),
        "anyOf": [text, {"type": "object", "properties": fields, "additionalProperties": false}],
    })
}

/// `media_type`, if it names one type and can stand in a header.
fn concrete(media_type: Option<&str>) -> Option<&str> {
    let is_fit = |byte: u8| (b' '..=b'~').contains(&byte) && !b"*,".contains(&byte);
    media_type.filter(|it| it.contains('/') && it.len() < 256 && it.bytes().all(is_fit))
}

/// The fields of a form that have a value.
fn fields(object: &[u8]) -> impl Iterator<Item = (String, &[u8])> {
    json::members(object).filter(|(_, it)| *it != b"null").map(|(key, it)| (plain(key), it))
}

/// A name within the quotes of a part's header, escaped as browsers do.
fn quoted(name: &str) -> String {
    name.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A")
}

pub(crate) fn unfit(name: &str, reason: &'static str) -> ArgumentError {
    ArgumentError::Unfit(name.chars().take(200).collect(), reason)
}
