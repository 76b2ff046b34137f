//! [`Policy`], the crate's public handle, and its builder.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use mcpool::internal::build::thread_safe;
use mcpool::{Config, ConfigError, Diagnostic, Pool};
use mcpool_store::{Store, StoreError};

use crate::approvals::{Approvals, read_approval_webhook};
use crate::audit::{Audit, AuditSettings, Sink};
use crate::checks::{Check, NamedCheck};
use crate::evaluation::Evaluator;
use crate::interceptor::AgentInterceptorFactory;
use crate::rule_state::StateOwner;
use crate::rules::{Rules, unknown_server_warnings};

/// How long [`Policy::close`] waits for calls to end, and then for approvals to be withdrawn. Calls
/// end at once when their servers have stopped, unless a webhook or a check holds them.
const CLOSE_WAIT: Duration = Duration::from_secs(2);

/// Applies a pool's `policies` and `audit`. Clones share one policy.
#[derive(Clone)]
pub struct Policy(Arc<Evaluator>);

thread_safe!(Policy: 0);

/// Sets up a [`Policy`].
#[must_use]
pub struct PolicyBuilder {
    store: Store,
    checks: Vec<NamedCheck>,
}

impl PolicyBuilder {
    /// Where approvals, labels, counters and the audit trail are kept. The default is in memory.
    pub fn store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    /// Adds a rule that is written in Rust. It binds every agent, and goes by `name` in the audit
    /// trail.
    pub fn check(mut self, name: impl Into<String>, check: impl Check) -> Self {
        self.checks.push(NamedCheck { name: name.into(), check: Box::new(check) });
        self
    }

    /// Applies this policy to the pool. Call it before building a gateway over the pool.
    ///
    /// Rules that come later, by a reload or with an agent, are compiled as they come. If they do
    /// not compile, the calls that they bind are denied; [`Policy::validate`] checks beforehand.
    pub fn attach(self, pool: &Pool) -> Result<Policy, ConfigError> {
        Policy::validate(&pool.config())?;
        let evaluator = Arc::new(Evaluator::new(self.store, self.checks));
        pool.attach(Arc::new(AgentInterceptorFactory::new(evaluator.clone())));
        Ok(Policy(evaluator))
    }
}

impl Policy {
    /// A builder for a policy with only the config's rules.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder { store: Store::in_memory(), checks: Vec::new() }
    }

    /// The policy that is attached to a pool.
    pub fn of(pool: &Pool) -> Option<Self> {
        let factory: Arc<dyn Any + Send + Sync> = pool.interceptor_factory()?;
        Some(Self(factory.downcast_ref::<AgentInterceptorFactory>()?.evaluator().clone()))
    }

    /// Compiles a config's `policies` and `audit`, and returns the warnings.
    pub fn validate(config: &Config) -> Result<Vec<Diagnostic>, ConfigError> {
        AuditSettings::read(config)?;
        Sink::read_all(config)?;
        read_approval_webhook(config)?;
        let mut warnings = Vec::new();
        for (agent, spec) in
            config.agent_names().filter_map(|name| Some((name, config.agent(name)?)))
        {
            warnings.extend(unknown_server_warnings(config, agent, spec, &Rules::of_agent(spec)?));
        }
        Ok(warnings)
    }

    /// The calls that wait for an operator.
    pub fn approvals(&self) -> &Approvals {
        self.0.approvals()
    }

    /// The audit trail.
    pub fn audit(&self) -> &Audit {
        self.0.audit()
    }

    /// Clears the labels and counters of one of an agent's owners, or of all.
    pub async fn clear_rule_state(
        &self,
        agent: &str,
        owner: Option<&StateOwner>,
    ) -> Result<(), StoreError> {
        self.0.rule_states().clear(agent, owner).await
    }

    /// Another name for [`clear_rule_state`](Self::clear_rule_state).
    pub async fn clear_marks(
        &self,
        agent: &str,
        owner: Option<&StateOwner>,
    ) -> Result<(), StoreError> {
        self.clear_rule_state(agent, owner).await
    }

    /// Fails the calls that wait for approval, and writes out the audit trail. Call it once the
    /// pool has shut down.
    pub async fn close(&self) -> Result<(), StoreError> {
        self.approvals().begin_shutdown();
        let _ = tokio::time::timeout(CLOSE_WAIT, self.audit().wait_for_open_records()).await;
        let _ = tokio::time::timeout(CLOSE_WAIT, self.approvals().wait_for_writes()).await;
        self.audit().flush().await
    }
}

/// Tells a policy the URL at which the gateway is reached, for links to its approval pages.
pub fn set_base_url(policy: &Policy, url: String) {
    policy.approvals().set_base_url(url);
}
