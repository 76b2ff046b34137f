//! Handles one HTTP request: checks its origin, authorizes its caller and routes it.

use std::net::IpAddr;
use std::sync::Arc;

use http::{Method, Request, StatusCode};
use mcpool::internal::calls::Budget;
use mcpool::internal::net::yield_before_write;
use percent_encoding::percent_decode_str;
use tower_service::Service;

use super::body::ResponseBody;
use super::endpoints::{legacy_sse, streamable};
use super::origin::{self, OriginCheck};
use super::request::{RequestBody, whole_path};
use super::response::{HttpResponse, Rejection};
use crate::admin::api::{self, BaseUrl};
use crate::auth::{AuthError, Authenticator, ClientAddress, EndpointScope, Refusal};
use crate::mcp::McpService;

/// The request handler of one listener.
pub(crate) struct HttpService {
    pub auth: Arc<Authenticator>,
    pub mcp: Arc<McpService>,
    /// Serves every route other than MCP.
    pub admin: axum::Router,
    /// The memory budget for the bodies of MCP requests.
    pub request_budget: Arc<Budget>,
    /// Whether only this machine can reach the listener.
    pub is_loopback: bool,
    pub scheme: &'static str,
}

impl HttpService {
    /// Answers one request from `peer`.
    pub(super) async fn handle(
        &self,
        request: Request<impl RequestBody>,
        peer: Option<IpAddr>,
    ) -> HttpResponse {
        let page = match origin::check(&self.auth, &request, self.is_loopback) {
            Ok(OriginCheck::Allowed) => None,
            Ok(OriginCheck::CrossOrigin(origin)) => Some(origin),
            Ok(OriginCheck::Preflight(response)) => return *response,
            Err(reason) => {
                let address = ClientAddress::of(peer, request.headers());
                self.auth.refusals.note(Refusal::new(
                    address,
                    StatusCode::FORBIDDEN,
                    "request",
                    reason,
                ));
                return Rejection::new(StatusCode::FORBIDDEN, reason).into_response();
            }
        };
        let mut response = self.route(request, peer).await.unwrap_or_else(Rejection::into_response);
        if let Some(origin) = page {
            origin::add_cors_headers(origin, &mut response);
        }
        yield_before_write().await;
        response
    }

    async fn route(
        &self,
        mut request: Request<impl RequestBody>,
        peer: Option<IpAddr>,
    ) -> Result<HttpResponse, Rejection> {
        let (mcp, budget) = (&self.mcp, &self.request_budget);
        let Some((scope, endpoint)) = mcp_route(request.uri().path()) else {
            let base = BaseUrl(self.base_url(&request));
            let address = ClientAddress::of(peer, request.headers());
            request.extensions_mut().insert(base);
            request.extensions_mut().insert(address);
            let Ok(response) = Box::pin(self.admin.clone().call(request)).await;
            return Ok(response.map(ResponseBody::Other));
        };
        let headers = request.headers();
        let access = self.auth.authorize(scope, headers, peer, self.is_loopback).await;
        let access = access.map_err(|error| self.auth_rejection(&request, peer, error))?;
        match (endpoint, request.method()) {
            (Endpoint::Streamable, &Method::POST) => {
                streamable::post(mcp, budget, access, request).await
            }
            (Endpoint::Streamable, &Method::GET) => {
                Box::pin(streamable::get(mcp, &access, request.into_parts().0)).await
            }
            (Endpoint::Streamable, &Method::DELETE) => {
                Box::pin(streamable::delete(mcp, &access, request.into_parts().0)).await
            }
            (Endpoint::Sse, &Method::GET) => {
                let path = whole_path(&request).to_owned();
                Box::pin(legacy_sse::open(mcp, &access, request.into_parts().0, path)).await
            }
            (Endpoint::Messages, &Method::POST) => {
                Box::pin(legacy_sse::post(mcp, budget, &access, request)).await
            }
            _ => Err(Rejection::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "This route does not take that method.",
            )),
        }
    }

    /// The URL at which this caller reaches the gateway. The host has passed the origin check, so
    /// an attacker cannot choose it.
    fn base_url<B>(&self, request: &Request<B>) -> String {
        self.auth.settings().public_url.clone().unwrap_or_else(|| {
            let prefix = whole_path(request).strip_suffix(request.uri().path());
            let host = origin::authority(request).unwrap_or_default();
            format!("{}://{host}{}", self.scheme, prefix.unwrap_or_default())
        })
    }

    /// The response to a failed authentication. If JWTs are accepted, its challenge tells the
    /// client where to get one.
    fn auth_rejection<B>(
        &self,
        request: &Request<B>,
        peer: Option<IpAddr>,
        error: AuthError,
    ) -> Rejection {
        let error = self.auth.refuse(request, ClientAddress::of(peer, request.headers()), error);
        let settings = self.auth.settings();
        let sign_in = settings.advertised_scopes().map(|scopes| {
            let (base, path) = (self.base_url(request), api::resource_path(request.uri().path()));
            (format!("{base}{}{path}", api::RESOURCE_METADATA_PATH), scopes)
        });
        Rejection::new(error.status(), &error).with_challenge(error.challenge(sign_in))
    }
}

/// The last segment of an MCP route: `mcp`, `sse` or `messages`.
#[derive(Clone, Copy)]
enum Endpoint {
    Streamable,
    Sse,
    Messages,
}

/// Parses the path of an MCP route. `None` for any other path.
fn mcp_route(path: &str) -> Option<(EndpointScope<'_>, Endpoint)> {
    let (base, last) = path.strip_suffix('/').unwrap_or(path).rsplit_once('/')?;
    let endpoint = match last {
        "mcp" => Endpoint::Streamable,
        "sse" => Endpoint::Sse,
        "messages" => Endpoint::Messages,
        _ => return None,
    };
    let decoded = |id| percent_decode_str(id).decode_utf8_lossy();
    let scope = match base.rsplit_once('/') {
        None if base.is_empty() => EndpointScope::Own,
        Some(("/v1/agents", name)) => EndpointScope::Agent(decoded(name)),
        Some(("/v1/sessions", id)) => EndpointScope::Session(decoded(id)),
        _ => return None,
    };
    Some((scope, endpoint))
}
