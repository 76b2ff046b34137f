//! Follows a plan with rmcp. `harness/clients.py` defines the plan and the report.

#![expect(deprecated, reason = "sampling and roots are deprecated, and still have to be relayed")]

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, ClientConfig, CreateMessageRequestParams, CreateMessageResult,
    ElicitRequestParams, ElicitResult, ListRootsResult, ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RequestContext};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Plan {
    era: String,
    transport: String,
    url: String,
    command: Vec<String>,
    env: HashMap<String, String>,
    answer: String,
    calls: Vec<CallToolRequestParams>,
}

struct Answerer {
    answer: String,
    progress: AtomicUsize,
}

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("the literal has the shape of its type")
}

impl ClientHandler for Answerer {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.capabilities = typed(json!({"elicitation": {}, "sampling": {}, "roots": {}}));
        config
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(typed(json!({"action": "accept", "content": {"name": self.answer}})))
    }

    async fn create_message(
        &self,
        _: CreateMessageRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        let content = json!({"type": "text", "text": self.answer});
        Ok(typed(json!({"role": "assistant", "model": "none", "content": content})))
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        Ok(typed(json!({"roots": [{"uri": format!("file:///{}", self.answer)}]})))
    }

    async fn on_progress(&self, _: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.progress.fetch_add(1, Ordering::Relaxed);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let plan: Plan = serde_json::from_str(&std::env::args().nth(1).context("no plan given")?)?;
    let lifecycle = match plan.era.as_str() {
        "modern" => ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        },
        _ => ClientLifecycleMode::Initialize,
    };
    let answerer = Answerer { answer: plan.answer, progress: AtomicUsize::new(0) };
    let client = if plan.transport == "stdio" {
        let (program, args) = plan.command.split_first().context("no command given")?;
        let mut command = tokio::process::Command::new(program);
        command.args(args).envs(plan.env);
        answerer.serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
    } else {
        let transport = StreamableHttpClientTransport::from_uri(plan.url);
        answerer.serve_with_lifecycle(transport, lifecycle).await?
    };

    let tools: Vec<_> = client.list_all_tools().await?.into_iter().map(|tool| tool.name).collect();
    let mut outcomes = Vec::new();
    for call in plan.calls {
        let outcome = client.call_tool(call).await;
        let progress = client.service().progress.swap(0, Ordering::Relaxed);
        outcomes.push(match outcome {
            Ok(result) => json!({"result": result, "progress": progress}),
            Err(error) => json!({"error": error.to_string(), "progress": progress}),
        });
    }
    let version = client.peer_info().map(|server| server.protocol_version.clone());
    println!("{}", json!({"version": version, "tools": tools, "outcomes": outcomes}));
    client.cancel().await?;
    Ok(())
}
