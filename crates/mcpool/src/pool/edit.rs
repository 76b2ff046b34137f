//! Adding and removing one server while the others run on.

use super::Pool;
use super::agent::Agent;
use crate::base::error::Error;
use crate::config::{AgentSpec, ServerConfig};

impl Agent {
    /// Adds a server, in place of any of the same name. For an agent of the config, this lasts
    /// until the next [`reload`](Pool::reload).
    pub fn add_server(&self, server: ServerConfig) -> Result<(), Error> {
        self.edit(|spec| Ok(spec.with_server(server)))
    }

    /// Removes a server, which stops once its calls have ended, unless another agent shares it.
    pub fn remove_server(&self, name: &str) -> Result<(), Error> {
        self.edit(|spec| {
            let own = spec.servers.iter().map(|entry| entry.name());
            match own.chain(spec.borrowed.iter().map(String::as_str)).any(|known| known == name) {
                true => Ok(spec.without_server(name)),
                false => Err(Error::UnknownServer(name.to_owned())),
            }
        })
    }

    fn edit(
        &self,
        change: impl FnOnce(AgentSpec) -> Result<AgentSpec, Error>,
    ) -> Result<(), Error> {
        let pool = Pool(self.shared.clone());
        let _changing = self.shared.changing.lock();
        let (name, config) = (self.name(), pool.config());
        let (exists, put) = {
            let state = self.core.state.lock();
            (state.plan.is_some(), state.put.clone())
        };
        match (put, config.agent(name)) {
            (Some(spec), _) if exists => pool.plan_agent(name, Some(change(spec)?), &config),
            (None, Some(spec)) if exists => {
                let spec = config.with_defaults(change(spec.clone())?);
                pool.apply((*config).clone().with_agent(name, spec).into());
            }
            _ => return Err(Error::UnknownAgent(name.to_owned())),
        }
        Ok(())
    }
}
