//! How an agent's tools are shown to clients and models.

use super::Globs;
use crate::base::provider::Provider;

/// How an agent's config wants its tools shown.
#[derive(Debug, Default)]
pub(crate) struct Exposure {
    pub search: bool,
    /// The tools that are listed even in search mode.
    pub keep_listed: Globs,
    /// Whose repairs the gateway applies.
    pub dialect: Option<Provider>,
}

impl Exposure {
    /// Whether clients see anything but the servers' own definitions.
    pub fn alters(&self) -> bool {
        self.search || self.dialect.is_some()
    }
}
