//! The result of `search_tools`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::definitions::SERVERS_NAMED;
use crate::base::text::visible;
use crate::catalog::{Catalog, ModelTool};

/// How found tools are described.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    /// As JSON, with their input schemas.
    Schemas,
    /// The same, with a mark on the tools that `call_read_only_tool` runs.
    MarkedSchemas,
    /// As TypeScript, for `run_code`.
    Signatures,
}

impl Catalog {
    /// The result as text. With no match it names the servers, since a search of one of those will
    /// match.
    pub(super) fn report<'a>(
        &self,
        found: &[&ModelTool],
        format: Format,
        servers: impl Iterator<Item = &'a str>,
    ) -> String {
        #[cfg(feature = "code-mode")]
        if format == Format::Signatures && !found.is_empty() {
            let signatures: Vec<_> = found.iter().map(|tool| signature(tool)).collect();
            return visible(&signatures.join("\n\n")).into_owned();
        }
        let describe = |tool: &&ModelTool| {
            let spec = tool.spec();
            let mut shown = json!({ "name": spec.name, "description": spec.description, "inputSchema": spec.schema });
            let is_read_only =
                tool.entry.as_ref().is_some_and(|it| it.item.read_only && self.trusts(it));
            if is_read_only && format == Format::MarkedSchemas {
                shown["readOnly"] = true.into();
            }
            shown
        };
        let mut report = json!({ "tools": found.iter().map(describe).collect::<Value>() });
        if found.is_empty() {
            report["hint"] = "Nothing matched. Try other words, or one of these servers.".into();
            report["servers"] =
                BTreeSet::from_iter(servers).into_iter().take(SERVERS_NAMED).collect();
        }
        visible(&report.to_string()).into_owned()
    }
}

#[cfg(feature = "code-mode")]
fn signature(tool: &ModelTool) -> String {
    let output =
        tool.entry.as_ref().and_then(|it| mcpool_wire::json::get(&it.item.raw, "outputSchema"));
    let output = output.filter(|schema| schema.len() <= crate::llm::MAX_SCHEMA_BYTES);
    let (spec, output) = (tool.spec(), output.map(crate::base::tool_result::to_value));
    mcpool_code::signature(&spec.name, &spec.description, &spec.schema, &output.unwrap_or_default())
}
