//! `run_code`: a script whose calls are its client's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::BoxFuture;
use http::HeaderMap;
use mcpool::internal::calls::{Answer, Caller, Client, Question, Reply, Route};
use mcpool::internal::intercept::{ApprovalPrompt, CallerDecision};
use mcpool::{Error, Failure, FailureKind, ToolResult};
use mcpool_policy::Audit;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Message, Method};

use super::modern_call;
use super::translate::translate;
use crate::auth::Access;
use crate::mcp::LoginLinks;
use crate::mcp::context::{RequestContext, acquire_call_permit};
use crate::mcp::response::Outcome;
use crate::telemetry::{CallInfo, CallOutcome, Observation, Telemetry};

/// Runs a script, or goes on with the paused one that the request's `requestState` stands for.
pub(super) async fn run_code(context: RequestContext<'_>, code: String) -> Outcome {
    let script = ScriptRequest {
        access: context.access.clone(),
        telemetry: context.mcp.telemetry.clone(),
        audit: context.mcp.audit.clone(),
        login_links: context.mcp.login_links.clone(),
        calls_in_flight: context.mcp.limits.calls_in_flight,
        request: context.request.clone(),
        headers: context.headers.cloned(),
    };
    match context.client.era {
        Era::Legacy => Ok(translate(context, &script.run(code, &context).await?, &[])),
        Era::Modern => {
            modern_call::run_script(context, |caller| {
                Box::pin(async move { script.run(code, &*caller).await })
            })
            .await
        }
    }
}

/// What a script needs of its request. It owns all that, since a script that asks a modern client a
/// question outlives the request.
struct ScriptRequest {
    access: Access,
    telemetry: Arc<Telemetry>,
    audit: Audit,
    login_links: Arc<LoginLinks>,
    calls_in_flight: usize,
    request: Message,
    headers: Option<HeaderMap>,
}

impl ScriptRequest {
    async fn run(&self, code: String, caller: &dyn Caller) -> Result<Reply, Failure> {
        let mut client = caller.client().clone();
        client.is_script = true;
        let (client, reports) = (&client, &AtomicU64::new(0));
        let call = |tool: String, arguments: Vec<u8>| async move {
            let caller = InnerCaller { outer: caller, client, reports, tool: &tool };
            let outcome = self.call(&tool, &arguments, &caller).await;
            caller.report("ended");
            outcome
        };
        let result = self.access.agent.run_code(code, call).await;
        let message = Message::from_frame(mcpool_wire::result(b"0", result.json().as_bytes()));
        let message =
            message.map_err(|error| Failure::new(FailureKind::TooLarge, error.to_string()))?;
        Ok(Reply { message, era: Era::Legacy, task: None })
    }

    /// One call of the script, with all that a `tools/call` of the client would get.
    async fn call(
        &self,
        tool: &str,
        arguments: &[u8],
        caller: &dyn Caller,
    ) -> Result<ToolResult, Error> {
        let _permit = acquire_call_permit(&self.access, self.calls_in_flight)?;
        let agent = &self.access.agent;
        let outcome = match agent.route_for_model(tool).await {
            Ok(route) => self.send(&route, arguments, caller).await,
            Err(error) => Err(error).inspect_err(|error| self.record_unrouted(tool, error)),
        };
        match outcome {
            Err(Error::Failed(failure)) if failure.kind() == FailureKind::NeedsLogin => {
                Err(self.login_links.with_link(agent, failure).await.into())
            }
            outcome => outcome,
        }
    }

    /// Counts and records a call that found no route, if a server is at fault. Policy never sees it.
    fn record_unrouted(&self, tool: &str, error: &Error) {
        if let Error::Failed(failure) = error
            && let Some(server) = failure.server()
        {
            let (agent, method) = (&self.access.agent, Method::CallTool.name());
            self.observe(server, tool).end(failure.kind().into());
            self.audit.record_unrouted(
                agent.name(),
                &agent.caller_context(),
                method,
                (server, tool),
                failure.kind(),
            );
        }
    }

    fn observe(&self, server: &str, name: &str) -> Observation {
        let (agent, headers) = (self.access.agent.name(), self.headers.as_ref());
        self.telemetry.observe(&CallInfo { agent, server, name, request: &self.request, headers })
    }

    /// Sends a call along `route`, and records its metrics and span.
    async fn send(
        &self,
        route: &Route,
        arguments: &[u8],
        caller: &dyn Caller,
    ) -> Result<ToolResult, Error> {
        let agent = &self.access.agent;
        let arguments = agent.checked_object(arguments, "the arguments")?;
        let observation = self.observe(route.server(), route.name());
        let meta = self.request.get(Key::Meta);
        let traced = observation.traceparent().map(|traceparent| {
            json::with(meta.unwrap_or(b"{}"), "traceparent", Some(&json::quote(&traceparent)))
        });
        let params = Object::new().text("name", route.name()).raw("arguments", arguments);
        let params = params.maybe("_meta", traced.as_deref().or(meta)).finish();
        let outcome = agent.request_routed(route, Method::CallTool, &params, caller).await;
        observation.end(match &outcome {
            Ok(result) if result.is_error() => CallOutcome::ToolError,
            Ok(_) => CallOutcome::Ok,
            Err(Error::Failed(failure)) => failure.kind().into(),
            Err(_) => CallOutcome::ProtocolError,
        });
        outcome
    }
}

/// The script's client, as the caller of one of the script's calls.
struct InnerCaller<'a> {
    outer: &'a dyn Caller,
    client: &'a Client,
    /// How many progress reports the script has sent.
    reports: &'a AtomicU64,
    tool: &'a str,
}

impl InnerCaller<'_> {
    /// Reports progress. All the script's calls share one token, whose numbers must only rise, so
    /// the number counts the reports and the message says the rest.
    fn report(&self, text: &str) {
        let params = Object::new()
            .integer("progressToken", 0)
            .integer("progress", self.reports.fetch_add(1, Ordering::Relaxed) + 1)
            .text("message", &format!("{}: {text}", self.tool));
        let report = mcpool_wire::notification(Method::Progress, Some(&params.finish()));
        Message::from_frame(report).iter().for_each(|report| self.outer.notify(report));
    }
}

impl Caller for InnerCaller<'_> {
    fn client(&self) -> &Client {
        self.client
    }

    fn notify(&self, notification: &Message) {
        if notification.method() != Method::Progress {
            return self.outer.notify(notification);
        }
        let field = |key| json::get(notification.body(), key).map(String::from_utf8_lossy);
        let amount: Vec<_> = ["progress", "total"].into_iter().filter_map(field).collect();
        let message = json::get_text(notification.body(), "message").unwrap_or_default();
        self.report(format!("{message} ({})", amount.join(" of ")).trim_start());
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        self.outer.ask(question)
    }

    fn approve<'a>(&'a self, prompt: ApprovalPrompt<'a>) -> BoxFuture<'a, CallerDecision> {
        self.outer.approve(prompt)
    }

    fn gone(&self) -> BoxFuture<'_, ()> {
        self.outer.gone()
    }
}
