//! A listed tool, as the public API shows it.

use mcpool_wire::json;
use serde_json::Value;

use crate::base::tool_result::to_value;
use crate::catalog::{Catalog, CatalogEntry, Listed};
use crate::upstream::ListKind;

/// A tool of one server.
#[derive(Clone, Debug)]
pub struct Tool(Listed);

impl Tool {
    pub(crate) fn new(catalog: &Catalog, entry: &CatalogEntry) -> Self {
        Self(Listed::new(catalog, ListKind::Tools, entry))
    }

    /// The name of the server that has the tool.
    pub fn server(&self) -> &str {
        self.0.server()
    }

    /// The server's own name for the tool.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// The tool's name among all the agent's tools, which any model API accepts.
    pub fn exposed_name(&self) -> &str {
        self.0.exposed_name()
    }

    /// What the tool does, in the server's words.
    pub fn description(&self) -> Option<String> {
        self.0.description()
    }

    /// The JSON Schema of its arguments.
    pub fn input_schema(&self) -> Value {
        to_value(json::get(self.json().as_bytes(), "inputSchema").unwrap_or(b"{}"))
    }

    /// The MCP tool object under its exposed name, as JSON text.
    pub fn json(&self) -> &str {
        self.0.json()
    }
}
