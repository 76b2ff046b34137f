//! Rewrites a server's reply for the client: with the client's request id, and in the client's era.

use mcpool::internal::calls::Reply;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Kind, Message, Method, RpcError, code};

use crate::mcp::context::RequestContext;
use crate::mcp::response::Response;

/// Rewrites `reply` for the client, and also sets the fields in `changes`.
pub(super) fn translate(
    context: RequestContext<'_>,
    reply: &Reply,
    changes: &[(Key, &[u8])],
) -> Response {
    let message = &reply.message;
    if message.kind() == Kind::Error {
        return translate_error(context, reply);
    }
    if message.get(Key::Result).is_some_and(|result| !json::is_object(result)) {
        return Response::error(
            &RpcError::new(
                code::INTERNAL_ERROR,
                "The call ran, but the server's result is not an object.",
            ),
            context.request.id(),
        );
    }
    let is_read = context.request.method() == Method::ReadResource;
    let wrapped;
    let mut edit = message.edit();
    edit.set(Key::Id, context.request.id());
    match (context.client.era, reply.era) {
        (Era::Modern, _) => {
            edit.default(Key::ResultType, b"\"complete\"");
            if is_read && !message.has_result_type("input_required") {
                edit.default(Key::TtlMs, b"0").default(Key::CacheScope, b"\"private\"");
                if !context.access.principal.is_anonymous() {
                    edit.set(Key::CacheScope, b"\"private\"");
                }
            }
        }
        (Era::Legacy, Era::Modern) => {
            edit.remove(Key::ResultType).remove(Key::ServerInfo);
            if is_read {
                edit.remove(Key::TtlMs).remove(Key::CacheScope);
            }
            // The legacy era allows only an object here.
            if let Some(value) =
                message.get(Key::StructuredContent).filter(|value| !json::is_object(value))
            {
                wrapped = Object::new().raw("result", value).finish();
                edit.set(Key::StructuredContent, &wrapped);
            }
        }
        (Era::Legacy, Era::Legacy) => {}
    }
    for (key, value) in changes {
        edit.set(*key, value);
    }
    Response { is_tool_error: message.get(Key::IsError) == Some(b"true"), ..edit.finish().into() }
}

/// Rewrites an error, mapping the codes that differ between the eras.
fn translate_error(context: RequestContext<'_>, reply: &Reply) -> Response {
    let (message, is_read) = (&reply.message, context.request.method() == Method::ReadResource);
    let Some(original) = message.error_code().filter(|_| message.text(Key::Message).is_some())
    else {
        return Response::error(&RpcError::of(message), context.request.id());
    };
    let code = match (original, reply.era, context.client.era) {
        // These concern mcpool's request to the server, but the client would take them to be about
        // its own.
        (code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION, Era::Modern, _) => code::INTERNAL_ERROR,
        (
            code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION | code::MISSING_CAPABILITY,
            Era::Legacy,
            Era::Modern,
        ) => code::INTERNAL_ERROR,
        (code::RESOURCE_NOT_FOUND, _, Era::Modern) => code::INVALID_PARAMS,
        (code::URL_ELICITATION_REQUIRED, _, Era::Modern) => code::INTERNAL_ERROR,
        (code::INVALID_PARAMS, Era::Modern, Era::Legacy) if is_read => code::RESOURCE_NOT_FOUND,
        _ => original,
    };
    let (digits, data) =
        (code.to_string(), not_found_data(context, message, code).filter(|_| is_read));
    let mut edit = message.edit();
    edit.set(Key::Id, context.request.id()).set(Key::Code, digits.as_bytes());
    if let Some(data) = &data {
        edit.set(Key::Data, data);
    }
    Response { error_code: Some(code), ..edit.finish().into() }
}

/// The `data` of a "resource not found" error, with the URI as the client wrote it.
fn not_found_data(context: RequestContext<'_>, error: &Message, code: i64) -> Option<Vec<u8>> {
    let data = error.get(Key::Data).unwrap_or(b"{}");
    let is_missing =
        matches!(code, code::INVALID_PARAMS | code::RESOURCE_NOT_FOUND) && json::is_object(data);
    is_missing.then(|| json::with(data, "uri", context.request.get(Key::Uri)))
}
