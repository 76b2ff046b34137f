//! Reads `search`, and finds out what its `model` names.

#[cfg(feature = "semantic-search")]
use std::path::PathBuf;
use std::sync::Arc;

use super::agent::read_http_endpoint;
use super::features::require_feature;
use crate::config::model::scope::VariableScope;
use crate::config::model::search::SearchSettings;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::map_reader::MapReader;

impl SearchSettings {
    pub(super) fn read(
        agent: &MapReader,
        scope: &VariableScope,
    ) -> Result<Option<Self>, Diagnostic> {
        let Some(node) = agent.get("search") else { return Ok(None) };
        require_feature(cfg!(feature = "semantic-search"), "semantic-search", "`search`", node)?;
        let reader = agent.nested("search")?;
        let Some(model) = reader.text("model")?.filter(|model| !model.trim().is_empty()) else {
            let help = "write `search: {model: sentence-transformers/all-MiniLM-L6-v2}`";
            return Err(node.error("`search` needs a `model`").help(help));
        };
        let endpoint = match reader.text("url")? {
            Some(_) => Some(Arc::new(read_http_endpoint("search", node, scope, agent.warnings)?)),
            None if scope.reads_host => None,
            None => {
                let problem =
                    node.error("a model that runs in process is only read from a config file");
                return Err(problem.help("set `search` at the top level, or give it a `url`"));
            }
        };
        Ok(Some(Self {
            model,
            endpoint,
            query_prefix: reader.text("query_prefix")?.unwrap_or_default(),
            document_prefix: reader.text("document_prefix")?.unwrap_or_default(),
            scope: scope.clone(),
        }))
    }

    /// `model` with its variables expanded, and the folder that it would be.
    #[cfg(feature = "semantic-search")]
    pub fn resolve_model(&self) -> Result<(String, PathBuf), super::ResolveError> {
        let model =
            super::resolve::resolve_text(&self.model, &self.scope, &super::process_variables())?;
        let home = std::env::home_dir().unwrap_or("~".into());
        let path = crate::config::model::scope::expand_home(model.clone(), &home);
        Ok((model, self.scope.base.clone().unwrap_or_default().join(path)))
    }
}
