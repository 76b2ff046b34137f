//! Reads the document that a server's `openapi` names.

use std::fs::File;
use std::io::Read;

use http::{HeaderMap, HeaderValue, Method, header};
use mcpool_openapi::{Api, Configured};
use mcpool_wire::Frame;
use serde_json::Value;
use url::Url;

use crate::base::encoding::decode_text;
use crate::base::workers::Job;
use crate::config::{SourceText, is_web_url, parse_document};
use crate::net::{Cause, HttpEndpoint};
use crate::shared_io::SharedIo;

/// The largest document. GitHub's and Stripe's are about a third of it.
const MAX_BYTES: usize = 32 << 20;
/// The most values in a JSON document, which keeps its tree to some hundreds of MiB.
const MAX_VALUES: usize = 2_000_000;

/// Reads a file or a URL. A URL gets the server's credentials only if it is of the API's origin.
pub(super) async fn load(
    io: &SharedIo,
    endpoint: &HttpEndpoint,
    location: &str,
    configured: Configured,
) -> Result<Api, Cause> {
    let fetched = match Url::parse(location) {
        Ok(url) if is_web_url(location) => Some(fetch(io, endpoint, url).await?),
        _ => None,
    };
    let path = location.to_owned();
    let read = move || {
        let document = parse(&fetched.map_or_else(|| read_file(&path), Ok)?)?;
        Api::new(&document, &configured).map_err(|error| error.to_string())
    };
    Job::Listing.run(read).await.map_err(unusable)
}

fn unusable(reason: String) -> Cause {
    Cause::Misconfigured(format!("its OpenAPI document cannot be used: {reason}"))
}

async fn fetch(io: &SharedIo, endpoint: &HttpEndpoint, url: Url) -> Result<Vec<u8>, Cause> {
    let accept = HeaderValue::from_static("application/json, application/yaml, */*;q=0.8");
    let headers = HeaderMap::from_iter([(header::ACCEPT, accept)]);
    let sent = match url.origin() == endpoint.url().origin() {
        true => endpoint.send_to(url, &Method::GET, &headers, &Frame::default(), None).await,
        false => endpoint.get_elsewhere(url, &headers).await,
    };
    let mut response = sent.map_err(|fault| fault.cause)?;
    match response.status.as_u16() {
        200..300 => {}
        status @ (401 | 403) => return Err(Cause::Unauthorized(status)),
        status => {
            let detail = " for its OpenAPI document; check `openapi`".to_owned();
            return Err(Cause::Status { status, detail });
        }
    }
    let body = super::read_body(&mut response, MAX_BYTES, &mut io.budget.reserve()).await;
    response.finish();
    body.map_err(
        |cause| if let Cause::Malformed(_) = cause { unusable(too_large()) } else { cause },
    )
}

fn read_file(path: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|it| it.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("{path} cannot be read: {error}"))?;
    if bytes.len() > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn too_large() -> String {
    format!("it is larger than {} MiB; remove the paths that you do not need", MAX_BYTES >> 20)
}

fn parse(bytes: &[u8]) -> Result<Value, String> {
    let text = decode_text(bytes).map_err(|_| "it is not text".to_owned())?;
    if !text.trim_start().starts_with('{') {
        let tree = SourceText::decode(Some("openapi.yaml".as_ref()), bytes);
        let tree = tree.and_then(|source| parse_document(&source));
        return tree.map(|tree| tree.to_json()).map_err(|problem| {
            format!("line {}: {}", problem.line().unwrap_or(1), problem.message())
        });
    }
    // An object costs as much memory as several plain values.
    let marks =
        memchr::memchr_iter(b',', bytes).count() + 4 * memchr::memchr_iter(b'{', bytes).count();
    if marks > MAX_VALUES {
        return Err("it has too many values; remove the paths that you do not need".to_owned());
    }
    serde_json::from_str(&text).map_err(|error| format!("it is not JSON: {error}"))
}
