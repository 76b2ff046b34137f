//! Where a client may have a browser sent back to.

use url::{Host, Url};

const MAX_URI_BYTES: usize = 512;
/// The schemes that make a browser run or read something, whatever `redirect_schemes` says.
const UNSAFE_SCHEMES: [&str; 7] =
    ["about", "blob", "data", "file", "http", "javascript", "vbscript"];

/// Whether the URL leads to a program on the person's own machine.
pub(super) fn is_loopback(url: &Url) -> bool {
    url.scheme() == "http"
        && match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
}

/// Parses a redirect URI, or says why it is not allowed. `schemes` are allowed besides https.
pub(super) fn parse(uri: &str, schemes: &[String]) -> Result<Url, String> {
    let is_plain = |url: &Url| {
        url.fragment().is_none() && url.username().is_empty() && url.password().is_none()
    };
    let fits = uri.len() <= MAX_URI_BYTES
        && uri.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let url = Url::parse(uri).ok().filter(|url| fits && is_plain(url)).ok_or_else(|| {
        format!("a redirect URI must be a URL of at most {MAX_URI_BYTES} bytes, with no user or fragment")
    })?;
    match url.scheme() {
        "https" => Ok(url),
        _ if is_loopback(&url) => Ok(url),
        scheme if UNSAFE_SCHEMES.contains(&scheme) => {
            Err("a redirect URI must use https, or http on localhost".to_owned())
        }
        scheme if schemes.iter().any(|allowed| allowed.eq_ignore_ascii_case(scheme)) => Ok(url),
        scheme => Err(format!(
            "a redirect URI must use https, or http on localhost; the gateway's operator can allow this one \
             with `auth.login.redirect_schemes: [{scheme}]`"
        )),
    }
}

/// Whether `asked` is the URI that was `registered`: the same text, except that a program on the
/// person's machine may listen on any port (RFC 8252, section 7.3).
pub(super) fn is_same(registered: &str, asked: &str) -> bool {
    let without_port = |uri: &str| {
        let url = Url::parse(uri).ok().filter(is_loopback)?;
        let rest = uri.strip_prefix("http://")?.strip_prefix(url.host_str()?)?;
        let rest = rest
            .strip_prefix(':')
            .map_or(rest, |port| port.trim_start_matches(|it: char| it.is_ascii_digit()));
        Some((url.host_str()?.to_owned(), rest.to_owned()))
    };
    registered == asked
        || without_port(registered).is_some_and(|own| without_port(asked) == Some(own))
}

#[cfg(test)]
mod tests {
    use super::{is_same, parse};

    #[test]
    fn only_the_port_on_loopback_may_differ() {
        assert!(is_same("http://127.0.0.1:1/cb", "http://127.0.0.1:2/cb"));
        assert!(is_same("http://localhost/cb", "http://localhost:2/cb"));
        for other in [
            "http://127.0.0.1:2/cb/",
            "http://127.0.0.1:1/x/../cb",
            "http://127.0.0.1:1/cb?a",
            "http://localhost:1/cb",
            "http://127.0.0.1:1@a.example/cb",
        ] {
            assert!(!is_same("http://127.0.0.1:1/cb", other), "{other}");
        }
        assert!(!is_same("https://a.example/cb", "https://a.example:8443/cb"));
    }

    #[test]
    fn a_scheme_must_be_safe_and_allowed() {
        let schemes = ["cursor".to_owned(), "javascript".to_owned(), "http".to_owned()];
        for good in ["https://a.example/cb", "http://[::1]:5/cb", "cursor://app/cb"] {
            assert!(parse(good, &schemes).is_ok(), "{good}");
        }
        for bad in [
            "http://a.example/cb",
            "javascript:alert(1)",
            "zed://cb",
            "https://a.example/#f",
            "https://u@a.example/",
            "/cb",
            "https://a.example/\n",
        ] {
            assert!(parse(bad, &schemes).is_err(), "{bad}");
        }
    }
}
