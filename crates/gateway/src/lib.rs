//! The mcpool gateway: the servers of a [`Pool`] behind one MCP endpoint, for clients of both eras.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = mcpool::Pool::new(mcpool::Config::load("mcpool.yaml")?);
//! let gateway = mcpool_gateway::Gateway::builder(pool).build()?;
//! gateway.serve(tokio::net::TcpListener::bind("127.0.0.1:7411").await?).await?;
//! # Ok(()) }
//! ```

mod admin;
mod auth;
mod background;
mod cluster;
mod error;
mod http;
mod mcp;
mod sign_in;
mod stdio;
mod telemetry;
#[cfg(test)]
mod tests;
mod tls;

/// What the `mcpool` command needs. Not part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::admin::api::{Key, Quota, User};
    pub use crate::admin::editor::{
        ConfigEditor, EditorError, ParsedServer, ParsedServers, RegistryEntry, RegistryServer,
        ServerChange, ServerEntry,
    };
    pub use crate::auth::tokens::{IssueError, NewKey, check_name, describe as describe_key};
    pub use crate::auth::{LEASE, Role, check_auth, public_url};
}

use std::num::NonZeroUsize;
use std::sync::{Arc, Once};

use futures_util::future::BoxFuture;
use mcpool::internal::calls::Budget;
use mcpool::{Agent, ConfigError, Pool};
/// Rules on calls and results, approvals, and the audit trail.
pub use mcpool_policy as policy;
use mcpool_policy::Policy;
use mcpool_store::Store;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{OnceCell, Semaphore};

use crate::admin::editor::ConfigEditor;
use crate::admin::{Admin, ApiState};
use crate::auth::{Authenticator, LiveSettings, Refusals, StoreFollower};
use crate::cluster::Cluster;
pub use crate::error::Error;
use crate::http::{HttpService, Workers};
use crate::mcp::{LoginLinks, McpService, SessionRegistry};
use crate::sign_in::{Exchanger, SignInService};
pub use crate::telemetry::Otlp;
use crate::telemetry::Telemetry;
pub use crate::tls::Tls;
use mcpool::internal::logins::TokenExchanger;
use mcpool_policy::internal::AuditEvent;

/// Serves a pool to MCP clients. Clones share one gateway.
#[derive(Clone)]
pub struct Gateway(Arc<Components>);

/// The components of a gateway. Only this file sees them all; each was given what it uses.
struct Components {
    store: Store,
    policy: Policy,
    auth: Arc<Authenticator>,
    telemetry: Arc<Telemetry>,
    mcp: Arc<McpService>,
    admin: Admin,
    /// The pool holds it weakly.
    _exchanger: Arc<dyn TokenExchanger>,
    /// The memory budget for request bodies. It is separate from the budget for replies, so that a
    /// flood of requests cannot make a call that has run lose its reply.
    request_budget: Arc<Budget>,
    /// The address at which other nodes reach this one, if the builder was given one.
    advertised: Option<String>,
    /// Set once the store has been read successfully.
    first_read: OnceCell<()>,
    background_tasks: Once,
    workers: Workers,
}

/// Sets up a [`Gateway`].
#[must_use]
pub struct GatewayBuilder {
    pool: Pool,
    agent: String,
    admin_token: Option<String>,
    advertised: Option<String>,
    otlp: Option<Otlp>,
    is_private: bool,
    editor: Option<Box<dyn ConfigEditor>>,
    store: Store,
    threads: NonZeroUsize,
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

    /// Serves connections on up to this many threads: the caller's runtime, which should have one, and
    /// others with a runtime each. Tasks of the pool may start on those, so close it before the gateway is
    /// dropped.
    #[doc(hidden)]
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads, ..self }
    }

    /// Lets the admin API change the config file.
    #[doc(hidden)]
    pub fn config_editor(self, editor: impl ConfigEditor) -> Self {
        Self { editor: Some(Box::new(editor)), ..self }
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
        let settings = auth::AuthSettings::read(&self.pool.config()).map_err(ConfigError::from)?;
        let advertised = self.advertised.as_deref().map(cluster::parse_address).transpose()?;
        if let Some(Err(why)) = settings.login.as_ref().map(|login| login.client()) {
            return Err(Error::Login(why));
        }
        let workers = Workers::start(self.threads)?;
        let Self { pool, store, .. } = self;
        let policy = Policy::of(&pool)
            .map_or_else(|| Policy::builder().store(store.clone()).attach(&pool), Ok)?;
        let audit = policy.audit().clone();

        let sessions = Arc::new(SessionRegistry::new(pool.limits()));
        let on_revoked = {
            let sessions = sessions.clone();
            Box::new(move || sessions.end_where(|session| session.access.is_revoked()))
        };
        let settings = Arc::new(LiveSettings::new(settings));
        let follower =
            StoreFollower::new(pool.clone(), store.clone(), settings.clone(), on_revoked);
        let admin_token = self.admin_token.as_deref();
        let auth = Arc::new(Authenticator::new(
            follower,
            Refusals::new(audit.clone()),
            admin_token,
            agent,
            self.is_private,
        ));

        let telemetry = Arc::new(Telemetry::new(self.otlp));
        let login_links = LoginLinks::new(settings);
        let mcp = McpService::new(
            pool.limits(),
            store.clone(),
            sessions,
            telemetry.clone(),
            login_links,
            audit.clone(),
        )?;
        let sign_in = Arc::new(SignInService::new(auth.clone(), store.clone(), audit.clone()));
        let exchanger: Arc<dyn TokenExchanger> = Arc::new(Exchanger(sign_in.clone()));
        pool.exchange_tokens_with(Arc::downgrade(&exchanger));
        let request_budget = Budget::new(pool.limits().buffered_bytes);
        let admin = Admin::new(ApiState {
            pool,
            store: store.clone(),
            auth: auth.clone(),
            sign_in,
            cluster: mcp.cluster.clone(),
            policy: policy.clone(),
            telemetry: telemetry.clone(),
            draining: mcp.draining.clone(),
            editor: self.editor,
            probes: Semaphore::new(ApiState::MAX_PROBES),
        });
        Ok(Gateway(Arc::new(Components {
            store,
            policy,
            auth,
            telemetry,
            mcp: Arc::new(mcp),
            admin,
            _exchanger: exchanger,
            request_budget,
            advertised,
            first_read: OnceCell::new(),
            background_tasks: Once::new(),
            workers,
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
            editor: None,
            store: Store::in_memory(),
            threads: NonZeroUsize::MIN,
        }
    }

    /// Reads the store, and says whether [`serve`](Self::serve) would accept this listener.
    pub async fn check_listener(&self, listener: &TcpListener) -> Result<(), Error> {
        let (follower, was_read) = (&self.0.auth.follower, self.0.first_read.initialized());
        self.0.first_read.get_or_try_init(|| follower.catch_up()).await?;
        if was_read {
            // After a successful start, a failing store only makes the gateway refuse requests.
            let _ = follower.catch_up().await;
        }
        match is_loopback(listener)? || self.0.auth.requires_credential() {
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

    /// The future is boxed so that the HTTP server is compiled in this crate, and not again in each
    /// crate that awaits it.
    #[inline(never)]
    fn serve_on(
        &self,
        listener: TcpListener,
        tls: Option<Tls>,
    ) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.run_listener(listener, tls))
    }

    async fn run_listener(&self, listener: TcpListener, tls: Option<Tls>) -> Result<(), Error> {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let own_url = format!("{scheme}://{}", listener.local_addr()?);
        let public_url = self.0.auth.settings().public_url.clone();
        mcpool_policy::internal::set_base_url(
            &self.0.policy,
            public_url.unwrap_or(own_url.clone()),
        );
        self.check_listener(&listener).await?;
        let joined = self.join_cluster(&listener, scheme).await?;
        self.0.mcp.login_links.add_listener(own_url);
        let service = self.http_service(is_loopback(&listener)?, scheme);
        http::serve(service, &self.0.workers, listener, tls).await;
        if let Some(cluster) = joined {
            cluster.leave().await;
        }
        if let Err(error) = self.0.store.checkpoint().await {
            tracing::warn!("{error}");
        }
        self.0.telemetry.flush().await;
        Ok(())
    }

    /// Makes this gateway a node of a cluster, if its store is shared. Only the call for the first
    /// listener joins and returns the cluster, so that only that call leaves it afterwards.
    async fn join_cluster(
        &self,
        listener: &TcpListener,
        scheme: &str,
    ) -> Result<Option<&Cluster>, Error> {
        let (Components { store, auth, mcp, advertised, .. }, mut is_first) = (&*self.0, false);
        if !store.is_shared() || auth.is_private() {
            return Ok(None);
        }
        let cluster = mcp.cluster.get_or_try_init(|| {
            is_first = true;
            async {
                let own = format!("{scheme}://{}", cluster::reachable(listener.local_addr()?));
                Ok::<_, Error>(Cluster::join(store, advertised.clone().unwrap_or(own)).await?)
            }
        });
        let cluster = cluster.await?;
        Ok(is_first.then_some(cluster))
    }

    /// Builds the request handler for one listener. The first call starts the background tasks.
    fn http_service(&self, is_loopback: bool, scheme: &'static str) -> HttpService {
        let Components {
            auth, mcp, admin, request_budget, background_tasks, policy, store, ..
        } = &*self.0;
        background_tasks.call_once(|| {
            background::spawn(auth.clone(), mcp.clone(), policy.audit().clone(), store.clone())
        });
        HttpService {
            auth: auth.clone(),
            mcp: mcp.clone(),
            admin: admin.router(),
            request_budget: request_budget.clone(),
            is_loopback,
            scheme,
        }
    }

    /// The gateway's routes, to give to `nest_service` in an axum program. It needs a Tokio runtime.
    ///
    /// A caller without a credential is served only if it is known to be on loopback, so serve the
    /// program with `into_make_service_with_connect_info::<SocketAddr>()`.
    ///
    /// These routes alone do not make it a node of a cluster: that takes [`serve`](Self::serve).
    pub fn router(&self) -> axum::Router {
        http::router(self.http_service(true, "http"))
    }

    /// Serves one client in the stdio framing, until its input ends or until
    /// [`shutdown`](Self::shutdown). Calls in flight get `limits.drain` to finish.
    pub async fn serve_stdio(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) {
        stdio::serve(&self.0.mcp, self.0.auth.local(), input, output).await;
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
        stdio::serve(&self.0.mcp, access, input, output).await;
    }

    /// Exports the spans that are waiting.
    #[doc(hidden)]
    pub async fn flush_traces(&self) {
        self.0.telemetry.flush().await;
    }

    /// Counts and records a reload of the config, or why it was refused.
    #[doc(hidden)]
    pub fn note_reload(&self, refusal: Option<&str>) {
        self.0.telemetry.count_reload(refusal.is_some());
        self.0.policy.audit().record_event(AuditEvent {
            event: "admin",
            principal: Some("local"),
            action: "reloadConfig",
            target: self.0.mcp.cluster.get().map(|cluster| &**cluster.id()),
            outcome: if refusal.is_some() { "refused" } else { "ok" },
            reason: refusal,
            ..AuditEvent::default()
        });
    }

    /// Begins to stop: `/readyz` answers 503, and each listener closes once the requests that were
    /// in flight have ended. It leaves the pool running.
    pub fn shutdown(&self) {
        self.0.mcp.draining.cancel();
    }
}

fn is_loopback(listener: &TcpListener) -> std::io::Result<bool> {
    Ok(listener.local_addr()?.ip().to_canonical().is_loopback())
}
