//! The HTTP server. MCP routes are served by hand, for speed; the rest go to axum.

mod body;
mod connections;
mod crossing;
mod embed;
mod event_id;
mod guard;
mod hop;
mod legacy_sse;
mod listener;
mod receive;
mod reply;
mod roaming;
mod stall;
mod streamable;

use std::sync::Arc;

use http::{Method, Request, StatusCode};
use mcpool::internal::yield_before_write;
use percent_encoding::percent_decode_str;
use tower_service::Service;

use self::body::Body;
pub(crate) use self::embed::router;
use self::guard::Visit;
pub(crate) use self::listener::serve;
use self::receive::RequestBody;
use self::reply::{HttpResponse, Rejection};
use crate::Shared;
use crate::api::{self, BaseUrl};
use crate::auth::{self, AuthError, Door};

struct Server {
    shared: Arc<Shared>,
    api: axum::Router,
    /// Whether only this machine can reach it.
    is_loopback: bool,
    scheme: &'static str,
}

impl Server {
    fn new(shared: Arc<Shared>, is_loopback: bool, scheme: &'static str) -> Self {
        shared.begin_upkeep();
        Self { api: api::router(shared.clone()), shared, is_loopback, scheme }
    }

    async fn answer(&self, request: Request<impl RequestBody>) -> HttpResponse {
        let page = match guard::check(&self.shared, &request, self.is_loopback) {
            Ok(Visit::Plain) => None,
            Ok(Visit::Page(origin)) => Some(origin),
            Ok(Visit::Preflight(response)) => return *response,
            Err(rejection) => return rejection.into_response(),
        };
        let mut response = self.route(request).await.unwrap_or_else(Rejection::into_response);
        if let Some(origin) = page {
            guard::share_with(origin, &mut response);
        }
        yield_before_write().await;
        response
    }

    async fn route(
        &self,
        mut request: Request<impl RequestBody>,
    ) -> Result<HttpResponse, Rejection> {
        let shared = &self.shared;
        let Some((door, endpoint)) = mcp_route(request.uri().path()) else {
            let base = BaseUrl(self.base_url(&request));
            request.extensions_mut().insert(base);
            let Ok(response) = Box::pin(self.api.clone().call(request)).await;
            return Ok(response.map(Body::Other));
        };
        let headers = request.headers();
        let access = auth::admit(shared, door, headers, self.is_loopback).await;
        let access = access.map_err(|error| self.refusal(&request, &error))?;
        match (endpoint, request.method()) {
            (Endpoint::Streamable, &Method::POST) => {
                streamable::post(shared, access, request).await
            }
            (Endpoint::Streamable, &Method::GET) => {
                Box::pin(streamable::get(shared, &access, request.into_parts().0)).await
            }
            (Endpoint::Streamable, &Method::DELETE) => {
                Box::pin(streamable::delete(shared, &access, request.into_parts().0)).await
            }
            (Endpoint::Sse, &Method::GET) => {
                let path = embed::whole_path(&request).to_owned();
                Box::pin(legacy_sse::open(shared, &access, request.into_parts().0, path)).await
            }
            (Endpoint::Messages, &Method::POST) => {
                Box::pin(legacy_sse::post(shared, &access, request)).await
            }
            _ => Err(Rejection::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "This route does not take that method.",
            )),
        }
    }

    /// The guard has checked the host, so no stranger chooses it.
    fn base_url<B>(&self, request: &Request<B>) -> String {
        self.shared.auth.settings.load().public_url.clone().unwrap_or_else(|| {
            let prefix = embed::whole_path(request).strip_suffix(request.uri().path());
            let host = guard::authority(request).unwrap_or_default();
            format!("{}://{host}{}", self.scheme, prefix.unwrap_or_default())
        })
    }

    /// Where JWTs are taken, the challenge tells the client where to get one.
    fn refusal<B>(&self, request: &Request<B>, error: &AuthError) -> Rejection {
        let settings = self.shared.auth.settings.load();
        let sign_in = settings.jwt.as_ref().map(|jwt| {
            let (base, path) = (self.base_url(request), request.uri().path());
            (format!("{base}{}{path}", api::METADATA), &jwt.scopes[..])
        });
        Rejection::new(error.status(), error).with_challenge(error.challenge(sign_in))
    }
}

#[derive(Clone, Copy)]
enum Endpoint {
    Streamable,
    Sse,
    Messages,
}

fn mcp_route(path: &str) -> Option<(Door<'_>, Endpoint)> {
    let (base, last) = path.strip_suffix('/').unwrap_or(path).rsplit_once('/')?;
    let endpoint = match last {
        "mcp" => Endpoint::Streamable,
        "sse" => Endpoint::Sse,
        "messages" => Endpoint::Messages,
        _ => return None,
    };
    let decoded = |id| percent_decode_str(id).decode_utf8_lossy();
    let door = match base.rsplit_once('/') {
        None if base.is_empty() => Door::Own,
        Some(("/v1/agents", name)) => Door::Agent(decoded(name)),
        Some(("/v1/sessions", id)) => Door::Session(decoded(id)),
        _ => return None,
    };
    Some((door, endpoint))
}
