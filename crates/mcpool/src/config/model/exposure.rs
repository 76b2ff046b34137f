//! The settings for how an agent's tools are shown to clients and models.

use crate::base::provider::Provider;
use crate::config::syntax::globs::Globs;

/// An agent's settings for showing its tools, with the top level's defaults applied.
#[derive(Debug, Default)]
pub(crate) struct Exposure {
    /// Whether tools are listed, or found through a search tool.
    pub mode: Expose,
    /// The tools that are listed even in search mode.
    pub keep_listed: Globs,
    /// The provider for which the gateway repairs tools' schemas.
    pub dialect: Option<Provider>,
}

impl Exposure {
    /// Whether clients see anything but the servers' own definitions.
    pub fn alters(&self) -> bool {
        self.mode != Expose::All || self.dialect.is_some()
    }
}

/// The value of `expose`: list every tool, or only a tool that searches for the others, with
/// tools that call them or one that runs code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Expose {
    #[default]
    All,
    Search,
    Code,
}

pub(crate) const EXPOSURES: &[(&str, Expose)] =
    &[("all", Expose::All), ("search", Expose::Search), ("code", Expose::Code)];
