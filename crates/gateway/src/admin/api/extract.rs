//! Extractors for bodies and query strings, which reject a request with an [`ApiError`].

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use mcpool::internal::time::timeout;
use mcpool_store::internal::Page;
use mcpool_wire::json;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::{ApiError, ApiResult};

/// The greatest size of a body or a spec. An agent with a thousand servers fits.
pub(super) const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_BODY_DEPTH: usize = 32;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_PAGE_SIZE: u32 = 100;
const MAX_PAGE_SIZE: u32 = 1000;

/// A body that is a valid JSON object, kept as text.
pub(super) struct JsonBody(pub Bytes);

impl JsonBody {
    pub fn read<T: DeserializeOwned>(&self) -> ApiResult<T> {
        serde_json::from_slice(&self.0).map_err(ApiError::invalid)
    }
}

impl<S: Sync> FromRequest<S> for JsonBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        if !is_json(request.headers()) {
            let advice = "send the header `Content-Type: application/json`";
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, advice));
        }
        let reading = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES);
        let timed_out =
            |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive whole");
        let text =
            timeout(BODY_TIMEOUT, reading).await.map_err(timed_out)?.map_err(|_| too_large())?;
        let text = text.slice_ref(text.trim_ascii());
        json::validate(&text, MAX_BODY_DEPTH)
            .map_err(|error| ApiError::invalid(format_args!("the body cannot be read: {error}")))?;
        match json::is_object(&text) {
            true => Ok(Self(text)),
            false => Err(ApiError::invalid("the body must be a JSON object")),
        }
    }
}

pub(super) fn too_large() -> ApiError {
    let message = format_args!("a body or a spec may have at most {MAX_BODY_BYTES} bytes");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// The query string, parsed.
pub(super) struct QueryParams<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for QueryParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let query =
            Query::try_from_uri(&parts.uri).map_err(|it| ApiError::invalid(it.body_text()))?;
        Ok(Self(query.0))
    }
}

/// The query string of a route that lists things page by page.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PageQuery {
    /// Only what belongs to this agent.
    pub agent: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// The most items, from 1 to 1000. The default is 100.
    pub limit: Option<u32>,
}

impl PageQuery {
    /// The page to read. It is one item longer than was asked for, to show whether there are more.
    pub fn page(&self) -> ApiResult<Page<'_>> {
        match self.limit.unwrap_or(DEFAULT_PAGE_SIZE) {
            limit @ 1..=MAX_PAGE_SIZE => {
                Ok(Page { after: self.cursor.as_deref().unwrap_or_default(), limit: limit + 1 })
            }
            _ => Err(ApiError::invalid(format_args!("`limit` must be from 1 to {MAX_PAGE_SIZE}"))),
        }
    }

    /// Cuts sorted items down to the page, and gives the cursor of the next page.
    pub fn truncate<T>(&self, items: &mut Vec<T>, id: impl Fn(&T) -> &str) -> Option<String> {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE_SIZE) as usize;
        let has_more = items.len() > limit;
        items.truncate(limit);
        items.last().filter(|_| has_more).map(|last| id(last).to_owned())
    }
}

/// Validates the parameter `limit` of a list that has no pages.
pub(super) fn parse_limit(limit: Option<usize>, default: usize, most: usize) -> ApiResult<usize> {
    let limit = Some(limit.unwrap_or(default)).filter(|limit| (1..=most).contains(limit));
    limit.ok_or_else(|| ApiError::invalid(format_args!("`limit` must be from 1 to {most}")))
}

/// Validates the field `expires_in`, which is in seconds.
pub(super) fn parse_expires_in(seconds: Option<f64>) -> ApiResult<Option<Duration>> {
    let ttl = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|ttl| !ttl.is_zero());
    let invalid = || ApiError::invalid("`expires_in` must be a number of seconds above 0");
    seconds.map(|seconds| ttl(seconds).ok_or_else(invalid)).transpose()
}

/// Whether a request's `Content-Type` is JSON.
pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    let value = headers.get(header::CONTENT_TYPE);
    let found = value.and_then(|value| value.as_bytes().split(|byte| *byte == b';').next());
    found.is_some_and(|found| found.trim_ascii().eq_ignore_ascii_case(b"application/json"))
}
