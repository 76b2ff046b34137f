//! An agent's tools for a model API.

use std::path::PathBuf;
use std::sync::Arc;

use mcpool::{Provider, Rendered, Renderer, SavedToolset};
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::Raised;
use crate::operation::Operation;
use crate::runtime::{Guarded, Owner};
use crate::values::Output;

#[derive(Deserialize)]
struct RenderOptions {
    max_chars: Option<usize>,
    media_dir: Option<PathBuf>,
}

#[derive(Deserialize)]
struct ToolsetOptions {
    provider: String,
    servers: Option<Vec<String>>,
    search: Option<bool>,
    utilities: bool,
    host_tools: Vec<Value>,
    saved: Option<String>,
}

/// The renderer that the JSON object `options` asks for.
pub fn renderer(options: &str) -> Result<Renderer, Raised> {
    let RenderOptions { max_chars, media_dir } = serde_json::from_str(options)?;
    let renderer = max_chars.into_iter().fold(Renderer::new(), Renderer::max_chars);
    Ok(media_dir.into_iter().fold(renderer, Renderer::media_dir))
}

pub fn describe(rendered: &Rendered) -> Value {
    let images = rendered.images().iter().map(|it| json!([it.mime_type(), it.base64()]));
    json!({"text": rendered.for_model(), "is_error": rendered.is_error(), "images": Value::from_iter(images)})
}

/// Calls run on a copy of the toolset, so that a refresh need not wait for them.
#[pyclass(frozen, module = "mcpool._native")]
pub struct Toolset(Guarded<Arc<Mutex<mcpool::Toolset>>>);

impl Toolset {
    /// The operation that makes a toolset with the options in the JSON object `text`.
    pub fn make(agent: &mcpool::Agent, owner: &Owner, text: &str) -> Result<Operation, Raised> {
        let options: ToolsetOptions = serde_json::from_str(text)?;
        let provider: Provider = options.provider.parse().map_err(Raised::invalid)?;
        let mut builder = agent.toolset(provider).renderer(renderer(text)?);
        builder = builder.utilities(options.utilities).host_tools(options.host_tools);
        builder = options.servers.into_iter().fold(builder, |it, servers| it.servers(servers));
        builder = options.search.into_iter().fold(builder, |it, search| it.search(search));
        if let Some(saved) = options.saved {
            let saved = serde_json::from_str::<SavedToolset>(&saved);
            builder = builder
                .restore(saved.map_err(|_| Raised::invalid("`saved` must be what `save` gave"))?);
        }
        let guard = owner.clone();
        Ok(Operation::new(owner, async move {
            Ok(Output::Toolset(Self(guard.guard(Arc::new(Mutex::new(builder.await?))))))
        }))
    }

    fn current(&self) -> Result<mcpool::Toolset, Raised> {
        Ok(self.0.get()?.lock().clone())
    }
}

#[pymethods]
impl Toolset {
    /// One property of the toolset, as JSON.
    fn read(&self, property: &str) -> PyResult<String> {
        let toolset = self.0.get_even_if_closed()?.lock().clone();
        let withheld = toolset.withheld().iter().map(|it| (&it.name, &*it.reason));
        let value = match property {
            "definitions" => toolset.definitions(),
            "declarations" => toolset.declarations().into(),
            "names" => toolset.names().collect(),
            "withheld" => withheld.collect(),
            _ => json!(toolset.save()),
        };
        Ok(value.to_string())
    }

    fn run(&self, reply: String) -> PyResult<Operation> {
        let toolset = self.current()?;
        Ok(Operation::linked(self.0.owner(), |link| {
            let link = link.clone();
            async move {
                let host = |name, arguments: &[u8]| {
                    link.clone().run_host_tool(name, String::from_utf8_lossy(arguments).into())
                };
                Ok(Value::from(
                    toolset.with_handlers(link.handlers()).run_text(&reply, host).await?,
                ))
            }
        }))
    }

    fn call(
        &self,
        name: String,
        arguments: String,
        call_id: Option<String>,
    ) -> PyResult<Operation> {
        let toolset = self.current()?;
        Ok(Operation::linked(self.0.owner(), move |link| {
            let toolset = toolset.with_handlers(link.handlers());
            async move { Ok(describe(&toolset.call(&name, &arguments, call_id.as_deref()).await)) }
        }))
    }

    fn refresh(&self, definitions: bool) -> PyResult<Operation> {
        let (mut toolset, shared) = (self.current()?, self.0.get()?.clone());
        Ok(Operation::new(self.0.owner(), async move {
            let changes = match definitions {
                true => toolset.refresh_definitions().await?,
                false => toolset.refresh().await?,
            };
            *shared.lock() = toolset;
            Ok(json!([changes.added, changes.removed, changes.changed]))
        }))
    }

    /// The same tools, for another user or session of the same agent.
    fn for_agent(&self, agent: &crate::agent::Agent) -> PyResult<Self> {
        let toolset = self.current()?.for_agent(agent.0.get()?);
        Ok(Self(self.0.owner().guard(Arc::new(Mutex::new(toolset)))))
    }
}
