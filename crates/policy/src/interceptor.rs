//! Connects policy to a pool, which asks for one interceptor for each agent.

use std::any::Any;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use mcpool::internal::calls::{Catalog, CatalogEntry, ListKind, Reply};
use mcpool::internal::intercept::{
    CallerContext, Identity, Interceptor, InterceptorFactory, PolicyRequest,
};
use mcpool::{AgentSpec, Config, ConfigError, Failure, FailureKind};
use parking_lot::Mutex;

use crate::audit::AuditScope;
use crate::evaluation::{Evaluated, Evaluator};
use crate::expression::Variable;
use crate::input::{RuleInput, Subject, SubjectKind};
use crate::level::Level;
use crate::rules::{SessionPolicy, warn_of_unmatched_patterns};
use crate::settings::{AgentSettings, GatewaySettings};

type CompiledSettings = Result<Arc<GatewaySettings>, ConfigError>;

/// Makes the interceptors of one pool's agents.
pub(crate) struct AgentInterceptorFactory {
    evaluator: Arc<Evaluator>,
    /// The config that was last seen, with its top level compiled once for all agents.
    compiled: Mutex<Option<(Arc<Config>, CompiledSettings)>>,
}

impl AgentInterceptorFactory {
    pub fn new(evaluator: Arc<Evaluator>) -> Self {
        Self { evaluator, compiled: Mutex::default() }
    }

    pub fn evaluator(&self) -> &Arc<Evaluator> {
        &self.evaluator
    }

    fn gateway_settings(&self, config: &Arc<Config>) -> CompiledSettings {
        let mut compiled = self.compiled.lock();
        compiled.take_if(|(known, _)| !Arc::ptr_eq(known, config));
        let compile = || {
            let settings = GatewaySettings::read(config).and_then(|settings| {
                self.evaluator.audit().configure(config)?;
                Ok(settings)
            });
            (config.clone(), settings.map(Arc::new))
        };
        compiled.get_or_insert_with(compile).1.clone()
    }
}

impl InterceptorFactory for AgentInterceptorFactory {
    fn interceptor(
        self: Arc<Self>,
        config: &Arc<Config>,
        agent: &str,
        spec: &AgentSpec,
    ) -> Arc<dyn Interceptor> {
        Arc::new(AgentInterceptor {
            evaluator: self.evaluator.clone(),
            settings: AgentSettings::read_or_deny_all(self.gateway_settings(config), agent, spec),
        })
    }
}

/// The longest URI that rules judge outside a call. That happens on a thread that relays, once for
/// each subscriber or server.
const MAX_INLINE_URI_BYTES: usize = 4096;

/// Applies policy to one agent's requests and lists.
struct AgentInterceptor {
    evaluator: Arc<Evaluator>,
    settings: AgentSettings,
}

impl AgentInterceptor {
    /// Takes a request through this interceptor's rules, and through the rules of each config that
    /// replaces them while the request waits.
    async fn evaluate(&self, request: PolicyRequest<'_>) -> Result<Reply, Failure> {
        let mut evaluated = self.evaluator.intercept(&self.settings, request, None).await;
        loop {
            let (route, earlier) = match evaluated {
                Evaluated::Ended(outcome) => return outcome,
                Evaluated::Outdated(next) => *next,
            };
            let current = route.interceptor().and_then(|it| (it as &dyn Any).downcast_ref());
            let Some(Self { evaluator, settings, .. }) = current else {
                let message = "The call was stopped: its policy was removed while it waited.";
                return Err(Failure::new(FailureKind::Denied, message));
            };
            let request = PolicyRequest { route: &route, ..request };
            evaluated = Box::pin(evaluator.intercept(settings, request, Some(earlier))).await;
        }
    }

    /// Whether every call to `subject` by this caller is denied.
    fn hides(&self, subject: &Subject, context: &CallerContext) -> bool {
        let input = RuleInput::new(subject, &self.settings.agent, context);
        self.settings.is_broken || self.settings.levels(context).hides(&input, false)
    }
}

impl Interceptor for AgentInterceptor {
    fn applies_to(&self, identity: Option<&Identity>) -> bool {
        let is_audited = match self.settings.gateway.audit.scope {
            AuditScope::All => true,
            AuditScope::Intercepted => identity.is_some(),
            AuditScope::Nothing => false,
        };
        is_audited
            || self.settings.is_broken
            || self.settings.has_rules()
            || self.evaluator.has_checks()
            || SessionPolicy::of(identity).is_some_and(|session| !session.rules.is_empty())
    }

    fn visible_catalog(&self, catalog: Arc<Catalog>, context: &CallerContext) -> Arc<Catalog> {
        let levels = self.settings.levels(context);
        let filter = |catalog: Arc<Catalog>| {
            warn_of_unmatched_patterns(levels, &self.settings.agent, &catalog);
            let is_visible = |list: ListKind, entry: &CatalogEntry| {
                let kind = match list {
                    ListKind::Tools => SubjectKind::Tool,
                    ListKind::Prompts => SubjectKind::Prompt,
                    ListKind::Resources | ListKind::Templates => SubjectKind::Resource,
                };
                let (server, item) = (catalog.server_of(entry), entry.item());
                let subject =
                    Subject::new(kind, server, catalog.trusts(entry), item.key(), Some(item.raw()));
                let input = RuleInput::new(&subject, &self.settings.agent, context);
                !levels.hides(&input, list == ListKind::Templates)
            };
            // With nothing listed, the rules are asked about a name that none of them singles out.
            let shows_empty = |server: &str, is_trusted| {
                [SubjectKind::Tool, SubjectKind::Prompt, SubjectKind::Resource].into_iter().any(
                    |kind| !self.hides(&Subject::new(kind, server, is_trusted, "", None), context),
                )
            };
            catalog.clone().filtered(is_visible, shows_empty)
        };
        let depends_on_caller = levels
            .rules()
            .any(|(level, rule)| level == Level::Session || rule.reads(Variable::Principal));
        if depends_on_caller { filter(catalog) } else { catalog.filtered_for_all(filter) }
    }

    fn hides_resource(
        &self,
        server: &str,
        is_trusted: bool,
        uri: &str,
        context: &CallerContext,
    ) -> bool {
        let is_too_long = uri.len() > MAX_INLINE_URI_BYTES
            && self.settings.levels(context).rules().next().is_some();
        is_too_long
            || self
                .hides(&Subject::new(SubjectKind::Resource, server, is_trusted, uri, None), context)
    }

    fn intercept<'a>(
        &'a self,
        request: PolicyRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(self.evaluate(request))
    }

    fn intercept_subscription<'a>(
        &'a self,
        request: PolicyRequest<'a>,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(self.evaluator.authorize(&self.settings, request))
    }

    fn end_session(&self, session: &str) {
        self.evaluator.rule_states().end_connection(&self.settings.agent, session);
    }
}
