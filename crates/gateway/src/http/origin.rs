//! Checks `Host` and `Origin`, and answers CORS preflights. A web page can reach loopback, directly
//! or by DNS rebinding, and must be kept out.

use std::net::{Ipv4Addr, Ipv6Addr};

use http::{HeaderValue, Method, Request, StatusCode, header};

use super::response::{self, HttpResponse};
use crate::auth::Authenticator;

/// How to go on with a request that passed the check.
pub(super) enum OriginCheck {
    /// Not from a web page, or from one on localhost or the gateway's own origin.
    Allowed,
    /// From an origin in `auth.allowed_origins`. The response needs CORS headers.
    CrossOrigin(HeaderValue),
    /// A CORS preflight from such an origin, with the response to it.
    Preflight(Box<HttpResponse>),
}

/// Rejects a request whose `Host` or `Origin` is not allowed, with the reason.
pub(super) fn check<B>(
    auth: &Authenticator,
    request: &Request<B>,
    is_loopback: bool,
) -> Result<OriginCheck, &'static str> {
    let authority = authority(request).unwrap_or_default();
    let (host, settings) = (without_port(authority), || auth.settings());
    // DNS rebinding needs a name, so any IP address is allowed where callers need credentials.
    let is_allowed = is_local(host)
        || (is_address(host) && (!is_loopback || auth.requires_credential()))
        || settings().hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host));
    if !is_allowed {
        return Err(
            "The Host header is not allowed; use localhost or 127.0.0.1, or list the name in auth.allowed_hosts.",
        );
    }
    let mut origins = request.headers().get_all(header::ORIGIN).into_iter();
    let Some(origin) = origins.next() else { return Ok(OriginCheck::Allowed) };
    let text = origin.to_str().ok().filter(|_| origins.next().is_none()).unwrap_or_default();
    if settings().origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(text)) {
        return Ok(match *request.method() {
            Method::OPTIONS => OriginCheck::Preflight(Box::new(preflight(request, origin))),
            _ => OriginCheck::CrossOrigin(origin.clone()),
        });
    }
    match text.split_once("://") {
        Some((_, page)) if is_local(without_port(page)) || page.eq_ignore_ascii_case(authority) => {
            Ok(OriginCheck::Allowed)
        }
        _ => Err(
            "The Origin header is not allowed; only pages on localhost or in auth.allowed_origins may call.",
        ),
    }
}

/// The host and port that the client asked for. HTTP/2 has them in the URI.
pub(super) fn authority<B>(request: &Request<B>) -> Option<&str> {
    match request.uri().authority() {
        Some(authority) => Some(authority.as_str()),
        None => request.headers().get(header::HOST)?.to_str().ok(),
    }
}

pub(super) fn add_cors_headers(origin: HeaderValue, response: &mut HttpResponse) {
    let headers = response.headers_mut();
    let exposed = HeaderValue::from_static("mcp-session-id, www-authenticate, retry-after, etag");
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
    headers.append(header::VARY, HeaderValue::from_static("origin"));
}

fn preflight<B>(request: &Request<B>, origin: &HeaderValue) -> HttpResponse {
    let mut response = response::empty(StatusCode::NO_CONTENT);
    add_cors_headers(origin.clone(), &mut response);
    let headers = response.headers_mut();
    let methods = HeaderValue::from_static("GET, POST, PUT, DELETE");
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, methods);
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    if let Some(asked) = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
    }
    response
}

fn without_port(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => host,
        _ => authority,
    }
}

fn is_local(host: &str) -> bool {
    matches!(host, "127.0.0.1" | "[::1]")
        || host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|address: Ipv4Addr| address.is_loopback())
}

fn is_address(host: &str) -> bool {
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    host.parse::<Ipv4Addr>().is_ok() || bracketed.is_some_and(|it| it.parse::<Ipv6Addr>().is_ok())
}
