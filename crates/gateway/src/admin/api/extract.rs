//! Reading requests, so that every refusal is a [`Problem`].

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use mcpool_store::internal::Page;
use mcpool_wire::json;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Answer, Problem, documented};

/// An agent with a thousand servers fits.
pub(super) const BODY_BYTES: usize = 1 << 20;
const BODY_DEPTH: usize = 32;
const BODY_TIME: Duration = Duration::from_secs(30);
const PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;

/// A JSON object, as it was written.
pub(crate) struct Body(pub Bytes);

impl Body {
    pub fn read<T: DeserializeOwned>(&self) -> Answer<T> {
        serde_json::from_slice(&self.0).map_err(Problem::invalid)
    }
}

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        if !is_json(request.headers()) {
            let mend = "send the header `Content-Type: application/json`";
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, mend));
        }
        let reading = axum::body::to_bytes(request.into_body(), BODY_BYTES);
        let late = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive whole");
        let text = tokio::time::timeout(BODY_TIME, reading)
            .await
            .map_err(late)?
            .map_err(|_| too_large())?;
        let text = text.slice_ref(text.trim_ascii());
        json::validate(&text, BODY_DEPTH)
            .map_err(|error| Problem::invalid(format_args!("the body cannot be read: {error}")))?;
        match json::is_object(&text) {
            true => Ok(Self(text)),
            false => Err(Problem::invalid("the body must be a JSON object")),
        }
    }
}

pub(super) fn too_large() -> Problem {
    let message = format_args!("a body or a spec may have at most {BODY_BYTES} bytes");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// The query string.
pub(crate) struct Params<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let query =
            Query::try_from_uri(&parts.uri).map_err(|it| Problem::invalid(it.body_text()))?;
        Ok(Self(query.0))
    }
}

documented! {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    pub(super) struct Listing {
        /// Only what belongs to this agent.
        pub agent: Option<String>,
        /// The `next_cursor` of the page before.
        cursor: Option<String>,
        /// The most items, from 1 to 1000. The default is 100.
        limit: Option<u32>,
    }
}

impl Listing {
    /// One item longer than was asked for, which shows whether there are more.
    pub fn page(&self) -> Answer<Page<'_>> {
        match self.limit.unwrap_or(PAGE) {
            limit @ 1..=LARGEST_PAGE => {
                Ok(Page { after: self.cursor.as_deref().unwrap_or_default(), limit: limit + 1 })
            }
            _ => Err(Problem::invalid(format_args!("`limit` must be from 1 to {LARGEST_PAGE}"))),
        }
    }

    /// Cuts sorted items down to the page, and gives the cursor of the next.
    pub fn cut<T>(&self, items: &mut Vec<T>, id: impl Fn(&T) -> &str) -> Option<String> {
        let limit = self.limit.unwrap_or(PAGE) as usize;
        let has_more = items.len() > limit;
        items.truncate(limit);
        items.last().filter(|_| has_more).map(|last| id(last).to_owned())
    }
}

/// The field `expires_in`.
pub(super) fn life(seconds: Option<f64>) -> Answer<Option<Duration>> {
    let life = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|life| !life.is_zero());
    let invalid = || Problem::invalid("`expires_in` must be a number of seconds above 0");
    seconds.map(|seconds| life(seconds).ok_or_else(invalid)).transpose()
}

pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    let value = headers.get(header::CONTENT_TYPE);
    let found = value.and_then(|value| value.as_bytes().split(|byte| *byte == b';').next());
    found.is_some_and(|found| found.trim_ascii().eq_ignore_ascii_case(b"application/json"))
}
