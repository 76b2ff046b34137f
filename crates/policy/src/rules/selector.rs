//! A rule's `servers`, `tools`, `prompts` and `resources`: the subjects that it matches.

use std::sync::atomic::AtomicBool;

use mcpool::Diagnostic;
use mcpool::internal::config::{Globs, StrictMapReader};

use crate::input::{Subject, SubjectKind};

/// How fully a selector matches a subject.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SelectorMatch {
    /// Under some of the subject's spellings. That is enough to restrict a call, not to allow it.
    Partial,
    Full,
}

/// The patterns that choose a rule's subjects.
pub(super) struct Selector {
    servers: Option<Globs>,
    /// The patterns for names, by kind of subject. With none at all, every subject matches.
    names: [Option<Globs>; 3],
    /// The same patterns in lower case.
    lowercase: [Globs; 3],
    /// Every pattern on its own.
    pub written: Vec<WrittenPattern>,
}

/// One pattern of a selector, for the warning that it matches nothing.
pub(super) struct WrittenPattern {
    /// What the pattern names, or `None` for a pattern of `servers`.
    pub kind: Option<SubjectKind>,
    pub text: String,
    /// Whether the pattern has been seen to match, or has been warned of.
    pub is_checked: AtomicBool,
}

impl Selector {
    pub fn read(fields: &StrictMapReader) -> Result<Self, Diagnostic> {
        let globs = |key| match (fields.get(key), fields.texts(key)?) {
            (Some(node), Some(patterns)) if patterns.is_empty() => Err(node
                .error(format!("`{key}` is empty, so it matches nothing"))
                .help("list patterns, or remove it")),
            (_, patterns) => Ok(patterns.map(Globs::new)),
        };
        let names = [globs("tools")?, globs("prompts")?, globs("resources")?];
        let lowercase = names.each_ref().map(|globs| {
            Globs::new(globs.iter().flat_map(Globs::patterns).map(|it| it.to_lowercase()).collect())
        });
        let servers = globs("servers")?;
        let kinds = [SubjectKind::Tool, SubjectKind::Prompt, SubjectKind::Resource].map(Some);
        let mut written = Vec::new();
        for (kind, globs) in kinds.into_iter().zip(&names).chain([(None, &servers)]) {
            for text in globs.iter().flat_map(Globs::patterns).cloned() {
                written.push(WrittenPattern { kind, text, is_checked: AtomicBool::new(false) });
            }
        }
        Ok(Self { servers, names, lowercase, written })
    }

    /// Whether the selector could match a subject of this kind on this server.
    pub fn covers(&self, kind: SubjectKind, server: &str) -> bool {
        self.servers.as_ref().is_none_or(|servers| servers.matches(server))
            && (self.names[kind as usize].is_some() || self.names.iter().all(Option::is_none))
    }

    pub fn matches(&self, subject: &Subject) -> Option<SelectorMatch> {
        if !self.covers(subject.kind, subject.server) {
            return None;
        }
        let Some(globs) = &self.names[subject.kind as usize] else {
            return Some(SelectorMatch::Full);
        };
        let matches = |globs: &Globs, full: &str, server_len: usize| {
            // A URI matches without its server too, unless it could pass for `<server>__…`.
            let is_uri = |own: &&str| !own.split(':').next().unwrap_or_default().contains("__");
            let own = full.get(server_len + 2..).filter(|_| subject.kind == SubjectKind::Resource);
            matches_any(globs, full) || own.filter(is_uri).is_some_and(|uri| globs.matches(uri))
        };
        let hits = subject
            .spellings()
            .iter()
            .filter(|it| matches(globs, it, subject.server.len()))
            .count();
        if hits == subject.spellings().len() {
            return Some(SelectorMatch::Full);
        }
        // The server may ignore case in a URI, or in a name that it never listed.
        let may_ignore_case = subject.definition.is_none() || subject.kind == SubjectKind::Resource;
        let lowercase = |it: &String| {
            matches(
                &self.lowercase[subject.kind as usize],
                &it.to_lowercase(),
                subject.server.to_lowercase().len(),
            )
        };
        if hits > 0 || (may_ignore_case && subject.spellings().iter().any(lowercase)) {
            Some(SelectorMatch::Partial)
        } else {
            None
        }
    }
}

/// Whether any of the globs matches `name`. Most rules are about other tools, so the literal ends
/// of their patterns are compared first.
fn matches_any(globs: &Globs, name: &str) -> bool {
    let is_literal = |(written, _): &(u8, u8)| !matches!(written, b'*' | b'?' | b'[' | b']');
    let could_match = |pattern: &String| {
        let mut front = pattern.bytes().zip(name.bytes()).take_while(is_literal);
        let mut back = pattern.bytes().rev().zip(name.bytes().rev()).take_while(is_literal);
        front.all(|(written, found)| written == found)
            && back.all(|(written, found)| written == found)
    };
    globs.patterns().iter().any(could_match) && globs.matches(name)
}
