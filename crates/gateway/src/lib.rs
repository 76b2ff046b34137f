//! The mcpool gateway: the servers of a [`Pool`] behind one MCP endpoint, for clients of both eras.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = mcpool::Pool::new(mcpool::Config::load("mcpool.yaml")?);
//! let gateway = mcpool_gateway::Gateway::builder(pool).build()?;
//! gateway.serve(tokio::net::TcpListener::bind("127.0.0.1:7411").await?).await?;
//! # Ok(()) }
//! ```

mod api;
mod auth;
mod cluster;
mod dashboard;
mod http;
mod mcp;
mod stdio;
mod telemetry;
mod tls;

/// What the `mcpool` command needs. Not part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::api::Key;
    pub use crate::auth::tokens::{IssueError, NewKey};
    pub use crate::auth::{LEASE, check_auth};
}

use std::sync::{Arc, Once};

use mcpool::internal::Budget;
use mcpool::{Agent, ConfigError, Pool};
/// Rules on calls and results, approvals, and the audit trail.
pub use mcpool_policy as policy;
use mcpool_policy::Policy;
use mcpool_store::{Store, StoreError};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::auth::Authenticator;
use crate::cluster::Cluster;
use crate::mcp::{Sessions, Tasks, Tickets};
pub use crate::telemetry::Otlp;
use crate::telemetry::Telemetry;
pub use crate::tls::Tls;

/// Why a gateway cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The agent that it was to serve does not exist.
    #[error(transparent)]
    Pool(#[from] mcpool::Error),
    /// Anyone on the network could use it.
    #[error(
        "refusing to listen on {0} without authentication; listen on 127.0.0.1, make a key with `mcpool keys create`, or set up `auth`"
    )]
    OpenToNetwork(std::net::SocketAddr),
    /// The address for other nodes is not one.
    #[error("the address to advertise must look like http://10.0.0.5:7411, with no path")]
    Advertise,
    /// The settings for traces cannot be used.
    #[error("cannot export traces: {0}")]
    Otlp(&'static str),
    /// The config's `auth`, `policies` or `audit` are at fault.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The store cannot be read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A certificate or its key cannot be used.
    #[error("cannot use {} for TLS: {reason}", path.display())]
    #[non_exhaustive]
    Tls {
        /// The file.
        path: std::path::PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The system failed it.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// What all connections share.
struct Shared {
    pool: Pool,
    store: Store,
    /// Set once it listens, if the store is shared.
    cluster: OnceCell<Cluster>,
    advertised: Option<String>,
    auth: Authenticator,
    sessions: Sessions,
    tickets: Tickets,
    tasks: Tasks,
    telemetry: Telemetry,
    sign_in_codes: dashboard::Codes,
    policy: Policy,
    /// For replies that clients have yet to read.
    budget: Arc<Budget>,
    /// Apart, so that a flood of requests cannot cost a call that has run its reply.
    requests_budget: Arc<Budget>,
    /// Whether even callers on loopback must show a credential.
    is_private: bool,
    /// Cancelled when shutdown begins.
    draining: CancellationToken,
    first_read: OnceCell<()>,
    upkeep: Once,
    /// Where it listens, as URLs.
    listening: parking_lot::Mutex<Vec<String>>,
}

impl Shared {
    /// Follows the store and ends idle clients, until shutdown or until nothing serves any more.
    fn begin_upkeep(self: &Arc<Self>) {
        self.upkeep.call_once(|| {
            let shared = self.clone();
            tokio::spawn(async move {
                tokio::select! {
                    () = shared.draining.cancelled() => {}
                    () = shared.sessions.sweep(shared.pool.limits().session_idle) => {}
                    () = shared.telemetry.keep_history() => {}
                    () = auth::follow(&shared) => {}
                    () = cluster::keep_conversations(&shared) => {}
                }
            });
        });
    }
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
    advertised: Option<String>,
    otlp: Option<Otlp>,
    is_private: bool,
    store: Store,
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

    /// Where agents, sessions and keys are kept. By default they end with the process.
    pub fn store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    /// Where the other gateways on a shared store reach this one, such as `http://10.0.0.5:7411`.
    /// By default it is the address of its first listener.
    pub fn advertise(self, url: impl Into<String>) -> Self {
        Self { advertised: Some(url.into()), ..self }
    }

    /// The gateway.
    pub fn build(self) -> Result<Gateway, Error> {
        let agent = self.pool.agent(&self.agent)?;
        let settings = auth::Settings::read(&self.pool.config()).map_err(ConfigError::from)?;
        Ok(Gateway(Arc::new(Shared {
            auth: Authenticator::new(self.admin_token.as_deref(), agent, settings),
            store: self.store.clone(),
            cluster: OnceCell::new(),
            advertised: self.advertised.as_deref().map(cluster::parse_address).transpose()?,
            first_read: OnceCell::new(),
            upkeep: Once::new(),
            listening: Default::default(),
            sessions: Sessions::default(),
            tickets: Tickets::new()?,
            tasks: Tasks::default(),
            telemetry: Telemetry::new(self.otlp),
            sign_in_codes: dashboard::Codes::default(),
            policy: Policy::of(&self.pool)
                .map_or_else(|| Policy::builder().store(self.store).attach(&self.pool), Ok)?,
            budget: Budget::new(self.pool.limits().buffered_bytes),
            requests_budget: Budget::new(self.pool.limits().buffered_bytes),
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
            advertised: None,
            otlp: None,
            is_private: false,
            store: Store::in_memory(),
        }
    }

    /// Reads the store, and says whether [`serve`](Self::serve) would accept this listener.
    pub async fn check_listener(&self, listener: &TcpListener) -> Result<(), Error> {
        self.0.first_read.get_or_try_init(|| auth::catch_up(&self.0)).await?;
        // Once it has started, a store that fails only closes the gateway for a while.
        let _ = auth::catch_up(&self.0).await;
        match is_loopback(listener)? || self.0.auth.is_closed() {
            true => Ok(()),
            false => Err(Error::OpenToNetwork(listener.local_addr()?)),
        }
    }

    /// Serves HTTP until [`shutdown`](Self::shutdown), and then until the calls in flight have
    /// ended or `limits.drain` has passed.
    pub async fn serve(&self, listener: TcpListener) -> Result<(), Error> {
        self.serve_on(listener, None).await
    }

    /// As [`serve`](Self::serve), over TLS, where clients may also choose HTTP/2.
    pub async fn serve_tls(&self, listener: TcpListener, tls: Tls) -> Result<(), Error> {
        self.serve_on(listener, Some(tls)).await
    }

    async fn serve_on(&self, listener: TcpListener, tls: Option<Tls>) -> Result<(), Error> {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let own_url = format!("{scheme}://{}", listener.local_addr()?);
        mcpool_policy::internal::set_base_url(
            &self.0.policy,
            self.0.auth.settings.load().public_url.clone().unwrap_or(own_url),
        );
        let joined = self.join(&listener, scheme).await?;
        self.check_listener(&listener).await?;
        let is_loopback = is_loopback(&listener)?;
        http::serve(self.0.clone(), listener, is_loopback, tls).await;
        if let Some(cluster) = joined {
            cluster.leave().await;
        }
        self.0.telemetry.flush().await;
        Ok(())
    }

    /// On a shared store, makes it a node. Only the first listener does, and is given the cluster.
    async fn join(&self, listener: &TcpListener, scheme: &str) -> Result<Option<&Cluster>, Error> {
        let (shared, mut is_first) = (&self.0, false);
        if !shared.store.is_shared() || shared.is_private {
            return Ok(None);
        }
        let cluster = shared.cluster.get_or_try_init(|| {
            is_first = true;
            async {
                self.check_listener(listener).await?;
                let own = format!("{scheme}://{}", cluster::reachable(listener.local_addr()?));
                let address = shared.advertised.clone().unwrap_or(own);
                Ok::<_, Error>(Cluster::join(&shared.store, address).await?)
            }
        });
        let cluster = cluster.await?;
        Ok(is_first.then_some(cluster))
    }

    /// The gateway's routes, to give to `nest_service` in an axum program. It needs a Tokio runtime.
    ///
    /// A caller without a credential is served only if it is known to be on loopback, so serve the
    /// program with `into_make_service_with_connect_info::<SocketAddr>()`.
    ///
    /// These routes alone do not make it a node of a cluster: that takes [`serve`](Self::serve).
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
        stdio::serve(&self.0, self.0.auth.local(), input, output).await;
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
        let access = auth::Access { agent: agent.clone(), ..self.0.auth.local() };
        stdio::serve(&self.0, access, input, output).await;
    }

    /// Stops taking requests. It leaves the pool running.
    pub fn shutdown(&self) {
        self.0.draining.cancel();
    }
}

fn is_loopback(listener: &TcpListener) -> std::io::Result<bool> {
    Ok(listener.local_addr()?.ip().to_canonical().is_loopback())
}
