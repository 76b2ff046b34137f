//! The filter that withholds some of a server's tools.

use crate::config::syntax::globs::Globs;

/// The `tools` map: which of a server's tools are exposed, and whether its resources and prompts
/// are.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolFilter {
    pub(in crate::config) include: Option<Globs>,
    pub(in crate::config) exclude: Globs,
    pub(in crate::config) resources: bool,
    pub(in crate::config) prompts: bool,
}

impl ToolFilter {
    /// Whether the tool of this name, as its server spells it, is exposed.
    pub fn admits(&self, name: &str) -> bool {
        match &self.include {
            Some(include) => include.matches(name),
            None => !self.exclude.matches(name),
        }
    }

    /// Whether any tool could be withheld.
    pub fn is_filtering(&self) -> bool {
        self.include.is_some() || !self.exclude.is_empty()
    }

    pub fn resources(&self) -> bool {
        self.resources
    }

    pub fn prompts(&self) -> bool {
        self.prompts
    }
}

impl Default for ToolFilter {
    fn default() -> ToolFilter {
        ToolFilter { include: None, exclude: Globs::default(), resources: true, prompts: true }
    }
}
