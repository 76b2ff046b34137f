//! What an operator is shown of an agent's servers beyond what callers get: every tool, the log, and
//! a trial of an entry that is not saved yet.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use mcpool_wire::Era;

use super::Agent;
use crate::base::error::Error;
use crate::base::workers::Job;
use crate::catalog::{Catalog, Tool};
use crate::config::{Config, ServerEntry, Share};
use crate::pool::Pool;
use crate::pool::view::View;
use crate::upstream::ListKind;

/// Whether callers get a tool, or else what keeps it from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolState {
    /// Callers get the tool.
    On,
    /// The server's `tools` filter leaves the tool out.
    Off,
    /// A rule denies every call of the tool.
    Hidden,
    /// A pin withholds the tool.
    Withheld,
}

/// A tool that a server lists, whether or not callers get it.
pub struct OfferedTool {
    /// The server.
    pub server: String,
    /// The server's own name for the tool.
    pub name: String,
    /// The tool's name in the catalog, if it is there.
    pub exposed_name: Option<String>,
    /// Whether callers get the tool.
    pub state: ToolState,
    /// The MCP tool object, unless a pin withholds it.
    pub definition: Option<Bytes>,
}

#[doc(hidden)]
impl Agent {
    /// Every tool that the agent's servers list, by server.
    pub async fn offered_tools(&self) -> Result<Vec<OfferedTool>, Error> {
        let visible = self.catalog(Some(ListKind::Tools)).await?;
        let view = self.view()?;
        Ok(Job::Catalog.run(move || offered_tools(&view, &visible)).await)
    }

    /// The name of a server's log. A copy that agents share has one log, named after the agent that
    /// used it first. The files that variables name may be read, on the calling thread.
    pub fn log_name(&self, server: &str) -> Result<String, Error> {
        let (plan, views) = {
            let state = self.registered.state.lock();
            let plan = state.plan.clone().ok_or_else(|| self.removed_error())?;
            (plan, Vec::from_iter(state.views.values().cloned()))
        };
        let entry = plan.servers.iter().find(|entry| entry.name() == server);
        let entry = entry.ok_or_else(|| Error::UnknownServer(server.to_owned()))?;
        let leased = views.iter().find_map(|view| view.servers.get(view.position_of(server)?));
        // An agent that has not been used yet would join the copy that another agent runs.
        let shared = || match entry {
            ServerEntry::Valid(config) if config.share == Share::All => {
                let fingerprint = config.resolve().ok()?.fingerprint();
                self.pool.registry.all().into_iter().find(|upstream| {
                    let running = upstream.config();
                    running.share == Share::All && running.fingerprint() == fingerprint
                })
            }
            _ => None,
        };
        let upstream = leased.map(|handle| handle.upstream.clone()).or_else(shared);
        Ok(upstream.map_or_else(|| format!("{}/{server}", self.name()), |it| it.label().to_owned()))
    }

    /// [Probes](Pool::probe) a server as `config` has it for this agent, even if it is switched off
    /// there.
    pub async fn probe_in(&self, config: &Config, server: &str) -> Result<Vec<Tool>, Error> {
        let mut entries = config.agent(self.name()).into_iter().flat_map(|spec| &spec.servers);
        match entries.find(|entry| entry.name() == server) {
            Some(ServerEntry::Valid(server)) => {
                let mut server = (**server).clone();
                server.enabled = true;
                Pool(self.pool.clone()).probe_as(self.name(), self.scope.clone(), server).await
            }
            Some(ServerEntry::Invalid { reason, .. }) => Err(Error::InvalidRequest(reason.clone())),
            None => Err(Error::UnknownServer(server.to_owned())),
        }
    }
}

fn offered_tools(view: &View, visible: &Catalog) -> Vec<OfferedTool> {
    const TOOLS: ListKind = ListKind::Tools;
    let whole = view.catalog();
    let entries: HashMap<_, _> =
        whole.entries(TOOLS).iter().map(|it| ((whole.server_of(it), it.item.key()), it)).collect();
    let shown: HashSet<_> =
        visible.entries(TOOLS).iter().map(|it| (visible.server_of(it), it.item.key())).collect();
    let mut tools = Vec::new();
    for source in whole.sources() {
        let (server, Some(listing)) = (&*source.config.name, &source.listing) else { continue };
        for item in listing.list(TOOLS).as_listed() {
            let entry = entries.get(&(server, item.key()));
            tools.push(OfferedTool {
                server: server.to_owned(),
                name: item.key().to_owned(),
                exposed_name: entry.map(|entry| entry.name().to_owned()),
                state: match entry {
                    Some(_) if shown.contains(&(server, item.key())) => ToolState::On,
                    Some(_) => ToolState::Hidden,
                    None => ToolState::Off,
                },
                definition: Some(match entry {
                    Some(entry) => whole.definition(TOOLS, entry, Era::Modern),
                    None => item.for_clients(Era::Modern).clone(),
                }),
            });
        }
        let is_unlisted = |name: &&String| listing.list(TOOLS).find(name).is_none();
        tools.extend(listing.screened.withheld.iter().filter(is_unlisted).map(|name| {
            OfferedTool {
                server: server.to_owned(),
                name: name.clone(),
                exposed_name: None,
                state: ToolState::Withheld,
                definition: None,
            }
        }));
    }
    tools
}
