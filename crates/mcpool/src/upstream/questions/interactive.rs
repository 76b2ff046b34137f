//! Which tools ask questions, and so need a legacy server to themselves.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::ServerConfig;
use crate::upstream::listing::ListedItem;

/// The most tools that the status names.
const MAX_CANDIDATES: usize = 32;

/// The interactive tools of one server, shared by its primary and its replicas.
pub(crate) struct InteractiveTools {
    config: Arc<ServerConfig>,
    /// The tools that may have asked a refused question. They are only reported: treating them as
    /// interactive would slow down the callers of every tool that was wrongly suspected.
    candidates: Mutex<BTreeSet<String>>,
}

impl InteractiveTools {
    pub fn new(config: Arc<ServerConfig>) -> Self {
        Self { config, candidates: Mutex::default() }
    }

    /// Whether the tool is listed under `interactive`.
    pub fn contains(&self, name: &str) -> bool {
        self.config.interactive.matches(name)
    }

    /// Records that one of these tools asked a question which had to be refused.
    pub fn add_candidates(&self, tools: &[Arc<ListedItem>]) {
        let mut candidates = self.candidates.lock();
        for tool in tools.iter().filter(|tool| !self.contains(&tool.key)) {
            if candidates.len() < MAX_CANDIDATES {
                candidates.insert(tool.key.clone());
            }
        }
    }

    /// The warning that names the candidates, if there are any.
    pub fn warning(&self) -> Option<String> {
        let names = Vec::from_iter(self.candidates.lock().iter().cloned()).join(", ");
        (!names.is_empty()).then(|| {
            format!(
                "a question was refused, since it could be for several clients; list under \
                 `interactive` those of these tools that ask questions: {names}"
            )
        })
    }
}
