//! The tool, prompt or resource that a request names.

use percent_encoding::percent_decode_str;
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SubjectKind {
    Tool,
    Prompt,
    Resource,
}

impl SubjectKind {
    pub fn name(self) -> &'static str {
        ["tool", "prompt", "resource"][self as usize]
    }
}

/// The tool, prompt or resource that a request names.
pub(crate) struct Subject<'a> {
    pub kind: SubjectKind,
    pub server: &'a str,
    pub is_trusted: bool,
    /// The server's own name or URI.
    pub name: &'a str,
    /// What the server listed, as JSON. `None` for a name that it never listed.
    pub definition: Option<&'a [u8]>,
    spellings: SmallVec<[String; 2]>,
}

impl<'a> Subject<'a> {
    pub fn new(
        kind: SubjectKind,
        server: &'a str,
        is_trusted: bool,
        name: &'a str,
        definition: Option<&'a [u8]>,
    ) -> Self {
        let mut spellings: SmallVec<[String; 2]> = smallvec![[server, "__", name].concat()];
        if kind == SubjectKind::Resource {
            // To a server that takes the URI for a path, a query is a part of it.
            let readings = [name, name.split(['?', '#']).next().unwrap_or_default()];
            spellings.extend(readings.map(|uri| [server, "__", &normalize_uri(uri)].concat()));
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

    /// `<server>__<name>` for the name as it was sent, and then for each other way in which the
    /// server may read the name.
    pub fn spellings(&self) -> &[String] {
        &self.spellings
    }

    /// `<server>__` and the [normalized name](Self::normalized_name).
    pub fn normalized_full_name(&self) -> &str {
        &self.spellings[self.spellings.len() - 1]
    }

    /// The name as the server is likely to read it. For a resource, it is the normalized URI.
    pub fn normalized_name(&self) -> &str {
        &self.normalized_full_name()[self.server.len() + 2..]
    }
}

/// A URI as a server is likely to resolve it: decoded, with `.`, `..` and empty segments gone,
/// and with the scheme and host in lower case.
fn normalize_uri(uri: &str) -> String {
    // URL parsers drop these wherever they stand.
    let uri = uri.trim_matches(|it| it <= ' ').replace(['\t', '\n', '\r'], "");
    let decoded = percent_decode_str(&uri).decode_utf8_lossy().replace('\\', "/");
    let (scheme, rest) = decoded.split_once(':').unwrap_or(("", &decoded));
    let mut normalized = scheme.to_ascii_lowercase();
    let (host, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None if normalized == "file" => ("", rest),
        None if rest.starts_with('/') => return format!("{normalized}:{}", normalize_path(rest)),
        None if scheme.is_empty() => return decoded,
        None => return format!("{normalized}:{rest}"),
    };
    let host = host.rsplit('@').next().unwrap_or_default().to_lowercase();
    let is_local = normalized == "file" && host == "localhost";
    normalized.extend(["://", if is_local { "" } else { &host }, &normalize_path(path)]);
    normalized
}

fn normalize_path(path: &str) -> String {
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
