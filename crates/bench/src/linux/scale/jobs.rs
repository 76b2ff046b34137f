//! Runs one job and measures its cost. What the gateway costs without the job is subtracted, since
//! that fixed part would make the growth look smaller.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::super::Options;
use super::super::echo::{Era, Tool, Transport};
use super::super::lifecycle::QUERY;
use super::super::process::Cores;
use super::super::proxy::EchoServer;
use super::{Cost, Job, Trial, streams, subtract};

const TOOLS_PER_SERVER: usize = 50;

impl Job {
    pub(super) async fn run(self, size: usize, options: &Options, cores: Cores) -> Result<Cost> {
        let launch = async |config| Trial::launch(config, options, cores).await;
        let (transport, tools) = match self {
            Self::Servers(transport) => (transport, TOOLS_PER_SERVER),
            Self::List | Self::Search => (Transport::Stdio, size),
            Self::Streams(_) => (Transport::Stdio, Tool::ALL.len()),
            Self::Result(transport) => (transport, Tool::ALL.len()),
        };
        let echo = EchoServer::start(transport, tools, cores).await?;
        let mut config = json!({"mcpServers": {"bench": echo.entry}});
        match self {
            Self::Servers(_) => {
                let servers = (0..size).map(|number| (format!("s{number:04}"), echo.entry.clone()));
                config["mcpServers"] = servers.collect();
            }
            Self::Search => config["expose"] = json!("search"),
            Self::Streams(_) => {
                let args = config["mcpServers"]["bench"]["args"].as_array_mut();
                args.context("no arguments")?.push(json!("--resource"));
            }
            Self::List | Self::Result(_) => {}
        }
        let (trial, before) = if let Self::Streams(_) | Self::Result(_) = self {
            let trial = launch(config.clone()).await?;
            let warm = trial.warm(tools).await?;
            (trial, warm)
        } else {
            let empty = launch(json!({})).await?.warm(0).await?;
            (launch(config.clone()).await?, empty)
        };
        self.drive(&trial, size, config).await.with_context(|| trial.gateway.log())?;
        Ok(subtract(trial.cost()?, before))
    }

    async fn drive(self, trial: &Trial, size: usize, config: Value) -> Result<()> {
        let mut client = trial.client(Era::Modern).await?;
        match self {
            Self::Servers(_) => {
                for number in 0..size {
                    client.call(&format!("s{number:04}__echo"), Tool::Echo).await?;
                }
                client.list(size * TOOLS_PER_SERVER).await.map(drop)
            }
            Self::List => client.list(size).await.map(drop),
            Self::Search => client.search(QUERY).await.map(drop),
            Self::Streams(era) => streams::open_notify_and_close(trial, era, size, config).await,
            Self::Result(_) => client.fetch("bench__blob", size).await,
        }
    }
}
