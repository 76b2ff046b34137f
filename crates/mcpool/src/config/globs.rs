//! Patterns over tool names.

/// A set of case-sensitive globs.
#[derive(Clone, PartialEq)]
pub(crate) struct Globs;

/// Which of a server's tools are exposed.
#[derive(Clone, PartialEq)]
pub(crate) struct ToolFilter;
