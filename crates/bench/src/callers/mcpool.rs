//! Calls the echo server through the `mcpool` library.

mod plan;

use anyhow::Result;
use mcpool::{Config, Pool};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let plan = plan::Plan::read()?;
    let pool =
        Pool::new(Config::parse(&json!({"mcpServers": {"bench": plan.server}}).to_string())?);
    let agent = pool.agent("default")?;
    plan.run(async |text| {
        Ok(agent.call_tool("bench", "echo", json!({"text": text})).await?.text())
    })
    .await?;
    pool.shutdown().await;
    Ok(())
}
