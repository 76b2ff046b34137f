//! The listener on this machine to which the browser is redirected after a login (RFC 8252).

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use url::{Host, Url};

use super::LoginError;
use super::oauth::{PendingAuthorization, RedirectParams};
use crate::base::deadline::timeout;
use crate::config::OAuth;
use crate::net::is_loopback;

/// The limit on a request's head. It is large, since browsers send every cookie of `localhost`,
/// whatever the port.
const MAX_HEAD_BYTES: usize = 64 * 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// How many connections are read at once. Browsers open connections that they never use.
const MAX_CONNECTIONS: usize = 32;

/// Returns the redirect URI, and its listener unless the URI is on another machine. `previous` is
/// the URI of a stored registration, whose port is reused if it is free.
pub(super) async fn listen(
    oauth: &OAuth,
    previous: Option<&str>,
) -> Result<(String, Option<TcpListener>), LoginError> {
    let (host, port) = (&oauth.redirect_host, oauth.redirect_port);
    let text =
        oauth.redirect_uri.clone().unwrap_or_else(|| format!("http://{host}:{port}/callback"));
    let mut url = Url::parse(&text).map_err(|error| {
        LoginError::Settings(format!(
            "`oauth.redirect_uri` or `redirect_host` is not valid: {error}"
        ))
    })?;
    let is_local = is_loopback(&url) && url.scheme() == "http";
    // Behind a tunnel, the URI is public and `redirect_port` is where the tunnel ends.
    let (ip, port) = match url.host() {
        _ if !is_local && port == 0 => return Ok((text, None)),
        Some(Host::Ipv6(ip)) if is_local => (ip.into(), url.port().unwrap_or(80)),
        _ => (Ipv4Addr::LOCALHOST.into(), if is_local { url.port().unwrap_or(80) } else { port }),
    };
    let previous = previous.and_then(|uri| Url::parse(uri).ok()?.port()).filter(|_| port == 0);
    let bound = match TcpListener::bind(SocketAddr::new(ip, previous.unwrap_or(port))).await {
        Err(_) if previous.is_some() => TcpListener::bind(SocketAddr::new(ip, 0)).await,
        bound => bound,
    };
    let (address, listener) = bound.and_then(|it| Ok((it.local_addr()?, it))).map_err(|error| {
        LoginError::Settings(format!(
            "cannot listen on port {port} for the browser: {error}; free it, or change `oauth.redirect_port`"
        ))
    })?;
    if port != 0 {
        return Ok((text, Some(listener)));
    }
    let _ = url.set_port(Some(address.port()));
    Ok((url.into(), Some(listener)))
}

/// Waits for the redirect that belongs to `pending`. Any other request gets 404, and changes
/// nothing.
pub(super) async fn accept(
    listener: &TcpListener,
    pending: &PendingAuthorization,
) -> (RedirectParams, TcpStream) {
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((socket, _)) => connections.push(timeout(HEAD_TIMEOUT, receive(socket, pending))),
                Err(_) => sleep(Duration::from_millis(50)).await,
            },
            Some(received) = connections.next() => {
                if let Ok(Some(browser)) = received {
                    return browser;
                }
            }
        }
    }
}

/// Reads one request, and returns it if it is the redirect that belongs to `pending`.
async fn receive(
    mut socket: TcpStream,
    pending: &PendingAuthorization,
) -> Option<(RedirectParams, TcpStream)> {
    let mut head = Vec::with_capacity(2048);
    while memchr::memmem::find(&head, b"\r\n\r\n").is_none() {
        if head.len() > MAX_HEAD_BYTES || socket.read_buf(&mut head).await.ok()? == 0 {
            return None;
        }
    }
    let redirect = RedirectParams::parse(String::from_utf8_lossy(&head).split(' ').nth(1)?);
    if pending.matches(&redirect) {
        return Some((redirect, socket));
    }
    reply(socket, "404 Not Found", "This is not the login that mcpool is waiting for.").await;
    None
}

/// Shows the outcome of the login in the browser.
pub(super) async fn respond(browser: TcpStream, outcome: &Result<(), LoginError>) {
    match outcome {
        Ok(()) => reply(browser, "200 OK", "You are logged in. You can close this page.").await,
        Err(error) => {
            reply(browser, "400 Bad Request", &format!("The login failed: {error}.")).await
        }
    }
}

async fn reply(mut socket: TcpStream, status: &str, text: &str) {
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain; charset=utf-8\r\n\
         x-content-type-options: nosniff\r\ncache-control: no-store\r\nconnection: close\r\n\
         content-length: {}\r\n\r\n{text}",
        text.len()
    );
    let _ = socket.write_all(response.as_bytes()).await;
}
