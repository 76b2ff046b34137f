//! The mcpool gateway: the servers of a [`Pool`] behind one MCP endpoint, for clients of both eras.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = mcpool::Pool::new(mcpool::Config::load("mcpool.yaml")?);
//! let gateway = mcpool_gateway::Gateway::builder(pool).build()?;
//! gateway.serve(tokio::net::TcpListener::bind("127.0.0.1:7411").await?).await?;
//! # Ok(()) }
//! ```

mod auth;
mod dashboard;
mod http;
mod mcp;
pub mod policy;
mod stdio;
mod telemetry;

use std::sync::Arc;

use mcpool::internal::Budget;
use mcpool::{Agent, Pool};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::auth::Authenticator;
use crate::mcp::{Sessions, Tasks, Tickets};
use crate::policy::Policy;
pub use crate::telemetry::Otlp;
use crate::telemetry::Telemetry;

/// Why a gateway cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The agent that it was to serve does not exist.
    #[error(transparent)]
    Pool(#[from] mcpool::Error),
    /// Anyone on the network could use it.
    #[error(
        "refusing to listen on {0} without authentication; listen on 127.0.0.1, or set up `auth`"
    )]
    OpenToNetwork(std::net::SocketAddr),
    /// The settings for traces cannot be used.
    #[error("cannot export traces: {0}")]
    Otlp(&'static str),
    /// The config's `policies` or `audit` are at fault.
    #[error(transparent)]
    Config(#[from] mcpool::ConfigError),
    /// The system failed it.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// What all connections share.
struct Shared {
    pool: Pool,
    /// The agent of callers whose credential names none.
    default_agent: Agent,
    auth: Authenticator,
    sessions: Sessions,
    tickets: Tickets,
    tasks: Tasks,
    telemetry: Telemetry,
    sign_in_codes: dashboard::Codes,
    policy: Policy,
    budget: Arc<Budget>,
    /// Whether even callers on loopback must show a credential.
    is_private: bool,
    /// Cancelled when shutdown begins.
    draining: CancellationToken,
}

/// Serves a pool to MCP clients. Clones share one gateway.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

/// Sets up a [`Gateway`].
#[must_use]
pub struct GatewayBuilder {
    pool: Pool,
    agent: String,
    admin_token: Option<String>,
    otlp: Option<Otlp>,
    is_private: bool,
}

impl GatewayBuilder {
    /// The agent that `/mcp` and stdio serve, instead of `default`.
    pub fn agent(self, name: impl Into<String>) -> Self {
        Self { agent: name.into(), ..self }
    }

    /// The token that opens every route. Without one, the admin routes are closed.
    pub fn admin_token(self, token: impl Into<String>) -> Self {
        Self { admin_token: Some(token.into()), ..self }
    }

    /// Exports a span for each call, in the trace of its caller.
    pub fn traces(self, otlp: impl Into<Option<Otlp>>) -> Self {
        Self { otlp: otlp.into(), ..self }
    }

    /// Asks even callers on loopback for a credential, since other users of the machine are there.
    #[doc(hidden)]
    pub fn private(self) -> Self {
        Self { is_private: true, ..self }
    }

    /// The gateway.
    pub fn build(self) -> Result<Gateway, Error> {
        Ok(Gateway(Arc::new(Shared {
            default_agent: self.pool.agent(&self.agent)?,
            auth: Authenticator::new(self.admin_token.as_deref()),
            sessions: Sessions::default(),
            tickets: Tickets::new()?,
            tasks: Tasks::default(),
            telemetry: Telemetry::new(self.otlp),
            sign_in_codes: dashboard::Codes::default(),
            policy: Policy::of(&self.pool)
                .map_or_else(|| Policy::builder().attach(&self.pool), Ok)?,
            budget: Budget::new(self.pool.limits().buffered_bytes),
            is_private: self.is_private,
            draining: CancellationToken::new(),
            pool: self.pool,
        })))
    }
}

impl Gateway {
    /// A gateway over this pool.
    pub fn builder(pool: Pool) -> GatewayBuilder {
        GatewayBuilder {
            pool,
            agent: "default".to_owned(),
            admin_token: None,
            otlp: None,
            is_private: false,
        }
    }

    /// Whether [`serve`](Self::serve) would accept this listener.
    pub fn check_listener(&self, listener: &TcpListener) -> Result<(), Error> {
        let address = listener.local_addr()?;
        if address.ip().to_canonical().is_loopback() {
            Ok(())
        } else {
            Err(Error::OpenToNetwork(address))
        }
    }

    /// Serves HTTP until [`shutdown`](Self::shutdown), and then until the calls in flight have
    /// ended or `limits.drain` has passed.
    pub async fn serve(&self, listener: TcpListener) -> Result<(), Error> {
        self.check_listener(&listener)?;
        self.0.policy.set_base_url(format!("http://{}", listener.local_addr()?));
        http::serve(self.0.clone(), listener).await;
        self.0.telemetry.flush().await;
        Ok(())
    }

    /// The gateway's routes, to give to `nest_service` in an axum program. It needs a Tokio runtime.
    ///
    /// A caller without a credential is served only if it is known to be on loopback, so serve the
    /// program with `into_make_service_with_connect_info::<SocketAddr>()`.
    pub fn router(&self) -> axum::Router {
        http::router(self.0.clone())
    }

    /// Serves one client in the stdio framing, until its input ends or until
    /// [`shutdown`](Self::shutdown). Calls in flight get `limits.drain` to finish.
    pub async fn serve_stdio(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) {
        self.serve_stdio_as(&self.0.default_agent, input, output).await;
        self.0.telemetry.flush().await;
    }

    /// As [`serve_stdio`](Self::serve_stdio), for another of the pool's agents.
    #[doc(hidden)]
    pub async fn serve_stdio_as(
        &self,
        agent: &Agent,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) {
        stdio::serve(&self.0, self.0.auth.local(agent), input, output).await;
    }

    /// Stops taking requests. It leaves the pool running.
    pub fn shutdown(&self) {
        self.0.draining.cancel();
    }
}
