//! A listed tool, as the public API shows it.

use std::sync::Arc;

use bytes::Bytes;
use mcpool_wire::{Era, json};
use serde_json::Value;

use crate::base::tool_result::to_value;
use crate::catalog::{Catalog, CatalogEntry};
use crate::upstream::ListKind;

/// A tool of one server.
#[derive(Clone, Debug)]
pub struct Tool {
    server: Arc<str>,
    entry: CatalogEntry,
    definition: Bytes,
}

impl Tool {
    pub(crate) fn new(catalog: &Catalog, entry: &CatalogEntry) -> Self {
        let definition = catalog.definition(ListKind::Tools, entry, Era::Modern);
        Self { server: catalog.server_of(entry).into(), entry: entry.clone(), definition }
    }

    /// The name of the server that has the tool.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The server's own name for the tool.
    pub fn name(&self) -> &str {
        self.entry.item.key()
    }

    /// The tool's name among all the agent's tools, which any model API accepts.
    pub fn exposed_name(&self) -> &str {
        self.entry.name()
    }

    /// What the tool does, in the server's words.
    pub fn description(&self) -> Option<String> {
        json::get_text(&self.definition, "description").map(Into::into)
    }

    /// The JSON Schema of its arguments.
    pub fn input_schema(&self) -> Value {
        to_value(json::get(&self.definition, "inputSchema").unwrap_or(b"{}"))
    }

    /// The MCP tool object under its exposed name, as JSON text.
    pub fn json(&self) -> &str {
        str::from_utf8(&self.definition).unwrap_or("{}")
    }
}
