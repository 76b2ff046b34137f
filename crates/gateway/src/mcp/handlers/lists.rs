//! The requests that mcpool answers from the catalog: `initialize`, `server/discover` and the
//! lists.

use mcpool::internal::calls::{Catalog, ListKind};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, FrameBuilder, Key, RpcError};

use super::unlisted;
use crate::mcp::context::RequestContext;
use crate::mcp::modern;
use crate::mcp::response::Outcome;
use crate::mcp::session::InitializedSession;

pub(super) async fn initialize(
    context: RequestContext<'_>,
    initialized: &InitializedSession,
) -> Outcome {
    let catalog = context.access.agent.catalog_for_handshake().await?;
    initialized.watch.start_from(&catalog);
    let members = Object::new()
        .text("protocolVersion", initialized.legacy_client.version.name())
        .raw("serverInfo", catalog.server_info());
    Ok(context.result(describe(members, &catalog, Era::Legacy)))
}

pub(super) async fn discover(context: RequestContext<'_>) -> Outcome {
    let catalog = context.access.agent.catalog_for_handshake().await?;
    let members = describe(
        Object::new().raw("supportedVersions", modern::supported_versions()),
        &catalog,
        Era::Modern,
    );
    let meta = Object::new().raw(Key::ServerInfo.name(), catalog.server_info()).finish();
    Ok(context.result(members.integer("ttlMs", 0).text("cacheScope", "private").raw("_meta", meta)))
}

/// Answers with the whole list in one page, from the text that the catalog has prepared.
pub(super) async fn list(context: RequestContext<'_>, kind: ListKind) -> Outcome {
    if json::get(context.request.body(), "cursor").is_some_and(|cursor| cursor != b"\"\"") {
        return Err(RpcError::invalid_params(
            "This cursor is not one of mcpool's; list again without it.",
        )
        .into());
    }
    let catalog = context.access.agent.catalog(Some(kind)).await?;
    if let Some(failure) = context.access.agent.single_server_failure() {
        return Err(failure.into());
    }
    let array = catalog.listed(kind, context.client.era).await;
    let extended = (kind == ListKind::Tools)
        .then(|| unlisted::with_connect_tools(context, &catalog, array))
        .flatten();
    let array = extended.as_ref().unwrap_or(array);
    let mut out = FrameBuilder::for_copy_of(array.len(), 160);
    out.push(br#"{"jsonrpc":"2.0","id":"#).push(context.request.id()).push(br#","result":{""#);
    out.push(kind.field().as_bytes()).push(b"\":").share(array, 0..array.len());
    if context.client.era == Era::Modern {
        let (ttl, is_public) = catalog.freshness(kind);
        // Behind a credential, one URL shows different callers different things.
        let scope =
            if is_public && context.access.principal.is_anonymous() { "public" } else { "private" };
        out.push(
            format!(
                r#","resultType":"complete","ttlMs":{},"cacheScope":"{scope}""#,
                ttl.as_millis()
            )
            .as_bytes(),
        );
    }
    out.push(b"}}");
    Ok(out.finish().into())
}

/// Adds the gateway's capabilities and instructions to a handshake result.
fn describe(members: Object, catalog: &Catalog, era: Era) -> Object {
    members
        .raw("capabilities", catalog.capabilities(era))
        .maybe("instructions", catalog.instructions().as_deref().map(json::quote))
}
