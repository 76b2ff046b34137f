//! Runs a model's tool calls. Whatever goes wrong becomes a result that the model can act on.

use std::sync::Arc;

use futures_util::future::{Either, join_all};
use mcpool_wire::json;
use serde_json::Value;

use super::Toolset;
use super::tool_list::ListedTool;
use super::utility::run_utility;
use crate::base::error::Error;
use crate::base::redact::shorten;
use crate::base::tool_result::{ToolResult, to_value};
use crate::base::values::has_too_many_values;
use crate::base::workers::Job;
use crate::catalog::search::{Format, Query, Search};
use crate::catalog::{Catalog, ToolTarget, Utility, search};
use crate::llm::{
    MAX_SCHEMA_BYTES, ModelCall, RawArguments, RenderContext, Rendered, SchemaValidator,
};
use crate::upstream::ListKind;

/// A call that is ready to run.
pub(super) struct PreparedCall<'a> {
    /// What to run, or `None` for a tool of the host.
    pub target: Option<ToolTarget>,
    /// The listed tool, or `None` for a tool that search found.
    pub listed_tool: Option<&'a Arc<ListedTool>>,
    pub name: String,
    /// The arguments as the server gets them: the model's own text, unless a repair had to be
    /// undone.
    pub arguments: Vec<u8>,
}

impl Toolset {
    /// Runs the tool calls in a model's reply, and gives the messages to append after that reply.
    /// There are none if it made no calls. Calls in another provider's format are not run, and a
    /// warning is logged.
    ///
    /// `reply` is the whole response, its message, or the list that holds the calls. Calls run in
    /// order, except that neighbours run together if their servers have
    /// `supports_parallel_tool_calls`. Dropping the future cancels them.
    pub async fn run(&self, reply: &Value) -> Vec<Value> {
        let refuse = |name: String, _| async move {
            Rendered::error(format!("The tool {name:?} is not available at the moment."))
        };
        self.run_with(reply, refuse).await
    }

    /// Like [`run`](Self::run), with a function that takes the name and the arguments of a call to
    /// one of the [host's own tools](super::ToolsetBuilder::host_tools).
    pub async fn run_with<F>(&self, reply: &Value, host: impl Fn(String, Value) -> F) -> Vec<Value>
    where
        F: Future<Output = Rendered>,
    {
        if let Err(error) = self.options.provider.check_format(reply) {
            tracing::warn!("no call was run: {error}");
        }
        self.run_calls(reply, |name, arguments: &[u8]| host(name, to_value(arguments))).await
    }

    /// Like [`run_with`](Self::run_with) on JSON text, so that no number loses digits. Calls in
    /// another provider's format are an error.
    #[doc(hidden)]
    pub async fn run_text<F>(
        &self,
        reply: &str,
        host: impl Fn(String, &[u8]) -> F,
    ) -> Result<Vec<Value>, Error>
    where
        F: Future<Output = Rendered>,
    {
        let reply = reply.trim().as_bytes();
        json::validate(reply, self.agent.json_depth())
            .map_err(|error| Error::InvalidRequest(format!("the reply cannot be read: {error}")))?;
        let reply = with_arguments_as_text(reply);
        self.options.provider.check_format(&reply)?;
        Ok(self.run_calls(&reply, host).await)
    }

    /// Runs one call as a model made it: by the name that the model sees, and with its arguments as
    /// JSON text. This is for frameworks that keep the conversation themselves.
    pub async fn call(&self, name: &str, arguments: &str, call_id: Option<&str>) -> Rendered {
        let call = ModelCall { id: &Value::Null, name, arguments: RawArguments::Text(arguments) };
        let prepared = self.prepare(&call, &self.agent.current_catalog().await);
        match &prepared {
            Ok(prepared @ PreparedCall { target: Some(target), .. }) => {
                let result = self.execute(prepared, target, call_id).await;
                result.unwrap_or_else(|error| Rendered::error(error.to_string()))
            }
            Ok(_) => Rendered::error(format!("The tool {name:?} is not available at the moment.")),
            Err(refusal) => Rendered::error(refusal),
        }
    }

    async fn run_calls<F>(&self, reply: &Value, host: impl Fn(String, &[u8]) -> F) -> Vec<Value>
    where
        F: Future<Output = Rendered>,
    {
        let provider = self.options.provider;
        let calls = provider.calls(reply);
        let catalog = self.agent.current_catalog().await;
        let prepared_calls: Vec<_> =
            calls.iter().map(|call| (call, self.prepare(call, &catalog))).collect();
        let is_parallel = |prepared: &Result<PreparedCall, String>| {
            let server =
                prepared.as_ref().ok().and_then(|prepared| prepared.target.as_ref()?.server());
            let sources = catalog.iter().flat_map(|catalog| catalog.sources());
            sources.map(|source| &source.config).any(|config| {
                Some(config.name.as_str()) == server && config.supports_parallel_tool_calls
            })
        };
        let batches: Vec<_> =
            prepared_calls.chunk_by(|a, b| is_parallel(&a.1) && is_parallel(&b.1)).collect();

        let mut results = Vec::new();
        for batch in batches {
            let mut running = Vec::new();
            for (call, prepared) in batch {
                running.push(async {
                    match prepared {
                        Ok(PreparedCall { target: None, name, arguments, .. }) => {
                            host(name.clone(), arguments).await
                        }
                        Ok(prepared @ PreparedCall { target: Some(target), .. }) => {
                            let result = self.execute(prepared, target, call.id.as_str()).await;
                            result.unwrap_or_else(|error| Rendered::error(error.to_string()))
                        }
                        Err(refusal) => Rendered::error(refusal),
                    }
                });
            }
            results.extend(join_all(running).await);
        }
        drop(prepared_calls);
        provider.results(&calls.into_iter().zip(results).collect::<Vec<_>>())
    }

    /// Finds the tool that a model called, and reads its arguments. An error is a text for the
    /// model.
    fn prepare(
        &self,
        call: &ModelCall,
        catalog: &Result<Arc<Catalog>, Error>,
    ) -> Result<PreparedCall<'_>, String> {
        let depth = self.agent.json_depth();
        let mut arguments = object_text(call.arguments, depth)?;
        let name = call.name.to_owned();
        let Some(listed_tool) = self.tools.named(call.name) else {
            return match self.options.host_names().any(|own| own == call.name) {
                true => Ok(PreparedCall { target: None, listed_tool: None, name, arguments }),
                false => self.find(name, arguments, catalog),
            };
        };
        if let Some(undo) = &listed_tool.undo {
            arguments = undo.apply_to_text(arguments).map_err(|failure| failure.to_string())?;
        }
        match &listed_tool.spec.target {
            ToolTarget::Call => {
                let (name, arguments) = search::inner_call(&arguments, depth)?;
                self.find(name, arguments, catalog)
            }
            target => Ok(PreparedCall {
                target: Some(target.clone()),
                listed_tool: Some(listed_tool),
                name,
                arguments,
            }),
        }
    }

    /// Finds a tool that is not listed. In search mode, models also call a found tool directly by
    /// its name.
    fn find(
        &self,
        name: String,
        arguments: Vec<u8>,
        catalog: &Result<Arc<Catalog>, Error>,
    ) -> Result<PreparedCall<'_>, String> {
        if self.tools.name_of(&ToolTarget::Search).is_none() {
            let name = shorten(&name, 200);
            let nearest = self.names().min_by_key(|known| strsim::levenshtein(known, &name));
            let hint = nearest.map(|nearest| format!(" The nearest name is {nearest:?}."));
            return Err(format!("There is no tool {name:?}.{}", hint.unwrap_or_default()));
        }
        let mut candidates = catalog.as_ref().map_err(Error::to_string)?.candidates().iter();
        let found = candidates.find(|it| it.name == name && self.options.admits(it));
        let target = Some(found.ok_or_else(|| search::not_found(&name))?.target.clone());
        Ok(PreparedCall { target, listed_tool: None, name, arguments })
    }

    async fn execute(
        &self,
        prepared: &PreparedCall<'_>,
        target: &ToolTarget,
        id: Option<&str>,
    ) -> Result<Rendered, Error> {
        let result = match target {
            ToolTarget::Search => return self.search(&prepared.arguments).await,
            ToolTarget::Code => {
                Either::Left(Box::pin(self.run_code(&prepared.arguments, id)).await?)
            }
            _ => self.send(prepared, target, id).await?,
        };
        let server = target.server().unwrap_or_default();
        let (renderer, source) = (self.options.renderer.clone(), self.render_context(server));
        run_job(server, move || match result {
            Either::Left(unparsed) => {
                let redactor = unparsed.redactor.clone();
                renderer.render_from(&unparsed, &RenderContext { redactor, ..source })
            }
            Either::Right(parsed) => renderer.render_value(parsed, &source),
        })
        .await
    }

    /// Checks a call's arguments, and sends it to its server. A utility's result comes parsed.
    pub(super) async fn send(
        &self,
        prepared: &PreparedCall<'_>,
        target: &ToolTarget,
        id: Option<&str>,
    ) -> Result<Either<ToolResult, Value>, Error> {
        match target {
            ToolTarget::Tool { server, tool } => {
                let route = self.agent.route_within(server, ListKind::Tools, tool).await?;
                let tool = route.item().cloned();
                let schema = move || {
                    let schema = json::get(&tool.as_ref()?.raw, "inputSchema")?;
                    (schema.len() <= MAX_SCHEMA_BYTES).then(|| to_value(schema))
                };
                check(prepared, server, schema).await?;
                self.agent
                    .call_with_handlers(&route, &prepared.arguments, id)
                    .await
                    .map(Either::Left)
            }
            ToolTarget::Utility { server, utility } => {
                let schema = utility.definition(server).1;
                check(prepared, server, move || Some(schema)).await?;
                let arguments = to_value(&prepared.arguments);
                run_utility(*utility, &self.agent, server, &arguments, id).await.map(Either::Right)
            }
            _ => Err(Error::UnknownTool(prepared.name.clone())),
        }
    }

    async fn search(&self, arguments: &[u8]) -> Result<Rendered, Error> {
        let query = Query::read(arguments).map_err(Error::InvalidRequest)?;
        let runs_code = self.tools.name_of(&ToolTarget::Code).is_some();
        let format = if runs_code { Format::Signatures } else { Format::Schemas };
        let search = Search { query, format, meaning: self.agent.meaning() };
        let (catalog, options) = (self.agent.catalog(None).await?, self.options.clone());
        let found = search.run(catalog, self.agent.name(), move |it| options.admits(it));
        Ok(Rendered::success(found.await))
    }

    fn render_context(&self, server: &str) -> RenderContext {
        let target =
            ToolTarget::Utility { server: server.to_owned(), utility: Utility::ReadResource };
        RenderContext {
            read_tool: self.tools.name_of(&target).map(str::to_owned),
            image_limits: Some(self.options.provider.image_limits()),
            ..RenderContext::default()
        }
    }
}

/// Parses a model's reply, but leaves the arguments of its calls as their text.
fn with_arguments_as_text(raw: &[u8]) -> Value {
    let member = |(key, value): (&[u8], &[u8])| {
        let key = json::text(key).unwrap_or_default().into_owned();
        match matches!(&*key, "input" | "args" | "arguments") && json::is_object(value) {
            true => (key, String::from_utf8_lossy(value).into()),
            false => (key, with_arguments_as_text(value)),
        }
    };
    match raw.first() {
        Some(b'{') => json::members(raw).map(member).collect(),
        Some(b'[') => json::elements(raw).map(with_arguments_as_text).collect(),
        _ => to_value(raw),
    }
}

/// Runs one step of a call to `server` on a blocking thread.
async fn run_job<T: Send + 'static>(
    server: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    let outcome = Job::Call.try_run(&[server], work).await;
    outcome.map_err(|error| Error::InvalidRequest(error.to_string()))
}

/// Validates a call's arguments. `schema` gives the server's current schema, which may be newer
/// than the conversation's.
async fn check(
    prepared: &PreparedCall<'_>,
    server: &str,
    schema: impl FnOnce() -> Option<Value> + Send + 'static,
) -> Result<(), Error> {
    let (listed_tool, arguments) = (prepared.listed_tool.cloned(), prepared.arguments.clone());
    let faults = run_job(server, move || {
        let Some(schema) = schema().filter(|_| !has_too_many_values(&arguments)) else {
            return Vec::new();
        };
        let (compile, arguments) = (|| SchemaValidator::new(&schema), to_value(&arguments));
        match listed_tool.filter(|listed_tool| listed_tool.spec.schema == schema) {
            Some(listed_tool) => listed_tool.validator.get_or_init(compile).errors(&arguments),
            None => compile().errors(&arguments),
        }
    });
    match faults.await?.join("; ") {
        faults if faults.is_empty() => Ok(()),
        faults => Err(Error::InvalidRequest(format!(
            "{} did not run, because its arguments do not fit its schema: {faults}. \
             Correct them and call it again.",
            prepared.name
        ))),
    }
}

/// A model's arguments as the text of one JSON object. An error is a text for the model.
fn object_text(sent: RawArguments, depth: usize) -> Result<Vec<u8>, String> {
    let text = match sent {
        RawArguments::Text(text) => text.trim().to_owned(),
        RawArguments::Value(value) => value.to_string(),
    };
    let fault = match json::validate(text.as_bytes(), depth) {
        _ if text.is_empty() || text == "null" => return Ok(b"{}".to_vec()),
        Ok(()) if json::is_object(text.as_bytes()) => return Ok(text.into_bytes()),
        Ok(()) => "are not a JSON object".to_owned(),
        Err(error) => {
            // This parser says where the fault is.
            let located = serde_json::from_str::<serde::de::IgnoredAny>(&text).err();
            format!("are not valid JSON ({})", located.map_or(error.to_string(), |e| e.to_string()))
        }
    };
    Err(format!("The call did not run: its arguments {fault}. Send one complete JSON object."))
}
