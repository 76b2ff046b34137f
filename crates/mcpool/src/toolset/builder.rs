//! The choices that a toolset is made with.

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Toolset;
use super::tool_list::{OnChange, SavedToolset, ToolList};
use crate::base::error::Error;
use crate::base::provider::Provider;
use crate::base::workers::Job;
use crate::llm::Renderer;
use crate::pool::Agent;

/// The settings of a toolset.
#[derive(Clone, Debug)]
pub(super) struct ToolsetOptions {
    pub provider: Provider,
    /// The servers whose tools are included. `None` selects all.
    pub servers: Option<Vec<String>>,
    /// Whether search mode is on. `None` follows the config.
    pub search: Option<bool>,
    pub utilities: bool,
    pub host_tools: Vec<Value>,
    pub renderer: Renderer,
}

impl ToolsetOptions {
    pub fn host_names(&self) -> impl Iterator<Item = &str> {
        self.host_tools.iter().flat_map(Provider::names_in)
    }

    pub fn selects(&self, server: &str) -> bool {
        self.servers.as_ref().is_none_or(|servers| servers.iter().any(|name| name == server))
    }
}

/// Sets up a [`Toolset`]. Await it to get one.
#[derive(Debug)]
#[must_use = "await it to get the toolset"]
pub struct ToolsetBuilder {
    agent: Agent,
    options: ToolsetOptions,
    saved: SavedToolset,
}

impl Agent {
    /// The agent's tools for one conversation with a model.
    ///
    /// Awaiting it starts the servers, and fails if there are more tools than the provider takes.
    pub fn toolset(&self, provider: Provider) -> ToolsetBuilder {
        let options = ToolsetOptions {
            provider,
            servers: None,
            search: None,
            utilities: true,
            host_tools: Vec::new(),
            renderer: Renderer::new(),
        };
        ToolsetBuilder { agent: self.clone(), options, saved: SavedToolset::default() }
    }
}

impl ToolsetBuilder {
    /// Only the tools of these servers.
    pub fn servers(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.servers = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Whether the model gets `search_tools` and `call_tool` instead of every tool. By default the
    /// agent's `expose` decides.
    pub fn search(mut self, search: bool) -> Self {
        self.options.search = Some(search);
        self
    }

    /// Whether servers with resources or prompts get tools that list and read them. They do by
    /// default.
    pub fn utilities(mut self, utilities: bool) -> Self {
        self.options.utilities = utilities;
        self
    }

    /// The host's own tools, as entries of a request's `tools`. They keep their names: a server's
    /// tool of the same name gets another. [`Toolset::run_with`] runs them.
    pub fn host_tools(mut self, tools: impl IntoIterator<Item = Value>) -> Self {
        self.options.host_tools.extend(tools);
        self
    }

    /// How results are rendered.
    pub fn renderer(mut self, renderer: Renderer) -> Self {
        self.options.renderer = renderer;
        self
    }

    /// Resumes a conversation: as if the saved toolset had been [refreshed](Toolset::refresh).
    pub fn restore(self, saved: SavedToolset) -> Self {
        Self { saved, ..self }
    }
}

impl IntoFuture for ToolsetBuilder {
    type Output = Result<Toolset, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { agent, options, saved } = self;
        Box::pin(async move {
            let known = agent.status();
            let mut selected = options.servers.iter().flatten();
            if let Some(unknown) = selected.find(|name| known.iter().all(|row| row.name != **name))
            {
                return Err(Error::UnknownServer(unknown.clone()));
            }
            let (provider, is_restored) = (options.provider, saved != SavedToolset::default());
            let tools =
                Job::Catalog.run_if(is_restored, move || ToolList::restore(saved, provider)).await;
            let mut toolset = Toolset { agent, options: options.into(), tools: tools.into() };
            toolset.update(OnChange::Keep).await?;
            Ok(toolset)
        })
    }
}
