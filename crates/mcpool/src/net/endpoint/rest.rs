//! Requests to any path of a configured server's origin, as a REST API needs.

use http::{HeaderMap, Method, StatusCode, header};
use mcpool_wire::Frame;
use url::Url;

use super::{HttpEndpoint, MAX_REDIRECTS, RequestTarget, challenge, redirect_loop};
use crate::base::user_key::UserKey;
use crate::net::origin_client::{Response, USER_AGENT};
use crate::net::{AuthRejection, CachedAuth, Cause, Fault, RejectionOutcome};

impl HttpEndpoint {
    /// The configured URL.
    pub fn url(&self) -> Url {
        self.target.load().url.clone()
    }

    /// Sends a request to `url`, with the server's credentials if that is of the server's origin.
    /// The config's headers and the credentials win over `headers`.
    ///
    /// Only `GET` and `HEAD` follow redirects. Any other request is sent again only after a
    /// refusal of its credentials, and with new ones.
    pub async fn send_to(
        &self,
        mut url: Url,
        method: &Method,
        headers: &HeaderMap,
        body: &Frame,
        user: Option<&UserKey>,
    ) -> Result<Response, Fault> {
        let (origin, mut is_retry) = (self.url().origin(), false);
        for _ in 0..=MAX_REDIRECTS {
            if url.origin() != origin {
                return Box::pin(self.send_cross_origin(url, method, body, &|_| {})).await;
            }
            let sent = match self.auth.as_ref().map(|auth| (auth, auth.cached())) {
                Some((_, CachedAuth::Valid(headers))) => Some(headers),
                Some((auth, CachedAuth::Stale)) => {
                    Some(auth.renew().await.map_err(Cause::not_sent)?)
                }
                Some((_, CachedAuth::Anonymous)) | None => None,
            };
            let target = RequestTarget::new(url.clone()).map_err(Cause::rejected)?;
            let mut request = target.request(method, body);
            let all = request.headers_mut();
            self.add_headers(all, sent.as_deref());
            for (name, value) in headers {
                all.entry(name).or_insert_with(|| value.clone());
            }
            if !bytes::Buf::has_remaining(body)
                && [Method::POST, Method::PUT, Method::PATCH].contains(method)
            {
                all.insert(header::CONTENT_LENGTH, 0.into());
            }
            self.cookies.add_to(&url, user, all);
            let mut response = self.client.send(request).await?;
            if *method != Method::HEAD {
                response.decompress();
            }
            if response.headers.contains_key(header::SET_COOKIE) {
                self.cookies.store(&url, user, &response.headers);
            }
            // An API says 403 of one thing that the user may not touch, and the login is still good.
            let challenge = challenge(&response).unwrap_or_default();
            let status = response.status;
            let is_rejection = status == StatusCode::UNAUTHORIZED
                || (status == StatusCode::FORBIDDEN && challenge.contains("insufficient_scope"));
            match (location(&response).filter(|_| method.is_safe()), &self.auth) {
                (Some(location), _) => url = target.join(location).map_err(Cause::rejected)?,
                (None, Some(auth)) if is_rejection => {
                    let (sent, challenge) = (sent.as_deref(), &*challenge);
                    let rejection = AuthRejection { sent, status, challenge, is_retry };
                    match auth.on_rejection(rejection).await.map_err(Cause::rejected)? {
                        RejectionOutcome::Unrelated => return Ok(response),
                        RejectionOutcome::Retry => is_retry = true,
                    }
                }
                _ => return Ok(response),
            }
            response.finish();
        }
        Err(redirect_loop())
    }

    /// Gets a URL of another origin that the operator wrote, with none of the server's credentials.
    pub async fn get_elsewhere(&self, url: Url, headers: &HeaderMap) -> Result<Response, Fault> {
        let super::CrossOrigin { network, tls, connect_timeout, .. } = &self.cross_origin;
        let (mut url, mut class) = (url, None);
        for _ in 0..=MAX_REDIRECTS {
            let client = network.client(&url, tls, class, *connect_timeout).await;
            let client = client.map_err(Cause::not_sent)?;
            let target = RequestTarget::new(url).map_err(Cause::not_sent)?;
            let mut request = target.request(&Method::GET, &Frame::default());
            request.headers_mut().clone_from(headers);
            request.headers_mut().insert(header::USER_AGENT, USER_AGENT);
            let mut response = client.send(request).await?;
            response.decompress();
            let Some(location) = location(&response) else { return Ok(response) };
            url = target.join(location).map_err(Cause::rejected)?;
            if target.url.scheme() == "https" && url.scheme() != "https" {
                let reason = "its document redirects to a URL that is not encrypted";
                return Err(Cause::Misconfigured(reason.to_owned()).rejected());
            } else if class.is_none() {
                class = Some(client.dialer.address_class().await);
            }
        }
        Err(redirect_loop())
    }
}

fn location(response: &Response) -> Option<&str> {
    response.header(header::LOCATION).filter(|_| response.status.is_redirection())
}
