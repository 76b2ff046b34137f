//! A whole document: its operations, and their tools' names.

use std::collections::HashMap;

use http::Method;
use mcpool_wire::json;
use serde_json::Value;

use crate::document::{Document, MAX_WORK, members, weight};
use crate::error::DocumentError;
use crate::operation::{Configured, Declared, Operation, dangling};

/// The methods that become tools. `TRACE` does not, as its response would quote the credentials.
const METHODS: [(&str, Method); 7] = [
    ("get", Method::GET),
    ("head", Method::HEAD),
    ("post", Method::POST),
    ("put", Method::PUT),
    ("patch", Method::PATCH),
    ("delete", Method::DELETE),
    ("options", Method::OPTIONS),
];
/// The work that an operation counts for, however small. It bounds their number.
const OPERATION_WORK: usize = 1024;

/// The operations of one document.
pub struct Api {
    operations: HashMap<String, Operation>,
    tools: Vec<u8>,
    skipped: Vec<String>,
}

impl Api {
    /// Reads a document. An operation that cannot be served is skipped, and harms no other.
    pub fn new(root: &Value, configured: &Configured) -> Result<Self, DocumentError> {
        // In YAML, a version without quotes is a number.
        match root["openapi"].to_string().trim_start_matches('"') {
            version if version.starts_with('3') => {}
            _ if root.get("swagger").is_some() => return Err(DocumentError::Swagger),
            _ => return Err(DocumentError::Version),
        }
        let document = Document::new(root);
        let (mut read, mut skipped) = (Vec::new(), Vec::new());
        for (path, item) in members(&root["paths"]).filter(|(path, _)| !path.starts_with("x-")) {
            let item = document.resolve(item).unwrap_or_else(|reference| {
                skipped.push(format!("{path}: {}", dangling(reference)));
                &Value::Null
            });
            for (key, method) in METHODS.into_iter().filter(|(key, _)| item[key].is_object()) {
                let declared = Declared { method, path, item, operation: &item[key] };
                document.charge(OPERATION_WORK + weight(declared.operation));
                match declared.read(&document, configured) {
                    Ok((operation, tool)) => {
                        read.push((names(&declared), operation, tool.to_string()))
                    }
                    Err(reason) => skipped.push(format!("{} {path}: {reason}", declared.method)),
                }
                if document.is_exhausted() {
                    return Err(DocumentError::TooLarge(MAX_WORK >> 20));
                }
            }
        }
        let mut uses = HashMap::<String, usize>::new();
        read.iter().for_each(|((id, _), ..)| *uses.entry(id.clone()).or_default() += 1);
        let (mut operations, mut tools) = (HashMap::new(), Vec::new());
        for ((id, route), operation, tool) in read {
            // Neither of two operations keeps a shared id, so that a name never changes its meaning.
            let name = if uses[&id] == 1 { id } else { format!("{id}_{route}") };
            if operations.contains_key(&name) {
                skipped.push(format!(
                    "{} {}: give it an operationId",
                    operation.method, operation.path
                ));
                continue;
            }
            tools.push(json::with(tool.as_bytes(), "name", Some(&json::quote(&name))));
            operations.insert(name, operation);
        }
        Ok(Self { operations, tools: json::array(tools), skipped })
    }

    /// The MCP tool objects, as a JSON array.
    pub fn tools(&self) -> &[u8] {
        &self.tools
    }

    /// The operation behind a tool.
    pub fn operation(&self, tool: &str) -> Option<&Operation> {
        self.operations.get(tool)
    }

    /// Each operation that has no tool, with the reason.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }
}

/// An operation's id, and the name made of its method and path, which stands in for a missing id.
fn names(declared: &Declared) -> (String, String) {
    let method = declared.method.as_str().to_ascii_lowercase();
    let words = declared.path.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
    let route = [&*method].into_iter().chain(words).collect::<Vec<_>>().join("_");
    let id = declared.operation["operationId"].as_str().filter(|id| !id.trim().is_empty());
    (id.unwrap_or(&route).to_owned(), route)
}
