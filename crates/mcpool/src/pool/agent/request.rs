//! One request from this process, with its own timeout, `_meta`, handlers and cancellation.

use std::fmt;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpool_wire::Method;
use mcpool_wire::json::{self, Object};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::base::deadline::timeout;
use crate::base::error::{Error, Failure, FailureKind};
use crate::base::redact::shorten;
use crate::base::tool_result::ToolResult;
use crate::caller::{CallContext, LogLevel, LogMessage, Progress};
use crate::catalog::{PromptResult, ResourceResult};
use crate::pool::local_caller::{LocalCaller, RequestTimeout};
use crate::pool::route::Route;
use crate::upstream::ListKind;

/// Cancels the requests that were given it, from any thread. Clones cancel the same requests.
#[derive(Clone, Debug, Default)]
pub struct Canceller(CancellationToken);

impl Canceller {
    /// One that has not cancelled yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tells the servers to stop, and fails the requests with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

/// A call, a read or a request for a prompt. Await it to send it. Dropping the future cancels it.
///
/// ```no_run
/// # async fn run(agent: mcpool::Agent) -> Result<(), mcpool::Error> {
/// let result = agent
///     .call("git__git_log", serde_json::json!({"repo_path": "."}))
///     .timeout(std::time::Duration::from_secs(30))
///     .on_progress(|_, report| println!("{}", report.progress))
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "await it to send it"]
pub struct Request<T> {
    agent: Agent,
    method: Method,
    /// The exposed name or URI, or with `server` that server's own.
    name: String,
    server: Option<String>,
    arguments: Option<serde_json::Result<Vec<u8>>>,
    meta: Option<serde_json::Result<Vec<u8>>>,
    timeout: Option<RequestTimeout>,
    canceller: Option<Canceller>,
    finish: fn(ToolResult) -> T,
}

impl Agent {
    /// Calls the tool that has this exposed name, such as `git__git_log`.
    ///
    /// A result that reports the tool's own failure is `Ok`; see [`ToolResult::is_error`].
    pub fn call(&self, name: impl Into<String>, arguments: impl Serialize) -> Request<ToolResult> {
        let arguments = Some(serde_json::to_vec(&arguments));
        Request { arguments, ..self.request(Method::CallTool, name.into(), |result| result) }
    }

    /// Reads a resource, from whichever server has it.
    pub fn read_resource(&self, uri: impl Into<String>) -> Request<ResourceResult> {
        self.request(Method::ReadResource, uri.into(), ResourceResult)
    }

    /// Fills in the prompt that has this exposed name.
    pub fn get_prompt(
        &self,
        name: impl Into<String>,
        arguments: impl Serialize,
    ) -> Request<PromptResult> {
        let arguments = Some(serde_json::to_vec(&arguments));
        Request { arguments, ..self.request(Method::GetPrompt, name.into(), PromptResult) }
    }

    fn request<T>(&self, method: Method, name: String, finish: fn(ToolResult) -> T) -> Request<T> {
        let (server, arguments, meta, timeout, canceller) = Default::default();
        let agent = self.clone();
        Request { agent, method, name, server, arguments, meta, timeout, canceller, finish }
    }
}

impl<T> Request<T> {
    /// Sends it to this server. The name or URI is then the server's own.
    pub fn server(self, server: impl Into<String>) -> Self {
        Self { server: Some(server.into()), ..self }
    }

    /// The longest that the whole request may take, with any wait for the server, an approval or an
    /// answer. It takes the place of the server's `timeout`.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(RequestTimeout::new(limit)), ..self }
    }

    /// The request's `_meta`, which must be a JSON object.
    pub fn meta(self, meta: impl Serialize) -> Self {
        Self { meta: Some(serde_json::to_vec(&meta)), ..self }
    }

    /// Lets `canceller` cancel the request.
    pub fn cancel_with(self, canceller: &Canceller) -> Self {
        Self { canceller: Some(canceller.clone()), ..self }
    }

    /// [`Handlers::on_progress`](crate::Handlers::on_progress), for this request alone.
    pub fn on_progress(
        mut self,
        handler: impl Fn(&CallContext, Progress) + Send + Sync + 'static,
    ) -> Self {
        self.agent.handlers = std::mem::take(&mut self.agent.handlers).on_progress(handler);
        self
    }

    /// [`Handlers::on_log`](crate::Handlers::on_log), for this request alone.
    pub fn on_log(
        mut self,
        level: LogLevel,
        handler: impl Fn(&CallContext, LogMessage) + Send + Sync + 'static,
    ) -> Self {
        self.agent.handlers = std::mem::take(&mut self.agent.handlers).on_log(level, handler);
        self
    }

    async fn send(&self) -> Result<ToolResult, Error> {
        let (agent, name) = (&self.agent, &*self.name);
        let kind = match self.method {
            Method::ReadResource => return Box::pin(self.read()).await,
            Method::GetPrompt => ListKind::Prompts,
            _ => ListKind::Tools,
        };
        let route = match &self.server {
            Some(server) => agent.route_within(server, kind, name).await,
            None => agent.route(kind, name).await,
        };
        match route {
            Err(Error::UnknownTool(name)) if kind == ListKind::Prompts => {
                Err(Error::UnknownPrompt(name))
            }
            route => self.send_along(&route?, "name").await,
        }
    }

    /// Asks the servers that may have the resource, in turn, until one has.
    async fn read(&self) -> Result<ToolResult, Error> {
        let routes = match &self.server {
            Some(server) => vec![self.agent.route_to(server, &self.name)?],
            None => self.agent.routes_to_resource(&self.name).await?,
        };
        let mut first_error = None;
        for route in routes {
            match self.send_along(&route, "uri").await {
                Ok(result) => return Ok(result),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| Error::UnknownResource(shorten(&self.name, 200))))
    }

    async fn send_along(&self, route: &Route, name_key: &str) -> Result<ToolResult, Error> {
        let agent = &self.agent;
        let [arguments, meta] =
            [(&self.arguments, "the arguments"), (&self.meta, "`_meta`")].map(|(text, what)| {
                let checked = text.as_ref().map(|text| match text {
                    Ok(text) => agent.checked_object(text, what),
                    Err(error) => {
                        Err(Error::InvalidRequest(format!("{what} cannot be sent: {error}")))
                    }
                });
                checked.transpose()
            });
        let (arguments, meta) = (arguments?, meta?);
        if meta.is_some_and(|meta| json::members(meta).any(|(key, _)| is_reserved(key))) {
            let why = "`_meta` cannot be sent: mcpool itself sets the keys that MCP reserves";
            return Err(Error::InvalidRequest(why.to_owned()));
        }
        let params = Object::new().text(name_key, route.name());
        let params = params.maybe("arguments", arguments).maybe("_meta", meta).finish();
        let caller =
            LocalCaller::new(agent, route, route.name(), arguments.unwrap_or(&params), None);
        agent
            .request_routed(
                route,
                self.method,
                &params,
                &caller.with_timeout(self.timeout.as_ref()),
            )
            .await
    }

    async fn send_in_time(&self) -> Result<ToolResult, Error> {
        let Some(RequestTimeout { limit, is_forwarded }) = &self.timeout else {
            return self.send().await;
        };
        Box::pin(timeout(*limit, self.send())).await.unwrap_or_else(|_| {
            let (name, seconds) = (shorten(&self.name, 200), limit.as_secs_f64());
            let effect = match is_forwarded.load(Ordering::Relaxed) {
                true => "It may have run.",
                false => {
                    "It did not run: it was still waiting for an approval, a check or its server."
                }
            };
            let message = format!("{name} took more than {seconds} s, and was cancelled. {effect}");
            Err(Failure::new(FailureKind::Timeout, message).into())
        })
    }
}

fn is_reserved(key: &[u8]) -> bool {
    let is_routed = |key: &str| {
        let own = key.strip_prefix("io.modelcontextprotocol/");
        matches!(own, Some("protocolVersion" | "clientCapabilities" | "related-task"))
    };
    json::text(key).is_some_and(|key| is_routed(&key))
}

impl<T: 'static> IntoFuture for Request<T> {
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let outcome = match &self.canceller {
                None => self.send_in_time().await,
                Some(Canceller(token)) => {
                    let sending = Box::pin(token.run_until_cancelled(self.send_in_time()));
                    sending.await.unwrap_or(Err(Error::Cancelled))
                }
            };
            outcome.map(self.finish)
        })
    }
}

impl<T> fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(&self.method.name()).field(&self.name).finish()
    }
}
