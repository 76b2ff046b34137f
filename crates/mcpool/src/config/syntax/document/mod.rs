//! Parses YAML, JSON or TOML into one kind of tree, whose values know where they were written.

mod excerpt;
mod json;
mod node;
mod source;
mod toml;
mod yaml;

use std::sync::Arc;

pub(super) use excerpt::excerpt;
pub use node::ConfigNode;
use node::{NodeValue, ScalarKind};
pub use source::{FileFormat, SourceText};

use crate::config::syntax::diagnostic::Diagnostic;

/// The deepest nesting: more than any real config has, and little enough to walk by recursion on a
/// small stack.
const MAX_DEPTH: usize = 64;
/// The most values in one file, which keeps a tree to about 100 MiB. A long-used `~/.claude.json`
/// has some 100,000 values.
const MAX_VALUES: usize = 1_000_000;

/// Parses `source` in its own format. An empty file is a null.
pub fn parse(source: &Arc<SourceText>) -> Result<ConfigNode, Diagnostic> {
    if source.text().trim_start().starts_with("```") {
        return Err(Diagnostic::error("the config is inside a Markdown code fence")
            .at(source, 0)
            .help("remove the lines that start with three backticks"));
    }
    match source.format() {
        FileFormat::Json => json::parse(source),
        FileFormat::Toml => toml::parse(source),
        FileFormat::Yaml => yaml::parse(source),
    }
}

fn too_deep(source: &Arc<SourceText>, offset: usize) -> Diagnostic {
    Diagnostic::error(format!("the config is nested more than {MAX_DEPTH} levels deep"))
        .at(source, offset)
        .help("look for brackets that are never closed")
}

fn too_many_values(source: &Arc<SourceText>, offset: usize) -> Diagnostic {
    Diagnostic::error(format!("the config holds more than {MAX_VALUES} values"))
        .at(source, offset)
        .help("move the servers to a file of their own")
}
