//! Listed resources and prompts, and what fetching them gives, as the public API shows them.

use std::sync::Arc;

use bytes::Bytes;
use mcpool_wire::{Era, json};
use serde_json::Value;

use crate::base::tool_result::{ToolResult, to_value};
use crate::catalog::{Catalog, CatalogEntry};
use crate::upstream::ListKind;

/// A resource, a resource template or a prompt of one server.
#[derive(Clone, Debug)]
pub struct Listed {
    server: Arc<str>,
    entry: CatalogEntry,
    definition: Bytes,
}

impl Listed {
    pub(crate) fn new(catalog: &Catalog, kind: ListKind, entry: &CatalogEntry) -> Self {
        let definition = catalog.definition(kind, entry, Era::Modern);
        Self { server: catalog.server_of(entry).into(), entry: entry.clone(), definition }
    }

    /// The name of the server that has it.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The server's own name for a prompt, or its own URI or URI template.
    pub fn name(&self) -> &str {
        self.entry.item.key()
    }

    /// Its name or URI among all that the agent has.
    pub fn exposed_name(&self) -> &str {
        self.entry.name()
    }

    /// What it is, in the server's words.
    pub fn description(&self) -> Option<String> {
        json::get_text(&self.definition, "description").map(Into::into)
    }

    /// The MCP object under its exposed name, as JSON text.
    pub fn json(&self) -> &str {
        str::from_utf8(&self.definition).unwrap_or("{}")
    }

    /// The MCP object, parsed.
    pub fn to_value(&self) -> Value {
        to_value(&self.definition)
    }
}

/// What reading a resource gave.
#[derive(Clone, Debug)]
pub struct ResourceResult(pub(crate) ToolResult);

impl ResourceResult {
    /// The texts among its contents, one to a line.
    pub fn text(&self) -> String {
        texts(self.json(), "contents", &["text"])
    }

    /// The MCP result object, exactly as the server wrote it.
    pub fn json(&self) -> &str {
        self.0.json()
    }

    /// The MCP result object, parsed.
    pub fn to_value(&self) -> Value {
        self.0.to_value()
    }

    #[doc(hidden)]
    pub fn as_tool_result(&self) -> &ToolResult {
        &self.0
    }
}

/// A prompt that has been filled in.
#[derive(Clone, Debug)]
pub struct PromptResult(pub(crate) ToolResult);

impl PromptResult {
    /// The texts of its messages, one to a line.
    pub fn text(&self) -> String {
        texts(self.json(), "messages", &["content", "text"])
    }

    /// The MCP result object, exactly as the server wrote it.
    pub fn json(&self) -> &str {
        self.0.json()
    }

    /// The MCP result object, parsed.
    pub fn to_value(&self) -> Value {
        self.0.to_value()
    }

    #[doc(hidden)]
    pub fn as_tool_result(&self) -> &ToolResult {
        &self.0
    }
}

/// The text at `path` in each item of the result's `list`.
fn texts(result: &str, list: &str, path: &[&str]) -> String {
    let items = json::elements(json::get(result.as_bytes(), list).unwrap_or_default());
    Vec::from_iter(items.filter_map(|item| json::text(json::path(item, path)?))).join("\n")
}
