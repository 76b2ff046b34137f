//! Servers that have listed nothing: the tool that offers to connect one, and calls that find none.

use bytes::Bytes;
use mcpool::internal::calls::Catalog;
use mcpool::{Error, Failure, FailureKind};
use mcpool_wire::json::{self, Object};
use serde_json::json;

use crate::mcp::context::RequestContext;
use crate::mcp::response::Outcome;
use crate::telemetry::CallInfo;

/// `tools` followed by a `connect` tool for each server that waits for this user's login. `None` if
/// no server does.
pub(super) fn with_connect_tools(
    context: RequestContext<'_>,
    catalog: &Catalog,
    tools: &Bytes,
) -> Option<Bytes> {
    let waiting = Some(context.access.agent.connect_tools(catalog)).filter(|it| !it.is_empty())?;
    let define = |(name, server): &(String, String)| {
        let description = format!(
            "Connects the user's own account at {server}, whose tools appear once they have. \
             Returns a link for the user to open."
        );
        let schema = json!({"type": "object", "properties": {}});
        json!({"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": true}}).to_string()
    };
    let added: Vec<_> = waiting.iter().map(define).collect();
    Some(json::array(json::elements(tools).chain(added.iter().map(String::as_bytes))).into())
}

/// Answers a call whose name has no route, if it is to a `connect` tool. Otherwise it counts and
/// records the call if a server is at fault, since policy never sees it.
pub(super) async fn answer_unrouted(
    context: RequestContext<'_>,
    name: &str,
    error: &Error,
) -> Option<Outcome> {
    let (agent, is_tool) =
        (&context.access.agent, context.request.method() == mcpool_wire::Method::CallTool);
    if let Some(server) = agent.server_to_connect(name).filter(|_| is_tool) {
        return Some(connect(context, &server).await);
    }
    if let Error::Failed(failure) = error
        && let Some(server) = failure.server()
    {
        let (request, headers) = (context.request, context.headers);
        context
            .mcp
            .telemetry
            .observe(&CallInfo { agent: agent.name(), server, name, request, headers })
            .end(failure.kind().into());
        context.mcp.audit.record_unrouted(
            agent.name(),
            &agent.caller_context(),
            request.method().name(),
            (server, name),
            failure.kind(),
        );
    }
    None
}

async fn connect(context: RequestContext<'_>, server: &str) -> Outcome {
    let link =
        context.mcp.login_links.link(&context.access.agent, server).await.ok_or_else(|| {
            Failure::new(
                FailureKind::Unavailable,
                "The gateway cannot make a link. Its operator must set `auth.public_url`.",
            )
        })?;
    let text = format!(
        "Ask the user to open {link} and connect their account. Then list the tools again."
    );
    let content = json::array([Object::new().text("type", "text").text("text", &text).finish()]);
    Ok(context.result(Object::new().raw("content", content).raw("isError", "false")))
}
