//! The stand-in for `arguments.rs` in a build without the `validate` feature.

use serde_json::Value;

/// Accepts every value, which leaves validation to the server.
#[derive(Debug)]
pub struct SchemaValidator(());

impl SchemaValidator {
    /// Ignores the schema.
    pub fn new(_original: &Value) -> Self {
        Self(())
    }

    /// Finds nothing wrong.
    pub fn errors(&self, _arguments: &Value) -> Vec<String> {
        Vec::new()
    }
}
