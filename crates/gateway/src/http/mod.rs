//! The HTTP server. MCP routes are served by hand, for speed; the rest go to axum.

mod admin;
mod body;
mod embed;
mod guard;
mod legacy_sse;
mod policy;
mod receive;
mod reply;
mod streamable;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use tower_service::Service;

use self::body::Body;
pub(crate) use self::embed::router;
use self::receive::RequestBody;
use self::reply::{HttpResponse, Rejection};
use crate::Shared;
use crate::auth::Access;

/// How long a connection may sit idle, or take over its headers. Clients' pools give up sooner.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
/// Accepting fails while descriptors are exhausted; trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

struct Server {
    shared: Arc<Shared>,
    admin: axum::Router,
}

pub(crate) async fn serve(shared: Arc<Shared>, listener: TcpListener) {
    let server = Arc::new(Server { admin: admin::router(shared.clone()), shared: shared.clone() });
    let (connections, limits) = (TaskTracker::new(), shared.pool.limits());
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => drop(connections.spawn(server.clone().serve_connection(socket))),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    };
    tokio::select! {
        () = shared.draining.cancelled() => {}
        () = shared.sessions.sweep(limits.session_idle) => {}
        () = shared.telemetry.keep_history() => {}
        () = accepting => {}
    }
    drop(listener);
    connections.close();

    let _ = timeout(limits.drain, async {
        tokio::select! { () = connections.wait() => {}, () = end_sessions(&shared) => {} }
    })
    .await;
}

/// A standing stream would hold its connection open, so it ends as soon as its calls have.
async fn end_sessions(shared: &Shared) {
    loop {
        shared.sessions.end_where(|session| !session.is_busy());
        sleep(ACCEPT_PAUSE).await;
    }
}

impl Server {
    async fn serve_connection(self: Arc<Self>, socket: TcpStream) {
        let _ = socket.set_nodelay(true);
        // A token of its own keeps each poll off a lock that all connections share.
        let draining = self.shared.draining.child_token();
        let server = &*self;
        let service = hyper::service::service_fn(move |request| async move {
            Ok::<_, Infallible>(
                server.route(request).await.unwrap_or_else(Rejection::into_response),
            )
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).writev(true);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    async fn route(&self, request: Request<impl RequestBody>) -> Result<HttpResponse, Rejection> {
        guard::check(&request)?;
        let shared = &self.shared;
        let Some((agent, endpoint)) = mcp_route(request.uri().path()) else {
            let Ok(response) = Box::pin(self.admin.clone().call(request)).await;
            return Ok(response.map(Body::Other));
        };
        if shared.is_private && !request.headers().contains_key(http::header::AUTHORIZATION) {
            return Err(crate::auth::AuthError::Missing.into());
        }
        let access = match agent {
            None => Access {
                principal: shared.auth.identify(request.headers())?.clone(),
                agent: shared.default_agent.clone(),
            },
            Some(name) => {
                let principal = shared.auth.require_admin(request.headers())?.clone();
                let agent = shared
                    .pool
                    .agent(&percent_encoding::percent_decode_str(name).decode_utf8_lossy());
                Access {
                    principal,
                    agent: agent.map_err(|error| Rejection::new(StatusCode::NOT_FOUND, error))?,
                }
            }
        };
        let access = access.identified();
        match (endpoint, request.method()) {
            (Endpoint::Streamable, &Method::POST) => {
                streamable::post(shared, access, request).await
            }
            (Endpoint::Streamable, &Method::GET) => {
                streamable::get(shared, &access, request.headers())
            }
            (Endpoint::Streamable, &Method::DELETE) => {
                streamable::delete(shared, &access, request.headers())
            }
            (Endpoint::Sse, &Method::GET) => {
                legacy_sse::open(shared, access, embed::whole_path(&request))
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
}

#[derive(Clone, Copy)]
enum Endpoint {
    Streamable,
    Sse,
    Messages,
}

/// The agent that an MCP route names, if any, and which of its endpoints it is.
fn mcp_route(path: &str) -> Option<(Option<&str>, Endpoint)> {
    let (base, last) = path.strip_suffix('/').unwrap_or(path).rsplit_once('/')?;
    let endpoint = match last {
        "mcp" => Endpoint::Streamable,
        "sse" => Endpoint::Sse,
        "messages" => Endpoint::Messages,
        _ => return None,
    };
    match base {
        "" => Some((None, endpoint)),
        _ => Some((
            Some(base.strip_prefix("/v1/agents/").filter(|name| !name.contains('/'))?),
            endpoint,
        )),
    }
}
