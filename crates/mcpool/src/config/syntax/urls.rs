//! The URLs of remote servers and other HTTP endpoints.

use url::Url;

/// Why a string is not an HTTP URL. The message follows the key's name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum UrlError {
    #[error("is not a URL: {0}")]
    Syntax(#[from] url::ParseError),
    #[error("must start with http:// or https://")]
    Scheme,
}

/// Parses an `http` or `https` URL.
pub(crate) fn parse_url(text: &str) -> Result<Url, UrlError> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(UrlError::Scheme),
        Err(error) => Err(error.into()),
    }
}

/// Whether the URL's path ends in `/sse`, the usual path of the legacy SSE transport.
pub(crate) fn has_sse_path(url: &str) -> bool {
    url.split(['?', '#']).next().is_some_and(|path| path.trim_end_matches('/').ends_with("/sse"))
}

/// Whether a setting that takes a file or a URL names a URL.
pub(crate) fn is_web_url(text: &str) -> bool {
    let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}
