//! The keys of a call's arguments.
//!
//! A rule must see what the server will see, so arguments that parsers read in different ways are
//! refused: a key that occurs twice, or a key in another case, which Go takes as the same key.

use std::collections::HashSet;

use mcpool_wire::json::{self, Object};

use crate::budget;

/// The letters of a key, in the form in which a case-insensitive parser compares them.
fn fold_case(key: &str) -> impl Iterator<Item = char> {
    let to_ascii = |letter| match letter {
        '\u{17f}' => 's',
        '\u{130}' | '\u{131}' => 'i',
        other => other,
    };
    key.chars().map(to_ascii).flat_map(char::to_lowercase)
}

pub(crate) fn eq_ignore_case(one: &str, other: &str) -> bool {
    match one.is_ascii() && other.is_ascii() {
        true => one.eq_ignore_ascii_case(other),
        false => fold_case(one).eq(fold_case(other)),
    }
}

/// A key for an error message: quoted, and cut short.
pub(crate) fn quote_key(key: &str) -> String {
    format!("{:?}", &key[..key.floor_char_boundary(64)])
}

pub(crate) fn duplicate_key_error(key: &str) -> String {
    format!("the key {} is there twice, or in two cases", quote_key(key))
}

/// The keys of one object so far.
#[derive(Default)]
pub(crate) struct SeenKeys(HashSet<String>);

impl SeenKeys {
    /// Adds a key, and fails if the object already has it in any case.
    pub fn insert(&mut self, key: &str) -> Result<(), String> {
        budget::allocate(3 * size_of::<String>() + key.len())?;
        match self.0.insert(fold_case(key).collect()) {
            true => Ok(()),
            false => Err(duplicate_key_error(key)),
        }
    }
}

/// Refuses a key that is one of `names` in another case.
pub(crate) fn check_spelling(key: &str, names: &[String]) -> Result<(), String> {
    if names.iter().any(|name| name == key) {
        return Ok(());
    }
    match names.iter().find(|name| eq_ignore_case(name, key)) {
        Some(name) => Err(format!("the key {} must be spelled {name:?}", quote_key(key))),
        None => Ok(()),
    }
}

/// Refuses a duplicate key at any depth. It is for arguments that a person or another program will
/// read whole.
pub(crate) fn check_unambiguous(raw: &[u8]) -> Result<(), String> {
    budget::spend(16 + raw.len())?;
    budget::temporarily(|| {
        let mut seen = SeenKeys::default();
        json::members(raw).try_for_each(|(key, value)| {
            seen.insert(&json::text(key).unwrap_or_default())?;
            check_unambiguous(value)
        })
    })?;
    json::elements(raw).try_for_each(check_unambiguous)
}

/// A copy of the object `raw` with the member `name` set or removed. Duplicates of that member, in
/// any case, are removed.
pub(crate) fn with_member(raw: &[u8], name: &str, mut value: Option<&[u8]>) -> Vec<u8> {
    let mut copy = Object::new();
    for (key, old) in json::members(raw) {
        copy = match eq_ignore_case(&json::text(key).unwrap_or_default(), name) {
            true => copy.maybe(name, value.take()),
            false => copy.member(key, old),
        };
    }
    copy.maybe(name, value).finish()
}
