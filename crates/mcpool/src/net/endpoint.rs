//! A server's URL, headers and credential, and the redirects that move it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use base64::Engine;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header};
use mcpool_wire::Frame;
use parking_lot::Mutex;
use url::{Origin, Position, Url};

use super::client::{Client, Payload, Response};
use super::fetch::USER_AGENT;
use super::network::{Network, bad_url};
use super::tls::TlsSettings;
use super::zone::AddressClass;
use crate::config::{RemoteEndpoint, RemoteTransport, ServerConfig};
use crate::credentials::{Credential, Shown, Verdict};

use crate::net::{Cause, Fault};

const MAX_REDIRECTS: usize = 5;
/// Room for the headers that each request adds.
const ADDED_HEADERS: usize = 7;
/// Only mcpool knows how a message is framed and which session it is in.
const OWN_HEADERS: &[&str] = &[
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "mcp-protocol-version",
    "mcp-session-id",
    "transfer-encoding",
];

struct Place {
    url: Url,
    path: Uri,
}

impl Place {
    fn new(url: Url) -> Result<Self, Cause> {
        let path =
            url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| bad_url())?;
        Ok(Self { url, path })
    }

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

pub(crate) struct HttpEndpoint {
    client: Arc<Client>,
    place: ArcSwap<Place>,
    configured: HeaderMap,
    credential: Option<Arc<Credential>>,
    abroad: Abroad,
}

/// What it takes to follow a redirect to another origin.
struct Abroad {
    network: Arc<Network>,
    tls: TlsSettings,
    is_guarded: bool,
    limit: Duration,
    latest: Mutex<Option<(Origin, Arc<Client>)>>,
}

impl HttpEndpoint {
    pub async fn new(
        network: &Arc<Network>,
        config: &ServerConfig,
        remote: &RemoteEndpoint,
        credential: Option<Arc<Credential>>,
    ) -> Result<Self, Cause> {
        let url = Url::parse(&remote.url).map_err(|_| bad_url())?;
        let (tls, limit) = (TlsSettings::of(config, remote), config.connect_timeout);
        Ok(Self {
            client: network.client(&url, &tls, None, limit).await?,
            configured: configured_headers(remote, &url)?,
            place: ArcSwap::from_pointee(Place::new(url)?),
            credential,
            abroad: Abroad {
                network: network.clone(),
                tls: tls.also_public().anonymous(),
                is_guarded: !config.credentials.allow_private_addresses,
                limit,
                latest: Mutex::default(),
            },
        })
    }

    /// Points further requests at a URL that the server gave.
    pub fn set_url(&self, reference: &str) -> Result<(), Cause> {
        let place = self.place.load();
        let url = place.join(reference)?;
        if url.origin() != place.url.origin() {
            return Err(Cause::Misconfigured(format!(
                "it points to {}, another origin, which must not get this server's headers; if you trust it, put it in `url`",
                url.origin().ascii_serialization()
            )));
        }
        self.place.store(Arc::new(Place::new(url)?));
        Ok(())
    }

    pub async fn send(
        &self,
        method: Method,
        body: Frame,
        label: impl Fn(&mut HeaderMap) + Sync,
    ) -> Result<Response, Fault> {
        let mut is_retry = false;
        for _ in 0..=MAX_REDIRECTS {
            let shown = match self.credential.as_ref().filter(|credential| !credential.is_empty()) {
                Some(credential) => Some(credential.show().await.map_err(Cause::not_sent)?),
                None => None,
            };
            let mut request = self.place.load().request(&method, &body);
            self.add_headers(request.headers_mut(), shown.as_deref());
            label(request.headers_mut());
            let response = self.client.send(request).await?;
            if response.status.is_success() {
                return Ok(response);
            }
            if let Some(location) = redirection(&response) {
                let target = self.place.load().join(location).map_err(Cause::rejected)?;
                response.finish();
                if self.set_url(target.as_str()).is_err() {
                    return self.send_abroad(target, &method, &body, &label).boxed().await;
                }
                continue;
            }
            let is_refusal =
                matches!(response.status.as_u16(), 401 | 403) && method != Method::DELETE;
            let Some(credential) = self.credential.as_ref().filter(|_| is_refusal) else {
                return Ok(response);
            };
            let challenge = challenge(&response).unwrap_or_default();
            let judged =
                credential.refused(shown.as_deref(), response.status, &challenge, is_retry);
            match judged.boxed().await.map_err(Cause::rejected)? {
                Verdict::Pass => return Ok(response),
                Verdict::Retry => is_retry = true,
            }
            response.finish();
        }
        Err(in_a_loop())
    }

    fn add_headers(&self, headers: &mut HeaderMap, shown: Option<&Shown>) {
        headers.reserve(self.configured.len() + ADDED_HEADERS);
        headers.extend(self.configured.iter().map(|(name, value)| (name.clone(), value.clone())));
        for (name, value) in shown.iter().flat_map(|shown| &shown.headers) {
            if !OWN_HEADERS.contains(&name.as_str()) {
                headers.insert(name, value.clone());
            }
        }
    }

    /// Follows a redirect to another origin, with no configured header, token or certificate.
    /// The next request goes to the configured origin again.
    async fn send_abroad(
        &self,
        mut target: Url,
        method: &Method,
        body: &Frame,
        label: &(dyn Fn(&mut HeaderMap) + Sync),
    ) -> Result<Response, Fault> {
        let is_secure = self.place.load().url.scheme() == "https";
        for _ in 0..MAX_REDIRECTS {
            let origin = target.origin().ascii_serialization();
            let refuse = |reason: &str| {
                let mend = "if you trust it, put it in `url`";
                Cause::Misconfigured(format!("it redirects to {origin}, which {reason}; {mend}"))
                    .rejected()
            };
            if is_secure && target.scheme() != "https" {
                return Err(refuse("is not encrypted"));
            }
            let client = self.client_abroad(&target).await.map_err(Cause::rejected)?;
            let place = Place::new(target).map_err(Cause::rejected)?;
            let mut request = place.request(method, body);
            request.headers_mut().insert(header::USER_AGENT, USER_AGENT);
            label(request.headers_mut());
            let response = client.send(request).await?;
            if response.status == StatusCode::UNAUTHORIZED {
                return Err(refuse("wants credentials, and must not get this server's"));
            }
            let Some(location) = redirection(&response) else { return Ok(response) };
            target = place.join(location).map_err(Cause::rejected)?;
            response.finish();
        }
        Err(in_a_loop())
    }

    async fn client_abroad(&self, url: &Url) -> Result<Arc<Client>, Cause> {
        let Abroad { network, tls, is_guarded, limit, latest } = &self.abroad;
        if let Some((_, client)) = latest.lock().as_ref().filter(|latest| latest.0 == url.origin())
        {
            return Ok(client.clone());
        }
        let named_from = Some(self.client.dialer.zone().await).filter(|_| *is_guarded);
        let client = network.client(url, tls, named_from, *limit).await?;
        *latest.lock() = Some((url.origin(), client.clone()));
        Ok(client)
    }
}

/// Asks without a token. Gives the server's challenge if it makes one, and where the server is.
pub(crate) async fn knock(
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
    let sent = endpoint.send(method, body, |headers| {
        headers.remove(header::AUTHORIZATION);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(
            header::ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        );
    });
    let sent = tokio::time::timeout(config.connect_timeout, sent).await;
    let response =
        sent.map_err(|_| Cause::Timeout(config.connect_timeout))?.map_err(|fault| fault.cause)?;
    Ok((challenge(&response), endpoint.client.dialer.zone().await))
}

fn redirection(response: &Response) -> Option<&str> {
    // A 303 says that the request was carried out, so it is not repeated elsewhere.
    let is_moved = response.status.is_redirection() && response.status != StatusCode::SEE_OTHER;
    response.header(header::LOCATION).filter(|_| is_moved)
}

fn challenge(response: &Response) -> Option<String> {
    let values = response.headers.get_all(header::WWW_AUTHENTICATE).into_iter();
    let values: Vec<_> = values.filter_map(|value| value.to_str().ok()).collect();
    (!values.is_empty()).then(|| values.join(", "))
}

fn in_a_loop() -> Fault {
    Cause::Protocol("it redirects in a loop".to_owned()).rejected()
}

fn configured_headers(remote: &RemoteEndpoint, url: &Url) -> Result<HeaderMap, Cause> {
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
        if !OWN_HEADERS.contains(&name.as_str()) {
            headers.insert(name, value);
        }
    }
    Ok(headers)
}
