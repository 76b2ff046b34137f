//! Chooses redacted values that fit a tool's output schema, which the official SDKs enforce.

use std::collections::{HashMap, HashSet};

use mcpool_wire::json;

use crate::budget::{self, Exceeded};
use crate::input::schema::{Constraints, JsonType, Node, Schema, Step};
use crate::input::texts::{Text, TextKind};
use crate::pattern::{MAX_PATTERN_BYTES, Pattern};

/// A value that says nothing, for each `format` that clients check.
const PLACEHOLDERS: &[(&str, &str)] = &[
    ("date", "1970-01-01"),
    ("date-time", "1970-01-01T00:00:00Z"),
    ("duration", "P0D"),
    ("email", "redacted@redacted.invalid"),
    ("hostname", "redacted.invalid"),
    ("ipv4", "0.0.0.0"),
    ("ipv6", "::"),
    ("time", "00:00:00Z"),
    ("uri", "https://redacted.invalid/"),
    ("uri-reference", "https://redacted.invalid/"),
    ("url", "https://redacted.invalid/"),
    ("uuid", "00000000-0000-0000-0000-000000000000"),
];

const NO_FIT: &str = "no redacted value would fit the tool's output schema, so the operator must \
                      change the rule's `redact` or `replacement`";

fn placeholder(constraints: &Constraints) -> Option<&'static str> {
    let format = constraints.format.as_deref()?;
    PLACEHOLDERS.iter().find(|(known, _)| *known == format).map(|(_, value)| *value)
}

/// Fits the redacted values of one result to its schema.
pub(super) struct OutputFitter<'s, 'a> {
    schema: &'s Schema,
    /// The schema's patterns that were needed so far. `None` for one that does not compile.
    patterns: HashMap<&'s str, Option<Pattern>>,
    /// The redacted items of arrays whose items must be unique, each with its array's path.
    unique_items: HashSet<(Vec<Step<'a>>, Vec<u8>)>,
}

impl<'s, 'a> OutputFitter<'s, 'a> {
    pub fn new(schema: &'s Schema) -> Self {
        Self { schema, patterns: HashMap::new(), unique_items: HashSet::new() }
    }

    /// The JSON to write in place of `text`, which lies at `path` and reads `redacted` now.
    pub fn fit(
        &mut self,
        text: &Text,
        path: &[Step<'a>],
        redacted: &str,
    ) -> Result<Vec<u8>, String> {
        if text.kind == TextKind::Key {
            return self.fit_key(text, path, redacted);
        }
        let value = self.fit_value(text, path, redacted)?.ok_or(NO_FIT)?;
        if let [array @ .., Step::Index(_)] = path
            && !self.allows(array, JsonType::Array, |it| !it.has_unique_items)?
        {
            budget::allocate(size_of_val(path) + value.len())?;
            if !self.unique_items.insert((array.to_vec(), value.clone())) {
                return Err(NO_FIT.to_owned());
            }
        }
        Ok(value)
    }

    /// A key that the schema names stays, since the caller has the schema.
    fn fit_key(&self, text: &Text, path: &[Step], redacted: &str) -> Result<Vec<u8>, String> {
        if self.find(path, |node| node.declares(text.decoded).then_some(()))?.is_some() {
            return Ok(text.raw.to_vec());
        }
        let fits = self.allows(path, JsonType::Object, |it| !it.restricts_keys)?;
        fits.then(|| json::quote(redacted)).ok_or_else(|| NO_FIT.to_owned())
    }

    /// The first that fits of the redacted text, a placeholder, `null` and 0.
    fn fit_value(
        &mut self,
        text: &Text,
        path: &[Step],
        redacted: &str,
    ) -> Result<Option<Vec<u8>>, Exceeded> {
        let was_valid = self.schema.allows(path, JsonType::of(text.raw))?;
        if !was_valid {
            return Ok(Some(json::quote(redacted)));
        }
        // The alternative of a union that allows a string may not be the one that the value is in.
        let own_type = JsonType::of(text.raw);
        let excludes_text = |node: &Node| node.allows(own_type) && !node.allows(JsonType::String);
        let may_be_text = self.find(path, |node| excludes_text(node).then_some(()))?.is_none();
        if may_be_text && self.allows_text(path, redacted)? {
            return Ok(Some(json::quote(redacted)));
        }
        if may_be_text
            && let Some(value) = self.find(path, |node| placeholder(node.constraints.as_ref()?))?
            && self.allows_text(path, value)?
        {
            return Ok(Some(json::quote(value)));
        }
        if self.allows(path, JsonType::Null, |it| !it.is_enumerated)? {
            return Ok(Some(b"null".to_vec()));
        }
        let takes_zero = |it: &Constraints| !it.is_enumerated && !it.excludes_zero;
        Ok(self.allows(path, JsonType::Integer, takes_zero)?.then(|| b"0".to_vec()))
    }

    fn allows_text(&mut self, path: &[Step], text: &str) -> Result<bool, Exceeded> {
        let (length, patterns) = (text.chars().count() as u64, &mut self.patterns);
        let mut fits = |limits: &'s Constraints| {
            let placeholder = placeholder(limits);
            let mut fits_pattern = |source: &'s str| {
                let compiled = patterns.entry(source).or_insert_with(|| {
                    budget::allocate(2 * MAX_PATTERN_BYTES).ok()?;
                    Pattern::re2(source).ok()
                });
                // Zod adds a pattern with look-around to a format, and it says the same.
                compiled.as_ref().map_or(placeholder.is_some(), |it| it.is_match(text) == Ok(true))
            };
            !limits.is_enumerated
                && limits.min_length.is_none_or(|least| length >= least)
                && limits.max_length.is_none_or(|most| length <= most)
                && placeholder.is_none_or(|it| it == text)
                && limits.pattern.as_deref().is_none_or(&mut fits_pattern)
        };
        let allows = self.schema.holds(path, &mut |node| {
            node.allows(JsonType::String) && node.constraints.as_deref().is_none_or(&mut fits)
        })?;
        budget::check().map(|()| allows)
    }

    /// Whether the schema allows, at `path`, a value of this type that `fits` the constraints.
    fn allows(
        &self,
        path: &[Step],
        json_type: JsonType,
        fits: impl Fn(&Constraints) -> bool,
    ) -> Result<bool, Exceeded> {
        self.schema.holds(path, &mut |node| {
            node.allows(json_type) && node.constraints.as_deref().is_none_or(&fits)
        })
    }

    /// The first thing that `pick` finds in a node at `path`.
    fn find<T>(
        &self,
        path: &[Step],
        pick: impl Fn(&Node) -> Option<T>,
    ) -> Result<Option<T>, Exceeded> {
        let mut found = None;
        self.schema.holds(path, &mut |node| {
            found = found.take().or_else(|| pick(node));
            true
        })?;
        Ok(found)
    }
}
