//! Sending requests to a configured server: its URL, headers and credentials, and redirects.

#[cfg(feature = "openapi")]
mod rest;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use base64::Engine;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header};
use mcpool_wire::Frame;
use parking_lot::Mutex;
use url::{Origin, Position, Url};

use super::address_class::AddressClass;
use super::auth::{AuthHeaders, AuthRejection, AuthSource, CachedAuth, RejectionOutcome};
use super::cookies::CookieJar;
use super::fault::{Cause, Fault};
use super::network::{Network, bad_url};
use super::origin_client::{OriginClient, Payload, Response, USER_AGENT};
use super::quirks;
use super::tls::TlsSettings;
use crate::base::deadline::timeout;
use crate::base::user_key::UserKey;
use crate::config::{RemoteEndpoint, RemoteTransport, ServerConfig, is_reserved_header};

const MAX_REDIRECTS: usize = 5;
/// The capacity reserved for the headers that each request adds to the configured ones.
const ADDED_HEADERS: usize = 7;
/// How long the body of a 401 is awaited, to see whether it is about the session.
const REJECTION_WAIT: Duration = Duration::from_secs(1);

/// A URL, with its path and query parsed once for all requests.
struct RequestTarget {
    url: Url,
    path: Uri,
}

impl RequestTarget {
    fn new(url: Url) -> Result<Self, Cause> {
        let path =
            url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| bad_url())?;
        Ok(Self { url, path })
    }

    /// Resolves a reference that the server gave, such as a `Location`.
    fn join(&self, reference: &str) -> Result<Url, Cause> {
        let url = self.url.join(reference.trim());
        url.map_err(|_| Cause::Protocol("it pointed to an invalid URL".to_owned()))
    }

    fn request(&self, method: &Method, body: &Frame) -> Request<Payload> {
        let mut request = Request::new(Payload::new(body.clone()));
        *request.method_mut() = method.clone();
        *request.uri_mut() = self.path.clone();
        request
    }
}

/// The URL of a configured server, with the connections, headers and credentials for it.
pub(crate) struct HttpEndpoint {
    client: Arc<OriginClient>,
    /// Where requests go. A redirect within the origin changes it for all later requests.
    target: ArcSwap<RequestTarget>,
    configured_headers: HeaderMap,
    auth: Option<Arc<dyn AuthSource>>,
    cookies: CookieJar,
    cross_origin: CrossOrigin,
}

/// The settings for following a redirect to another origin.
struct CrossOrigin {
    network: Arc<Network>,
    tls: TlsSettings,
    /// Whether the server's address class limits the addresses that it may redirect to.
    restricts_addresses: bool,
    connect_timeout: Duration,
    /// The client for the latest redirect's origin, kept for its connections.
    latest: Mutex<Option<(Origin, Arc<OriginClient>)>>,
}

impl HttpEndpoint {
    pub async fn new(
        network: &Arc<Network>,
        config: &ServerConfig,
        remote: &RemoteEndpoint,
        auth: Option<Arc<dyn AuthSource>>,
    ) -> Result<Self, Cause> {
        let url = Url::parse(&remote.url).map_err(|_| bad_url())?;
        let tls = TlsSettings::for_server(config, remote);
        Ok(Self {
            client: network.client(&url, &tls, None, config.connect_timeout).await?,
            configured_headers: configured_headers(remote, &url)?,
            target: ArcSwap::from_pointee(RequestTarget::new(url)?),
            auth,
            cookies: CookieJar::default(),
            cross_origin: CrossOrigin {
                network: network.clone(),
                tls: tls.with_platform_roots().without_client_certificate(),
                restricts_addresses: !config.credentials.allow_private_addresses,
                connect_timeout: config.connect_timeout,
                latest: Mutex::default(),
            },
        })
    }

    /// Points further requests at a URL that the server gave, which must mean the same origin.
    pub fn set_url(&self, reference: &str) -> Result<(), Cause> {
        let current = self.target.load();
        let url = current.join(reference)?;
        self.move_to(quirks::at_own_origin(&current.url, &url).unwrap_or(url))
    }

    fn move_to(&self, url: Url) -> Result<(), Cause> {
        if url.origin() != self.target.load().url.origin() {
            return Err(Cause::Misconfigured(format!(
                "it points to {}, another origin, which must not get this server's headers; if you trust it, put it in `url`",
                url.origin().ascii_serialization()
            )));
        }
        self.target.store(Arc::new(RequestTarget::new(url)?));
        Ok(())
    }

    /// Sends a request, follows redirects, and sends it again if rejected credentials could be
    /// replaced. `set_headers` adds the caller's headers to each attempt, last. `user` is whose
    /// call the request is, for its cookies.
    pub async fn send(
        &self,
        method: Method,
        body: &Frame,
        user: Option<&UserKey>,
        set_headers: impl Fn(&mut HeaderMap) + Sync,
    ) -> Result<Response, Fault> {
        let mut is_retry = false;
        for _ in 0..=MAX_REDIRECTS {
            let sent = match &self.auth {
                Some(auth) => match auth.cached() {
                    CachedAuth::Anonymous => None,
                    CachedAuth::Valid(headers) => Some(headers),
                    CachedAuth::Stale => Some(auth.renew().await.map_err(Cause::not_sent)?),
                },
                None => None,
            };
            let request = {
                let target = self.target.load();
                let mut request = target.request(&method, body);
                self.add_headers(request.headers_mut(), sent.as_deref());
                self.cookies.add_to(&target.url, user, request.headers_mut());
                set_headers(request.headers_mut());
                request
            };
            let mut response = self.client.send(request).await?;
            response.decompress();
            if response.headers.contains_key(header::SET_COOKIE) {
                self.cookies.store(&self.target.load().url, user, &response.headers);
            }
            if response.status.is_success() {
                return Ok(response);
            }
            if quirks::asks_for_login(response.status, &response.headers) {
                response.status = StatusCode::UNAUTHORIZED;
                if self.auth.is_some()
                    && names_session(&set_headers)
                    && blames_session(&mut response).boxed().await
                {
                    return Ok(response);
                }
            }
            if let Some(location) = redirect_location(&response) {
                let url = self.redirect_target(location).map_err(Cause::rejected)?;
                response.finish();
                if self.move_to(url.clone()).is_err() {
                    return self.send_cross_origin(url, &method, body, &set_headers).boxed().await;
                }
                continue;
            }
            let status = response.status;
            let is_rejection = matches!(status.as_u16(), 401 | 403) && method != Method::DELETE;
            let Some(auth) = self.auth.as_ref().filter(|_| is_rejection) else {
                return Ok(response);
            };
            let challenge = challenge(&response).unwrap_or_default();
            let rejection =
                AuthRejection { sent: sent.as_deref(), status, challenge: &challenge, is_retry };
            match auth.on_rejection(rejection).await.map_err(Cause::rejected)? {
                RejectionOutcome::Unrelated => return Ok(response),
                RejectionOutcome::Retry => is_retry = true,
            }
            response.finish();
        }
        Err(redirect_loop())
    }

    /// Where a redirect leads. One that only adds or removes a slash may name the origin wrongly.
    fn redirect_target(&self, location: &str) -> Result<Url, Cause> {
        let current = self.target.load();
        let url = current.join(location)?;
        let own = quirks::at_own_origin(&current.url, &url);
        Ok(own.filter(|_| quirks::differ_by_slash(url.path(), current.url.path())).unwrap_or(url))
    }

    fn add_headers(&self, headers: &mut HeaderMap, auth: Option<&AuthHeaders>) {
        let configured = &self.configured_headers;
        headers.reserve(configured.len() + ADDED_HEADERS);
        headers.extend(configured.iter().map(|(name, value)| (name.clone(), value.clone())));
        for (name, value) in auth.iter().flat_map(|auth| &auth.headers) {
            if !is_reserved_header(name.as_str()) {
                headers.insert(name, value.clone());
            }
        }
    }

    /// Follows a redirect to another origin, with no configured header, token or certificate.
    /// The next request goes to the configured origin again.
    async fn send_cross_origin(
        &self,
        mut url: Url,
        method: &Method,
        body: &Frame,
        set_headers: &(dyn Fn(&mut HeaderMap) + Sync),
    ) -> Result<Response, Fault> {
        let is_secure = self.target.load().url.scheme() == "https";
        for _ in 0..MAX_REDIRECTS {
            let origin = url.origin().ascii_serialization();
            let refuse = |reason: &str| {
                let hint = "if you trust it, put it in `url`";
                Cause::Misconfigured(format!("it redirects to {origin}, which {reason}; {hint}"))
                    .rejected()
            };
            if url.domain().is_some_and(|host| host.ends_with(".cloudflareaccess.com")) {
                let advice = "Cloudflare Access wants a pass; put CF-Access-Client-Id and CF-Access-Client-Secret in `headers`";
                return Err(Cause::Misconfigured(advice.to_owned()).rejected());
            }
            if is_secure && url.scheme() != "https" {
                return Err(refuse("is not encrypted"));
            }
            let client = self.cross_origin_client(&url).await.map_err(Cause::rejected)?;
            let target = RequestTarget::new(url).map_err(Cause::rejected)?;
            let mut request = target.request(method, body);
            request.headers_mut().insert(header::USER_AGENT, USER_AGENT);
            set_headers(request.headers_mut());
            let mut response = client.send(request).await?;
            response.decompress();
            if response.status == StatusCode::UNAUTHORIZED {
                return Err(refuse("wants credentials, and must not get this server's"));
            }
            let Some(location) = redirect_location(&response) else { return Ok(response) };
            url = target.join(location).map_err(Cause::rejected)?;
            response.finish();
        }
        Err(redirect_loop())
    }

    async fn cross_origin_client(&self, url: &Url) -> Result<Arc<OriginClient>, Cause> {
        let CrossOrigin { network, tls, restricts_addresses, connect_timeout, latest } =
            &self.cross_origin;
        if let Some((_, client)) = latest.lock().as_ref().filter(|latest| latest.0 == url.origin())
        {
            return Ok(client.clone());
        }
        let class = Some(self.client.dialer.address_class().await).filter(|_| *restricts_addresses);
        let client = network.client(url, tls, class, *connect_timeout).await?;
        *latest.lock() = Some((url.origin(), client.clone()));
        Ok(client)
    }
}

/// Sends a server one request without a token. Returns the `WWW-Authenticate` header of the
/// response, if it has one, and the class of the server's address.
pub(crate) async fn probe_auth_challenge(
    network: &Arc<Network>,
    config: &ServerConfig,
    remote: &RemoteEndpoint,
) -> Result<(Option<String>, AddressClass), Cause> {
    const LIST: &[u8] = br#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;
    let endpoint = HttpEndpoint::new(network, config, remote, None).await?;
    let (method, body) = match remote.transport {
        RemoteTransport::Sse => (Method::GET, Frame::default()),
        _ => (Method::POST, LIST.to_vec().into()),
    };
    let sent = endpoint.send(method, &body, None, |headers| {
        headers.remove(header::AUTHORIZATION);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(
            header::ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        );
    });
    let sent = timeout(config.connect_timeout, sent).await;
    let response =
        sent.map_err(|_| Cause::Timeout(config.connect_timeout))?.map_err(|fault| fault.cause)?;
    Ok((challenge(&response), endpoint.client.dialer.address_class().await))
}

/// The `Location` to which the request should be sent instead.
fn redirect_location(response: &Response) -> Option<&str> {
    // A 303 says that the request was carried out, so it is not repeated elsewhere.
    let is_moved = response.status.is_redirection() && response.status != StatusCode::SEE_OTHER;
    response.header(header::LOCATION).filter(|_| is_moved)
}

/// The response's `WWW-Authenticate` headers, joined by commas.
fn challenge(response: &Response) -> Option<String> {
    let values: Vec<_> = quirks::challenges(&response.headers).collect();
    (!values.is_empty()).then(|| values.join(", "))
}

fn names_session(set_headers: &dyn Fn(&mut HeaderMap)) -> bool {
    let mut headers = HeaderMap::new();
    set_headers(&mut headers);
    headers.contains_key(mcpool_wire::headers::SESSION)
}

/// Whether a 401 is about the session that the request named, and not about its credentials.
async fn blames_session(response: &mut Response) -> bool {
    let start = timeout(REJECTION_WAIT, response.peek()).await.ok().and_then(Result::ok);
    start.is_some_and(|start| quirks::says_session_is_lost(&String::from_utf8_lossy(start)))
}

fn redirect_loop() -> Fault {
    Cause::Protocol("it redirects in a loop".to_owned()).rejected()
}

/// The headers of every request: the user agent, the URL's user and password, and `headers`.
pub(super) fn configured_headers(remote: &RemoteEndpoint, url: &Url) -> Result<HeaderMap, Cause> {
    let mut headers = HeaderMap::new();
    headers.insert(header::USER_AGENT, USER_AGENT);
    let basic = (!url.username().is_empty() || url.password().is_some()).then(|| {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
        (
            "authorization".to_owned(),
            format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)),
        )
    });
    for (name, value) in basic.into_iter().chain(remote.headers.clone()) {
        let (Ok(name), Ok(mut value)) =
            (HeaderName::try_from(&name), HeaderValue::try_from(value.trim()))
        else {
            return Err(Cause::Misconfigured(format!(
                "the header {name:?} has a character that HTTP forbids"
            )));
        };
        value.set_sensitive(true);
        if !is_reserved_header(name.as_str()) {
            headers.insert(name, value);
        }
    }
    Ok(headers)
}
