//! An agent's tools for a model API: their definitions, and the running of the model's calls.

mod builder;
mod code;
mod run;
mod tool_list;
mod utility;

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

pub use self::builder::ToolsetBuilder;
use self::builder::ToolsetOptions;
pub use self::tool_list::{Changes, SavedToolset, Withheld};
use self::tool_list::{OnChange, ToolList};
use crate::base::error::Error;
use crate::base::workers::Job;
use crate::pool::Agent;
use crate::upstream::ListKind;

/// An agent's tools for one conversation, in the format of one model API.
///
/// It is a snapshot: its definitions change only on [`refresh`](Self::refresh), so a provider's
/// prompt cache holds.
///
/// ```no_run
/// # use mcpool::{Config, Pool, Provider};
/// # async fn run(mut request: serde_json::Value, reply: serde_json::Value) -> Result<(), Box<dyn std::error::Error>> {
/// let pool = Pool::new(Config::load("mcpool.yaml")?);
/// let tools = pool.agent("default")?.toolset(Provider::Anthropic).await?;
/// request["tools"] = tools.definitions();
/// let messages = tools.run(&reply["content"]).await; // ready to append to the conversation
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Toolset {
    agent: Agent,
    options: Arc<ToolsetOptions>,
    tools: Arc<ToolList>,
}

impl Toolset {
    /// The same toolset, with other handlers for the calls that it runs.
    #[must_use]
    pub fn with_handlers(&self, handlers: crate::caller::Handlers) -> Self {
        Self { agent: self.agent.with_handlers(handlers), ..self.clone() }
    }

    /// The same tools, to be run through another handle on the same agent, such as one for a
    /// session.
    #[must_use]
    pub fn for_agent(&self, agent: &Agent) -> Self {
        Self { agent: agent.clone(), ..self.clone() }
    }

    /// The `tools` of a request, the host's own first.
    pub fn definitions(&self) -> Value {
        let own = self.options.provider.request_tools(self.declarations());
        self.options.host_tools.iter().cloned().chain(own).collect()
    }

    /// One definition for each of the agent's tools. For Gemini, these are function declarations.
    pub fn declarations(&self) -> Vec<Value> {
        self.tools.listed.iter().map(|listed_tool| listed_tool.definition.clone()).collect()
    }

    /// The names under which the model sees the agent's tools, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.listed.iter().map(|listed_tool| listed_tool.spec.name.as_str())
    }

    /// The tools that were left out because the provider would refuse them.
    pub fn withheld(&self) -> &[Withheld] {
        &self.tools.withheld
    }

    /// Brings the toolset up to date with the servers, between turns. Tools that remain keep their
    /// positions and their definitions, those of a server that is down included, and new tools go
    /// to the end.
    ///
    /// On an error the toolset is as it was.
    pub async fn refresh(&mut self) -> Result<Changes, Error> {
        self.update(OnChange::Keep).await
    }

    /// Like [`refresh`](Self::refresh), but changed definitions are replaced, each in its position.
    pub async fn refresh_definitions(&mut self) -> Result<Changes, Error> {
        self.update(OnChange::Replace).await
    }

    /// What [`ToolsetBuilder::restore`] needs to give the same definitions in the same order.
    pub fn save(&self) -> SavedToolset {
        self.tools.save()
    }

    async fn update(&mut self, on_change: OnChange) -> Result<Changes, Error> {
        let catalog = self.agent.catalog(Some(ListKind::Tools)).await?;
        if let Some(meaning) = self.agent.meaning().filter(|_| self.options.search == Some(true)) {
            meaning.prepare(&catalog);
        }
        let (tools, options) = (ToolList::clone(&self.tools), self.options.clone());
        let (tools, changes) = Job::Catalog
            .run_for(self.agent.name(), move || tools.updated_from(&catalog, &options, on_change))
            .await;
        let (provider, count) =
            (self.options.provider, tools.listed.len() + self.options.host_names().count());
        if let Some(most) = provider.max_tools().filter(|most| count > *most) {
            return Err(Error::TooManyTools { provider, count, most });
        }
        self.tools = Arc::new(tools);
        Ok(changes)
    }
}

impl fmt::Debug for Toolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
