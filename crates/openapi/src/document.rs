//! Following a document's references, and bounding the work that it can cause.

use std::cell::Cell;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// The longest chain of references that point at references.
const MAX_HOPS: usize = 32;
/// The most bytes that are copied out of one document. It is several times what GitHub's needs.
pub(crate) const MAX_WORK: usize = 64 << 20;

/// A parsed document.
pub(crate) struct Document<'a> {
    pub root: &'a Value,
    work: Cell<usize>,
}

impl<'a> Document<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, work: Cell::new(0) }
    }

    /// What a reference points at. One to another file or URL is never fetched, and gives `None`.
    pub fn target(&self, reference: &str) -> Option<&'a Value> {
        self.charge(reference.len());
        self.root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
    }

    /// `value`, or what its `$ref` leads to. The error is the reference that leads nowhere.
    pub fn resolve(&self, mut value: &'a Value) -> Result<&'a Value, &'a str> {
        for _ in 0..MAX_HOPS {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            value = self.target(reference).ok_or(reference)?;
        }
        Err(value["$ref"].as_str().unwrap_or_default())
    }

    /// Counts work, since references let a small document stand for a huge one.
    pub fn charge(&self, bytes: usize) {
        self.work.set(self.work.get().saturating_add(bytes));
    }

    pub fn is_exhausted(&self) -> bool {
        self.work() > MAX_WORK
    }

    pub fn work(&self) -> usize {
        self.work.get()
    }
}

/// The elements of an array. Anything else has none.
pub(crate) fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of an object. Anything else has none.
pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> + Clone {
    value.as_object().map(|members| members.iter()).into_iter().flatten()
}

/// About how many bytes a value takes as text.
pub(crate) fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 8,
        Value::Array(values) => values.iter().map(weight).sum::<usize>() + 8,
        _ => members(value).map(|(key, value)| key.len() + weight(value)).sum::<usize>() + 8,
    }
}
