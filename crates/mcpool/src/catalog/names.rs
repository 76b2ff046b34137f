//! Exposed names: safe for every model API, unique, and the same whatever the order of servers.

use std::cmp::Reverse;

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::{HashMap, HashSet};

use crate::config::ServerConfig;

/// The length of a hash suffix: `_` and eight hex digits.
const SUFFIX_LEN: usize = 9;
/// With this prefix, names are spelled as hermes-agent spells them, without hyphens.
const HERMES_PREFIX: &str = "mcp__";

/// One agent's settings for exposed names.
#[derive(Clone)]
pub(crate) struct Naming {
    pub tool_prefix: String,
    pub max_len: usize,
    /// Whether there is one server, which is served as it is, under its own names.
    pub is_verbatim: bool,
}

/// A tool or prompt that needs an exposed name.
pub(super) struct NameRequest<'a> {
    pub server: &'a str,
    pub prefix: &'a str,
    pub own: &'a str,
}

impl<'a> NameRequest<'a> {
    pub fn new(config: &'a ServerConfig, own: &'a str) -> Self {
        Self { server: &config.name, prefix: config.name_prefix(), own }
    }
}

impl Naming {
    /// The exposed name with unsafe characters replaced, before collisions and length are dealt
    /// with.
    pub fn spell(&self, prefix: &str, own: &str) -> String {
        if self.is_verbatim {
            return own.to_owned();
        }
        let keeps_hyphens = self.tool_prefix != HERMES_PREFIX;
        let separator = if prefix.is_empty() { "" } else { "__" };
        let letters = [&*self.tool_prefix, prefix, separator, own].into_iter().flat_map(str::chars);
        let is_safe =
            |letter: char| letter.is_ascii_alphanumeric() || (letter == '-' && keeps_hyphens);
        let mut name: String =
            letters.map(|letter| if is_safe(letter) { letter } else { '_' }).collect();
        if name.starts_with(|first: char| !first.is_ascii_alphabetic()) {
            name.insert(0, 'x');
        }
        name
    }

    /// Whether a server with this prefix could expose `name`.
    pub fn could_name(&self, prefix: &str, name: &str) -> bool {
        name.starts_with(&self.stem(prefix))
    }

    /// How every name of a server with this prefix begins.
    pub fn stem(&self, prefix: &str) -> String {
        let mut stem = self.spell(prefix, "");
        stem.truncate(self.max_len.saturating_sub(SUFFIX_LEN));
        stem
    }

    /// One unique exposed name for each request, in their order.
    pub(super) fn assign(&self, candidates: &[NameRequest<'_>]) -> Vec<String> {
        let spelled: Vec<String> =
            candidates.iter().map(|it| self.spell(it.prefix, it.own)).collect();
        if self.is_verbatim {
            return spelled;
        }
        // When names collide, a prefixed name beats a bare one, so that a bare server cannot take
        // over another's tool. Next, a name that needed no respelling wins. On a tie, all get a
        // suffix.
        let rank = |at: usize| {
            (!candidates[at].prefix.is_empty(), spelled[at].ends_with(candidates[at].own))
        };
        let mut best = HashMap::<&str, (usize, bool)>::default();
        for (at, name) in spelled.iter().enumerate().filter(|(_, name)| name.len() <= self.max_len)
        {
            let (owner, is_tied) = best.entry(name).or_insert((at, false));
            match rank(at).cmp(&rank(*owner)) {
                std::cmp::Ordering::Greater => (*owner, *is_tied) = (at, false),
                std::cmp::Ordering::Equal => *is_tied |= *owner != at,
                std::cmp::Ordering::Less => {}
            }
        }
        let keeps = |at: usize| best.get(&*spelled[at]) == Some(&(at, false));
        let mut losers: Vec<usize> = (0..spelled.len()).filter(|at| !keeps(*at)).collect();
        losers.sort_by_key(|&at| (Reverse(rank(at)), candidates[at].server, candidates[at].own));
        let (mut names, mut given) = (spelled.clone(), HashSet::default());
        for at in losers {
            let stem =
                &spelled[at][..spelled[at].len().min(self.max_len.saturating_sub(SUFFIX_LEN))];
            let NameRequest { server, own, .. } = candidates[at];
            let mut tries = (0u64..)
                .map(|salt| format!("{stem}_{}", short_hash(&format!("{server}\0{own}\0{salt}"))));
            names[at] = tries
                .find(|name| !best.contains_key(&**name) && given.insert(name.clone()))
                .unwrap_or_default();
        }
        names
    }
}

/// Eight hex digits of the SHA-256 of `text`.
pub(crate) fn short_hash(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..4])
}
