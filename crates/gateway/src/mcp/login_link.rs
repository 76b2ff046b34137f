//! Tells a user where to connect their own account to a server.

use std::sync::Arc;

use mcpool::{Agent, Failure, FailureKind};
use parking_lot::Mutex;

use crate::auth::LiveSettings;

/// Builds links to the gateway's login pages.
pub(crate) struct LoginLinks {
    settings: Arc<LiveSettings>,
    /// The URL of each of the gateway's listeners.
    listeners: Mutex<Vec<String>>,
}

impl LoginLinks {
    pub fn new(settings: Arc<LiveSettings>) -> Self {
        Self { settings, listeners: Mutex::default() }
    }

    pub fn add_listener(&self, url: String) {
        self.listeners.lock().push(url);
    }

    /// Adds a login link to a failure that this user can fix by logging in. Only the caller sees
    /// the link.
    pub(super) async fn with_link(&self, agent: &Agent, failure: Failure) -> Failure {
        let Some(server) = failure.server() else { return failure };
        let Some(link) = self.link(agent, server).await else { return failure };
        let message = format!(
            "The server {server:?} needs the user to connect their account, so the call did not run. \
         Ask them to open {link} and call again when they have."
        );
        Failure::new(FailureKind::NeedsLogin, message)
    }

    /// The link with which this user connects their own account at `server`, if there can be one.
    pub(super) async fn link(&self, agent: &Agent, server: &str) -> Option<String> {
        let base = self.own_url().filter(|_| agent.has_per_user_login(server) == Ok(true))?;
        Some(format!("{base}/login/{}", agent.link_ticket(server).await.ok()?))
    }

    /// The URL at which users reach the gateway, if it can be known without a request. A gateway
    /// that is open to the network has a second listener, and so needs `auth.public_url`.
    fn own_url(&self) -> Option<String> {
        self.settings.load().public_url.clone().or_else(|| match &self.listeners.lock()[..] {
            [only] if !only.contains("//0.0.0.0:") && !only.contains("//[::]:") => {
                Some(only.clone())
            }
            _ => None,
        })
    }
}
