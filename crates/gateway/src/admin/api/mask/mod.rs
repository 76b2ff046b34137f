//! Masking a spec's secrets, and restoring them when a client sends the masked spec back.
//!
//! A spec stays JSON text throughout, so that its servers keep their order.

mod entry;
#[cfg(test)]
mod tests;

use mcpool::internal::config::{MASK, is_secret_setting, secrets_in_arguments, secrets_in_url};
use mcpool_wire::json::{self, Object};

pub(super) use self::entry::{mask_entry, unmask_entry};

/// The mask that omnigent's clients send back. It counts the same as mcpool's own.
const OMNIGENT_MASK: &str = "[REDACTED]";

/// The part of a spec that a value is in, which decides how much of the value is secret.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SpecPart {
    Agent,
    Servers,
    Settings,
    /// Policy rules. Operators choose these keys, so a key's name does not reveal a secret value.
    Rules,
    Url,
    CommandLine,
    /// A certificate, its key and the key's passphrase.
    Certificate,
    Secret,
}

impl SpecPart {
    /// The part that the member `key` of a value in this part belongs to.
    fn inside(self, key: &str) -> Self {
        let key = key.to_ascii_lowercase();
        match (self, key.as_str()) {
            (Self::Secret, _) => Self::Secret,
            (Self::Servers, _) => Self::Settings,
            (Self::Agent, "mcp_servers") => Self::Servers,
            (Self::Agent, "policies") => Self::Rules,
            (_, "env" | "headers" | "secrets" | "secret") => Self::Secret,
            // Other programs' names for `env` and `headers`.
            (Self::Settings, "environment" | "envs" | "http_headers") => Self::Secret,
            (_, "url" | "webhook") => Self::Url,
            (Self::Rules, _) => Self::Rules,
            (_, "command" | "args") => Self::CommandLine,
            (_, "client_cert") => Self::Certificate,
            (_, key) if is_secret_setting(key) => Self::Secret,
            _ => Self::Settings,
        }
    }
}

/// The value without its secrets, and without white space.
pub(super) fn mask(value: &[u8], part: SpecPart) -> Vec<u8> {
    match (value.first(), part) {
        (Some(b'{'), _) => json::members(value)
            .fold(Object::new(), |object, (key, value)| {
                object.member(key, &mask(value, part.inside(&text_of(key))))
            })
            .finish(),
        (Some(b'['), SpecPart::CommandLine) => {
            let words: Vec<_> =
                json::elements(value).map(|word| text_of(word).into_owned()).collect();
            let masked = json::elements(value).zip(&words).zip(secrets_in_arguments(&words));
            json::array(masked.map(|((raw, word), secrets)| match secrets[..] {
                [] => mask(raw, part),
                _ => hide(raw, word, secrets),
            }))
        }
        (Some(b'['), SpecPart::Certificate) => {
            let parts =
                [SpecPart::Settings; 2].into_iter().chain(std::iter::repeat(SpecPart::Secret));
            json::array(json::elements(value).zip(parts).map(|(item, part)| mask(item, part)))
        }
        (Some(b'['), _) => json::array(json::elements(value).map(|item| mask(item, part))),
        (_, SpecPart::Secret) if value != b"null" => json::quote(MASK),
        (Some(b'"'), SpecPart::CommandLine) => {
            let line = text_of(value);
            let words = words_of(&line);
            hide(value, &line, secrets_in_arguments(&words).flatten().collect())
        }
        (Some(b'"'), _) => hide(value, &text_of(value), secrets_in_url(&text_of(value))),
        _ => value.to_vec(),
    }
}

/// The value with each mask replaced by what `stored` has there. An error is the path of a mask
/// that stands for nothing.
pub(super) fn unmask(
    value: &[u8],
    stored: Option<&[u8]>,
    part: SpecPart,
) -> Result<Vec<u8>, String> {
    let is_list_of_maps = json::elements(value).any(json::is_object);
    if json::is_object(value) {
        let members = json::members(value).try_fold(Object::new(), |object, (key, value)| {
            let name = text_of(key);
            let stored = stored.and_then(|stored| json::get(stored, &name));
            let value = unmask(value, stored, part.inside(&name));
            Ok::<_, String>(object.member(key, &value.map_err(|path| format!(".{name}{path}"))?))
        });
        return Ok(members?.finish());
    }
    if is_list_of_maps {
        let earlier: Vec<_> = json::elements(stored.unwrap_or_default()).collect();
        let items = json::elements(value).enumerate().map(|(position, item)| {
            let has_same_name =
                |other: &&&[u8]| json::get_text(other, "name") == json::get_text(item, "name");
            let stored = earlier
                .get(position)
                .filter(has_same_name)
                .or_else(|| earlier.iter().find(has_same_name));
            unmask(item, stored.copied(), part).map_err(|path| format!("[{position}]{path}"))
        });
        return Ok(json::array(items.collect::<Result<Vec<_>, _>>()?));
    }
    // A list of strings is restored whole or not at all. Once the list has changed, nothing says
    // which secret each mask stands for.
    let text = String::from_utf8_lossy(value).replace(OMNIGENT_MASK, MASK);
    let sent = normalized(text.as_bytes());
    match stored {
        Some(stored) if text.contains(MASK) && normalized(&mask(stored, part)) == sent => {
            Ok(stored.to_vec())
        }
        // A mask that cannot be restored is an error if it stands where a secret would. To find
        // out, plain text is put in its place, and then a reference, which is never masked.
        _ if masks_in(&mask(text.replace(MASK, "x").as_bytes(), part))
            > masks_in(&mask(text.replace(MASK, "${x}").as_bytes(), part))
            || (text.contains(MASK) && is_wholly_hidden(&text, part)) =>
        {
            Err(String::new())
        }
        _ if value.starts_with(b"[") => Ok(json::array(json::elements(value))),
        _ => Ok(value.to_vec()),
    }
}

/// Words an error of [`unmask`].
pub(super) fn stray_mask(path: &str) -> String {
    let path = path.trim_start_matches('.');
    format!("`{path}` holds a mask, but differs from what is stored there; send the real value")
}

/// Whether a value that is secret as a whole is itself the mask.
fn is_wholly_hidden(text: &str, part: SpecPart) -> bool {
    let is_mask = |raw: &[u8]| json::is_text(raw, MASK);
    matches!(part, SpecPart::Secret | SpecPart::Certificate)
        && (is_mask(text.as_bytes()) || json::elements(text.as_bytes()).any(is_mask))
}

fn masks_in(value: &[u8]) -> usize {
    String::from_utf8_lossy(value).matches(MASK).count()
}

/// A value in a form that spacing and escapes do not change.
fn normalized(value: &[u8]) -> Option<serde_json::Value> {
    serde_json::from_slice(value).ok()
}

/// The text of a JSON string, or the source text of any other value.
fn text_of(raw: &[u8]) -> std::borrow::Cow<'_, str> {
    json::text(raw).unwrap_or_else(|| String::from_utf8_lossy(raw))
}

/// Splits at spaces outside quotes.
fn words_of(line: &str) -> Vec<String> {
    let mut quote = None;
    let is_gap = |letter: char| {
        match (quote, letter) {
            (None, '"' | '\'') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            _ => {}
        }
        quote.is_none() && letter.is_whitespace()
    };
    let words = line.split(is_gap).filter(|word| !word.is_empty());
    words.map(|word| word.trim_matches(['"', '\'']).to_owned()).collect()
}

/// The JSON string `raw`, whose text is `text`, with `secrets` masked. A `${NAME}` reference to one
/// of the agent's `secrets` is not masked.
fn hide(raw: &[u8], text: &str, mut secrets: Vec<&str>) -> Vec<u8> {
    secrets.retain(|secret| !(secret.contains("${") && secret.ends_with('}')));
    if secrets.is_empty() {
        return raw.to_vec();
    }
    json::quote(&secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK)))
}
