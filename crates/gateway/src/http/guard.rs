//! Keeping web pages out: a page can reach loopback, directly or by rebinding its own name.

use std::net::IpAddr;

use http::{Request, StatusCode, header};

use super::reply::Rejection;

pub(super) fn check<B>(request: &Request<B>) -> Result<(), Rejection> {
    let text = |value: &'_ http::HeaderValue| value.to_str().is_ok_and(is_local);
    if !request.headers().get(header::HOST).is_some_and(text) {
        return Err(Rejection::new(
            StatusCode::FORBIDDEN,
            "The Host header is not allowed; use localhost or 127.0.0.1.",
        ));
    }
    let is_local_origin = |value: &http::HeaderValue| {
        let parts = value.to_str().ok().and_then(|origin| origin.split_once("://"));
        parts.is_some_and(|(_, authority)| is_local(authority))
    };
    match request.headers().get_all(header::ORIGIN).iter().all(is_local_origin) {
        true => Ok(()),
        false => Err(Rejection::new(
            StatusCode::FORBIDDEN,
            "The Origin header is not allowed; only pages on localhost may call.",
        )),
    }
}

fn is_local(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => host,
        _ => authority,
    };
    matches!(host, "127.0.0.1" | "[::1]")
        || host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
