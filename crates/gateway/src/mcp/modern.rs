//! Validates what a modern request says about itself: its version, capabilities and headers.

use http::HeaderMap;
use mcpool::internal::calls::Client;
use mcpool_wire::headers::{self, Param};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, LogLevel, Message, Method, RpcError, Version, code};

/// Whether the request claims to be modern, rightly or not.
pub(crate) fn is_modern(request: &Message) -> bool {
    request.get(Key::ProtocolVersion).or(request.get(Key::ClientCapabilities)).is_some()
}

/// The client that sent the request: `base`, with what the request's `_meta` declares.
pub(crate) fn client_of(request: &Message, base: Client) -> Result<Client, RpcError> {
    let missing = |key: Key| {
        RpcError::invalid_params(format!(
            "The request lacks _meta[\"{}\"]. Add it, or begin with `initialize`.",
            key.name()
        ))
    };
    request.text(Key::ProtocolVersion).ok_or_else(|| missing(Key::ProtocolVersion))?;
    let capabilities = request.share(Key::ClientCapabilities).filter(|raw| json::is_object(raw));
    let level = request.get(Key::LogLevel).map(|raw| {
        json::text(raw).and_then(|name| LogLevel::parse(&name)).ok_or_else(unknown_level)
    });
    Ok(Client {
        era: Era::Modern,
        capabilities: capabilities.ok_or_else(|| missing(Key::ClientCapabilities))?,
        log_level: level.transpose()?,
        ..base
    })
}

pub(super) fn unknown_level() -> RpcError {
    RpcError::invalid_params(
        "The log level must be one of debug, info, notice, warning, error, critical, alert and emergency.",
    )
}

pub(crate) fn check_version(request: &Message) -> Result<(), RpcError> {
    match request.text(Key::ProtocolVersion).unwrap_or_default() {
        requested if requested == Version::MODERN.name() => Ok(()),
        requested => Err(unsupported(&requested)),
    }
}

pub(super) fn supported_versions() -> Vec<u8> {
    json::array(Version::ALL.map(|version| json::quote(version.name())))
}

/// The error for a protocol version that mcpool does not speak.
pub(crate) fn unsupported(requested: &str) -> RpcError {
    let requested: String = requested.chars().take(64).collect();
    let message = format!(
        "Unsupported protocol version. Use {}, or an earlier one with `initialize`.",
        Version::MODERN.name()
    );
    RpcError::new(code::UNSUPPORTED_VERSION, message).with_data(
        Object::new().raw("supported", supported_versions()).text("requested", &requested),
    )
}

/// Checks that the headers agree with the body, since a proxy in front may have acted on them.
pub(crate) fn check_headers(request: &Message, received: &HeaderMap) -> Result<(), RpcError> {
    // The modern era lacks these methods, and so has no name to mirror for them.
    let is_legacy =
        matches!(request.method(), Method::TaskResult | Method::Subscribe | Method::Unsubscribe);
    let name = request.method().name_key().filter(|_| !is_legacy).and_then(|key| request.text(key));
    let mirrored = [
        (headers::VERSION, request.text(Key::ProtocolVersion)),
        (headers::METHOD, request.text(Key::Method)),
        (headers::NAME, name),
    ];
    for (header, expected) in mirrored {
        let Some(expected) = expected else { continue };
        if only(received, header)?.and_then(headers::decode).is_none_or(|found| found != expected) {
            return Err(mismatch(header));
        }
    }
    Ok(())
}

/// Checks that the headers which mirror a tool's arguments agree with those arguments.
pub(super) fn check_params(
    request: &Message,
    params: &[Param],
    received: &HeaderMap,
) -> Result<(), RpcError> {
    let arguments = request.get(Key::Arguments).unwrap_or(b"{}");
    params.iter().try_for_each(|param| {
        match param.agrees(arguments, only(received, param.header())?) {
            true => Ok(()),
            false => Err(mismatch(param.header())),
        }
    })
}

/// The value of a header that must not be repeated.
fn only<'a>(received: &'a HeaderMap, header: &str) -> Result<Option<&'a [u8]>, RpcError> {
    let mut values = received.get_all(header).into_iter();
    match (values.next(), values.next()) {
        (value, None) => Ok(value.map(http::HeaderValue::as_bytes)),
        _ => Err(mismatch(header)),
    }
}

fn mismatch(header: &str) -> RpcError {
    RpcError::new(
        code::HEADER_MISMATCH,
        format!("Header mismatch: {header} is missing, or does not say what the body says."),
    )
}
