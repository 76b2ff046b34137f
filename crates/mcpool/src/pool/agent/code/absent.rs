//! Stands in for code mode in a build without it, where no config can have `expose: code`.

use super::Agent;
use crate::base::error::Error;
use crate::base::tool_result::ToolResult;

#[derive(Default)]
pub(in crate::pool) struct ScriptPermits {}

impl Agent {
    /// Refuses to run anything.
    #[doc(hidden)]
    pub async fn run_code<F>(&self, _: String, _: impl Fn(String, Vec<u8>) -> F) -> ToolResult
    where
        F: Future<Output = Result<ToolResult, Error>>,
    {
        let ScriptPermits {} = self.pool.scripts;
        let text = "This build of mcpool lacks the Cargo feature `code-mode`.";
        let result =
            serde_json::json!({"content": [{"type": "text", "text": text}], "isError": true});
        ToolResult::own(result.to_string().into_bytes())
    }
}
