//! Rewriting a message by splicing.

use smallvec::SmallVec;

use crate::frame::{Frame, FrameBuilder};
use crate::key::{Key, Level};
use crate::message::{Kind, Message};

/// A changed copy of a message. Untouched members keep their order and their text.
pub struct Edit<'a> {
    message: &'a Message,
    changes: SmallVec<[Change<'a>; 10]>,
}

/// A member's new text, or its removal.
type Change<'a> = (Key, Option<&'a [u8]>);

impl Message {
    /// Starts a changed copy.
    pub fn edit(&self) -> Edit<'_> {
        Edit::new(self)
    }
}

impl<'a> Edit<'a> {
    /// Starts with the changes that make the copy strict JSON-RPC, even if the original is not.
    fn new(message: &'a Message) -> Self {
        let mut edit = Self { message, changes: SmallVec::new() };
        if message.raw(Key::Jsonrpc) != Some(b"\"2.0\"") {
            edit.set(Key::Jsonrpc, b"\"2.0\"");
        }
        let misplaced: &[Key] = match message.kind() {
            Kind::Request => &[Key::Result, Key::Error],
            Kind::Notification => &[Key::Id, Key::Result, Key::Error],
            Kind::Result => &[Key::Method, Key::Params, Key::Error],
            Kind::Error => &[Key::Method, Key::Params, Key::Result],
        };
        for &key in misplaced {
            edit.remove(key);
        }
        edit
    }

    /// Sets a field to this JSON. An existing field keeps its position; a new one goes last.
    pub fn set(&mut self, key: Key, value: &'a [u8]) -> &mut Self {
        self.change(key, Some(value))
    }

    /// Sets a field only if the message lacks it.
    pub fn default(&mut self, key: Key, value: &'a [u8]) -> &mut Self {
        if self.message.get(key).is_some() { self } else { self.set(key, value) }
    }

    /// Removes a field, if it is there.
    pub fn remove(&mut self, key: Key) -> &mut Self {
        self.change(key, None)
    }

    /// Sets or removes a field.
    pub fn change(&mut self, key: Key, value: Option<&'a [u8]>) -> &mut Self {
        match self.changes.iter_mut().find(|(changed, _)| *changed == key) {
            Some(change) => change.1 = value,
            None if value.is_none() && self.message.raw(key).is_none() => {}
            None => self.changes.push((key, value)),
        }
        self
    }

    /// The changed message.
    pub fn finish(&self) -> Frame {
        let added =
            |(key, value): &(Key, Option<&[u8]>)| key.name().len() + value.map_or(0, <[u8]>::len);
        let room = self.changes.iter().map(added).sum::<usize>() + 48;
        let mut out = FrameBuilder::for_copy_of(self.message.bytes.len(), room);
        self.write(Level::Top, &mut out);
        out.finish()
    }

    /// Writes the object at `level`, copying the members that have not changed.
    fn write(&self, level: Level, out: &mut FrameBuilder) {
        let bytes = &self.message.bytes;
        let inner = match level {
            Level::Top => Some((self.message.body_key(), Level::Body)),
            Level::Body => Some((Key::Meta, Level::Meta)),
            Level::Meta => None,
        };
        let inner = inner.filter(|&(key, inner)| self.must_rebuild(key, inner));
        let mut first = true;
        let mut separate = |out: &mut FrameBuilder| {
            if !std::mem::take(&mut first) {
                out.push(b",");
            }
        };
        out.push(b"{");
        for part in self.message.parts.iter().filter(|part| part.level == level) {
            let name = &bytes[part.start as usize..part.value as usize];
            match (part.key.and_then(|key| self.changed(key)), inner) {
                (Some(None), _) => {}
                (Some(Some(value)), _) => {
                    separate(out);
                    out.push(name).push(value);
                }
                (None, Some((key, inner))) if part.key == Some(key) => {
                    if inner == Level::Body || self.has_members(inner) {
                        separate(out);
                        self.write(inner, out.push(name));
                    }
                }
                (None, _) => {
                    separate(out);
                    out.share(bytes, part.start as usize..part.end as usize);
                }
            }
        }
        let is_new = |key: Key| key.level() == level && self.message.raw(key).is_none();
        for &(key, value) in &self.changes {
            if let Some(value) = value.filter(|_| is_new(key)) {
                separate(out);
                out.push(b"\"").push(key.name().as_bytes()).push(b"\":").push(value);
            }
        }
        if let Some((key, inner)) =
            inner.filter(|&(key, _)| is_new(key) && self.changed(key).is_none())
        {
            separate(out);
            self.write(inner, out.push(b"\"").push(key.name().as_bytes()).push(b"\":"));
        }
        out.push(b"}");
    }

    /// The change to a field, if there is one: its new value, or `None` for its removal.
    fn changed(&self, key: Key) -> Option<Option<&'a [u8]>> {
        self.changes.iter().find(|(changed, _)| *changed == key).map(|&(_, value)| value)
    }

    /// Whether the object at `level`, which is the value of `container`, cannot be copied whole.
    fn must_rebuild(&self, container: Key, level: Level) -> bool {
        let stands_for_empty_object = |raw: &[u8]| matches!(raw, b"null" | b"[]");
        self.changes.iter().any(|(key, _)| key.level() as u8 >= level as u8)
            || (level == Level::Body
                && self.message.raw(container).is_some_and(stands_for_empty_object))
    }

    /// Whether the object at `level` has any member after the changes.
    fn has_members(&self, level: Level) -> bool {
        let is_kept = |key: Option<Key>| key.and_then(|key| self.changed(key)).is_none();
        self.message.parts.iter().any(|part| part.level == level && is_kept(part.key))
            || self.changes.iter().any(|(key, value)| key.level() == level && value.is_some())
    }
}
