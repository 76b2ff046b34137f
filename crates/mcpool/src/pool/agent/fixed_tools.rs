//! What a call means for an agent that searches its tools, runs code or repairs schemas.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Agent;
use crate::base::error::Error;
use crate::base::workers::offload;
use crate::catalog::search::{
    self, CALL_TOOL, CODE_TOOL, Format, Meaning, Query, READ_ONLY_TOOL, SEARCH_TOOL, Search,
};
use crate::config::{Expose, Exposure, Trust};
use crate::llm::repair;
use crate::pool::route::Route;
use crate::upstream::ListKind;

/// The longest arguments that are converted in place.
const INLINE_ARGUMENT_BYTES: usize = 32 * 1024;

/// What a client's `tools/call` means, once search mode and schema repairs are undone.
#[derive(Debug)]
pub enum ResolvedCall {
    /// A call of the tool with this exposed name, with these arguments as JSON.
    Call {
        /// The exposed name.
        name: String,
        /// The arguments, as JSON.
        arguments: Vec<u8>,
    },
    /// A script, for [`Agent::run_code`].
    Code(String),
    /// A call that mcpool answers itself, such as a search.
    Answered {
        /// The text of the result.
        text: String,
        /// Whether the result reports an error.
        is_error: bool,
    },
}

impl Agent {
    /// Waits until searches rank by meaning: until the model in `search` is downloaded and loaded,
    /// and has read every tool. Without `search` it returns at once.
    ///
    /// No search needs this, since words alone answer until then.
    pub async fn wait_for_search(&self) -> Result<(), Error> {
        let Some(meaning) = self.meaning() else { return Ok(()) };
        meaning.wait(&self.catalog(None).await?).await.map_err(Error::Search)
    }

    /// The model for searches, if the agent has one.
    pub(crate) fn meaning(&self) -> Option<Arc<Meaning>> {
        self.registered.state.lock().plan.as_ref()?.meaning.clone()
    }

    /// Works out what a call means, for an agent that [rewrites](Self::rewrites_tools) its tools.
    /// The result has still to be routed, so filters and policy apply to the real tool.
    #[doc(hidden)]
    pub fn resolve_call<'a>(
        &'a self,
        name: &'a str,
        arguments: &'a [u8],
    ) -> BoxFuture<'a, Result<ResolvedCall, Error>> {
        Box::pin(async move {
            let exposure = self.exposure()?;
            let arguments = self.undo_repairs(&exposure, name, arguments.to_vec()).await?;
            let fixed = search::fixed_names(exposure.mode).iter().find(|fixed| **fixed == name);
            let resolved = match fixed.copied() {
                Some(SEARCH_TOOL) => match Query::read(&arguments) {
                    Ok(query) => Ok(self.answer_search(query, exposure.mode).await?),
                    Err(refusal) => Err(refusal),
                },
                Some(CALL_TOOL) => self.resolve_inner_call(&arguments, false).await,
                Some(READ_ONLY_TOOL) => self.resolve_inner_call(&arguments, true).await,
                Some(CODE_TOOL) => search::code(&arguments).map(ResolvedCall::Code),
                _ => Ok(ResolvedCall::Call { name: name.to_owned(), arguments }),
            };
            Ok(resolved.unwrap_or_else(|text| ResolvedCall::Answered { text, is_error: true }))
        })
    }

    /// The route to a tool that a model names. A tool that is only for an App's pages has none.
    #[doc(hidden)]
    pub async fn route_for_model(&self, name: &str) -> Result<Route, Error> {
        match self.route(ListKind::Tools, name).await? {
            route if route.item().is_none_or(|tool| tool.app.is_for_model) => Ok(route),
            _ => Err(Error::UnknownTool(name.to_owned())),
        }
    }

    async fn answer_search(&self, query: Query, mode: Expose) -> Result<ResolvedCall, Error> {
        let format = if mode == Expose::Code { Format::Signatures } else { Format::MarkedSchemas };
        let search = Search { query, format, meaning: self.meaning() };
        let text =
            search.run(self.catalog(None).await?, self.name(), |it| it.entry.is_some()).await;
        Ok(ResolvedCall::Answered { text, is_error: false })
    }

    /// The call inside the arguments of `call_tool` or `call_read_only_tool`. An error is a text for
    /// the model.
    async fn resolve_inner_call(
        &self,
        arguments: &[u8],
        only_reads: bool,
    ) -> Result<ResolvedCall, String> {
        let (name, arguments) = search::inner_call(arguments, self.json_depth())?;
        // A client lets this call through unasked, so an untrusted server's word is not enough.
        let is_read_only = |route: &Route| {
            route.item().is_some_and(|tool| tool.read_only) && route.config().trust == Trust::Full
        };
        match self.route_for_model(&name).await {
            Err(Error::UnknownTool(_)) => Err(search::not_found(&name)),
            Err(error) if only_reads => Err(error.to_string()),
            Ok(route) if only_reads && !is_read_only(&route) => Err(format!(
                "{name} did not run: it is not known to be read-only. Use {CALL_TOOL}."
            )),
            _ => Ok(ResolvedCall::Call { name, arguments }),
        }
    }

    /// Turns arguments that follow a repaired schema into those of the original.
    async fn undo_repairs(
        &self,
        exposure: &Exposure,
        name: &str,
        arguments: Vec<u8>,
    ) -> Result<Vec<u8>, Error> {
        let Some(dialect) = exposure.dialect.map(|it| it.dialect()) else { return Ok(arguments) };
        let undo = if search::fixed_names(exposure.mode).contains(&name) {
            let fixed =
                search::fixed_tools(exposure.mode, &[]).into_iter().find(|it| it.name == name);
            fixed.and_then(|spec| repair(&spec.schema, dialect).ok()?.undo).map(Arc::new)
        } else {
            let route = self.route(ListKind::Tools, name).await.ok();
            let is_listed = |route: &Route| exposure.lists(name, route.server(), route.name());
            match route.filter(is_listed).and_then(|it| Some((it.item()?.clone(), it))) {
                Some((tool, route)) => tool.undo(route.server(), dialect).await,
                None => None,
            }
        };
        let Some(undo) = undo else { return Ok(arguments) };
        if arguments.len() > INLINE_ARGUMENT_BYTES {
            offload(self.name()).await;
        }
        Ok(undo.apply_to_text(arguments)?)
    }
}
