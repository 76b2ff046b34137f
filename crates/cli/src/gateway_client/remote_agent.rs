//! An agent of a running `mcpool serve`, for `tools` and `call` to use in place of starting servers.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};
use mcpool::{Config, ServerStatus};
use mcpool_wire::Version;
use serde_json::json;

use super::admin::{AdminClient, path_segment};
use super::proxy_config;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::note;
use crate::reload;

/// The client's timeout for `tools/list`. It is long, as the gateway's `startup_wait` sets the real
/// limit.
const LIST_WAIT: Duration = Duration::from_secs(3600);

/// The command's agent in a running gateway, reached with the admin token.
pub struct RemoteAgent {
    gateway: AdminClient,
    agent: String,
}

impl RemoteAgent {
    /// Finds a gateway that can act for this command. The gateway must run the current version of
    /// the command's config, if there is one. It must also accept the admin token and know the
    /// agent.
    pub async fn find(context: &Context) -> Outcome<Option<Self>> {
        let fingerprint = context.has_config().then(|| reload::config_fingerprint(context));
        let Some(gateway) = AdminClient::find_serving(&context.home, fingerprint.as_deref())?
        else {
            return Ok(None);
        };
        let remote = Self { gateway, agent: path_segment(context.agent_name()).to_string() };
        Ok(remote.status().await.is_ok().then_some(remote))
    }

    /// Tells the user that the gateway is being used, since its working directory, environment and
    /// principal differ from this command's.
    pub fn announce(&self) {
        note(format_args!(
            "Using the gateway at {}, as the admin. --no-daemon starts the servers here instead.",
            self.gateway.origin()
        ));
    }

    pub async fn status(&self) -> Outcome<Vec<ServerStatus>> {
        let path = format!("/v1/status?agent={}", self.agent);
        let mut answer = self.gateway.request(Method::GET, &path, None).await?;
        Ok(serde_json::from_value(answer["servers"].take()).map_err(std::io::Error::from)?)
    }

    /// The tools that the gateway lists to its clients, as a JSON array.
    pub async fn tools(&self) -> Outcome<Bytes> {
        let version = Version::MODERN.name();
        let head = Request::post(self.path())
            .header("mcp-protocol-version", version)
            .header("mcp-method", "tools/list");
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let list =
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}});
        let reply = self.gateway.send(head, Some(&list), LIST_WAIT).await?;
        let tools = mcpool_wire::json::path(&reply, &["result", "tools"]);
        let unlisted = || CliError::Failed("the gateway listed no tools; its log says why".into());
        Ok(reply.slice_ref(tools.ok_or_else(unlisted)?))
    }

    /// A config whose only server is the gateway's endpoint for this agent.
    pub fn proxy_config(&self, context: &Context) -> Outcome<Config> {
        let entry = json!({
            "url": self.gateway.origin() + &self.path(),
            "headers": {"Authorization": proxy_config::escape_variables(&self.gateway.authorization())},
            "transport": "http",
            "skip_preflight": true,
        });
        proxy_config::build(context, "gateway", entry)
    }

    fn path(&self) -> String {
        format!("/v1/agents/{}/mcp", self.agent)
    }
}
