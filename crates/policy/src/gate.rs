//! The gate of one agent: its rules, and what they hide from lists.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;
use mcpool::internal::{
    CallerContext, Catalog, Entry, Globs, Identity, Interceptor, ListKind, PolicyRequest, Reply,
    printable,
};
use mcpool::{AgentSpec, Config, ConfigError, Diagnostic, Failure};

use super::audit::{Scope, Settings};
use super::rules::{Facts, Kind, Level, Levels, Rules, Subject, Variable};
use super::{Core, DEFAULT_AGENT, SessionPolicy, flow};

/// The top level of a config.
#[derive(Default)]
pub(super) struct Top {
    pub rules: Rules,
    pub audit: Settings,
    /// The most calls that one principal has waiting for an operator.
    pub parked_calls: usize,
}

impl Top {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let rules = config.agent(DEFAULT_AGENT).map(Rules::of_agent).transpose()?;
        Ok(Self {
            rules: rules.unwrap_or_default(),
            audit: Settings::read(config)?,
            parked_calls: config.limits().parked_calls,
        })
    }
}

/// The rules of the agent `default` are the gateway's.
pub(super) fn own_rules(agent: &str, spec: &AgentSpec) -> Result<Rules, ConfigError> {
    if agent == DEFAULT_AGENT { Ok(Rules::default()) } else { Rules::of_agent(spec) }
}

pub(super) struct AgentGate {
    pub core: Arc<Core>,
    pub agent: Arc<str>,
    pub top: Arc<Top>,
    own: Rules,
    /// Set if the rules did not compile, in which case nothing passes.
    pub is_broken: bool,
    has_reviewed: AtomicBool,
}

pub(super) fn session_of(identity: Option<&Identity>) -> Option<&SessionPolicy> {
    identity?.stored_session.as_ref()?.downcast_ref()
}

impl AgentGate {
    pub fn new(
        core: Arc<Core>,
        top: Result<Arc<Top>, ConfigError>,
        agent: &str,
        spec: &AgentSpec,
    ) -> Self {
        let own = own_rules(agent, spec);
        let fault = top.as_ref().err().or(own.as_ref().err());
        let is_broken = fault
            .inspect(|fault| {
                tracing::error!(target: crate::log_target::RULE_FAULTS, agent, "every call is denied: {}", fault.diagnostic().summary())
            })
            .is_some();
        let (top, own) = (top.unwrap_or_default(), own.unwrap_or_default());
        Self {
            core,
            agent: agent.into(),
            top,
            own,
            is_broken,
            has_reviewed: AtomicBool::new(false),
        }
    }

    pub fn levels<'a>(&'a self, caller_context: &'a CallerContext) -> Levels<'a> {
        let session = session_of(caller_context.identity.as_deref());
        Levels([Some(&self.top.rules), Some(&self.own), session.map(|session| &session.rules)])
    }

    /// Warns of each rule whose `tools` match nothing, once all servers have listed.
    fn review(&self, catalog: &Catalog, levels: Levels) {
        if !catalog.is_complete() || self.has_reviewed.swap(true, Ordering::Relaxed) {
            return;
        }
        let tools = catalog.entries(ListKind::Tools).iter();
        let names: Vec<_> =
            tools.map(|it| [catalog.server_of(it), "__", it.item().key()].concat()).collect();
        let own_level = if *self.agent == *DEFAULT_AGENT { Level::Gateway } else { Level::Agent };
        for (_, rule) in levels
            .rules()
            .filter(|(level, rule)| *level == own_level && !rule.tool_patterns().is_empty())
        {
            let globs = Globs::new(rule.tool_patterns().to_vec());
            if !names.iter().any(|name| globs.matches(name)) {
                tracing::warn!(target: crate::log_target::RULE_FAULTS,
                    "the rule `{}` matches no tool of the agent {}; rules name a tool as <server>__<its own name>",
                    rule.name,
                    printable(&self.agent)
                );
            }
        }
    }
}

impl Interceptor for AgentGate {
    fn applies_to(&self, identity: Option<&Identity>) -> bool {
        let is_audited = match self.top.audit.scope {
            Scope::All => true,
            Scope::Governed => identity.is_some(),
            Scope::Nothing => false,
        };
        is_audited
            || self.is_broken
            || !(self.top.rules.is_empty() && self.own.is_empty() && self.core.checks.is_empty())
            || session_of(identity).is_some_and(|session| !session.rules.is_empty())
    }

    fn visible_catalog(
        &self,
        catalog: Arc<Catalog>,
        caller_context: &CallerContext,
    ) -> Arc<Catalog> {
        let levels = self.levels(caller_context);
        let narrow = |catalog: Arc<Catalog>| {
            self.review(&catalog, levels);
            let shows = |list: ListKind, entry: &Entry| {
                let kind = match list {
                    ListKind::Tools => Kind::Tool,
                    ListKind::Prompts => Kind::Prompt,
                    ListKind::Resources | ListKind::Templates => Kind::Resource,
                };
                let (server, item) = (catalog.server_of(entry), entry.item());
                let subject = &Subject::new(
                    kind,
                    server,
                    catalog.trusts(entry),
                    item.key(),
                    Some(item.raw()),
                );
                !levels.hides(
                    &Facts::new(subject, &self.agent, caller_context),
                    list == ListKind::Templates,
                )
            };
            catalog.clone().only(shows)
        };
        match levels
            .rules()
            .any(|(level, rule)| level == Level::Session || rule.reads(Variable::Principal))
        {
            true => narrow(catalog),
            false => catalog.for_everyone(narrow),
        }
    }

    fn intercept<'a>(
        &'a self,
        passage: PolicyRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(flow::pass(self, passage))
    }

    fn intercept_subscription<'a>(
        &'a self,
        passage: PolicyRequest<'a>,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(flow::admit(self, passage))
    }

    fn end_session(&self, session: &str) {
        self.core.sheets.end_connection(&self.agent, session);
    }
}

/// Warnings for the `tools` patterns that begin with the name of no server in the config.
pub(super) fn misaddressed(
    config: &Config,
    agent: &str,
    spec: &AgentSpec,
    rules: &Rules,
) -> Vec<Diagnostic> {
    if rules.is_empty() {
        return Vec::new();
    }
    let in_reach = |name: &&str| agent == DEFAULT_AGENT || [agent, DEFAULT_AGENT].contains(name);
    let specs = config.agent_names().filter(in_reach).filter_map(|name| config.agent(name));
    let prefixes: Vec<_> =
        specs.flat_map(AgentSpec::server_trust).map(|(name, _)| format!("{name}__")).collect();
    let is_astray = |pattern: &&String| {
        let start = pattern.split(['*', '?', '[']).next().unwrap_or_default();
        let could_fit = |prefix: &String| {
            start.starts_with(prefix) || (start.len() < pattern.len() && prefix.starts_with(start))
        };
        !prefixes.is_empty() && !prefixes.iter().any(could_fit)
    };
    let nodes = spec.section("policies").and_then(|list| list.items()).unwrap_or_default();
    let warnings = rules.all().iter().zip(nodes).flat_map(|(rule, node)| {
        rule.tool_patterns().iter().filter(is_astray).map(move |pattern| {
            let place = node.get("tools").unwrap_or(node);
            let warning =
                place.warning(format!("`{pattern}` in the rule `{}` matches no tool", rule.name));
            warning.help("name a tool as <server>__<its own name>, whatever its prefix")
        })
    });
    warnings.collect()
}
