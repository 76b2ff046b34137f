//! What a request names, and which rules are about it.

use mcpool::Diagnostic;
use mcpool::internal::{Globs, StrictMapReader};
use percent_encoding::percent_decode_str;
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Tool,
    Prompt,
    Resource,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["tool", "prompt", "resource"][self as usize]
    }
}

pub(crate) struct Subject<'a> {
    pub kind: Kind,
    pub server: &'a str,
    pub is_trusted: bool,
    /// The server's own name or URI.
    pub name: &'a str,
    /// What the server listed, as JSON.
    pub definition: Option<&'a [u8]>,
    /// `<server>__<name>`, and then the same for whatever else the server may take the name for.
    spellings: SmallVec<[String; 2]>,
}

impl<'a> Subject<'a> {
    pub fn new(
        kind: Kind,
        server: &'a str,
        is_trusted: bool,
        name: &'a str,
        definition: Option<&'a [u8]>,
    ) -> Self {
        let mut spellings: SmallVec<[String; 2]> = smallvec![[server, "__", name].concat()];
        if kind == Kind::Resource {
            // To a server that takes the URI for a path, a query is a part of it.
            let readings = [name, name.split(['?', '#']).next().unwrap_or_default()];
            spellings.extend(readings.map(|uri| [server, "__", &plain_uri(uri)].concat()));
        } else if definition.is_none() {
            spellings.push([server, "__", name.trim()].concat());
        }
        spellings.dedup();
        Self { kind, server, is_trusted, name, definition, spellings }
    }

    /// `<server>__<name>`.
    pub fn full_name(&self) -> &str {
        &self.spellings[0]
    }

    /// What `name` is to an expression. For a resource, it is the URI in its plain form.
    pub fn plain_name(&self) -> &str {
        &self.spellings[self.spellings.len() - 1][self.server.len() + 2..]
    }
}

/// A URI as a server is likely to resolve it: decoded, with `.`, `..` and empty segments gone,
/// and with the scheme and host in lower case.
fn plain_uri(uri: &str) -> String {
    // URL parsers drop these wherever they stand.
    let uri = uri.trim_matches(|it| it <= ' ').replace(['\t', '\n', '\r'], "");
    let decoded = percent_decode_str(&uri).decode_utf8_lossy().replace('\\', "/");
    let (scheme, rest) = decoded.split_once(':').unwrap_or(("", &decoded));
    let mut plain = scheme.to_ascii_lowercase();
    let (host, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None if plain == "file" => ("", rest),
        None if rest.starts_with('/') => return format!("{plain}:{}", plain_path(rest)),
        None if scheme.is_empty() => return decoded,
        None => return format!("{plain}:{rest}"),
    };
    let host = host.rsplit('@').next().unwrap_or_default().to_lowercase();
    let is_local = plain == "file" && host == "localhost";
    plain.extend(["://", if is_local { "" } else { &host }, &plain_path(path)]);
    plain
}

fn plain_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.extend(path.ends_with('/').then_some(""));
    segments.iter().flat_map(|segment| ["/", segment]).collect()
}

/// How far a rule is about a subject.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    No,
    /// Under some spelling. That is enough to restrict a call, and too little to allow it.
    Partly,
    Fully,
}

pub(super) struct Selector {
    servers: Option<Globs>,
    /// By kind. With none at all, it is about everything.
    names: [Option<Globs>; 3],
    /// The same in lower case.
    folded: [Globs; 3],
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
        let folded = names.each_ref().map(|globs| {
            Globs::new(globs.iter().flat_map(Globs::patterns).map(|it| it.to_lowercase()).collect())
        });
        Ok(Self { servers: globs("servers")?, names, folded })
    }

    pub fn tool_patterns(&self) -> &[String] {
        self.names[Kind::Tool as usize].as_ref().map_or(&[], Globs::patterns)
    }

    /// Whether it could be about something of this kind on this server.
    pub fn reaches(&self, kind: Kind, server: &str) -> bool {
        self.servers.as_ref().is_none_or(|servers| servers.matches(server))
            && (self.names[kind as usize].is_some() || self.names.iter().all(Option::is_none))
    }

    pub fn fit(&self, subject: &Subject) -> Fit {
        if !self.reaches(subject.kind, subject.server) {
            return Fit::No;
        }
        let Some(globs) = &self.names[subject.kind as usize] else { return Fit::Fully };
        let matches = |globs: &Globs, full: &str, server_len: usize| {
            // A URI matches without its server too, unless it could pass for `<server>__…`.
            let is_uri = |own: &&str| !own.split(':').next().unwrap_or_default().contains("__");
            let own = full.get(server_len + 2..).filter(|_| subject.kind == Kind::Resource);
            matches_any(globs, full) || own.filter(is_uri).is_some_and(|uri| globs.matches(uri))
        };
        let hits =
            subject.spellings.iter().filter(|it| matches(globs, it, subject.server.len())).count();
        if hits == subject.spellings.len() {
            return Fit::Fully;
        }
        // A name that the server never listed may be one that it reads without regard to case.
        let may_fold = subject.definition.is_none() || subject.kind == Kind::Resource;
        let folded = |it: &String| {
            matches(
                &self.folded[subject.kind as usize],
                &it.to_lowercase(),
                subject.server.to_lowercase().len(),
            )
        };
        if hits > 0 || (may_fold && subject.spellings.iter().any(folded)) {
            Fit::Partly
        } else {
            Fit::No
        }
    }
}

/// Most rules are about other tools, which shows in the plain ends of their patterns.
fn matches_any(globs: &Globs, name: &str) -> bool {
    let is_plain = |(written, _): &(u8, u8)| !matches!(written, b'*' | b'?' | b'[' | b']');
    let could_match = |pattern: &String| {
        let mut front = pattern.bytes().zip(name.bytes()).take_while(is_plain);
        let mut back = pattern.bytes().rev().zip(name.bytes().rev()).take_while(is_plain);
        front.all(|(written, found)| written == found)
            && back.all(|(written, found)| written == found)
    };
    globs.patterns().iter().any(could_match) && globs.matches(name)
}
