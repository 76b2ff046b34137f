//! The stored record of one server's pinned and pending definitions.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::diff::unified_diff;
use super::{Definition, PinKey};

/// How many accepted definitions of one tool stay valid. With several, replicas or users that are
/// offered different definitions do not undo each other's acceptance.
const MAX_ACCEPTED_DEFINITIONS: usize = 8;
/// The length of a change's id: enough that a server cannot find two definitions with one id.
const ID_BYTES: usize = 16;

/// Where a listing came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListingSource {
    /// From the server, just now. The listing replaces the pending changes.
    Server,
    /// From memory or a cache. The listing only adds to the pending changes, so that two upstreams
    /// with different listings do not overwrite each other for ever.
    Cache,
}

/// One server's accepted and pending definitions, by tool name. The empty name, which no tool has,
/// stands for the instructions.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PinRecord {
    pinned: BTreeMap<String, Pin>,
    pending: BTreeMap<String, Definition>,
}

/// The accepted definitions of one tool.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pin {
    latest: Definition,
    /// The digests of the definitions accepted before `latest`, newest first.
    earlier: Vec<String>,
}

/// A definition that is withheld until a person accepts it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PinChange {
    /// Identifies this exact definition, so that accepting the id accepts nothing that came later.
    pub id: String,
    /// The agent, or `*` for a server with `share: all`.
    pub agent: String,
    /// The server.
    pub server: String,
    /// The server's own name for the tool. `None` for the server's instructions.
    pub tool: Option<String>,
    /// The definition that was last accepted, as text for a person. `None` for an added tool.
    pub pinned: Option<String>,
    /// The definition that the server offers now.
    pub offered: String,
    /// The change from `pinned` to `offered`, as a unified diff.
    pub diff: String,
}

impl PinRecord {
    /// The record of a server that is seen for the first time.
    pub(super) fn first(offered: &BTreeMap<String, Definition>) -> Self {
        let pin = |latest: &Definition| Pin { latest: latest.clone(), earlier: Vec::new() };
        let pinned = offered.iter().map(|(name, it)| (name.clone(), pin(it))).collect();
        Self { pinned, pending: BTreeMap::new() }
    }

    /// About how long the record is as JSON.
    pub(super) fn text_bytes(&self) -> usize {
        let all = self.pinned.values().map(|pin| &pin.latest).chain(self.pending.values());
        all.map(|definition| definition.digest.len() + definition.text.len()).sum()
    }

    /// Whether `offered` is one of the accepted definitions of the tool `name`.
    pub fn is_accepted(&self, name: &str, offered: &Definition) -> bool {
        self.pinned.get(name).is_some_and(|pin| {
            pin.latest.digest == offered.digest || pin.earlier.contains(&offered.digest)
        })
    }

    /// Records as pending each offered definition that is not accepted.
    pub(super) fn observe(
        &mut self,
        offered: &BTreeMap<String, Definition>,
        source: ListingSource,
    ) {
        if source == ListingSource::Server {
            self.pending.clear();
        }
        for (name, definition) in offered {
            if !self.is_accepted(name, definition) {
                self.pending.entry(name.clone()).or_insert_with(|| definition.clone());
            }
        }
    }

    /// Accepts the pending changes that have one of these ids, and returns them.
    pub(super) fn accept(&mut self, key: &PinKey, ids: &[&str]) -> Vec<PinChange> {
        let is_named = |name: &String, it: &mut Definition| ids.contains(&&*id(key, name, it));
        let named: Vec<_> = self.pending.extract_if(.., is_named).collect();
        let changes = named.iter().map(|(name, it)| self.change(key, name, it)).collect();
        for (name, latest) in named {
            let before = self.pinned.remove(&name).into_iter();
            let earlier = before.flat_map(|pin| [pin.latest.digest].into_iter().chain(pin.earlier));
            let earlier = earlier.take(MAX_ACCEPTED_DEFINITIONS - 1).collect();
            self.pinned.insert(name, Pin { latest, earlier });
        }
        changes
    }

    pub(super) fn changes(&self, key: &PinKey) -> impl Iterator<Item = PinChange> {
        self.pending.iter().map(|(name, offered)| self.change(key, name, offered))
    }

    fn change(&self, key: &PinKey, name: &str, offered: &Definition) -> PinChange {
        let pinned = self.pinned.get(name).map(|pin| pin.latest.text.clone());
        let (before, after) = (pinned.as_deref().unwrap_or_default(), offered.text.as_str());
        let mut diff = unified_diff(before, after);
        if offered.is_truncated() {
            diff.push_str("! The definition is too long to show. Its rest may differ too.\n");
        } else if diff.is_empty() {
            diff.push_str("! The two differ only in text that is redacted as a secret.\n");
        }
        PinChange {
            id: id(key, name, offered),
            agent: key.agent().to_owned(),
            server: key.server().to_owned(),
            tool: (!name.is_empty()).then(|| name.to_owned()),
            pinned,
            offered: after.to_owned(),
            diff,
        }
    }
}

fn id(key: &PinKey, name: &str, offered: &Definition) -> String {
    let parts = serde_json::json!([key.agent(), key.server(), name, offered.digest]);
    hex::encode(&digest(&SHA256, parts.to_string().as_bytes()).as_ref()[..ID_BYTES])
}
