//! Which tools ask questions, and so need a legacy server to themselves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::config::ServerConfig;
use crate::upstream::listing::ListedItem;

/// How long a tool that may have asked a question is treated as interactive.
const INFERRED_FOR: Duration = Duration::from_secs(600);

/// The interactive tools of one server, shared by its primary and its replicas.
pub(crate) struct InteractiveTools {
    config: Arc<ServerConfig>,
    /// The tools that may have asked a question, and until when they count as interactive.
    inferred_interactive: Mutex<HashMap<String, Instant>>,
}

impl InteractiveTools {
    pub fn new(config: Arc<ServerConfig>) -> Self {
        Self { config, inferred_interactive: Mutex::default() }
    }

    /// Whether the tool is configured or inferred to be interactive.
    pub fn contains(&self, name: &str) -> bool {
        let is_current = |until: &Instant| Instant::now() < *until;
        self.config.interactive.matches(name)
            || self.inferred_interactive.lock().get(name).is_some_and(is_current)
    }

    /// Treats these tools as interactive for a while: one of them asked an ambiguous question.
    pub fn infer(&self, tools: &[Arc<ListedItem>]) {
        let (mut inferred, now) = (self.inferred_interactive.lock(), Instant::now());
        inferred.retain(|_, until| now < *until);
        inferred.extend(tools.iter().map(|tool| (tool.key.clone(), now + INFERRED_FOR)));
    }
}
