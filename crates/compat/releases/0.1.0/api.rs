//! The documented API of version 0.1.0, as `scripts/record-api` wrote it.

mod mcpool_agent {
    async fn login(
        this: &mcpool::Agent,
        server: &str,
    ) -> Result<mcpool::Login, mcpool::LoginError> {
        crate::sendable(mcpool::Agent::login(this, server)).await
    }
    async fn login_with(
        this: &mcpool::Agent,
        server: &str,
        options: mcpool::LoginOptions,
    ) -> Result<mcpool::Login, mcpool::LoginError> {
        crate::sendable(mcpool::Agent::login_with(this, server, options)).await
    }
    async fn store_secret(
        this: &mcpool::Agent,
        server: &str,
        secret: &str,
    ) -> Result<(), mcpool::LoginError> {
        crate::sendable(mcpool::Agent::store_secret(this, server, secret)).await
    }
    async fn logout(this: &mcpool::Agent, server: &str) -> Result<bool, mcpool::LoginError> {
        crate::sendable(mcpool::Agent::logout(this, server)).await
    }
    fn name<'s>(this: &'s mcpool::Agent) -> &'s str {
        mcpool::Agent::name(this)
    }
    fn for_user(this: &mcpool::Agent, user: impl Into<std::sync::Arc<str>>) -> mcpool::Agent {
        mcpool::Agent::for_user(this, user)
    }
    fn for_session(this: &mcpool::Agent, session: impl Into<std::sync::Arc<str>>) -> mcpool::Agent {
        mcpool::Agent::for_session(this, session)
    }
    fn with_handlers(this: &mcpool::Agent, handlers: mcpool::Handlers) -> mcpool::Agent {
        mcpool::Agent::with_handlers(this, handlers)
    }
    fn session<'s>(this: &'s mcpool::Agent) -> Option<&'s str> {
        mcpool::Agent::session(this)
    }
    fn end_session(this: &mcpool::Agent) {
        mcpool::Agent::end_session(this)
    }
    fn warm(this: &mcpool::Agent) -> Result<(), mcpool::Error> {
        mcpool::Agent::warm(this)
    }
    async fn list_tools(this: &mcpool::Agent) -> Vec<mcpool::Tool> {
        crate::sendable(mcpool::Agent::list_tools(this)).await
    }
    async fn call_tool(
        this: &mcpool::Agent,
        server: &str,
        tool: &str,
        arguments: impl serde::Serialize,
    ) -> Result<mcpool::ToolResult, mcpool::Error> {
        mcpool::Agent::call_tool(this, server, tool, arguments).await
    }
    async fn call_tool_is_send(
        this: &mcpool::Agent,
        server: &str,
        tool: &str,
        arguments: impl Send + Sync + serde::Serialize,
    ) -> Result<mcpool::ToolResult, mcpool::Error> {
        crate::sendable(mcpool::Agent::call_tool(this, server, tool, arguments)).await
    }
    fn reconnect(this: &mcpool::Agent, server: &str) -> Result<(), mcpool::Error> {
        mcpool::Agent::reconnect(this, server)
    }
    fn status(this: &mcpool::Agent) -> Vec<mcpool::ServerStatus> {
        mcpool::Agent::status(this)
    }
    fn add_server(this: &mcpool::Agent, server: mcpool::ServerConfig) -> Result<(), mcpool::Error> {
        mcpool::Agent::add_server(this, server)
    }
    fn remove_server(this: &mcpool::Agent, name: &str) -> Result<(), mcpool::Error> {
        mcpool::Agent::remove_server(this, name)
    }
    fn events(this: &mcpool::Agent) -> mcpool::Events {
        mcpool::Agent::events(this)
    }
    async fn probe(
        this: &mcpool::Agent,
    ) -> Vec<(String, Result<Vec<mcpool::Tool>, mcpool::Error>)> {
        crate::sendable(mcpool::Agent::probe(this)).await
    }
    fn toolset(this: &mcpool::Agent, provider: mcpool::Provider) -> mcpool::ToolsetBuilder {
        mcpool::Agent::toolset(this, provider)
    }
    implements!(mcpool::Agent: Clone + Send + Sync + Unpin + std::fmt::Debug);
}

mod mcpool_agent_spec {
    fn from_json(spec: &serde_json::Value) -> Result<mcpool::AgentSpec, mcpool::ConfigError> {
        mcpool::AgentSpec::from_json(spec)
    }
    fn parse(text: &str) -> Result<mcpool::AgentSpec, mcpool::ConfigError> {
        mcpool::AgentSpec::parse(text)
    }
    fn with_server(this: mcpool::AgentSpec, server: mcpool::ServerConfig) -> mcpool::AgentSpec {
        mcpool::AgentSpec::with_server(this, server)
    }
    fn without_server(this: mcpool::AgentSpec, name: &str) -> mcpool::AgentSpec {
        mcpool::AgentSpec::without_server(this, name)
    }
    fn diagnostics<'s>(this: &'s mcpool::AgentSpec) -> &'s [mcpool::Diagnostic] {
        mcpool::AgentSpec::diagnostics(this)
    }
    fn show(this: &mcpool::AgentSpec) -> serde_json::Value {
        mcpool::AgentSpec::show(this)
    }
    implements!(mcpool::AgentSpec: Clone + Default + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_approver {
    struct RequiredMethods;
    #[mcpool::async_trait]
    impl mcpool::Approver for RequiredMethods {
        async fn approve(&self, call: &mcpool::CallContext) -> Result<bool, mcpool::BoxError> {
            unreachable!()
        }
    }
    implements!(dyn mcpool::Approver: mcpool::Approver + Send + Sync + 'static);
}

mod mcpool_box_error {
    fn alias(this: mcpool::BoxError) -> Box<dyn std::error::Error + Send + Sync> {
        this
    }
}

mod mcpool_call_context {
    fn fields(this: mcpool::CallContext) {
        let _: &String = &this.agent;
        let _: &String = &this.server;
        let _: &String = &this.tool;
        let _: &String = &this.arguments;
        let _: &Option<String> = &this.call_id;
        let _: &Option<String> = &this.reason;
        let _: &bool = &this.has_run;
    }
    implements!(mcpool::CallContext: Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_catalog_cache {
    struct RequiredMethods;
    #[mcpool::async_trait]
    impl mcpool::CatalogCache for RequiredMethods {
        async fn load(&self, key: &str) -> Result<Option<Vec<u8>>, mcpool::BoxError> {
            unreachable!()
        }
        async fn save(&self, key: &str, value: &[u8]) -> Result<(), mcpool::BoxError> {
            unreachable!()
        }
    }
    struct AllMethods;
    #[mcpool::async_trait]
    impl mcpool::CatalogCache for AllMethods {
        async fn load(&self, key: &str) -> Result<Option<Vec<u8>>, mcpool::BoxError> {
            unreachable!()
        }
        async fn save(&self, key: &str, value: &[u8]) -> Result<(), mcpool::BoxError> {
            unreachable!()
        }
        async fn claim(
            &self,
            key: &str,
            lease: std::time::Duration,
        ) -> Result<bool, mcpool::BoxError> {
            unreachable!()
        }
        async fn release(&self, key: &str) -> Result<(), mcpool::BoxError> {
            unreachable!()
        }
    }
    implements!(dyn mcpool::CatalogCache: mcpool::CatalogCache + Send + Sync + 'static);
}

mod mcpool_changes {
    fn fields(this: mcpool::Changes) {
        let _: &Vec<String> = &this.added;
        let _: &Vec<String> = &this.removed;
        let _: &Vec<String> = &this.changed;
    }
    fn is_empty(this: &mcpool::Changes) -> bool {
        mcpool::Changes::is_empty(this)
    }
    implements!(mcpool::Changes: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_config {
    fn schema() -> serde_json::Value {
        mcpool::Config::schema()
    }
    fn show(this: &mcpool::Config) -> serde_json::Value {
        mcpool::Config::show(this)
    }
    fn load(path: impl AsRef<std::path::Path>) -> Result<mcpool::Config, mcpool::ConfigError> {
        mcpool::Config::load(path)
    }
    fn load_all(paths: &[std::path::PathBuf]) -> Result<mcpool::Config, mcpool::ConfigError> {
        mcpool::Config::load_all(paths)
    }
    fn parse(text: &str) -> Result<mcpool::Config, mcpool::ConfigError> {
        mcpool::Config::parse(text)
    }
    fn diagnostics<'s>(this: &'s mcpool::Config) -> &'s [mcpool::Diagnostic] {
        mcpool::Config::diagnostics(this)
    }
    fn files<'s>(this: &'s mcpool::Config) -> &'s [std::path::PathBuf] {
        mcpool::Config::files(this)
    }
    fn limits<'s>(this: &'s mcpool::Config) -> &'s mcpool::Limits {
        mcpool::Config::limits(this)
    }
    fn agent_names<'s>(this: &'s mcpool::Config) -> impl Iterator<Item = &'s str> {
        mcpool::Config::agent_names(this)
    }
    fn with_secrets_file(
        this: mcpool::Config,
        path: impl Into<std::path::PathBuf>,
    ) -> mcpool::Config {
        mcpool::Config::with_secrets_file(this, path)
    }
    fn with_server(this: mcpool::Config, server: mcpool::ServerConfig) -> mcpool::Config {
        mcpool::Config::with_server(this, server)
    }
    fn agent<'s>(this: &'s mcpool::Config, name: &str) -> Option<&'s mcpool::AgentSpec> {
        mcpool::Config::agent(this, name)
    }
    implements!(mcpool::Config: Clone + Default + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_config_error {
    fn diagnostic<'s>(this: &'s mcpool::ConfigError) -> &'s mcpool::Diagnostic {
        mcpool::ConfigError::diagnostic(this)
    }
    implements!(mcpool::ConfigError: Clone + From<mcpool::Diagnostic> + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_diagnostic {
    fn is_error(this: &mcpool::Diagnostic) -> bool {
        mcpool::Diagnostic::is_error(this)
    }
    fn message<'s>(this: &'s mcpool::Diagnostic) -> &'s str {
        mcpool::Diagnostic::message(this)
    }
    fn file<'s>(this: &'s mcpool::Diagnostic) -> Option<&'s std::path::Path> {
        mcpool::Diagnostic::file(this)
    }
    fn line(this: &mcpool::Diagnostic) -> Option<usize> {
        mcpool::Diagnostic::line(this)
    }
    fn summary(this: &mcpool::Diagnostic) -> String {
        mcpool::Diagnostic::summary(this)
    }
    implements!(mcpool::ConfigError: From<mcpool::Diagnostic>);
    implements!(mcpool::Diagnostic: Clone + Send + Sync + Unpin + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_elicitation {
    fn variants(this: mcpool::Elicitation) {
        match this {
            mcpool::Elicitation::Form { message, schema, order, .. } => {
                let _: &String = &message;
                let _: &serde_json::Value = &schema;
                let _: &Vec<String> = &order;
            }
            mcpool::Elicitation::Url { message, url, .. } => {
                let _: &String = &message;
                let _: &String = &url;
            }
            _ => {}
        }
    }
    implements!(mcpool::Elicitation: Clone + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_elicitation_counts {
    fn fields(this: mcpool::ElicitationCounts) {
        let _: &u64 = &this.requests;
        let _: &u64 = &this.accepted;
        let _: &u64 = &this.declined;
        let _: &u64 = &this.errors;
    }
    implements!(mcpool::ElicitationCounts: Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_elicited {
    fn variants(this: mcpool::Elicited) {
        match this {
            mcpool::Elicited::Accept(field0) => {
                let _: &serde_json::Map<String, serde_json::Value> = &field0;
                let _ = mcpool::Elicited::Accept(field0);
            }
            mcpool::Elicited::Decline => {}
            mcpool::Elicited::Cancel => {}
            _ => {}
        }
    }
    implements!(mcpool::Elicited: Clone + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_elicitor {
    struct RequiredMethods;
    #[mcpool::async_trait]
    impl mcpool::Elicitor for RequiredMethods {
        async fn elicit(
            &self,
            call: &mcpool::CallContext,
            asked: mcpool::Elicitation,
        ) -> Result<mcpool::Elicited, mcpool::BoxError> {
            unreachable!()
        }
    }
    struct AllMethods;
    #[mcpool::async_trait]
    impl mcpool::Elicitor for AllMethods {
        async fn elicit(
            &self,
            call: &mcpool::CallContext,
            asked: mcpool::Elicitation,
        ) -> Result<mcpool::Elicited, mcpool::BoxError> {
            unreachable!()
        }
        fn takes_urls(&self) -> bool {
            unreachable!()
        }
    }
    implements!(dyn mcpool::Elicitor: mcpool::Elicitor + Send + Sync + 'static);
}

mod mcpool_error {
    fn variants(this: mcpool::Error) {
        match this {
            mcpool::Error::UnknownAgent(field0) => {
                let _: &String = &field0;
                let _ = mcpool::Error::UnknownAgent(field0);
            }
            mcpool::Error::ConfiguredAgent(field0) => {
                let _: &String = &field0;
                let _ = mcpool::Error::ConfiguredAgent(field0);
            }
            mcpool::Error::UnknownServer(field0) => {
                let _: &String = &field0;
                let _ = mcpool::Error::UnknownServer(field0);
            }
            mcpool::Error::UnknownTool(field0) => {
                let _: &String = &field0;
                let _ = mcpool::Error::UnknownTool(field0);
            }
            mcpool::Error::TooManyTools { provider, count, most, .. } => {
                let _: &mcpool::Provider = &provider;
                let _: &usize = &count;
                let _: &usize = &most;
            }
            mcpool::Error::InvalidRequest(field0) => {
                let _: &String = &field0;
                let _ = mcpool::Error::InvalidRequest(field0);
            }
            mcpool::Error::Server { code, message, .. } => {
                let _: &i64 = &code;
                let _: &String = &message;
            }
            mcpool::Error::Failed(field0) => {
                let _: &mcpool::Failure = &field0;
                let _ = mcpool::Error::Failed(field0);
            }
            _ => {}
        }
    }
    implements!(mcpool::LoginError: From<mcpool::Error>);
    implements!(mcpool::Error: Clone + Eq + From<mcpool::Failure> + PartialEq + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_event {
    fn variants(this: mcpool::Event) {
        match this {
            mcpool::Event::Server(field0) => {
                let _: &Box<mcpool::ServerStatus> = &field0;
                let _ = mcpool::Event::Server(field0);
            }
            mcpool::Event::ServerRemoved(field0) => {
                let _: &String = &field0;
                let _ = mcpool::Event::ServerRemoved(field0);
            }
            mcpool::Event::Tools { added, removed, changed, .. } => {
                let _: &Vec<String> = &added;
                let _: &Vec<String> = &removed;
                let _: &Vec<String> = &changed;
            }
            _ => {}
        }
    }
    implements!(mcpool::Event: Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_events {
    async fn recv(this: &mut mcpool::Events) -> Option<mcpool::Event> {
        crate::sendable(mcpool::Events::recv(this)).await
    }
    implements!(mcpool::Events: Send + Unpin + futures_util::Stream<Item = mcpool::Event> + std::fmt::Debug);
}

mod mcpool_failure {
    fn new(kind: mcpool::FailureKind, message: impl Into<String>) -> mcpool::Failure {
        mcpool::Failure::new(kind, message)
    }
    fn server<'s>(this: &'s mcpool::Failure) -> Option<&'s str> {
        mcpool::Failure::server(this)
    }
    fn with_retry_after(this: mcpool::Failure, wait: std::time::Duration) -> mcpool::Failure {
        mcpool::Failure::with_retry_after(this, wait)
    }
    fn kind(this: &mcpool::Failure) -> mcpool::FailureKind {
        mcpool::Failure::kind(this)
    }
    fn retry_after(this: &mcpool::Failure) -> Option<std::time::Duration> {
        mcpool::Failure::retry_after(this)
    }
    implements!(mcpool::Error: From<mcpool::Failure>);
    implements!(mcpool::Failure: Clone + Eq + PartialEq + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_failure_kind {
    fn variants(this: mcpool::FailureKind) {
        match this {
            mcpool::FailureKind::Denied => {}
            mcpool::FailureKind::Unavailable => {}
            mcpool::FailureKind::Timeout => {}
            mcpool::FailureKind::OutcomeUnknown => {}
            mcpool::FailureKind::NeedsLogin => {}
            mcpool::FailureKind::RateLimited => {}
            mcpool::FailureKind::TooLarge => {}
            _ => {}
        }
    }
    fn as_str(this: mcpool::FailureKind) -> &'static str {
        mcpool::FailureKind::as_str(this)
    }
    implements!(mcpool::FailureKind: Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_finding {
    fn fields(this: mcpool::Finding) {
        let _: &Option<String> = &this.tool;
        let _: &String = &this.place;
        let _: &String = &this.pattern;
        let _: &String = &this.excerpt;
    }
    implements!(mcpool::Finding: Clone + Eq + PartialEq + Send + Sync + Unpin + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_handlers {
    fn new() -> mcpool::Handlers {
        mcpool::Handlers::new()
    }
    fn sampler(this: mcpool::Handlers, sampler: impl mcpool::Sampler) -> mcpool::Handlers {
        mcpool::Handlers::sampler(this, sampler)
    }
    fn elicitor(this: mcpool::Handlers, elicitor: impl mcpool::Elicitor) -> mcpool::Handlers {
        mcpool::Handlers::elicitor(this, elicitor)
    }
    fn roots(this: mcpool::Handlers, roots: impl mcpool::Roots) -> mcpool::Handlers {
        mcpool::Handlers::roots(this, roots)
    }
    fn approver(this: mcpool::Handlers, approver: impl mcpool::Approver) -> mcpool::Handlers {
        mcpool::Handlers::approver(this, approver)
    }
    implements!(mcpool::Handlers: Clone + Default + Send + Sync + Unpin + std::fmt::Debug);
}

mod mcpool_image {
    fn mime_type<'s>(this: &'s mcpool::Image) -> &'s str {
        mcpool::Image::mime_type(this)
    }
    fn base64<'s>(this: &'s mcpool::Image) -> &'s str {
        mcpool::Image::base64(this)
    }
    implements!(mcpool::Image: Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_limits {
    fn fields(this: mcpool::Limits) {
        let _: &usize = &this.message_bytes;
        let _: &usize = &this.json_depth;
        let _: &usize = &this.list_pages;
        let _: &usize = &this.name_length;
        let _: &usize = &this.connections;
        let _: &std::time::Duration = &this.stall;
        let _: &usize = &this.client_sessions;
        let _: &std::time::Duration = &this.session_idle;
        let _: &usize = &this.calls_in_flight;
        let _: &usize = &this.parked_calls;
        let _: &usize = &this.buffered_bytes;
        let _: &std::time::Duration = &this.drain;
    }
    implements!(mcpool::Limits: Clone + Default + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_login {
    fn step<'s>(this: &'s mcpool::Login) -> &'s mcpool::LoginStep {
        mcpool::Login::step(this)
    }
    async fn wait(this: &mcpool::Login) -> Result<(), mcpool::LoginError> {
        crate::sendable(mcpool::Login::wait(this)).await
    }
    async fn finish(this: &mcpool::Login, given: &str) -> Result<(), mcpool::LoginError> {
        crate::sendable(mcpool::Login::finish(this, given)).await
    }
    implements!(mcpool::Login: Send + Sync + Unpin + std::fmt::Debug);
}

mod mcpool_login_error {
    fn variants(this: mcpool::LoginError) {
        match this {
            mcpool::LoginError::Pool(field0) => {
                let _: &mcpool::Error = &field0;
                let _ = mcpool::LoginError::Pool(field0);
            }
            mcpool::LoginError::Settings(field0) => {
                let _: &String = &field0;
                let _ = mcpool::LoginError::Settings(field0);
            }
            mcpool::LoginError::Unreachable(field0) => {
                let _: &String = &field0;
                let _ = mcpool::LoginError::Unreachable(field0);
            }
            mcpool::LoginError::Refused { code, reason, .. } => {
                let _: &String = &code;
                let _: &String = &reason;
            }
            mcpool::LoginError::Protocol(field0) => {
                let _: &String = &field0;
                let _ = mcpool::LoginError::Protocol(field0);
            }
            mcpool::LoginError::Input(field0) => {
                let _: &String = &field0;
                let _ = mcpool::LoginError::Input(field0);
            }
            mcpool::LoginError::Expired => {}
            mcpool::LoginError::Store(field0) => {
                let _: &String = &field0;
                let _ = mcpool::LoginError::Store(field0);
            }
            _ => {}
        }
    }
    implements!(mcpool::LoginError: Clone + Eq + From<mcpool::Error> + PartialEq + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_login_options {
    fn device(this: mcpool::LoginOptions) -> mcpool::LoginOptions {
        mcpool::LoginOptions::device(this)
    }
    fn redirect_uri(this: mcpool::LoginOptions, uri: impl Into<String>) -> mcpool::LoginOptions {
        mcpool::LoginOptions::redirect_uri(this, uri)
    }
    implements!(mcpool::LoginOptions: Clone + Default + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_login_step {
    fn variants(this: mcpool::LoginStep) {
        match this {
            mcpool::LoginStep::Visit { url, .. } => {
                let _: &String = &url;
            }
            mcpool::LoginStep::EnterCode { url, code, .. } => {
                let _: &String = &url;
                let _: &String = &code;
            }
            mcpool::LoginStep::GiveSecret => {}
            mcpool::LoginStep::Done => {}
            _ => {}
        }
    }
    implements!(mcpool::LoginStep: Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_open_ai_sampler {
    fn new(
        base_url: &str,
        api_key: Option<&str>,
        model: &str,
    ) -> Result<mcpool::OpenAiSampler, mcpool::ConfigError> {
        mcpool::OpenAiSampler::new(base_url, api_key, model)
    }
    implements!(mcpool::OpenAiSampler: Send + Sync + Unpin + mcpool::Sampler + std::fmt::Debug);
}

mod mcpool_pin_change {
    fn fields(this: mcpool::PinChange) {
        let _: &String = &this.id;
        let _: &String = &this.agent;
        let _: &String = &this.server;
        let _: &Option<String> = &this.tool;
        let _: &Option<String> = &this.pinned;
        let _: &String = &this.offered;
        let _: &String = &this.diff;
    }
    implements!(mcpool::PinChange: Clone + Eq + PartialEq + Send + Sync + Unpin + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_pin_key {
    fn new(agent: impl Into<String>, server: impl Into<String>) -> mcpool::PinKey {
        mcpool::PinKey::new(agent, server)
    }
    fn agent<'s>(this: &'s mcpool::PinKey) -> &'s str {
        mcpool::PinKey::agent(this)
    }
    fn server<'s>(this: &'s mcpool::PinKey) -> &'s str {
        mcpool::PinKey::server(this)
    }
    implements!(mcpool::PinKey: Clone + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + std::fmt::Debug + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_pin_store {
    struct RequiredMethods;
    #[mcpool::async_trait]
    impl mcpool::PinStore for RequiredMethods {
        async fn keys(&self) -> Result<Vec<mcpool::PinKey>, mcpool::BoxError> {
            unreachable!()
        }
        async fn load(
            &self,
            key: &mcpool::PinKey,
        ) -> Result<Option<(i64, String)>, mcpool::BoxError> {
            unreachable!()
        }
        async fn save(
            &self,
            key: &mcpool::PinKey,
            replacing: Option<i64>,
            record: &str,
        ) -> Result<Option<i64>, mcpool::BoxError> {
            unreachable!()
        }
    }
    struct AllMethods;
    #[mcpool::async_trait]
    impl mcpool::PinStore for AllMethods {
        async fn keys(&self) -> Result<Vec<mcpool::PinKey>, mcpool::BoxError> {
            unreachable!()
        }
        async fn load(
            &self,
            key: &mcpool::PinKey,
        ) -> Result<Option<(i64, String)>, mcpool::BoxError> {
            unreachable!()
        }
        async fn revision(&self, key: &mcpool::PinKey) -> Result<Option<i64>, mcpool::BoxError> {
            unreachable!()
        }
        async fn save(
            &self,
            key: &mcpool::PinKey,
            replacing: Option<i64>,
            record: &str,
        ) -> Result<Option<i64>, mcpool::BoxError> {
            unreachable!()
        }
    }
    implements!(dyn mcpool::PinStore: mcpool::PinStore + Send + Sync + 'static);
}

mod mcpool_pool {
    async fn finish_login(this: &mcpool::Pool, address: &str) -> Result<(), mcpool::LoginError> {
        crate::sendable(mcpool::Pool::finish_login(this, address)).await
    }
    async fn pin_changes(this: &mcpool::Pool) -> Result<Vec<mcpool::PinChange>, mcpool::BoxError> {
        crate::sendable(mcpool::Pool::pin_changes(this)).await
    }
    async fn accept_pins(
        this: &mcpool::Pool,
        ids: &[&str],
    ) -> Result<Vec<mcpool::PinChange>, mcpool::BoxError> {
        crate::sendable(mcpool::Pool::accept_pins(this, ids)).await
    }
    async fn probe(
        this: &mcpool::Pool,
        server: mcpool::ServerConfig,
    ) -> Result<Vec<mcpool::Tool>, mcpool::Error> {
        crate::sendable(mcpool::Pool::probe(this, server)).await
    }
    fn new(config: mcpool::Config) -> mcpool::Pool {
        mcpool::Pool::new(config)
    }
    fn builder(config: mcpool::Config) -> mcpool::PoolBuilder {
        mcpool::Pool::builder(config)
    }
    fn agent(this: &mcpool::Pool, name: &str) -> Result<mcpool::Agent, mcpool::Error> {
        mcpool::Pool::agent(this, name)
    }
    fn put_agent(
        this: &mcpool::Pool,
        name: &str,
        spec: mcpool::AgentSpec,
    ) -> Result<mcpool::Agent, mcpool::Error> {
        mcpool::Pool::put_agent(this, name, spec)
    }
    fn reload(this: &mcpool::Pool, config: mcpool::Config) {
        mcpool::Pool::reload(this, config)
    }
    fn config(this: &mcpool::Pool) -> std::sync::Arc<mcpool::Config> {
        mcpool::Pool::config(this)
    }
    fn limits<'s>(this: &'s mcpool::Pool) -> &'s mcpool::Limits {
        mcpool::Pool::limits(this)
    }
    fn status(this: &mcpool::Pool) -> Vec<mcpool::ServerStatus> {
        mcpool::Pool::status(this)
    }
    async fn shutdown_agent(this: &mcpool::Pool, name: &str) {
        crate::sendable(mcpool::Pool::shutdown_agent(this, name)).await
    }
    async fn shutdown(this: &mcpool::Pool) {
        crate::sendable(mcpool::Pool::shutdown(this)).await
    }
    async fn shutdown_now(this: &mcpool::Pool) {
        crate::sendable(mcpool::Pool::shutdown_now(this)).await
    }
    implements!(mcpool::Pool: Clone + Send + Sync + Unpin + std::fmt::Debug);
}

mod mcpool_pool_builder {
    fn cache(this: mcpool::PoolBuilder, cache: impl mcpool::CatalogCache) -> mcpool::PoolBuilder {
        mcpool::PoolBuilder::cache(this, cache)
    }
    fn tokens(this: mcpool::PoolBuilder, tokens: impl mcpool::TokenStore) -> mcpool::PoolBuilder {
        mcpool::PoolBuilder::tokens(this, tokens)
    }
    fn log_dir(
        this: mcpool::PoolBuilder,
        dir: impl Into<std::path::PathBuf>,
    ) -> mcpool::PoolBuilder {
        mcpool::PoolBuilder::log_dir(this, dir)
    }
    fn pins(this: mcpool::PoolBuilder, store: impl mcpool::PinStore) -> mcpool::PoolBuilder {
        mcpool::PoolBuilder::pins(this, store)
    }
    fn sandbox_dir(
        this: mcpool::PoolBuilder,
        dir: impl Into<std::path::PathBuf>,
    ) -> mcpool::PoolBuilder {
        mcpool::PoolBuilder::sandbox_dir(this, dir)
    }
    fn hide_from_sandboxes(
        this: mcpool::PoolBuilder,
        path: impl Into<std::path::PathBuf>,
    ) -> mcpool::PoolBuilder {
        mcpool::PoolBuilder::hide_from_sandboxes(this, path)
    }
    fn build(this: mcpool::PoolBuilder) -> mcpool::Pool {
        mcpool::PoolBuilder::build(this)
    }
    implements!(mcpool::PoolBuilder: Send + Sync + Unpin);
}

mod mcpool_provider {
    fn variants(this: mcpool::Provider) {
        match this {
            mcpool::Provider::OpenAi => {}
            mcpool::Provider::OpenAiStrict => {}
            mcpool::Provider::OpenAiResponses => {}
            mcpool::Provider::OpenAiResponsesStrict => {}
            mcpool::Provider::Anthropic => {}
            mcpool::Provider::Gemini => {}
            mcpool::Provider::GeminiOpenApi => {}
            mcpool::Provider::Moonshot => {}
            mcpool::Provider::LlamaCpp => {}
            mcpool::Provider::Xai => {}
            mcpool::Provider::Fireworks => {}
            _ => {}
        }
    }
    const ALL: &[mcpool::Provider] = mcpool::Provider::ALL;
    const fn name(this: mcpool::Provider) -> &'static str {
        mcpool::Provider::name(this)
    }
    fn max_tools(this: mcpool::Provider) -> Option<usize> {
        mcpool::Provider::max_tools(this)
    }
    implements!(mcpool::Provider: Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr<Err = mcpool::UnknownProvider>);
}

mod mcpool_rendered {
    fn success(text: impl Into<String>) -> mcpool::Rendered {
        mcpool::Rendered::success(text)
    }
    fn error(text: impl Into<String>) -> mcpool::Rendered {
        mcpool::Rendered::error(text)
    }
    fn with_text(this: mcpool::Rendered, text: impl Into<String>) -> mcpool::Rendered {
        mcpool::Rendered::with_text(this, text)
    }
    fn text<'s>(this: &'s mcpool::Rendered) -> &'s str {
        mcpool::Rendered::text(this)
    }
    fn images<'s>(this: &'s mcpool::Rendered) -> &'s [mcpool::Image] {
        mcpool::Rendered::images(this)
    }
    fn is_error(this: &mcpool::Rendered) -> bool {
        mcpool::Rendered::is_error(this)
    }
    fn meta<'s>(this: &'s mcpool::Rendered) -> &'s serde_json::Map<String, serde_json::Value> {
        mcpool::Rendered::meta(this)
    }
    implements!(mcpool::Rendered: Clone + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_renderer {
    fn new() -> mcpool::Renderer {
        mcpool::Renderer::new()
    }
    fn max_chars(this: mcpool::Renderer, max_chars: usize) -> mcpool::Renderer {
        mcpool::Renderer::max_chars(this, max_chars)
    }
    fn media_dir(this: mcpool::Renderer, dir: impl Into<std::path::PathBuf>) -> mcpool::Renderer {
        mcpool::Renderer::media_dir(this, dir)
    }
    fn media_bytes(this: mcpool::Renderer, media_bytes: u64) -> mcpool::Renderer {
        mcpool::Renderer::media_bytes(this, media_bytes)
    }
    fn images(this: mcpool::Renderer, images: bool) -> mcpool::Renderer {
        mcpool::Renderer::images(this, images)
    }
    fn render(this: &mcpool::Renderer, result: &mcpool::ToolResult) -> mcpool::Rendered {
        mcpool::Renderer::render(this, result)
    }
    implements!(mcpool::Renderer: Clone + Default + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_roots {
    struct RequiredMethods;
    #[mcpool::async_trait]
    impl mcpool::Roots for RequiredMethods {
        async fn roots(
            &self,
            call: &mcpool::CallContext,
        ) -> Result<Vec<std::path::PathBuf>, mcpool::BoxError> {
            unreachable!()
        }
    }
    implements!(dyn mcpool::Roots: mcpool::Roots + Send + Sync + 'static);
}

mod mcpool_sampler {
    struct RequiredMethods;
    #[mcpool::async_trait]
    impl mcpool::Sampler for RequiredMethods {
        async fn sample(
            &self,
            call: &mcpool::CallContext,
            request: serde_json::Value,
        ) -> Result<serde_json::Value, mcpool::BoxError> {
            unreachable!()
        }
    }
    struct AllMethods;
    #[mcpool::async_trait]
    impl mcpool::Sampler for AllMethods {
        async fn sample(
            &self,
            call: &mcpool::CallContext,
            request: serde_json::Value,
        ) -> Result<serde_json::Value, mcpool::BoxError> {
            unreachable!()
        }
        fn takes_tools(&self) -> bool {
            unreachable!()
        }
    }
    implements!(dyn mcpool::Sampler: mcpool::Sampler + Send + Sync + 'static);
    implements!(mcpool::OpenAiSampler: mcpool::Sampler);
}

mod mcpool_sampling_counts {
    fn fields(this: mcpool::SamplingCounts) {
        let _: &u64 = &this.requests;
        let _: &u64 = &this.errors;
        let _: &u64 = &this.tokens_used;
        let _: &u64 = &this.tool_use_count;
    }
    implements!(mcpool::SamplingCounts: Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_saved_toolset {
    implements!(mcpool::SavedToolset: Clone + Default + PartialEq + Send + Sync + Unpin + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_server_config {
    fn from_json(
        name: &str,
        entry: &serde_json::Value,
    ) -> Result<mcpool::ServerConfig, mcpool::ConfigError> {
        mcpool::ServerConfig::from_json(name, entry)
    }
    fn name<'s>(this: &'s mcpool::ServerConfig) -> &'s str {
        mcpool::ServerConfig::name(this)
    }
    fn show(this: &mcpool::ServerConfig) -> serde_json::Value {
        mcpool::ServerConfig::show(this)
    }
    implements!(mcpool::ServerConfig: Clone + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_server_state {
    fn variants(this: mcpool::ServerState) {
        match this {
            mcpool::ServerState::Asleep => {}
            mcpool::ServerState::Connecting => {}
            mcpool::ServerState::Connected => {}
            mcpool::ServerState::Suspect => {}
            mcpool::ServerState::Reconnecting => {}
            mcpool::ServerState::Parked => {}
            mcpool::ServerState::Stopped => {}
            mcpool::ServerState::Disabled => {}
            mcpool::ServerState::Invalid => {}
            _ => {}
        }
    }
    implements!(mcpool::ServerState: Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_server_status {
    fn fields(this: mcpool::ServerStatus) {
        let _: &String = &this.agent;
        let _: &String = &this.name;
        let _: &Option<String> = &this.user;
        let _: &mcpool::ServerState = &this.state;
        let _: &Option<String> = &this.error;
        let _: &Option<String> = &this.last_error;
        let _: &bool = &this.needs_login;
        let _: &Option<String> = &this.transport;
        let _: &Option<String> = &this.era;
        let _: &usize = &this.tools;
        let _: &Option<u32> = &this.pid;
        let _: &u64 = &this.restarts;
        let _: &String = &this.breaker;
        let _: &Option<u64> = &this.next_retry_ms;
        let _: &usize = &this.calls_in_flight;
        let _: &Vec<String> = &this.warnings;
        let _: &u64 = &this.stray_lines;
        let _: &Vec<String> = &this.withheld;
        let _: &Vec<mcpool::Finding> = &this.findings;
        let _: &mcpool::SamplingCounts = &this.sampling;
        let _: &mcpool::ElicitationCounts = &this.elicitation;
    }
    implements!(mcpool::ServerStatus: Clone + Send + Sync + Unpin + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_token_store {
    struct RequiredMethods;
    #[mcpool::async_trait]
    impl mcpool::TokenStore for RequiredMethods {
        async fn load(&self, key: &str) -> Result<Option<String>, mcpool::BoxError> {
            unreachable!()
        }
        async fn save(
            &self,
            key: &str,
            value: &str,
            life: Option<std::time::Duration>,
        ) -> Result<(), mcpool::BoxError> {
            unreachable!()
        }
        async fn delete(&self, key: &str) -> Result<bool, mcpool::BoxError> {
            unreachable!()
        }
        async fn lock(
            &self,
            key: &str,
            holder: &str,
            lease: std::time::Duration,
        ) -> Result<bool, mcpool::BoxError> {
            unreachable!()
        }
        async fn unlock(&self, key: &str, holder: &str) -> Result<(), mcpool::BoxError> {
            unreachable!()
        }
    }
    struct AllMethods;
    #[mcpool::async_trait]
    impl mcpool::TokenStore for AllMethods {
        async fn load(&self, key: &str) -> Result<Option<String>, mcpool::BoxError> {
            unreachable!()
        }
        async fn save(
            &self,
            key: &str,
            value: &str,
            life: Option<std::time::Duration>,
        ) -> Result<(), mcpool::BoxError> {
            unreachable!()
        }
        async fn delete(&self, key: &str) -> Result<bool, mcpool::BoxError> {
            unreachable!()
        }
        async fn lock(
            &self,
            key: &str,
            holder: &str,
            lease: std::time::Duration,
        ) -> Result<bool, mcpool::BoxError> {
            unreachable!()
        }
        async fn unlock(&self, key: &str, holder: &str) -> Result<(), mcpool::BoxError> {
            unreachable!()
        }
        async fn watch(&self, changed: &(dyn Fn(Option<String>) + Send + Sync)) {
            unreachable!()
        }
    }
    implements!(dyn mcpool::TokenStore: mcpool::TokenStore + Send + Sync + 'static);
}

mod mcpool_tool {
    fn server<'s>(this: &'s mcpool::Tool) -> &'s str {
        mcpool::Tool::server(this)
    }
    fn name<'s>(this: &'s mcpool::Tool) -> &'s str {
        mcpool::Tool::name(this)
    }
    fn exposed_name<'s>(this: &'s mcpool::Tool) -> &'s str {
        mcpool::Tool::exposed_name(this)
    }
    fn description(this: &mcpool::Tool) -> Option<String> {
        mcpool::Tool::description(this)
    }
    fn input_schema(this: &mcpool::Tool) -> serde_json::Value {
        mcpool::Tool::input_schema(this)
    }
    fn json<'s>(this: &'s mcpool::Tool) -> &'s str {
        mcpool::Tool::json(this)
    }
    implements!(mcpool::Tool: Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_tool_result {
    fn is_error(this: &mcpool::ToolResult) -> bool {
        mcpool::ToolResult::is_error(this)
    }
    fn text(this: &mcpool::ToolResult) -> String {
        mcpool::ToolResult::text(this)
    }
    fn json<'s>(this: &'s mcpool::ToolResult) -> &'s str {
        mcpool::ToolResult::json(this)
    }
    fn to_value(this: &mcpool::ToolResult) -> serde_json::Value {
        mcpool::ToolResult::to_value(this)
    }
    implements!(mcpool::ToolResult: Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_toolset {
    async fn run(this: &mcpool::Toolset, reply: &serde_json::Value) -> Vec<serde_json::Value> {
        crate::sendable(mcpool::Toolset::run(this, reply)).await
    }
    async fn run_with<F>(
        this: &mcpool::Toolset,
        reply: &serde_json::Value,
        host: impl Fn(String, serde_json::Value) -> F,
    ) -> Vec<serde_json::Value>
    where
        F: Future<Output = mcpool::Rendered>,
    {
        mcpool::Toolset::run_with(this, reply, host).await
    }
    async fn run_with_is_send<F>(
        this: &mcpool::Toolset,
        reply: &serde_json::Value,
        host: impl Send + Sync + Fn(String, serde_json::Value) -> F,
    ) -> Vec<serde_json::Value>
    where
        F: Send + Future<Output = mcpool::Rendered>,
    {
        crate::sendable(mcpool::Toolset::run_with(this, reply, host)).await
    }
    fn definitions(this: &mcpool::Toolset) -> serde_json::Value {
        mcpool::Toolset::definitions(this)
    }
    fn declarations(this: &mcpool::Toolset) -> Vec<serde_json::Value> {
        mcpool::Toolset::declarations(this)
    }
    fn names<'s>(this: &'s mcpool::Toolset) -> impl Iterator<Item = &'s str> {
        mcpool::Toolset::names(this)
    }
    fn withheld<'s>(this: &'s mcpool::Toolset) -> &'s [mcpool::Withheld] {
        mcpool::Toolset::withheld(this)
    }
    async fn refresh(this: &mut mcpool::Toolset) -> Result<mcpool::Changes, mcpool::Error> {
        crate::sendable(mcpool::Toolset::refresh(this)).await
    }
    async fn refresh_definitions(
        this: &mut mcpool::Toolset,
    ) -> Result<mcpool::Changes, mcpool::Error> {
        crate::sendable(mcpool::Toolset::refresh_definitions(this)).await
    }
    fn save(this: &mcpool::Toolset) -> mcpool::SavedToolset {
        mcpool::Toolset::save(this)
    }
    implements!(mcpool::Toolset: Send + Sync + Unpin + std::fmt::Debug);
}

mod mcpool_toolset_builder {
    fn servers(
        this: mcpool::ToolsetBuilder,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> mcpool::ToolsetBuilder {
        mcpool::ToolsetBuilder::servers(this, names)
    }
    fn search(this: mcpool::ToolsetBuilder, search: bool) -> mcpool::ToolsetBuilder {
        mcpool::ToolsetBuilder::search(this, search)
    }
    fn utilities(this: mcpool::ToolsetBuilder, utilities: bool) -> mcpool::ToolsetBuilder {
        mcpool::ToolsetBuilder::utilities(this, utilities)
    }
    fn host_tools(
        this: mcpool::ToolsetBuilder,
        tools: impl IntoIterator<Item = serde_json::Value>,
    ) -> mcpool::ToolsetBuilder {
        mcpool::ToolsetBuilder::host_tools(this, tools)
    }
    fn renderer(
        this: mcpool::ToolsetBuilder,
        renderer: mcpool::Renderer,
    ) -> mcpool::ToolsetBuilder {
        mcpool::ToolsetBuilder::renderer(this, renderer)
    }
    fn restore(
        this: mcpool::ToolsetBuilder,
        saved: mcpool::SavedToolset,
    ) -> mcpool::ToolsetBuilder {
        mcpool::ToolsetBuilder::restore(this, saved)
    }
    implements!(mcpool::ToolsetBuilder: Send + Sync + Unpin + std::fmt::Debug + std::future::IntoFuture<Output = Result<mcpool::Toolset, mcpool::Error>, IntoFuture: Send>);
}

mod mcpool_unknown_provider {
    implements!(mcpool::UnknownProvider: Clone + Eq + PartialEq + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_withheld {
    fn fields(this: mcpool::Withheld) {
        let _: &String = &this.name;
        let _: &String = &this.reason;
    }
    implements!(mcpool::Withheld: Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_async_trait {
    use mcpool::async_trait as _;
}

mod mcpool_blocking_agent {
    fn for_user(this: &mcpool::blocking::Agent, user: &str) -> mcpool::blocking::Agent {
        mcpool::blocking::Agent::for_user(this, user)
    }
    fn for_session(this: &mcpool::blocking::Agent, session: &str) -> mcpool::blocking::Agent {
        mcpool::blocking::Agent::for_session(this, session)
    }
    fn with_handlers(
        this: &mcpool::blocking::Agent,
        handlers: mcpool::Handlers,
    ) -> mcpool::blocking::Agent {
        mcpool::blocking::Agent::with_handlers(this, handlers)
    }
    fn warm(this: &mcpool::blocking::Agent) -> Result<(), mcpool::Error> {
        mcpool::blocking::Agent::warm(this)
    }
    fn reconnect(this: &mcpool::blocking::Agent, server: &str) -> Result<(), mcpool::Error> {
        mcpool::blocking::Agent::reconnect(this, server)
    }
    fn list_tools(this: &mcpool::blocking::Agent) -> Vec<mcpool::Tool> {
        mcpool::blocking::Agent::list_tools(this)
    }
    fn call_tool(
        this: &mcpool::blocking::Agent,
        server: &str,
        tool: &str,
        arguments: impl serde::Serialize + Send,
    ) -> Result<mcpool::ToolResult, mcpool::Error> {
        mcpool::blocking::Agent::call_tool(this, server, tool, arguments)
    }
    fn toolset(
        this: &mcpool::blocking::Agent,
        provider: mcpool::Provider,
    ) -> Result<mcpool::blocking::Toolset, mcpool::Error> {
        mcpool::blocking::Agent::toolset(this, provider)
    }
    fn toolset_with(
        this: &mcpool::blocking::Agent,
        provider: mcpool::Provider,
        choose: impl FnOnce(mcpool::ToolsetBuilder) -> mcpool::ToolsetBuilder,
    ) -> Result<mcpool::blocking::Toolset, mcpool::Error> {
        mcpool::blocking::Agent::toolset_with(this, provider, choose)
    }
    implements!(mcpool::blocking::Agent: Clone + Send + Sync + Unpin + std::fmt::Debug + std::ops::Deref<Target = mcpool::Agent>);
}

mod mcpool_blocking_pool {
    fn new(config: mcpool::Config) -> std::io::Result<mcpool::blocking::Pool> {
        mcpool::blocking::Pool::new(config)
    }
    fn wrap(pool: mcpool::Pool) -> std::io::Result<mcpool::blocking::Pool> {
        mcpool::blocking::Pool::wrap(pool)
    }
    fn agent(
        this: &mcpool::blocking::Pool,
        name: &str,
    ) -> Result<mcpool::blocking::Agent, mcpool::Error> {
        mcpool::blocking::Pool::agent(this, name)
    }
    fn put_agent(
        this: &mcpool::blocking::Pool,
        name: &str,
        spec: mcpool::AgentSpec,
    ) -> Result<mcpool::blocking::Agent, mcpool::Error> {
        mcpool::blocking::Pool::put_agent(this, name, spec)
    }
    fn shutdown_agent(this: &mcpool::blocking::Pool, name: &str) {
        mcpool::blocking::Pool::shutdown_agent(this, name)
    }
    fn shutdown(this: &mcpool::blocking::Pool) {
        mcpool::blocking::Pool::shutdown(this)
    }
    fn block_on<T: Send>(
        this: &mcpool::blocking::Pool,
        work: impl std::future::IntoFuture<Output = T> + Send,
    ) -> T {
        mcpool::blocking::Pool::block_on(this, work)
    }
    implements!(mcpool::blocking::Pool: Clone + Send + Sync + Unpin + std::fmt::Debug + std::ops::Deref<Target = mcpool::Pool>);
}

mod mcpool_blocking_toolset {
    fn run(this: &mcpool::blocking::Toolset, reply: &serde_json::Value) -> Vec<serde_json::Value> {
        mcpool::blocking::Toolset::run(this, reply)
    }
    fn run_with(
        this: &mcpool::blocking::Toolset,
        reply: &serde_json::Value,
        host: impl Fn(String, serde_json::Value) -> mcpool::Rendered + Sync,
    ) -> Vec<serde_json::Value> {
        mcpool::blocking::Toolset::run_with(this, reply, host)
    }
    fn refresh(this: &mut mcpool::blocking::Toolset) -> Result<mcpool::Changes, mcpool::Error> {
        mcpool::blocking::Toolset::refresh(this)
    }
    fn refresh_definitions(
        this: &mut mcpool::blocking::Toolset,
    ) -> Result<mcpool::Changes, mcpool::Error> {
        mcpool::blocking::Toolset::refresh_definitions(this)
    }
    implements!(mcpool::blocking::Toolset: Send + Sync + Unpin + std::fmt::Debug + std::ops::Deref<Target = mcpool::Toolset>);
}

mod mcpool_store_cache_file {
    fn new(path: impl Into<std::path::PathBuf>) -> mcpool_store::CacheFile {
        mcpool_store::CacheFile::new(path)
    }
    implements!(mcpool_store::CacheFile: Send + Sync + Unpin + mcpool::CatalogCache + std::fmt::Debug);
}

mod mcpool_store_home {
    fn locate() -> Result<mcpool_store::Home, mcpool_store::HomeError> {
        mcpool_store::Home::locate()
    }
    fn at(dir: impl Into<std::path::PathBuf>) -> mcpool_store::Home {
        mcpool_store::Home::at(dir)
    }
    fn config_file(this: &mcpool_store::Home) -> std::path::PathBuf {
        mcpool_store::Home::config_file(this)
    }
    fn cache_file(this: &mcpool_store::Home) -> std::path::PathBuf {
        mcpool_store::Home::cache_file(this)
    }
    fn store_file(this: &mcpool_store::Home) -> std::path::PathBuf {
        mcpool_store::Home::store_file(this)
    }
    fn admin_token(this: &mcpool_store::Home) -> Result<String, mcpool_store::HomeError> {
        mcpool_store::Home::admin_token(this)
    }
    implements!(mcpool_store::Home: Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_store_home_error {
    fn variants(this: mcpool_store::HomeError) {
        match this {
            mcpool_store::HomeError::Unknown => {}
            mcpool_store::HomeError::Variable { name, form, .. } => {
                let _: &&'static str = &name;
                let _: &&'static str = &form;
            }
            mcpool_store::HomeError::Damaged { path, form, .. } => {
                let _: &std::path::PathBuf = &path;
                let _: &&'static str = &form;
            }
            mcpool_store::HomeError::Io { path, error, .. } => {
                let _: &std::path::PathBuf = &path;
                let _: &std::io::Error = &error;
            }
            _ => {}
        }
    }
    implements!(mcpool_store::StoreError: From<mcpool_store::HomeError>);
    implements!(mcpool_store::HomeError: Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display);
}

mod mcpool_store_store {
    async fn copy_from(
        this: &mcpool_store::Store,
        file: &std::path::Path,
        home: &mcpool_store::Home,
    ) -> Result<u64, mcpool_store::StoreError> {
        crate::sendable(mcpool_store::Store::copy_from(this, file, home)).await
    }
    fn seal(
        this: &mcpool_store::Store,
        place: &str,
        plain: &str,
    ) -> Result<String, mcpool_store::StoreError> {
        mcpool_store::Store::seal(this, place, plain)
    }
    fn unseal(
        this: &mcpool_store::Store,
        place: &str,
        sealed: &str,
    ) -> Result<String, mcpool_store::StoreError> {
        mcpool_store::Store::unseal(this, place, sealed)
    }
    async fn rotate_key(this: &mcpool_store::Store) -> Result<u64, mcpool_store::StoreError> {
        crate::sendable(mcpool_store::Store::rotate_key(this)).await
    }
    fn locate(home: &mcpool_store::Home) -> Result<mcpool_store::Store, mcpool_store::StoreError> {
        mcpool_store::Store::locate(home)
    }
    fn at(path: impl Into<std::path::PathBuf>, home: &mcpool_store::Home) -> mcpool_store::Store {
        mcpool_store::Store::at(path, home)
    }
    fn postgres(
        url: &str,
        secret_keys: &str,
    ) -> Result<mcpool_store::Store, mcpool_store::StoreError> {
        mcpool_store::Store::postgres(url, secret_keys)
    }
    fn in_memory() -> mcpool_store::Store {
        mcpool_store::Store::in_memory()
    }
    fn is_shared(this: &mcpool_store::Store) -> bool {
        mcpool_store::Store::is_shared(this)
    }
    implements!(mcpool_store::Store: Clone + Send + Sync + Unpin + mcpool::PinStore + mcpool::TokenStore + std::fmt::Debug + std::fmt::Display);
}

mod mcpool_store_store_error {
    fn variants(this: mcpool_store::StoreError) {
        match this {
            mcpool_store::StoreError::Newer { found, known, .. } => {
                let _: &i64 = &found;
                let _: &i64 = &known;
            }
            mcpool_store::StoreError::Damaged(field0) => {
                let _: &String = &field0;
                let _ = mcpool_store::StoreError::Damaged(field0);
            }
            mcpool_store::StoreError::OtherKey { found, given, .. } => {
                let _: &String = &found;
                let _: &String = &given;
            }
            mcpool_store::StoreError::Url(field0) => {
                let _: &String = &field0;
                let _ = mcpool_store::StoreError::Url(field0);
            }
            mcpool_store::StoreError::NoSharedKey => {}
            mcpool_store::StoreError::Unfit(field0) => {
                let _: &&'static str = &field0;
                let _ = mcpool_store::StoreError::Unfit(field0);
            }
            mcpool_store::StoreError::Silent => {}
            mcpool_store::StoreError::Uncertain(field0) => {
                let _: &Box<mcpool_store::StoreError> = &field0;
                let _ = mcpool_store::StoreError::Uncertain(field0);
            }
            mcpool_store::StoreError::Unusable { store, cause, .. } => {
                let _: &String = &store;
                let _: &Box<mcpool_store::StoreError> = &cause;
            }
            mcpool_store::StoreError::Home(field0) => {
                let _: &mcpool_store::HomeError = &field0;
                let _ = mcpool_store::StoreError::Home(field0);
            }
            mcpool_store::StoreError::Io(field0) => {
                let _: &std::io::Error = &field0;
                let _ = mcpool_store::StoreError::Io(field0);
            }
            mcpool_store::StoreError::Database(field0) => {
                let _: &Box<dyn std::error::Error + Send + Sync> = &field0;
                let _ = mcpool_store::StoreError::Database(field0);
            }
            _ => {}
        }
    }
    implements!(mcpool_store::StoreError: From<mcpool_store::HomeError> + From<sqlx::Error> + From<std::io::Error> + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display);
}

mod mcpool_gateway_error {
    fn variants(this: mcpool_gateway::Error) {
        match this {
            mcpool_gateway::Error::Pool(field0) => {
                let _: &mcpool::Error = &field0;
                let _ = mcpool_gateway::Error::Pool(field0);
            }
            mcpool_gateway::Error::OpenToNetwork(field0) => {
                let _: &std::net::SocketAddr = &field0;
                let _ = mcpool_gateway::Error::OpenToNetwork(field0);
            }
            mcpool_gateway::Error::Advertise => {}
            mcpool_gateway::Error::Otlp(field0) => {
                let _: &&'static str = &field0;
                let _ = mcpool_gateway::Error::Otlp(field0);
            }
            mcpool_gateway::Error::Config(field0) => {
                let _: &mcpool::ConfigError = &field0;
                let _ = mcpool_gateway::Error::Config(field0);
            }
            mcpool_gateway::Error::Store(field0) => {
                let _: &mcpool_store::StoreError = &field0;
                let _ = mcpool_gateway::Error::Store(field0);
            }
            mcpool_gateway::Error::Tls { path, reason, .. } => {
                let _: &std::path::PathBuf = &path;
                let _: &String = &reason;
            }
            mcpool_gateway::Error::Io(field0) => {
                let _: &std::io::Error = &field0;
                let _ = mcpool_gateway::Error::Io(field0);
            }
            _ => {}
        }
    }
    implements!(mcpool_gateway::Error: From<mcpool::ConfigError> + From<mcpool::Error> + From<mcpool_store::StoreError> + From<std::io::Error> + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display);
}

mod mcpool_gateway_gateway {
    fn builder(pool: mcpool::Pool) -> mcpool_gateway::GatewayBuilder {
        mcpool_gateway::Gateway::builder(pool)
    }
    async fn check_listener(
        this: &mcpool_gateway::Gateway,
        listener: &tokio::net::TcpListener,
    ) -> Result<(), mcpool_gateway::Error> {
        crate::sendable(mcpool_gateway::Gateway::check_listener(this, listener)).await
    }
    async fn serve(
        this: &mcpool_gateway::Gateway,
        listener: tokio::net::TcpListener,
    ) -> Result<(), mcpool_gateway::Error> {
        crate::sendable(mcpool_gateway::Gateway::serve(this, listener)).await
    }
    async fn serve_tls(
        this: &mcpool_gateway::Gateway,
        listener: tokio::net::TcpListener,
        tls: mcpool_gateway::Tls,
    ) -> Result<(), mcpool_gateway::Error> {
        crate::sendable(mcpool_gateway::Gateway::serve_tls(this, listener, tls)).await
    }
    fn router(this: &mcpool_gateway::Gateway) -> axum::routing::Router {
        mcpool_gateway::Gateway::router(this)
    }
    async fn serve_stdio(
        this: &mcpool_gateway::Gateway,
        input: impl tokio::io::AsyncRead + Unpin,
        output: impl tokio::io::AsyncWrite + Unpin,
    ) {
        mcpool_gateway::Gateway::serve_stdio(this, input, output).await
    }
    async fn serve_stdio_is_send(
        this: &mcpool_gateway::Gateway,
        input: impl Send + Sync + tokio::io::AsyncRead + Unpin,
        output: impl Send + Sync + tokio::io::AsyncWrite + Unpin,
    ) {
        crate::sendable(mcpool_gateway::Gateway::serve_stdio(this, input, output)).await
    }
    fn shutdown(this: &mcpool_gateway::Gateway) {
        mcpool_gateway::Gateway::shutdown(this)
    }
    implements!(mcpool_gateway::Gateway: Clone + Send + Sync + Unpin);
}

mod mcpool_gateway_gateway_builder {
    fn agent(
        this: mcpool_gateway::GatewayBuilder,
        name: impl Into<String>,
    ) -> mcpool_gateway::GatewayBuilder {
        mcpool_gateway::GatewayBuilder::agent(this, name)
    }
    fn admin_token(
        this: mcpool_gateway::GatewayBuilder,
        token: impl Into<String>,
    ) -> mcpool_gateway::GatewayBuilder {
        mcpool_gateway::GatewayBuilder::admin_token(this, token)
    }
    fn traces(
        this: mcpool_gateway::GatewayBuilder,
        otlp: impl Into<Option<mcpool_gateway::Otlp>>,
    ) -> mcpool_gateway::GatewayBuilder {
        mcpool_gateway::GatewayBuilder::traces(this, otlp)
    }
    fn store(
        this: mcpool_gateway::GatewayBuilder,
        store: mcpool_store::Store,
    ) -> mcpool_gateway::GatewayBuilder {
        mcpool_gateway::GatewayBuilder::store(this, store)
    }
    fn advertise(
        this: mcpool_gateway::GatewayBuilder,
        url: impl Into<String>,
    ) -> mcpool_gateway::GatewayBuilder {
        mcpool_gateway::GatewayBuilder::advertise(this, url)
    }
    fn build(
        this: mcpool_gateway::GatewayBuilder,
    ) -> Result<mcpool_gateway::Gateway, mcpool_gateway::Error> {
        mcpool_gateway::GatewayBuilder::build(this)
    }
    implements!(mcpool_gateway::GatewayBuilder: Send + Sync + Unpin);
}

mod mcpool_gateway_otlp {
    fn from_env() -> Result<Option<mcpool_gateway::Otlp>, mcpool_gateway::Error> {
        mcpool_gateway::Otlp::from_env()
    }
    fn from_variables(
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<mcpool_gateway::Otlp>, mcpool_gateway::Error> {
        mcpool_gateway::Otlp::from_variables(lookup)
    }
    implements!(mcpool_gateway::Otlp: Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_gateway_tls {
    fn from_pem_files(
        certificate: impl Into<std::path::PathBuf>,
        key: impl Into<std::path::PathBuf>,
    ) -> Result<mcpool_gateway::Tls, mcpool_gateway::Error> {
        mcpool_gateway::Tls::from_pem_files(certificate, key)
    }
    implements!(mcpool_gateway::Tls: Send + Sync + Unpin);
}

mod mcpool_gateway_policy_approval {
    fn id<'s>(this: &'s mcpool_gateway::policy::Approval) -> &'s str {
        mcpool_gateway::policy::Approval::id(this)
    }
    fn json<'s>(this: &'s mcpool_gateway::policy::Approval) -> &'s str {
        mcpool_gateway::policy::Approval::json(this)
    }
    implements!(mcpool_gateway::policy::Approval: Clone + Send + Sync + Unpin + serde::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_gateway_policy_approvals {
    async fn pending(
        this: &mcpool_gateway::policy::Approvals,
        agent: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<mcpool_gateway::policy::Approval>, mcpool_store::StoreError> {
        crate::sendable(mcpool_gateway::policy::Approvals::pending(this, agent, after, limit)).await
    }
    async fn approve(
        this: &mcpool_gateway::policy::Approvals,
        id: &str,
        operator: Option<&str>,
    ) -> Result<bool, mcpool_store::StoreError> {
        crate::sendable(mcpool_gateway::policy::Approvals::approve(this, id, operator)).await
    }
    async fn deny(
        this: &mcpool_gateway::policy::Approvals,
        id: &str,
        operator: Option<&str>,
        reason: Option<&str>,
    ) -> Result<bool, mcpool_store::StoreError> {
        crate::sendable(mcpool_gateway::policy::Approvals::deny(this, id, operator, reason)).await
    }
    implements!(mcpool_gateway::policy::Approvals: Send + Sync + Unpin);
}

mod mcpool_gateway_policy_audit {
    async fn read(
        this: &mcpool_gateway::policy::Audit,
        query: &mcpool_gateway::policy::AuditQuery,
    ) -> Result<mcpool_gateway::policy::AuditPage, mcpool_store::StoreError> {
        crate::sendable(mcpool_gateway::policy::Audit::read(this, query)).await
    }
    async fn flush(this: &mcpool_gateway::policy::Audit) -> Result<(), mcpool_store::StoreError> {
        crate::sendable(mcpool_gateway::policy::Audit::flush(this)).await
    }
    implements!(mcpool_gateway::policy::Audit: Clone + Send + Sync + Unpin);
}

mod mcpool_gateway_policy_audit_page {
    fn fields(this: mcpool_gateway::policy::AuditPage) {
        let _: &Vec<Box<serde_json::value::RawValue>> = &this.records;
        let _: &i64 = &this.next;
        let _: &Option<i64> = &this.earlier;
    }
    implements!(mcpool_gateway::policy::AuditPage: Send + Sync + Unpin + serde::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_gateway_policy_audit_query {
    fn fields(this: mcpool_gateway::policy::AuditQuery) {
        let _: &Option<String> = &this.agent;
        let _: &Option<String> = &this.principal;
        let _: &Option<String> = &this.user;
        let _: &Option<String> = &this.session;
        let _: &Option<String> = &this.tool;
        let _: &Option<String> = &this.decision;
        let _: &Option<String> = &this.rule;
        let _: &Option<String> = &this.outcome;
        let _: &Option<String> = &this.event;
        let _: &Option<i64> = &this.since;
        let _: &Option<i64> = &this.after;
        let _: &Option<i64> = &this.before;
        let _: &Option<usize> = &this.limit;
    }
    implements!(mcpool_gateway::policy::AuditQuery: Clone + Default + Send + Sync + Unpin + serde::de::DeserializeOwned + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_gateway_policy_call {
    fn agent<'s>(this: &'s mcpool_gateway::policy::Call<'_>) -> &'s str {
        mcpool_gateway::policy::Call::agent(this)
    }
    fn principal<'s>(this: &'s mcpool_gateway::policy::Call<'_>) -> &'s str {
        mcpool_gateway::policy::Call::principal(this)
    }
    fn user<'s>(this: &'s mcpool_gateway::policy::Call<'_>) -> Option<&'s str> {
        mcpool_gateway::policy::Call::user(this)
    }
    fn session<'s>(this: &'s mcpool_gateway::policy::Call<'_>) -> Option<&'s str> {
        mcpool_gateway::policy::Call::session(this)
    }
    fn kind<'s>(this: &'s mcpool_gateway::policy::Call<'_>) -> &'s str {
        mcpool_gateway::policy::Call::kind(this)
    }
    fn server<'s>(this: &'s mcpool_gateway::policy::Call<'_>) -> &'s str {
        mcpool_gateway::policy::Call::server(this)
    }
    fn name<'s>(this: &'s mcpool_gateway::policy::Call<'_>) -> &'s str {
        mcpool_gateway::policy::Call::name(this)
    }
    fn arguments<'s>(this: &'s mcpool_gateway::policy::Call<'_>) -> &'s str {
        mcpool_gateway::policy::Call::arguments(this)
    }
    fn labels<'s>(this: &'s mcpool_gateway::policy::Call<'_>) -> Vec<&'s str> {
        mcpool_gateway::policy::Call::labels(this)
    }
    implements!(mcpool_gateway::policy::Call<'static>: Send + Sync + Unpin);
}

mod mcpool_gateway_policy_check {
    struct RequiredMethods;
    #[mcpool::async_trait]
    impl mcpool_gateway::policy::Check for RequiredMethods {
        async fn before(
            &self,
            call: &mcpool_gateway::policy::Call<'_>,
        ) -> Result<mcpool_gateway::policy::Decision, mcpool::BoxError> {
            unreachable!()
        }
    }
    struct AllMethods;
    #[mcpool::async_trait]
    impl mcpool_gateway::policy::Check for AllMethods {
        async fn before(
            &self,
            call: &mcpool_gateway::policy::Call<'_>,
        ) -> Result<mcpool_gateway::policy::Decision, mcpool::BoxError> {
            unreachable!()
        }
        async fn after(
            &self,
            _call: &mcpool_gateway::policy::Call<'_>,
            _result: &str,
        ) -> Result<mcpool_gateway::policy::Decision, mcpool::BoxError> {
            unreachable!()
        }
    }
    implements!(dyn mcpool_gateway::policy::Check: mcpool_gateway::policy::Check + Send + Sync + 'static);
}

mod mcpool_gateway_policy_decision {
    fn variants(this: mcpool_gateway::policy::Decision) {
        match this {
            mcpool_gateway::policy::Decision::Allow => {}
            mcpool_gateway::policy::Decision::Ask(field0) => {
                let _: &String = &field0;
                let _ = mcpool_gateway::policy::Decision::Ask(field0);
            }
            mcpool_gateway::policy::Decision::Deny(field0) => {
                let _: &String = &field0;
                let _ = mcpool_gateway::policy::Decision::Deny(field0);
            }
            _ => {}
        }
    }
    implements!(mcpool_gateway::policy::Decision: Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_gateway_policy_holder {
    fn variants(this: mcpool_gateway::policy::Holder) {
        match this {
            mcpool_gateway::policy::Holder::Session(field0) => {
                let _: &String = &field0;
                let _ = mcpool_gateway::policy::Holder::Session(field0);
            }
            mcpool_gateway::policy::Holder::Principal(field0) => {
                let _: &String = &field0;
                let _ = mcpool_gateway::policy::Holder::Principal(field0);
            }
            mcpool_gateway::policy::Holder::Connection(field0) => {
                let _: &String = &field0;
                let _ = mcpool_gateway::policy::Holder::Connection(field0);
            }
            _ => {}
        }
    }
    implements!(mcpool_gateway::policy::Holder: Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe);
}

mod mcpool_gateway_policy_policy {
    fn builder() -> mcpool_gateway::policy::PolicyBuilder {
        mcpool_gateway::policy::Policy::builder()
    }
    fn of(pool: &mcpool::Pool) -> Option<mcpool_gateway::policy::Policy> {
        mcpool_gateway::policy::Policy::of(pool)
    }
    fn validate(config: &mcpool::Config) -> Result<Vec<mcpool::Diagnostic>, mcpool::ConfigError> {
        mcpool_gateway::policy::Policy::validate(config)
    }
    fn approvals<'s>(
        this: &'s mcpool_gateway::policy::Policy,
    ) -> &'s mcpool_gateway::policy::Approvals {
        mcpool_gateway::policy::Policy::approvals(this)
    }
    fn audit<'s>(this: &'s mcpool_gateway::policy::Policy) -> &'s mcpool_gateway::policy::Audit {
        mcpool_gateway::policy::Policy::audit(this)
    }
    async fn clear_marks(
        this: &mcpool_gateway::policy::Policy,
        agent: &str,
        holder: Option<&mcpool_gateway::policy::Holder>,
    ) -> Result<(), mcpool_store::StoreError> {
        crate::sendable(mcpool_gateway::policy::Policy::clear_marks(this, agent, holder)).await
    }
    async fn close(this: &mcpool_gateway::policy::Policy) -> Result<(), mcpool_store::StoreError> {
        crate::sendable(mcpool_gateway::policy::Policy::close(this)).await
    }
    implements!(mcpool_gateway::policy::Policy: Clone + Send + Sync + Unpin);
}

mod mcpool_gateway_policy_policy_builder {
    fn store(
        this: mcpool_gateway::policy::PolicyBuilder,
        store: mcpool_store::Store,
    ) -> mcpool_gateway::policy::PolicyBuilder {
        mcpool_gateway::policy::PolicyBuilder::store(this, store)
    }
    fn check(
        this: mcpool_gateway::policy::PolicyBuilder,
        name: impl Into<String>,
        check: impl mcpool_gateway::policy::Check,
    ) -> mcpool_gateway::policy::PolicyBuilder {
        mcpool_gateway::policy::PolicyBuilder::check(this, name, check)
    }
    fn attach(
        this: mcpool_gateway::policy::PolicyBuilder,
        pool: &mcpool::Pool,
    ) -> Result<mcpool_gateway::policy::Policy, mcpool::ConfigError> {
        mcpool_gateway::policy::PolicyBuilder::attach(this, pool)
    }
    implements!(mcpool_gateway::policy::PolicyBuilder: Send + Sync + Unpin);
}
