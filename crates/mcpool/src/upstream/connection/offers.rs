//! What mcpool offers in `initialize`, and what it offers next to a server that refuses.
//!
//! A server should answer with a revision of its own, and ignore capabilities that it does not
//! know. But some refuse every revision but one, as the specification's own example does, and some
//! releases of the Java SDK refuse any member inside `elicitation` or `sampling`.

use std::collections::VecDeque;

use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Kind, Message, Version, code};

use crate::net::{Cause, Fault};

/// The words by which an HTTP 500 is told from an outage. Spring answers so to an unknown field.
const PARSE_ERROR_WORDS: [&str; 4] = ["unrecognized", "deserializ", "unknown field", "capabilit"];

/// How much of mcpool's capabilities is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    Full,
    /// Each capability without members, and no extensions.
    Plain,
    Nothing,
}

/// The revision and the capabilities of one `initialize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct HandshakeOffer {
    pub version: Version,
    pub detail: Detail,
}

impl HandshakeOffer {
    pub const BEST: Self = Self { version: Version::LEGACY, detail: Detail::Full };

    /// The part of the `full` capabilities that this offer declares.
    pub fn capabilities(self, full: Vec<u8>) -> Vec<u8> {
        if self.detail == Detail::Full {
            return full;
        }
        let is_kept = |name: &[u8]| self.detail == Detail::Plain && name != b"\"extensions\"";
        let kept = json::members(&full).filter(|(name, _)| is_kept(name));
        kept.fold(Object::new(), |plain, (name, _)| plain.member(name, b"{}")).finish()
    }
}

/// The offers that one handshake has not ruled out, best first.
pub(super) struct Offers(VecDeque<HandshakeOffer>);

impl Default for Offers {
    fn default() -> Self {
        let versions = Version::ALL.into_iter().filter(|it| it.era() == Era::Legacy);
        let with = |detail| versions.clone().map(move |version| HandshakeOffer { version, detail });
        Self([Detail::Full, Detail::Plain, Detail::Nothing].into_iter().flat_map(with).collect())
    }
}

impl Offers {
    pub fn current(&self) -> HandshakeOffer {
        self.0.front().copied().unwrap_or(HandshakeOffer::BEST)
    }

    /// Moves on, if `outcome` refuses the current offer and another could do better. Returns
    /// whether it did.
    pub fn advance(&mut self, outcome: &Result<Message, Fault>) -> bool {
        let (text, supported) = match outcome {
            Ok(reply) if reply.kind() == Kind::Result => return false,
            Ok(error) if error.error_code() == Some(code::METHOD_NOT_FOUND) => return false,
            Ok(error) => (error.error_text().to_lowercase(), supported_versions(error)),
            Err(Fault { cause: Cause::Status { status, detail }, .. }) => {
                let text = detail.to_lowercase();
                let is_parse_error = PARSE_ERROR_WORDS.iter().any(|word| text.contains(word));
                if !(matches!(status, 400 | 422) || (*status == 500 && is_parse_error)) {
                    return false;
                }
                (text, None)
            }
            Err(_) => return false,
        };
        let Some(refused) = self.0.pop_front() else { return false };
        match supported {
            Some(versions) => self.0.retain(|it| versions.contains(&it.version)),
            None if text.contains("version") || text.contains("revision") => {
                self.0.retain(|it| it.version != refused.version)
            }
            None => self.0.retain(|it| it.detail != Detail::Full),
        }
        !self.0.is_empty()
    }
}

/// The revisions that an error lists as supported.
fn supported_versions(error: &Message) -> Option<Vec<Version>> {
    let data = error.get(Key::Data)?;
    let list = json::get(data, "supported").or_else(|| json::get(data, "supportedVersions"))?;
    let names = json::elements(list).chain([list]).filter_map(json::text);
    Some(names.filter_map(|name| Version::parse(&name)).collect())
}
