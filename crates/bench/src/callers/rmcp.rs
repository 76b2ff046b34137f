//! Calls the echo server through rmcp's client.

mod plan;

use anyhow::{Context, Result};
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use serde::Deserialize;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let plan = plan::Plan::read()?;
    let server = &plan.server;
    let lifecycle = match server["protocol"] == "modern" {
        true => ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        },
        false => ClientLifecycleMode::Initialize,
    };
    let client = if let Some(url) = server["url"].as_str() {
        // By default it keeps no connection open and has 16 requests in flight, which is slower.
        let config = StreamableHttpClientTransportConfig::with_uri(url)
            .max_concurrent_requests(plan.callers);
        let transport = StreamableHttpClientTransport::with_client(reqwest::Client::new(), config);
        ().serve_with_lifecycle(transport, lifecycle).await?
    } else {
        let mut command = tokio::process::Command::new(String::deserialize(&server["command"])?);
        command.args(Vec::<String>::deserialize(&server["args"])?);
        ().serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
    };
    client.list_all_tools().await?;
    plan.run(async |text| {
        let arguments = [("text".to_owned(), text.into())].into_iter().collect();
        let call = CallToolRequestParams::new("echo").with_arguments(arguments);
        let result = client.call_tool(call).await?;
        let block = result.content.first().and_then(|block| block.as_text());
        Ok(block.context("the result has no text")?.text.clone())
    })
    .await?;
    client.cancel().await?;
    Ok(())
}
