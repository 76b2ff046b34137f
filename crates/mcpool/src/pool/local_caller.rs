//! A call that is made in this process: its approval, and the answers to its questions.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool_wire::json::Object;
use mcpool_wire::{Message, Method, RpcError, code, json};
use serde_json::{Value, json};

use super::{Agent, Route};
use crate::base::deadline::timeout;
use crate::base::error::BoxError;
use crate::base::redact::Redactor;
use crate::base::tool_result::to_value;
use crate::base::workers::Job;
use crate::caller::{
    Answer, ApprovalPrompt, CallContext, Caller, CallerDecision, Client, ClientId, Elicitation,
    Elicited, Elicitor, Handlers, LogMessage, Progress, Question, Roots, Sampler,
};
use crate::llm::SchemaValidator;

/// A longer timeout counts as this one, which the clock can still add.
pub(super) const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

/// The time that one request may take in all.
pub(super) struct RequestTimeout {
    pub limit: Duration,
    /// Whether the request went to its server before the time was up.
    pub is_forwarded: Arc<AtomicBool>,
}

impl RequestTimeout {
    pub fn new(limit: Duration) -> Self {
        Self { limit: limit.min(MAX_TIMEOUT), is_forwarded: Arc::default() }
    }
}

/// The caller of one call made through the library, which answers with the agent's [`Handlers`].
/// A session is one client. Without a session, each call is a client of its own.
pub(super) struct LocalCaller<'a> {
    client: Client,
    agent: &'a Agent,
    route: &'a Route,
    tool: &'a str,
    arguments: &'a [u8],
    call_id: Option<&'a str>,
    /// Made when a handler first needs it.
    context: OnceLock<CallContext>,
}

impl<'a> LocalCaller<'a> {
    pub fn new(
        agent: &'a Agent,
        route: &'a Route,
        tool: &'a str,
        arguments: &'a [u8],
        call_id: Option<&'a str>,
    ) -> Self {
        let (handlers, mut client) = (agent.handlers(), agent.plain_client());
        if let Some(session) = agent.session() {
            let names = (agent.name(), agent.user(), &client.principal, session);
            client.id = ClientId::named(names, &agent.pool.session_hasher);
            client.is_session = true;
        }
        client.capabilities = capabilities(handlers);
        client.samples_in_process = handlers.sampler.is_some();
        client.log_level = handlers.logs.as_ref().and_then(|(level, _)| level.on_wire());
        Self { client, agent, route, tool, arguments, call_id, context: OnceLock::new() }
    }

    pub fn with_timeout(mut self, timeout: Option<&RequestTimeout>) -> Self {
        self.client.timeout = timeout.map(|it| it.limit);
        self.client.is_forwarded = timeout.map(|it| it.is_forwarded.clone());
        self
    }

    fn context(&self) -> &CallContext {
        let Self { agent, route, tool, arguments, call_id, .. } = *self;
        self.context.get_or_init(|| CallContext::new(agent.name(), route, tool, arguments, call_id))
    }

    /// Asks the elicitor, and returns MCP's result. An answer that fails the form's schema is
    /// declined.
    async fn elicit(&self, elicitor: &dyn Elicitor, question: &Question) -> Value {
        let text = |key| json::get_text(&question.params, key).unwrap_or_default().into_owned();
        let requested = json::get(&question.params, "requestedSchema").unwrap_or(b"{}");
        let fields = json::members(json::get(requested, "properties").unwrap_or_default());
        let order = fields.filter_map(|(name, _)| Some(json::text(name)?.into_owned())).collect();
        let (message, schema) = (text("message"), to_value(requested));
        let asked = match question.is_url() {
            true => Elicitation::Url { message, url: text("url") },
            false => Elicitation::Form { message, schema: schema.clone(), order },
        };
        let answer = elicitor.elicit(self.context(), asked);
        let error = match timeout(self.route.question_timeout(), answer).await {
            Err(_) | Ok(Ok(Elicited::Cancel)) => return json!({ "action": "cancel" }),
            Ok(Ok(Elicited::Decline)) => return json!({ "action": "decline" }),
            Ok(Ok(Elicited::Accept(_))) if question.is_url() => {
                return json!({ "action": "accept" });
            }
            Ok(Ok(Elicited::Accept(mut content))) => {
                for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                    if let Some(default) = field.get("default") {
                        content.entry(name).or_insert_with(|| default.clone());
                    }
                }
                let accepted = json!({ "action": "accept", "content": content });
                let content = accepted["content"].clone();
                let check = move || SchemaValidator::new(&schema).errors(&content).pop();
                match Job::Call.run_for(self.route.server(), check).await {
                    Some(error) => error,
                    None => return accepted,
                }
            }
            Ok(Err(error)) => error.to_string(),
        };
        tracing::warn!(
            server = self.route.server(),
            "declined a question: {}",
            crate::base::redact::printable(&error)
        );
        json!({ "action": "decline" })
    }

    async fn roots(&self, roots: &dyn Roots) -> Result<Value, BoxError> {
        let root = |path: std::path::PathBuf| match url::Url::from_file_path(&path) {
            Ok(uri) => Ok(json!({ "uri": uri.as_str() })),
            Err(()) => Err(format!("the root {} is not an absolute path", path.display())),
        };
        let roots: Result<Value, String> =
            roots.roots(self.context()).await?.into_iter().map(root).collect();
        Ok(json!({ "roots": roots? }))
    }
}

/// The capabilities of a client with these handlers, as JSON.
fn capabilities(Handlers { sampler, elicitor, roots, .. }: &Handlers) -> Bytes {
    if sampler.is_none() && elicitor.is_none() && roots.is_none() {
        return Bytes::from_static(b"{}");
    }
    let sampling =
        sampler.as_ref().map(|it| if it.takes_tools() { r#"{"tools":{}}"# } else { "{}" });
    let modes = elicitor.as_ref().map(|it| match it.takes_urls() {
        true => r#"{"form":{},"url":{}}"#,
        false => r#"{"form":{}}"#,
    });
    let declared =
        Object::new().maybe("elicitation", modes).maybe("roots", roots.as_ref().map(|_| "{}"));
    declared.maybe("sampling", sampling).finish().into()
}

impl Caller for LocalCaller<'_> {
    fn client(&self) -> &Client {
        &self.client
    }

    fn notify(&self, notification: &Message) {
        match (notification.method(), self.agent.handlers()) {
            (Method::Progress, Handlers { progress: Some(handler), .. }) => {
                Progress::of(notification).into_iter().for_each(|it| handler(self.context(), it));
            }
            (Method::Log, Handlers { logs: Some((least, handler)), .. }) => {
                let message = Some(LogMessage::of(notification)).filter(|it| it.level >= *least);
                message.into_iter().for_each(|it| handler(self.context(), it));
            }
            _ => {}
        }
    }

    fn approve<'a>(&'a self, prompt: ApprovalPrompt<'a>) -> BoxFuture<'a, CallerDecision> {
        Box::pin(async move {
            let Some(approver) = &self.agent.handlers().approver else {
                return CallerDecision::NoApprover;
            };
            let call = CallContext {
                arguments: String::from_utf8_lossy(prompt.arguments).into_owned(),
                reason: Some(prompt.reason.to_owned()),
                has_run: prompt.has_run,
                ..self.context().clone()
            };
            match approver.approve(&call).await {
                Ok(true) => CallerDecision::Given,
                Ok(false) => CallerDecision::Refused,
                Err(error) => {
                    tracing::warn!("the approver failed: {error}");
                    CallerDecision::Failed
                }
            }
        })
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        Box::pin(async move {
            let Handlers { sampler, elicitor, roots, .. } = self.agent.handlers();
            let answer = match (question.method, sampler, elicitor, roots) {
                (Method::Sample, Some(sampler), ..) => {
                    sample(&**sampler, self.context(), &question).await
                }
                (Method::Elicit, _, Some(elicitor), _) => {
                    Ok(self.elicit(&**elicitor, &question).await)
                }
                (Method::ListRoots, .., Some(roots)) => self.roots(&**roots).await,
                _ => Err("the caller takes no such question".into()),
            };
            to_answer(answer)
        })
    }
}

impl CallContext {
    pub(super) fn new(
        agent: &str,
        route: &Route,
        tool: &str,
        arguments: &[u8],
        call_id: Option<&str>,
    ) -> Self {
        Self {
            agent: agent.to_owned(),
            server: route.server().to_owned(),
            tool: tool.to_owned(),
            arguments: String::from_utf8_lossy(arguments).into_owned(),
            call_id: call_id.map(str::to_owned),
            reason: None,
            has_run: false,
        }
    }
}

/// Runs the sampler, and redacts from its answer any credentials that the model may have seen.
pub(super) async fn sample(
    sampler: &dyn Sampler,
    call: &CallContext,
    question: &Question,
) -> Result<Value, BoxError> {
    let mut result = sampler.sample(call, to_value(&question.params)).await?;
    let blocks = match result.get_mut("content").ok_or("the sampler's result has no content")? {
        Value::Array(blocks) => blocks.as_mut_slice(),
        block => std::slice::from_mut(block),
    };
    for block in blocks {
        if let Some(Value::String(text)) = block.get_mut("text") {
            *text = Redactor::default().redact(text);
        }
    }
    Ok(result)
}

pub(super) fn to_answer(answer: Result<Value, BoxError>) -> Answer {
    answer.map(|result| Bytes::from(result.to_string())).map_err(|error| {
        RpcError::new(code::REFUSED, Redactor::default().redact(&error.to_string()))
    })
}
