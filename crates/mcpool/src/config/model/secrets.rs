//! Finds the secrets in a server's settings, so that they can be masked and redacted.

use super::endpoint::ServerEndpoint;
use super::server::ServerConfig;
use crate::config::syntax::document::ConfigNode;

/// The shortest secret that is redacted. Shorter strings occur all over ordinary text.
const MIN_LENGTH: usize = 4;

/// The secrets of a resolved server, longest first.
pub(super) fn of_server(server: &ServerConfig) -> Vec<String> {
    let mut found: Vec<&str> = server.expanded_secrets.iter().map(String::as_str).collect();
    let named = match &server.endpoint {
        ServerEndpoint::Stdio(launch) => {
            found.extend(in_arguments(&launch.args).flatten());
            // Most of a whole environment is no secret, so only the name or a URL can mark one.
            for (name, value) in &launch.inherited {
                let is_secret = is_secret_name(name) && value.len() >= 8 && !value.starts_with('/');
                found.extend(is_secret.then_some(&**value).into_iter().chain(in_url(value)));
            }
            &launch.env
        }
        ServerEndpoint::Remote(remote) => {
            found.extend(in_url(&remote.url));
            found.extend(remote.openapi.iter().flat_map(|document| in_url(document)));
            &remote.headers
        }
    };
    for (name, value) in named.iter().filter(|(name, value)| may_be_secret(name, value)) {
        found.push(value);
        found.extend(in_url(value));
        // A server may echo a token without its `Bearer`.
        found.extend(value.split_once(' ').filter(|_| is_secret_name(name)).map(|it| it.1));
    }
    for (name, _, node) in server.written.entries().filter(|(name, ..)| name.ends_with("auth")) {
        in_section(name, node, &mut found);
    }
    found.extend(server.section("client_cert").and_then(|it| it.items()?.get(2)?.text()));

    let mut found: Vec<String> = found.into_iter().map(|it| it.trim().to_owned()).collect();
    let decoded =
        |it: &String| url::form_urlencoded::parse(it.as_bytes()).next().map(|it| it.0.into_owned());
    let decoded: Vec<_> = found.iter().filter(|it| it.contains('%')).filter_map(decoded).collect();
    found.extend(decoded);
    found.retain(|secret| secret.len() >= MIN_LENGTH);
    found.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    found.dedup();
    found
}

/// Collects the secret values at any depth of a section such as `oauth`.
fn in_section<'a>(name: &str, node: &'a ConfigNode, found: &mut Vec<&'a str>) {
    found.extend(node.text().filter(|_| is_secret_setting(name)));
    node.entries().for_each(|(name, _, node)| in_section(name, node, found));
}

/// Whether a key inside a section such as `oauth` holds a secret.
pub fn is_secret_setting(name: &str) -> bool {
    let last = name.rsplit(['_', '-']).next().unwrap_or(name);
    ["secret", "token", "tokens", "password", "passphrase", "key", "keys", "value"].contains(&last)
}

/// Whether the name of a variable, header, flag or parameter suggests a secret.
fn is_secret_name(name: &str) -> bool {
    const SECRET_WORDS: &[&str] = &[
        "key",
        "token",
        "secret",
        "passw",
        "passphrase",
        "auth",
        "credential",
        "cookie",
        "signature",
    ];
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || name.split(['_', '-']).any(|word| ["pat", "pass", "sig", "jwt"].contains(&word))
}

/// Whether a variable's or header's value should be redacted. In doubt it is, except for the paths,
/// flags and plain words that messages need.
pub(crate) fn may_be_secret(name: &str, value: &str) -> bool {
    const PUBLIC: &[&str] =
        &["accept", "content-type", "user-agent", "user", "lang", "lc_all", "tz"];
    if is_secret_name(name) {
        return !["true", "false", "none"].contains(&value.to_ascii_lowercase().as_str());
    }
    let is_word = value.len() < 12 && value.bytes().all(|it| it.is_ascii_alphabetic());
    let is_path = value.starts_with(['/', '~']) || value.get(1..3) == Some(":\\");
    value.len() >= 8
        && !is_word
        && !is_path
        && !PUBLIC.contains(&name.to_ascii_lowercase().as_str())
}

/// The password of a URL, and the values of its secret parameters.
pub fn in_url(text: &str) -> Vec<&str> {
    let Some((_, rest)) = text.split_once("://") else { return Vec::new() };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let user = authority.rsplit_once('@').map(|(user, _)| user);
    let password = user.map(|user| user.split_once(':').map_or(user, |(_, password)| password));
    let query = rest.split_once('?').map_or("", |(_, query)| query);
    let parameters = query.split(['&', '#']).filter_map(|pair| pair.split_once('='));
    let values = parameters.filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value);
    password.into_iter().chain(values).filter(|secret| !secret.is_empty()).collect()
}

/// The secrets in each argument: after `--token`, in `--token=…` or `Authorization: …`, or in a
/// URL.
pub fn in_arguments(args: &[String]) -> impl Iterator<Item = Vec<&str>> {
    let is_label = |name: &str| {
        is_secret_name(name)
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    args.iter().enumerate().map(move |(position, arg)| {
        let flag = position.checked_sub(1).map_or("", |before| &args[before]);
        let value = match arg.split_once(['=', ':']) {
            _ if flag.starts_with('-') && is_label(flag) && !arg.starts_with('-') => arg,
            Some((name, value)) if is_label(name) => value.trim(),
            _ => return in_url(arg),
        };
        let token = value.split_once(' ').map(|(_, token)| token);
        [value].into_iter().chain(token).filter(|it| !it.is_empty()).collect()
    })
}
