//! Resource URIs. A URI stays as its server wrote it unless an earlier server has the same one;
//! then it is exposed under an alias that names its server.

use super::names::short_hash;
use crate::upstream::PAGE_SCHEME;

const ALIAS_PREFIX: &str = "mcpool+";

/// The longest template that URIs are matched against.
pub(super) const LONGEST_TEMPLATE: usize = 8 * 1024;

/// A server's name as it may stand in a URI's scheme or host.
pub(super) fn slug(server: &str) -> String {
    let is_safe =
        |letter: &char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || *letter == '-';
    let kept: String = server.to_ascii_lowercase().chars().filter(is_safe).collect();
    if kept == server { kept } else { format!("{kept}.{}", short_hash(server)) }
}

/// The alias of a server's own URI. Hosts of MCP Apps insist on their scheme, so an alias keeps it.
pub(super) fn alias(slug: &str, uri: &str) -> String {
    match uri.strip_prefix(PAGE_SCHEME) {
        Some(rest) => format!("{PAGE_SCHEME}{ALIAS_PREFIX}{slug}/{rest}"),
        None => format!("{ALIAS_PREFIX}{slug}:{uri}"),
    }
}

/// The slug and the server's own URI in an alias. `None` if `uri` is no alias.
pub(super) fn unalias(uri: &str) -> Option<(&str, String)> {
    match uri.strip_prefix(PAGE_SCHEME) {
        Some(rest) => rest
            .strip_prefix(ALIAS_PREFIX)?
            .split_once('/')
            .map(|(slug, rest)| (slug, format!("{PAGE_SCHEME}{rest}"))),
        None => uri
            .strip_prefix(ALIAS_PREFIX)?
            .split_once(':')
            .map(|(slug, own)| (slug, own.to_owned())),
    }
}

/// Whether `uri` begins with what the template has before its first variable.
pub(super) fn has_same_start(template: &str, uri: &str) -> bool {
    uri.starts_with(template.split('{').next().unwrap_or_default())
}

/// How closely a URI has to fit a template.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    /// As RFC 6570 has it: a plain `{name}` stands for no `/`.
    Exact,
    /// Any variable stands for anything. Hand-written servers mean a whole path by `{path}`.
    Loose,
}

/// The template's parts after its start: each expression, with the literal text that follows it.
fn parts(template: &str) -> impl Iterator<Item = (&str, &str)> {
    template.split('{').skip(1).map(|part| part.split_once('}').unwrap_or(("", part)))
}

/// The length of the template without its expressions.
pub(super) fn literal_length(template: &str) -> usize {
    let start = template.find('{').unwrap_or(template.len());
    start + parts(template).map(|(_, literal)| literal.len()).sum::<usize>()
}

/// Whether `uri` has the template's literal parts, in order, with fitting text between them. That
/// is enough for routing; the template is not expanded.
pub(super) fn fits(template: &str, uri: &str, fit: Fit) -> bool {
    let start = template.split('{').next().unwrap_or_default();
    let Some(mut rest) = uri.strip_prefix(start) else { return false };
    let (mut parts, mut may_have_slash) = (parts(template).peekable(), false);
    while let Some((expression, literal)) = parts.next() {
        may_have_slash |= expression.starts_with(['+', '/']) || expression.ends_with('*');
        let split = match parts.peek() {
            Some(_) if literal.is_empty() => continue,
            Some(_) => rest.split_once(literal),
            None => rest.strip_suffix(literal).map(|value| (value, "")),
        };
        let Some((value, after)) = split else { return false };
        let has_slash = value.split(['?', '#']).next().is_some_and(|path| path.contains('/'));
        if has_slash && !may_have_slash && fit == Fit::Exact {
            return false;
        }
        (rest, may_have_slash) = (after, false);
    }
    rest.is_empty()
}
