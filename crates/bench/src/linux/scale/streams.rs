//! The job that holds many notification streams open.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use super::super::echo::{Era, RESOURCE};
use super::super::process::{descriptors, until_ok};
use super::Trial;

const AT_ONCE: usize = 100;

/// Opens `count` streams, reloads the config so that each stream gets a notification, and waits
/// until the gateway has closed them all.
pub async fn open_notify_and_close(
    trial: &Trial,
    era: Era,
    count: usize,
    mut config: Value,
) -> Result<()> {
    let idle = descriptors(trial.gateway.pid())?;
    let mut streams = Vec::new();
    while streams.len() < count {
        let open = async |_| trial.client(era).await?.listen(RESOURCE).await;
        streams.extend(try_join_all((streams.len()..count).take(AT_ONCE).map(open)).await?);
    }
    config["tool_prefix"] = "renamed_".into();
    std::fs::write(trial.home.path().join("bench.json"), config.to_string())?;
    kill(trial.gateway.pid(), Signal::SIGHUP)?;
    for stream in &mut streams {
        stream.read_until("notifications/tools/list_changed").await?;
    }
    drop(streams);
    until_ok(async || {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        // The store may have opened more files since.
        let left = descriptors(trial.gateway.pid())?.saturating_sub(idle + 10);
        ensure!(left == 0, "{left} streams are still open");
        Ok(())
    })
    .await
}
