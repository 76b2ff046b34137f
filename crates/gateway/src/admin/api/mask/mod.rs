//! Hiding a spec's secrets, and putting them back when the mask returns.
//!
//! A spec stays JSON text throughout, so that its servers keep their order.

#[cfg(test)]
mod tests;

use mcpool::internal::{MASK, is_secret_setting, secrets_in_arguments, secrets_in_url};
use mcpool_wire::json::{self, Object};

/// omnigent's clients send this one back.
const OTHER_MASK: &str = "[REDACTED]";

/// Where a value stands, which decides how much of it is secret.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Agent,
    Servers,
    Settings,
    /// Their keys are the operator's own words, so names tell nothing.
    Rules,
    Url,
    CommandLine,
    /// A certificate, its key and the key's passphrase.
    Certificate,
    Secret,
}

impl Place {
    fn inside(self, key: &str) -> Self {
        let key = key.to_ascii_lowercase();
        match (self, key.as_str()) {
            (Self::Secret, _) => Self::Secret,
            (Self::Servers, _) => Self::Settings,
            (Self::Agent, "mcp_servers") => Self::Servers,
            (Self::Agent, "policies") => Self::Rules,
            (_, "env" | "headers" | "secrets" | "secret") => Self::Secret,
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
pub(super) fn mask(value: &[u8], place: Place) -> Vec<u8> {
    match (value.first(), place) {
        (Some(b'{'), _) => json::members(value)
            .fold(Object::new(), |object, (key, value)| {
                object.member(key, &mask(value, place.inside(&name(key))))
            })
            .finish(),
        (Some(b'['), Place::CommandLine) => {
            let words: Vec<_> = json::elements(value).map(|word| name(word).into_owned()).collect();
            let masked = json::elements(value).zip(&words).zip(secrets_in_arguments(&words));
            json::array(masked.map(|((raw, word), secrets)| match secrets[..] {
                [] => mask(raw, place),
                _ => hide(raw, word, secrets),
            }))
        }
        (Some(b'['), Place::Certificate) => {
            let places = [Place::Settings; 2].into_iter().chain(std::iter::repeat(Place::Secret));
            json::array(json::elements(value).zip(places).map(|(item, place)| mask(item, place)))
        }
        (Some(b'['), _) => json::array(json::elements(value).map(|item| mask(item, place))),
        (_, Place::Secret) if value != b"null" => json::quote(MASK),
        (Some(b'"'), Place::CommandLine) => {
            let line = name(value);
            let words = words_of(&line);
            hide(value, &line, secrets_in_arguments(&words).flatten().collect())
        }
        (Some(b'"'), _) => hide(value, &name(value), secrets_in_url(&name(value))),
        _ => value.to_vec(),
    }
}

/// The value with each mask replaced by what `stored` has there. An error is the path of a mask
/// that stands for nothing.
pub(super) fn unmask(value: &[u8], stored: Option<&[u8]>, place: Place) -> Result<Vec<u8>, String> {
    let is_list_of_maps = json::elements(value).any(json::is_object);
    if json::is_object(value) {
        let members = json::members(value).try_fold(Object::new(), |object, (key, value)| {
            let name = name(key);
            let stored = stored.and_then(|stored| json::get(stored, &name));
            let value = unmask(value, stored, place.inside(&name));
            Ok::<_, String>(object.member(key, &value.map_err(|path| format!(".{name}{path}"))?))
        });
        return Ok(members?.finish());
    }
    if is_list_of_maps {
        let earlier: Vec<_> = json::elements(stored.unwrap_or_default()).collect();
        let items = json::elements(value).enumerate().map(|(position, item)| {
            let is_namesake =
                |other: &&&[u8]| json::get_text(other, "name") == json::get_text(item, "name");
            let stored = earlier
                .get(position)
                .filter(is_namesake)
                .or_else(|| earlier.iter().find(is_namesake));
            unmask(item, stored.copied(), place).map_err(|path| format!("[{position}]{path}"))
        });
        return Ok(json::array(items.collect::<Result<Vec<_>, _>>()?));
    }
    // A list of words is kept whole or not at all: in a changed one, no mask says which secret it is.
    let text = String::from_utf8_lossy(value).replace(OTHER_MASK, MASK);
    let sent = plain(text.as_bytes());
    match stored {
        Some(stored) if text.contains(MASK) && plain(&mask(stored, place)) == sent => {
            Ok(stored.to_vec())
        }
        // Where hiding brings a mask back, the mask stood for a secret.
        _ if masks_in(&mask(text.replace(MASK, "x").as_bytes(), place))
            > masks_in(&mask(text.replace(MASK, "${x}").as_bytes(), place))
            || (text.contains(MASK) && is_wholly_hidden(&text, place)) =>
        {
            Err(String::new())
        }
        _ if value.starts_with(b"[") => Ok(json::array(json::elements(value))),
        _ => Ok(value.to_vec()),
    }
}

/// Whether a value that is secret as a whole is itself the mask.
fn is_wholly_hidden(text: &str, place: Place) -> bool {
    let is_mask = |raw: &[u8]| json::is_text(raw, MASK);
    matches!(place, Place::Secret | Place::Certificate)
        && (is_mask(text.as_bytes()) || json::elements(text.as_bytes()).any(is_mask))
}

fn masks_in(value: &[u8]) -> usize {
    String::from_utf8_lossy(value).matches(MASK).count()
}

/// A value in a form that spacing and escapes do not change.
fn plain(value: &[u8]) -> Option<serde_json::Value> {
    serde_json::from_slice(value).ok()
}

fn name(raw: &[u8]) -> std::borrow::Cow<'_, str> {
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

/// A reference to one of the agent's `secrets` is no secret itself.
fn hide(raw: &[u8], text: &str, mut secrets: Vec<&str>) -> Vec<u8> {
    secrets.retain(|secret| !(secret.contains("${") && secret.ends_with('}')));
    if secrets.is_empty() {
        return raw.to_vec();
    }
    json::quote(&secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK)))
}
