//! The library's handlers and checks, each of which has the caller of an operation run a callback.

use std::path::PathBuf;
use std::sync::Arc;

use mcpool::{
    Approver, BoxError, CallContext, Elicitation, Elicited, Elicitor, Handlers, LogLevel, Rendered,
    Roots, Sampler, async_trait,
};
use mcpool_policy::{Call, Check, Decision};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::channel::{Event, Queue};

tokio::task_local! {
    /// The operation that a task runs. A check belongs to the pool, and finds its caller here.
    pub static CURRENT: CallbackSender;
}

/// The way from one operation to its caller.
#[derive(Clone)]
pub struct CallbackSender {
    queue: Arc<Queue>,
    operation: u64,
    callbacks: Option<Arc<[String]>>,
}

impl CallbackSender {
    pub fn new(queue: Arc<Queue>, operation: u64, callbacks: Vec<String>) -> Self {
        Self { queue, operation, callbacks: (!callbacks.is_empty()).then(|| callbacks.into()) }
    }

    pub fn post(&self, event: Event) {
        self.queue.post(self.operation, event);
    }

    fn has(&self, kind: &str) -> bool {
        self.callbacks.iter().flat_map(|it| it.iter()).any(|own| own == kind)
    }

    /// The handlers for the callbacks that the caller has.
    pub fn handlers(&self) -> Handlers {
        let kinds = self.callbacks.iter().flat_map(|it| it.iter());
        kinds.fold(Handlers::new(), |handlers, kind| {
            let link = self.clone();
            match kind.split_once(':').unwrap_or((kind, "")) {
                ("elicit", _) => handlers.elicitor(link),
                ("approve", _) => handlers.approver(link),
                ("sample", _) => handlers.sampler(link),
                ("roots", _) => handlers.roots(link),
                ("progress", _) => {
                    handlers.on_progress(move |call, it| link.report("progress", call, json!(it)))
                }
                ("log", level) => {
                    let level = serde_json::from_value(level.into()).unwrap_or(LogLevel::Info);
                    handlers.on_log(level, move |call, it| link.report("log", call, json!(it)))
                }
                _ => handlers,
            }
        })
    }

    fn report(&self, kind: &'static str, call: &CallContext, mut report: Value) {
        report["call"] = json!(call);
        self.post(Event::Callback { kind, json: report.to_string(), question: None });
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        kind: &'static str,
        about: Value,
    ) -> Result<T, BoxError> {
        Ok(serde_json::from_str(&self.queue.ask(self.operation, kind, about.to_string()).await?)?)
    }

    /// Runs one of the host's own tools.
    pub async fn run_host_tool(self, name: String, arguments: String) -> Rendered {
        let outcome = self.ask::<String>("host", json!({"name": name, "arguments": arguments}));
        outcome.await.map_or_else(|error| Rendered::error(error.to_string()), Rendered::success)
    }
}

#[async_trait]
impl Elicitor for CallbackSender {
    async fn elicit(&self, call: &CallContext, asked: Elicitation) -> Result<Elicited, BoxError> {
        let about = match asked {
            Elicitation::Form { message, schema, order, .. } => {
                json!({"call": call, "message": message, "schema": schema, "order": order})
            }
            Elicitation::Url { message, url, .. } => {
                json!({"call": call, "message": message, "url": url})
            }
            _ => return Ok(Elicited::Decline),
        };
        Ok(match self.ask("elicit", about).await? {
            Value::Object(content) => Elicited::Accept(content),
            action if action == "cancel" => Elicited::Cancel,
            _ => Elicited::Decline,
        })
    }

    fn takes_urls(&self) -> bool {
        self.has("urls")
    }
}

#[async_trait]
impl Approver for CallbackSender {
    async fn approve(&self, call: &CallContext) -> Result<bool, BoxError> {
        self.ask("approve", json!({"call": call})).await
    }
}

#[async_trait]
impl Sampler for CallbackSender {
    async fn sample(&self, call: &CallContext, request: Value) -> Result<Value, BoxError> {
        self.ask("sample", json!({"call": call, "params": request})).await
    }

    fn takes_tools(&self) -> bool {
        self.has("sample_tools")
    }
}

#[async_trait]
impl Roots for CallbackSender {
    async fn roots(&self, call: &CallContext) -> Result<Vec<PathBuf>, BoxError> {
        self.ask("roots", json!({"call": call})).await
    }
}

/// One of a pool's Python checks, by its position among those on calls or those on results.
pub struct PythonCheck {
    pub index: usize,
    pub is_on_results: bool,
}

impl PythonCheck {
    async fn decide(&self, call: &Call<'_>, result: Option<&str>) -> Result<Decision, BoxError> {
        if self.is_on_results != result.is_some() {
            return Ok(Decision::Allow);
        }
        let about = json!({
            "index": self.index, "agent": call.agent(), "user": call.user(),
            "session": call.session(), "kind": call.kind(), "server": call.server(),
            "name": call.name(), "arguments": call.arguments(), "labels": call.labels(),
            "result": result,
        });
        let (action, text): (String, String) = CURRENT.try_get()?.ask("check", about).await?;
        Ok(match &*action {
            "allow" => Decision::Allow,
            "rewrite" => Decision::Rewrite(text),
            "caller" => Decision::AskCaller(text),
            "operator" => Decision::Ask(text),
            _ => Decision::Deny(text),
        })
    }
}

#[async_trait]
impl Check for PythonCheck {
    async fn before(&self, call: &Call<'_>) -> Result<Decision, BoxError> {
        self.decide(call, None).await
    }

    async fn after(&self, call: &Call<'_>, result: &str) -> Result<Decision, BoxError> {
        self.decide(call, Some(result)).await
    }
}
