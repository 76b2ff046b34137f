//! `run_code` in a toolset. A script's calls are found, checked and sent as the model's own are.

use futures_util::future::Either;

use super::Toolset;
use super::run::PreparedCall;
use crate::base::error::Error;
use crate::base::tool_result::ToolResult;
use crate::catalog::search;

impl Toolset {
    /// Runs the script in `arguments`. Handlers see each of its calls under the id of `run_code`'s.
    pub(super) async fn run_code(
        &self,
        arguments: &[u8],
        id: Option<&str>,
    ) -> Result<ToolResult, Error> {
        let code = search::code(arguments).map_err(Error::InvalidRequest)?;
        let call = |name: String, arguments: Vec<u8>| async move {
            self.agent.checked_object(&arguments, "the arguments")?;
            let catalog = self.agent.current_catalog().await?;
            let found =
                catalog.candidates().iter().find(|it| it.name == name && self.options.admits(it));
            let target = found.ok_or_else(|| Error::UnknownTool(name.clone()))?.target.clone();
            let prepared = PreparedCall { target: None, listed_tool: None, name, arguments };
            Ok(match self.send(&prepared, &target, id).await? {
                Either::Left(result) => result,
                Either::Right(parsed) => ToolResult::own(parsed.to_string().into_bytes()),
            })
        };
        Ok(self.agent.run_code(code, call).await)
    }
}
