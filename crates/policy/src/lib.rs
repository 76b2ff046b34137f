//! Policy: rules on calls and results, approvals, and the audit trail.
//!
//! A [`Policy`] is attached to a pool, and from then on stands in every route to a server, whether
//! the call comes from the gateway, a toolset or `call_tool`.
//!
//! ```no_run
//! use mcpool::{BoxError, async_trait};
//! use mcpool_policy::{Call, Check, Decision, Policy};
//!
//! struct NoProduction;
//!
//! #[async_trait]
//! impl Check for NoProduction {
//!     async fn before(&self, call: &Call<'_>) -> Result<Decision, BoxError> {
//!         Ok(match call.arguments().contains("production") {
//!             true => Decision::Deny("Production is off limits.".into()),
//!             false => Decision::Allow,
//!         })
//!     }
//! }
//!
//! # fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = mcpool::Pool::new(mcpool::Config::load("mcpool.yaml")?);
//! Policy::builder().check("no-production", NoProduction).attach(&pool)?;
//! # Ok(()) }
//! ```

mod approvals;
mod audit;
mod binding;
mod checks;
mod explain;
mod flow;
mod gate;
mod log_target;
mod marks;
mod rates;
mod refusals;
mod rounds;
mod rules;
mod screen;
mod session;
#[cfg(test)]
mod tests;
mod waiting;

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mcpool::internal::{CallerContext, Interceptor, InterceptorFactory};
use mcpool::{AgentSpec, Config, ConfigError, Diagnostic, Pool};
use mcpool_store::{Store, StoreError};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::approvals::{Approval, Approvals};
pub use self::audit::{Audit, AuditPage, AuditQuery};
pub use self::checks::{Call, Check, Decision};
use self::gate::{AgentGate, Top};
pub use self::marks::Holder;
use self::marks::Sheets;
use self::rates::Rates;
use self::rounds::Rounds;
use self::rules::Rules;
use self::session::SessionPolicy;

/// What the gateway and the `mcpool` command need. Not part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::binding::Binding as CallDigest;
    pub use crate::explain::{Explainer, Explanation, Sample};
    pub use crate::rules::Rules;
    pub use crate::session::SessionPolicy;

    /// Tells a policy the URL at which the gateway is reached, for links to approvals.
    pub fn set_base_url(policy: &crate::Policy, url: String) {
        let _ = policy.0.base_url.set(url);
    }
}

const DEFAULT_AGENT: &str = "default";
/// Calls end at once when their servers have stopped, unless a webhook or a check holds them.
const CLOSE_WAIT: Duration = Duration::from_secs(2);

type Compiled = Result<Arc<Top>, ConfigError>;

/// What the gates of all agents share. It outlives reloads.
struct Core {
    store: Store,
    checks: Vec<(String, Box<dyn Check>)>,
    /// The top level of the config that was last seen, compiled.
    top: Mutex<Option<(Arc<Config>, Compiled)>>,
    sheets: Sheets,
    rates: Rates,
    rounds: Rounds,
    approvals: Approvals,
    audit: Audit,
    /// Where the gateway is reached, if one serves HTTP.
    base_url: OnceLock<String>,
    /// The calls whose records are yet to be queued.
    calls: TaskTracker,
    closing: CancellationToken,
}

impl InterceptorFactory for Core {
    fn interceptor(
        self: Arc<Self>,
        config: &Arc<Config>,
        agent: &str,
        spec: &AgentSpec,
    ) -> Arc<dyn Interceptor> {
        let top = {
            let mut known = self.top.lock();
            known.take_if(|(known, _)| !Arc::ptr_eq(known, config));
            let compile = || {
                let top = Top::read(config).inspect(|top| self.audit.configure(top.audit));
                (config.clone(), top.map(Arc::new))
            };
            known.get_or_insert_with(compile).1.clone()
        };
        Arc::new(AgentGate::new(self, top, agent, spec))
    }
}

/// Applies a pool's `policies` and `audit`. Clones share one policy.
#[derive(Clone)]
pub struct Policy(Arc<Core>);

/// Sets up a [`Policy`].
#[must_use]
pub struct PolicyBuilder {
    store: Store,
    checks: Vec<(String, Box<dyn Check>)>,
}

impl PolicyBuilder {
    /// Where approvals, labels, counters and the audit trail are kept. The default is in memory.
    pub fn store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    /// Adds a rule that is written in Rust. It binds every agent, and goes by `name` in the audit
    /// trail.
    pub fn check(mut self, name: impl Into<String>, check: impl Check) -> Self {
        self.checks.push((name.into(), Box::new(check)));
        self
    }

    /// Puts the pool behind this policy. Do it before building a gateway over the pool.
    ///
    /// Rules that come later, by a reload or with an agent, are compiled as they come. If they are
    /// at fault, the calls that they bind are denied; [`Policy::validate`] tells beforehand.
    pub fn attach(self, pool: &Pool) -> Result<Policy, ConfigError> {
        Policy::validate(&pool.config())?;
        let core = Arc::new(Core {
            approvals: Approvals::new(self.store.clone()),
            audit: Audit::new(self.store.clone()),
            store: self.store,
            checks: self.checks,
            top: Mutex::default(),
            sheets: Sheets::default(),
            rates: Rates::default(),
            rounds: Rounds::default(),
            base_url: OnceLock::new(),
            calls: TaskTracker::new(),
            closing: CancellationToken::new(),
        });
        pool.attach(core.clone());
        Ok(Policy(core))
    }
}

impl Policy {
    /// A policy with only the config's rules.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder { store: Store::in_memory(), checks: Vec::new() }
    }

    /// The policy that is attached to a pool.
    pub fn of(pool: &Pool) -> Option<Self> {
        (pool.interceptor_factory()? as Arc<dyn Any + Send + Sync>).downcast().ok().map(Self)
    }

    /// Compiles a config's `policies` and `audit`, and gives the warnings.
    pub fn validate(config: &Config) -> Result<Vec<Diagnostic>, ConfigError> {
        audit::Settings::read(config)?;
        let mut warnings = Vec::new();
        for (agent, spec) in
            config.agent_names().filter_map(|name| Some((name, config.agent(name)?)))
        {
            warnings.extend(gate::misaddressed(config, agent, spec, &Rules::of_agent(spec)?));
        }
        Ok(warnings)
    }

    /// The calls that wait for an operator.
    pub fn approvals(&self) -> &Approvals {
        &self.0.approvals
    }

    /// The audit trail.
    pub fn audit(&self) -> &Audit {
        &self.0.audit
    }

    /// Clears the labels and counters of one of an agent's sessions or principals, or of all.
    pub async fn clear_marks(
        &self,
        agent: &str,
        holder: Option<&Holder>,
    ) -> Result<(), StoreError> {
        self.0.sheets.clear(&self.0.store, agent, holder).await
    }

    /// Fails the calls that wait for approval, and writes out the audit trail. Call it once the
    /// pool has shut down.
    pub async fn close(&self) -> Result<(), StoreError> {
        self.0.closing.cancel();
        for tasks in [&self.0.calls, &self.0.approvals.errands] {
            tasks.close();
            let _ = tokio::time::timeout(CLOSE_WAIT, tasks.wait()).await;
        }
        self.0.audit.flush().await
    }
}

/// Whether the gateway named this session as one that any node may serve. The name of one that stays
/// on its node has `conn_` in front.
fn can_roam(id: &str) -> bool {
    // With no early exit, since a branch on each random digit is mispredicted.
    id.len() == 32 && id.bytes().fold(true, |all, it| all & it.is_ascii_hexdigit())
}

/// The id of a legacy MCP session lets its holder act in it, so only its start is shown. A
/// principal that stands in for a session is none.
fn shown_session(caller_context: &CallerContext) -> Option<&str> {
    let session = caller_context.session.as_deref()?;
    let is_stored = caller_context.identity.as_ref().is_some_and(|it| it.stored_session.is_some());
    let random = session.trim_start_matches("conn_");
    let is_secret = !is_stored && can_roam(random);
    let is_real = is_stored || session != rules::principal_of(caller_context);
    is_real.then(|| if is_secret { &random[..12] } else { session })
}
