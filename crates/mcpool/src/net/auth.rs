//! The interface through which an HTTP endpoint gets credentials.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::{HeaderName, HeaderValue, StatusCode};

use super::Cause;

/// Supplies the headers that authenticate requests. An ordinary request calls only
/// [`cached`](Self::cached), and so allocates nothing.
pub(crate) trait AuthSource: Send + Sync {
    /// What can be sent without waiting.
    fn cached(&self) -> CachedAuth;

    /// Gets valid headers, after [`cached`](Self::cached) has answered [`CachedAuth::Stale`].
    fn renew(&self) -> BoxFuture<'_, Result<Arc<AuthHeaders>, Cause>>;

    /// Decides what follows a 401 or a 403. An error fails the request, as rejected.
    fn on_rejection<'a>(
        &'a self,
        rejection: AuthRejection<'a>,
    ) -> BoxFuture<'a, Result<RejectionOutcome, Cause>>;
}

/// The headers that authenticate a request.
#[derive(Default)]
pub(crate) struct AuthHeaders {
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// Tells these headers from earlier and later ones of the same source.
    pub serial: String,
}

/// What an [`AuthSource`] has at hand.
pub(crate) enum CachedAuth {
    /// Nobody is logged in, so the request goes without credentials.
    Anonymous,
    Valid(Arc<AuthHeaders>),
    /// The headers have not been fetched yet, or are due for renewal.
    Stale,
}

/// A response with status 401 or 403.
pub(crate) struct AuthRejection<'a> {
    /// The headers that the request carried.
    pub sent: Option<&'a AuthHeaders>,
    pub status: StatusCode,
    /// The response's `WWW-Authenticate` headers, joined by commas.
    pub challenge: &'a str,
    /// Whether the request was already a retry after a rejection.
    pub is_retry: bool,
}

/// What follows an [`AuthRejection`].
pub(crate) enum RejectionOutcome {
    /// The source has other headers now, so the request is sent again.
    Retry,
    /// The response is not about this source's credentials, and goes to the caller.
    Unrelated,
}
