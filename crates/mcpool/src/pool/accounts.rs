//! From an agent's handle to its account with one server.

use std::sync::Arc;

use super::{Agent, Pool};
use crate::config::ServerEntry;
use crate::credentials::{Account, LoginError, Vault};
use crate::error::Error;

impl Pool {
    pub(crate) fn vault(&self) -> &Vault {
        &self.0.services.vault
    }
}

impl Agent {
    /// It starts no server.
    pub(crate) fn account(&self, server: &str) -> Result<Arc<Account>, LoginError> {
        let plan = self.core.state.lock().plan.clone();
        let plan = plan.ok_or_else(|| Error::UnknownAgent(self.name().to_owned()))?;
        let resolved = match plan.servers.iter().find(|entry| entry.name() == server) {
            None => return Err(Error::UnknownServer(server.to_owned()).into()),
            Some(ServerEntry::Invalid { reason, .. }) => Err(reason.clone()),
            Some(ServerEntry::Valid(config)) => config.resolve().map_err(|error| error.to_string()),
        };
        let user = self.scope.user.as_deref();
        let config = resolved.map_err(LoginError::Settings)?.identifying(self.name(), user);
        Ok(Account::new(&self.shared.services, Arc::new(config), self.name(), user))
    }
}
