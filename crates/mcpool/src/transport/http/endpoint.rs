//! A server's URL and headers, and the redirects that move it.

use std::sync::Arc;

use arc_swap::ArcSwap;
use base64::Engine;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header};
use mcpool_wire::Frame;
use url::{Position, Url};

use super::client::{Client, Payload, Response};
use super::network::{Network, bad_url};
use super::tls::TlsSettings;
use crate::config::{Remote, ServerConfig};

use crate::transport::{Cause, Fault};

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
}

pub(super) struct Endpoint {
    client: Arc<Client>,
    place: ArcSwap<Place>,
    configured: HeaderMap,
}

impl Endpoint {
    pub async fn new(
        network: &Network,
        config: &ServerConfig,
        remote: &Remote,
    ) -> Result<Self, Cause> {
        let url = Url::parse(&remote.url).map_err(|_| bad_url())?;
        let tls = TlsSettings { verify: remote.verify.clone() };
        let client = network.client(&url, &tls, None, config.connect_timeout).await?;
        let configured = configured_headers(remote, &url)?;
        Ok(Self { client, place: ArcSwap::from_pointee(Place::new(url)?), configured })
    }

    /// Points further requests at a URL that the server gave.
    pub fn move_to(&self, reference: &str) -> Result<(), Cause> {
        let place = self.place.load();
        let url = place
            .url
            .join(reference.trim())
            .map_err(|_| Cause::Protocol("it pointed to an invalid URL".to_owned()))?;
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
        label: impl Fn(&mut HeaderMap),
    ) -> Result<Response, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(Payload::new(body.clone()));
            *request.method_mut() = method.clone();
            *request.uri_mut() = self.place.load().path.clone();
            let headers = request.headers_mut();
            headers.reserve(self.configured.len() + ADDED_HEADERS);
            headers
                .extend(self.configured.iter().map(|(name, value)| (name.clone(), value.clone())));
            label(headers);
            let response = self.client.send(request).await?;
            // A 303 says that the request was carried out, so it is not repeated elsewhere.
            let is_moved =
                response.status.is_redirection() && response.status != StatusCode::SEE_OTHER;
            match response.header(header::LOCATION).filter(|_| is_moved) {
                Some(location) => self.move_to(location).map_err(Cause::rejected)?,
                None => return Ok(response),
            }
            response.finish();
        }
        Err(Cause::Protocol("it redirects in a loop".to_owned()).rejected())
    }
}

fn configured_headers(remote: &Remote, url: &Url) -> Result<HeaderMap, Cause> {
    let mut headers = HeaderMap::new();
    headers.insert(
        header::USER_AGENT,
        HeaderValue::from_static(concat!("mcpool/", env!("CARGO_PKG_VERSION"))),
    );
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
