//! What the programs of the `library` workloads share. Each links one client library, and makes
//! calls with it when it is told to.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde::Deserialize;

/// The program's only argument, which is given as JSON.
#[derive(Deserialize)]
pub struct Plan {
    /// The server, as an entry of `mcpServers` with a `protocol`.
    pub server: serde_json::Value,
    /// How many calls are in flight.
    pub callers: usize,
}

impl Plan {
    pub fn read() -> Result<Self> {
        Ok(serde_json::from_str(&std::env::args().nth(1).context("no plan was given")?)?)
    }

    /// Reads a number of seconds from each line of input, calls `echo` for that long, and prints
    /// the number of calls.
    pub async fn run(&self, echo: impl AsyncFn(&str) -> Result<String>) -> Result<()> {
        for line in std::io::stdin().lines() {
            let end = Instant::now() + Duration::try_from_secs_f64(line?.parse()?)?;
            let caller = async |number| {
                let mut calls = 0;
                while calls == 0 || Instant::now() < end {
                    let text = format!("call {calls} of caller {number}");
                    let echoed = echo(&text).await?;
                    ensure!(echoed == text, "sent {text:?}, got {echoed:?}");
                    calls += 1;
                }
                Ok(calls)
            };
            println!("{}", try_join_all((0..self.callers).map(caller)).await?.iter().sum::<u64>());
        }
        Ok(())
    }
}
