//! The parts of a config that policy compiles: the top level's, and each agent's own.

use std::sync::Arc;

use mcpool::internal::intercept::CallerContext;
use mcpool::internal::net::Webhook;
use mcpool::{AgentSpec, Config, ConfigError};

use crate::approvals::read_approval_webhook;
use crate::audit::AuditSettings;
use crate::log_target;
use crate::rule_state::ShortSessions;
use crate::rules::{DEFAULT_AGENT, RuleLevels, Rules, SessionPolicy};

/// The settings of a config's top level, which bind every agent.
#[derive(Default)]
pub(crate) struct GatewaySettings {
    pub rules: Rules,
    pub audit: AuditSettings,
    /// The most calls of one principal that may wait for an operator: `limits.parked_calls`.
    pub max_pending_approvals: usize,
    pub approval_webhook: Option<Webhook>,
}

impl GatewaySettings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let rules = config.agent(DEFAULT_AGENT).map(Rules::of_agent).transpose()?;
        Ok(Self {
            rules: rules.unwrap_or_default(),
            audit: AuditSettings::read(config)?,
            max_pending_approvals: config.limits().parked_calls,
            approval_webhook: read_approval_webhook(config)?,
        })
    }
}

/// The settings that bind one agent's callers.
pub(crate) struct AgentSettings {
    pub agent: Arc<str>,
    pub gateway: Arc<GatewaySettings>,
    /// The agent's own rules. The agent `default` has none, since its rules are the gateway's.
    rules: Rules,
    /// Set if the rules did not compile, in which case every call is denied.
    pub is_broken: bool,
    pub short_sessions: ShortSessions,
}

impl AgentSettings {
    pub fn read(
        gateway: Arc<GatewaySettings>,
        agent: &str,
        spec: &AgentSpec,
    ) -> Result<Self, ConfigError> {
        let rules = if agent == DEFAULT_AGENT { Rules::default() } else { Rules::of_agent(spec)? };
        Ok(Self::new(gateway, agent, rules))
    }

    fn new(gateway: Arc<GatewaySettings>, agent: &str, rules: Rules) -> Self {
        let short_sessions = ShortSessions::default();
        Self { agent: agent.into(), gateway, rules, is_broken: false, short_sessions }
    }

    /// Like [`read`](Self::read), but rules that do not compile are logged, and give settings that
    /// deny every call.
    pub fn read_or_deny_all(
        gateway: Result<Arc<GatewaySettings>, ConfigError>,
        agent: &str,
        spec: &AgentSpec,
    ) -> Self {
        let (gateway, gateway_error) = match gateway {
            Ok(gateway) => (gateway, None),
            Err(error) => (Arc::default(), Some(error)),
        };
        let (settings, agent_error) = match Self::read(gateway.clone(), agent, spec) {
            Ok(settings) => (settings, None),
            Err(error) => (Self::new(gateway, agent, Rules::default()), Some(error)),
        };
        let Some(error) = gateway_error.or(agent_error) else { return settings };
        let summary = error.diagnostic().summary();
        tracing::error!(target: log_target::RULE_FAULTS, agent, "every call is denied: {summary}");
        Self { is_broken: true, ..settings }
    }

    /// Whether the gateway or the agent has any rule.
    pub fn has_rules(&self) -> bool {
        !(self.gateway.rules.is_empty() && self.rules.is_empty())
    }

    /// The rules that bind this caller: the gateway's, the agent's and its session's.
    pub fn levels<'a>(&'a self, context: &'a CallerContext) -> RuleLevels<'a> {
        let session = SessionPolicy::of(context.identity.as_deref());
        RuleLevels::new(&self.gateway.rules, &self.rules, session.map(|session| &session.rules))
    }

    /// The rules that bind a caller whose session has none.
    pub fn levels_without_session(&self) -> RuleLevels<'_> {
        RuleLevels::new(&self.gateway.rules, &self.rules, None)
    }
}
