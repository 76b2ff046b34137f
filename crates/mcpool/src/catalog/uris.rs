//! Resource URIs. A URI stays as its server wrote it unless an earlier server has the same one;
//! then it is exposed under an alias that names its server.

use super::names::short_hash;

const ALIAS_PREFIX: &str = "mcpool+";
/// Hosts of MCP Apps insist on this scheme, so an alias keeps it.
const UI: &str = "ui://";

/// The longest template that URIs are matched against.
pub(super) const LONGEST_TEMPLATE: usize = 8 * 1024;

/// A server's name as it may stand in a URI's scheme or host.
pub(super) fn slug(server: &str) -> String {
    let is_safe =
        |letter: &char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || *letter == '-';
    let kept: String = server.to_ascii_lowercase().chars().filter(is_safe).collect();
    if kept == server { kept } else { format!("{kept}.{}", short_hash(server)) }
}

/// The alias of a server's own URI.
pub(super) fn alias(slug: &str, uri: &str) -> String {
    match uri.strip_prefix(UI) {
        Some(rest) => format!("{UI}{ALIAS_PREFIX}{slug}/{rest}"),
        None => format!("{ALIAS_PREFIX}{slug}:{uri}"),
    }
}

/// The slug and the server's own URI in an alias. `None` if `uri` is no alias.
pub(super) fn unalias(uri: &str) -> Option<(&str, String)> {
    match uri.strip_prefix(UI) {
        Some(rest) => rest
            .strip_prefix(ALIAS_PREFIX)?
            .split_once('/')
            .map(|(slug, rest)| (slug, format!("{UI}{rest}"))),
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

/// Whether `uri` has the template's literal parts, in order. That is enough for routing; the
/// template is not expanded.
pub(super) fn fits(template: &str, uri: &str) -> bool {
    let mut parts = template.split('{');
    let Some(mut rest) = uri.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let mut literals = parts.map(|part| part.split_once('}').map_or(part, |(_, literal)| literal));
    let Some(last) = literals.next_back() else { return rest.is_empty() };
    for literal in literals {
        match rest.split_once(literal) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}
