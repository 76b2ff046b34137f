//! How deployed servers, and the proxies before them, depart from HTTP. Each item says who does it.

use http::{HeaderMap, StatusCode, header};
use url::{Host, Url};

use super::network::is_loopback;

/// The words in which servers say that they no longer know a session. The specification wants a
/// 404, but the SDKs' own examples answer 400, rmcp 401, and many others 200 with a JSON-RPC error.
const LOST_SESSION_PHRASES: &[&str] = &[
    "expired session",
    "invalid or missing session",
    "invalid session",
    "no active session",
    "no transport found",
    "no valid session",
    "server not initialized",
    "session does not exist",
    "session expired",
    "session has been terminated",
    "session has expired",
    "session id not found",
    "session not found",
    "session not initialized",
    "session terminated",
    "unknown session",
];
/// How much of an error's text is searched for them.
const SEARCHED_BYTES: usize = 1024;

/// Whether an error's text says that the server has lost the session. A tool may say the same of a
/// session of its own, so this never proves that a call did not run.
pub(crate) fn says_session_is_lost(text: &str) -> bool {
    let text = text[..text.floor_char_boundary(SEARCHED_BYTES)].to_lowercase();
    LOST_SESSION_PHRASES.iter().any(|phrase| text.contains(phrase))
}

/// A response's `WWW-Authenticate` headers. AWS API Gateway renames those of a Lambda function.
pub(crate) fn challenges(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let renamed = headers.get_all("x-amzn-remapped-www-authenticate");
    let values = headers.get_all(header::WWW_AUTHENTICATE).into_iter().chain(renamed);
    values.filter_map(|value| value.to_str().ok())
}

/// Whether a response asks for a login. Cloudflare Access sends its challenge with a redirect to a
/// page for people.
pub(crate) fn asks_for_login(status: StatusCode, headers: &HeaderMap) -> bool {
    status == StatusCode::UNAUTHORIZED
        || (status.is_redirection()
            && challenges(headers).any(|it| it.contains("resource_metadata")))
}

/// `given` at the origin of `own`, if the server seems to mean itself by it. Behind a proxy that
/// ends TLS, an app such as Starlette names itself with `http`, without the port, or by the address
/// that it listens on.
pub(super) fn at_own_origin(own: &Url, given: &Url) -> Option<Url> {
    let is_same_host = given.host() == own.host();
    let has_lost_tls = (own.scheme(), given.scheme()) == ("https", "http");
    let has_lost_port = given.scheme() == own.scheme() && given.port().is_none();
    let is_listening_address = match given.host()? {
        Host::Ipv4(address) if address.is_unspecified() => true,
        Host::Ipv6(address) if address.is_unspecified() => true,
        _ => is_loopback(given) && !is_loopback(own),
    };
    (is_listening_address || (is_same_host && (has_lost_tls || has_lost_port))).then(|| {
        let mut url = own.clone();
        url.set_path(given.path());
        url.set_query(given.query());
        url
    })
}

/// Whether two paths differ by a final slash alone.
pub(super) fn differ_by_slash(first: &str, second: &str) -> bool {
    first.strip_suffix('/') == Some(second) || second.strip_suffix('/') == Some(first)
}
