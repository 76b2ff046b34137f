//! Walks the text in a server's JSON, for rules to read it and to redact it.

use std::cell::LazyCell;

use mcpool_wire::json;
use smallvec::SmallVec;

use super::schema::Step;
use crate::budget;

/// The members that hold the protocol's own keywords or handles. Changing one breaks the reply.
#[rustfmt::skip]
const PROTOCOL_MEMBERS: &[&str] = &[
    "type", "mimeType", "blob", "role", "audience", "resultType", "requestState", "cacheScope",
    "taskId", "status", "createdAt", "lastUpdatedAt", "method", "mode", "level", "progressToken",
];

/// What a text is in its JSON. Keys and numbers count only inside the server's own data.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TextKind {
    String,
    Key,
    Number,
}

/// One text in a server's JSON.
pub(crate) struct Text<'t, 'a> {
    pub kind: TextKind,
    /// The text as it is written: a slice of the JSON.
    pub raw: &'a [u8],
    pub decoded: &'t str,
    /// The path within a result's `structuredContent`, if the text is there. A key has the path of
    /// its object.
    pub structured_path: Option<&'t [Step<'a>]>,
}

/// Where a value lies in a message.
#[derive(Clone, Copy, PartialEq)]
enum ValueRole {
    Protocol,
    Data,
    /// In `structuredContent`, which is data that the tool's output schema describes.
    Structured,
}

type Visit<'f, 'a> = &'f mut dyn FnMut(Text<'_, 'a>) -> Result<(), String>;

/// Calls `visit` on each text in `raw`, in the order written.
pub(crate) fn for_each_text<'a>(raw: &'a [u8], visit: Visit<'_, 'a>) -> Result<(), String> {
    Walk { visit, path: SmallVec::new() }.value(raw, ValueRole::Protocol)
}

struct Walk<'f, 'a> {
    visit: Visit<'f, 'a>,
    /// The path from `structuredContent` to the current value.
    path: SmallVec<[Step<'a>; 4]>,
}

impl<'a> Walk<'_, 'a> {
    fn text(
        &mut self,
        kind: TextKind,
        raw: &'a [u8],
        decoded: &str,
        place: ValueRole,
    ) -> Result<(), String> {
        let structured_path = (place == ValueRole::Structured).then_some(&self.path[..]);
        (self.visit)(Text { kind, raw, decoded, structured_path })
    }

    fn value(&mut self, raw: &'a [u8], place: ValueRole) -> Result<(), String> {
        budget::spend(16 + raw.len())?;
        match raw.first() {
            Some(b'"') => {
                self.text(TextKind::String, raw, &json::text(raw).unwrap_or_default(), place)
            }
            Some(b'-' | b'0'..=b'9') if place != ValueRole::Protocol => {
                self.text(TextKind::Number, raw, str::from_utf8(raw).unwrap_or_default(), place)
            }
            Some(b'[') => json::elements(raw)
                .enumerate()
                .try_for_each(|(at, item)| self.child(Step::Index(at), item, place)),
            Some(b'{') => self.members(raw, place),
            _ => Ok(()),
        }
    }

    fn child(&mut self, step: Step<'a>, raw: &'a [u8], place: ValueRole) -> Result<(), String> {
        if place != ValueRole::Structured {
            return self.value(raw, place);
        }
        self.path.push(step);
        self.value(raw, place)?;
        self.path.pop();
        Ok(())
    }

    fn members(&mut self, raw: &'a [u8], place: ValueRole) -> Result<(), String> {
        let is_binary = LazyCell::new(|| json::get(raw, "mimeType").is_some());
        for (key, value) in json::members(raw) {
            budget::spend(16)?;
            let name = json::text(key).unwrap_or_default();
            match (place, &*name) {
                (ValueRole::Protocol | ValueRole::Data, name)
                    if name.starts_with("io.modelcontextprotocol/") => {}
                (ValueRole::Protocol, name) if PROTOCOL_MEMBERS.contains(&name) => {}
                (ValueRole::Protocol, "data") if *is_binary => {}
                (ValueRole::Protocol, "structuredContent") => {
                    self.value(value, ValueRole::Structured)?
                }
                (ValueRole::Protocol, "data" | "_meta") => self.value(value, ValueRole::Data)?,
                (ValueRole::Protocol, _) => self.value(value, place)?,
                _ => {
                    self.text(TextKind::Key, key, &name, place)?;
                    self.child(Step::Key(name), value, place)?;
                }
            }
        }
        Ok(())
    }
}
