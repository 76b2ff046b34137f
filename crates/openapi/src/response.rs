//! Turns an HTTP response into a tool's result.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::{Encoding, UTF_8};
use http::{HeaderMap, Method, StatusCode, header};
use mcpool_wire::json::{self, Object};

use crate::body::{essence, is_json};
use crate::request::Request;

/// How much of an error's body a model is shown. An error page can be long, and says little.
const ERROR_BYTES: usize = 4096;
/// The images that model APIs take.
const IMAGES: [&str; 4] = ["image/gif", "image/jpeg", "image/png", "image/webp"];

/// The MCP result for a response, as JSON. `redact` removes secrets from what an error quotes.
pub fn result(
    request: &Request,
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    redact: impl Fn(&str) -> String,
) -> Vec<u8> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let media_type = header(header::CONTENT_TYPE).unwrap_or_default();
    // These say where a new thing is, and where the next page is.
    let names = [header::LOCATION, header::LINK].into_iter();
    let notes = names.filter_map(|name| Some(format!("\n{name}: {}", header(name.clone())?)));
    let heading = redact(&format!("HTTP {status}{}", notes.collect::<String>()));
    let is_done = status.is_success() || status == StatusCode::SEE_OTHER;
    let content = match text(media_type, body) {
        text if !is_done => {
            let text = redact(&text.unwrap_or_default());
            let start = &text[..text.floor_char_boundary(ERROR_BYTES)];
            return error_result(format!("{heading}\n{start}{}", advice(request, status)).trim());
        }
        _ if body.is_empty() => vec![text_block(&heading)],
        Some(text) if heading.contains('\n') => vec![text_block(&text), text_block(&heading)],
        Some(text) => vec![text_block(&text)],
        None => vec![binary_block(&request.path, &essence(media_type), body)],
    };
    Object::new().raw("content", json::array(content)).finish()
}

/// A result that reports an error in these words, as JSON.
pub fn error_result(text: &str) -> Vec<u8> {
    Object::new().raw("content", json::array([text_block(text)])).raw("isError", "true").finish()
}

fn advice(request: &Request, status: StatusCode) -> &'static str {
    match request.method {
        Method::GET | Method::HEAD => "",
        _ if status.is_redirection() => "\nThe request was not sent again to the new location.",
        _ if status.is_server_error() => {
            "\nThe call may have taken effect; check before repeating it."
        }
        _ => "",
    }
}

/// The body as text, if its type says that it is text, or it has no type and reads as UTF-8.
fn text<'a>(media_type: &str, body: &'a [u8]) -> Option<Cow<'a, str>> {
    let (essence, lower) = (essence(media_type), media_type.to_ascii_lowercase());
    let label = lower.split("charset=").nth(1).and_then(|rest| rest.split(';').next());
    let encoding = label.and_then(|it| Encoding::for_label(it.trim_matches(['"', ' ']).as_bytes()));
    let is_text = essence.starts_with("text/") || is_json(&essence) || essence.ends_with("xml");
    let is_media =
        ["image/", "audio/", "video/", "application/pdf"].iter().any(|it| essence.starts_with(it));
    match str::from_utf8(body) {
        _ if is_text => Some(encoding.unwrap_or(UTF_8).decode(body).0),
        Ok(text)
            if !is_media && !text.contains(|it: char| it.is_control() && !it.is_whitespace()) =>
        {
            Some(text.into())
        }
        _ => None,
    }
}

fn text_block(text: &str) -> Vec<u8> {
    Object::new().text("type", "text").text("text", text).finish()
}

fn binary_block(path: &str, essence: &str, body: &[u8]) -> Vec<u8> {
    let media_type = if essence.is_empty() { "application/octet-stream" } else { essence };
    let (block, data) = (Object::new().text("mimeType", media_type), STANDARD.encode(body));
    if IMAGES.contains(&essence) || essence.starts_with("audio/") {
        return block.text("type", &essence[..5]).text("data", &data).finish();
    }
    let resource = block.text("uri", &format!("openapi://response{path}")).text("blob", &data);
    Object::new().text("type", "resource").raw("resource", resource.finish()).finish()
}
