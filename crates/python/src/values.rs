//! What operations give. All but a tool's result and handles cross as JSON text, in which no number
//! loses digits.

use mcpool::{Listed, Tool};
use mcpool_wire::json::{self, Object};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use serde_json::Value;

use crate::agent::Login;
use crate::toolset::Toolset;

/// The outcome of an operation that worked.
pub enum Output {
    Result(mcpool::ToolResult),
    Json(String),
    Toolset(Toolset),
    Login(Login),
}

impl Output {
    pub fn into_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        match self {
            Self::Result(result) => ToolResult(result).into_bound_py_any(py),
            Self::Json(text) => text.into_bound_py_any(py),
            Self::Toolset(toolset) => toolset.into_bound_py_any(py),
            Self::Login(login) => login.into_bound_py_any(py),
        }
    }

    /// An array of objects, each with a server, its own name for something, and the definition.
    fn of_items<'a>(items: impl Iterator<Item = [&'a str; 3]>) -> Self {
        let item = |[server, name, definition]: [&str; 3]| {
            Object::new()
                .text("server", server)
                .text("name", name)
                .raw("definition", definition)
                .finish()
        };
        Self::Json(String::from_utf8_lossy(&json::array(items.map(item))).into_owned())
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        Self::Json(value.to_string())
    }
}

impl From<()> for Output {
    fn from((): ()) -> Self {
        Value::Null.into()
    }
}

impl From<Vec<Tool>> for Output {
    fn from(tools: Vec<Tool>) -> Self {
        Self::of_items(tools.iter().map(|it| [it.server(), it.name(), it.json()]))
    }
}

impl From<Vec<Listed>> for Output {
    fn from(items: Vec<Listed>) -> Self {
        Self::of_items(items.iter().map(|it| [it.server(), it.name(), it.json()]))
    }
}

/// What a tool returned. Nothing of it is parsed until it is read.
#[pyclass(frozen, module = "mcpool._native")]
pub struct ToolResult(mcpool::ToolResult);

#[pymethods]
impl ToolResult {
    fn text(&self) -> String {
        self.0.text()
    }

    fn is_error(&self) -> bool {
        self.0.is_error()
    }

    fn json(&self) -> &str {
        self.0.json()
    }

    /// The result as a model should read it, as JSON.
    fn render(&self, py: Python<'_>, options: &str) -> PyResult<String> {
        let renderer = crate::toolset::renderer(options)?;
        Ok(py.detach(|| crate::toolset::describe(&renderer.render(&self.0)).to_string()))
    }
}
