//! Where discovery looks for metadata, and what it accepts. Nothing here does I/O.

use url::{Host, Position, Url};

use super::DiscoveryError;
use super::metadata::{AuthorizationServerMetadata, ProtectedResourceMetadata};
use crate::credentials::oauth::quirks::fits_tenant_template;
use crate::net::AddressClass;

const RESOURCE_PATH: &str = "/.well-known/oauth-protected-resource";
const OAUTH_PATH: &str = "/.well-known/oauth-authorization-server";
const OPENID_PATH: &str = "/.well-known/openid-configuration";
/// The names under which clouds serve a machine's credentials.
const INSTANCE_SERVICE_HOSTS: &[&str] =
    &["metadata", "metadata.azure.internal", "metadata.google.internal"];

/// A URL that may hold an authorization server's metadata.
#[derive(Debug)]
pub(super) struct MetadataLocation {
    pub url: Url,
    /// The `issuer` that a document at this URL must state.
    pub issuer: String,
}

/// The well-known URLs of a server's protected resource metadata, in the order to try them.
pub(super) fn resource_metadata_urls(server: &Url) -> Vec<Url> {
    let paths = match server.path().trim_matches('/') {
        "" => vec![RESOURCE_PATH.to_owned()],
        path => vec![
            format!("{RESOURCE_PATH}/{path}"),
            // Not in RFC 9728, but where a server that is mounted below a path can serve it.
            format!("/{path}{RESOURCE_PATH}"),
            RESOURCE_PATH.to_owned(),
        ],
    };
    paths.iter().map(|path| with_path(server, path)).collect()
}

/// Resolves a challenge's `resource_metadata`. `None` if the URL must not be fetched.
pub(super) fn advertised_metadata_url(server: &Url, reference: &str) -> Option<Url> {
    let url = resolve(server, Some(reference.trim()).filter(|text| !text.is_empty())?)?;
    let is_downgrade = server.scheme() == "https" && url.scheme() != "https";
    let is_allowed = is_same_origin(server, &url) || (!is_downgrade && may_fetch(server, &url));
    is_allowed.then_some(url)
}

/// Whether discovery follows a redirect: within an origin, or to a well-known URL that the server
/// could have named. Some servers send such requests on to their provider.
pub(super) fn may_follow(server: &Url, from: &Url, to: &Url) -> bool {
    is_same_origin(from, to)
        || (to.path().contains("/.well-known/")
            && advertised_metadata_url(server, to.as_str()).is_some())
}

/// Checks that protected resource metadata describes `server`, so that a server cannot obtain
/// tokens that are meant for another resource. Returns the resource as it is published.
///
/// The resource may be the server's URL or a parent path, whatever its query and its final slash.
/// Any other must be the one that the operator has `named`.
pub(super) fn validate_resource(
    server: &Url,
    named: Option<&str>,
    metadata: &ProtectedResourceMetadata,
) -> Result<String, DiscoveryError> {
    let covers_server = |resource: Url| {
        let below = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        // RFC 8707 forbids a fragment.
        resource.fragment().is_none()
            && is_same_origin(server, &resource)
            && below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
    };
    let is_named = |text: &str| {
        named.is_some_and(|it| {
            !it.is_empty() && it.trim_end_matches('/') == text.trim_end_matches('/')
        })
    };
    let first = metadata.resources().next().ok_or(DiscoveryError::NoResource)?;
    let fitting =
        metadata.resources().find(|it| is_named(it) || Url::parse(it).is_ok_and(covers_server));
    fitting.map(Into::into).ok_or_else(|| DiscoveryError::WrongResource {
        server: server.to_string(),
        found: first.to_owned(),
    })
}

/// Where to look for the metadata of `named`, an authorization server that the protected resource
/// metadata at `document_url` names. Empty if that server must not be contacted.
pub(super) fn named_server_locations(
    server: &Url,
    document_url: &Url,
    named: &str,
) -> Vec<MetadataLocation> {
    let Some(url) = resolve(document_url, named) else { return Vec::new() };
    // A server at a private IP address may be its own authorization server, over HTTPS.
    let is_own_private_origin = url.scheme() == "https"
        && is_same_origin(server, &url)
        && literal_class(&url) == Some(AddressClass::Private);
    if !is_own_private_origin && !may_fetch(server, &url) {
        return Vec::new();
    }
    // Issuers are compared as text, and parsing would drop such details as an explicit `:443`.
    let spelling = if Url::parse(named).is_ok() { named } else { url.as_str() };
    if url.path().contains("/.well-known/") {
        // The document names the URL of the metadata in place of the issuer.
        let origin = origin_as_written(spelling).unwrap_or(&url[..Position::BeforePath]);
        let issuer = implied_issuer(origin, &url);
        return issuer.map(|issuer| MetadataLocation { url, issuer }).into_iter().collect();
    }
    let urls = authorization_metadata_urls(&url).into_iter();
    urls.map(|url| MetadataLocation { url, issuer: spelling.to_owned() }).collect()
}

/// Where to look if the MCP server names no authorization server, and so is its own (MCP
/// 2025-03-26).
pub(super) fn own_server_locations(server: &Url) -> Vec<MetadataLocation> {
    let locate = |url: Url| {
        let issuer = implied_issuer(&server[..Position::BeforePath], &url)?;
        Some(MetadataLocation { url, issuer })
    };
    authorization_metadata_urls(server).into_iter().filter_map(locate).collect()
}

/// The endpoints that MCP 2025-03-26 prescribes for a server that publishes no metadata at all.
pub(super) fn default_endpoints(server: &Url) -> AuthorizationServerMetadata {
    AuthorizationServerMetadata {
        authorization_endpoint: with_path(server, "/authorize").into(),
        token_endpoint: with_path(server, "/token").into(),
        registration_endpoint: Some(with_path(server, "/register").into()),
        ..Default::default()
    }
}

/// Checks that the metadata states the `expected` issuer (RFC 8414, section 3.3), so that one
/// authorization server cannot pose as another. Only a `/` straight after the host, and Entra's
/// tenant, may differ.
pub(super) fn validate_issuer(
    metadata: &AuthorizationServerMetadata,
    expected: &str,
) -> Result<(), DiscoveryError> {
    let is_root_of = |long: &str, short: &str| {
        long.strip_suffix('/') == Some(short) && origin_as_written(short) == Some(short)
    };
    let found = metadata.issuer.as_deref().ok_or(DiscoveryError::NoIssuer)?;
    let is_valid = found == expected
        || is_root_of(found, expected)
        || is_root_of(expected, found)
        || fits_tenant_template(found, expected);
    is_valid.then_some(()).ok_or_else(|| DiscoveryError::WrongIssuer {
        expected: expected.to_owned(),
        found: found.to_owned(),
    })
}

/// Whether the token endpoint is at the origin of `url`.
pub(super) fn has_endpoint_at(metadata: &AuthorizationServerMetadata, url: &str) -> bool {
    have_same_origin(&metadata.token_endpoint, url)
}

/// As [`is_same_origin`], for URLs as text.
pub(super) fn have_same_origin(first: &str, second: &str) -> bool {
    matches!((Url::parse(first), Url::parse(second)), (Ok(a), Ok(b)) if is_same_origin(&a, &b))
}

/// Checks that the authorization server supports the authorization code flow with PKCE.
///
/// A list that is absent rules nothing out: servers that support PKCE often fail to say so, and
/// the default endpoints come with no lists.
pub(in crate::credentials::oauth) fn validate_code_flow(
    metadata: &AuthorizationServerMetadata,
) -> Result<(), DiscoveryError> {
    let rules_out = |list: &Option<Vec<String>>, item: &str| {
        list.as_ref().is_some_and(|list| list.iter().all(|listed| listed != item))
    };
    if rules_out(&metadata.response_types_supported, "code") {
        return Err(DiscoveryError::Unsupported("the response type `code`"));
    }
    if rules_out(&metadata.code_challenge_methods_supported, "S256") {
        return Err(DiscoveryError::Unsupported("PKCE with the method `S256`"));
    }
    Ok(())
}

/// Whether both URLs are HTTP URLs with the same scheme, host and port.
fn is_same_origin(first: &Url, second: &Url) -> bool {
    // A `blob:` URL has the origin of the URL inside it, hence the check of the scheme.
    is_http(first) && is_http(second) && first.origin() == second.origin()
}

/// The well-known URLs of an issuer's metadata, in the order of the MCP specification.
fn authorization_metadata_urls(issuer: &Url) -> Vec<Url> {
    let paths = match issuer.path().trim_matches('/') {
        "" => vec![OAUTH_PATH.to_owned(), OPENID_PATH.to_owned()],
        path => vec![
            format!("{OAUTH_PATH}/{path}"),
            format!("{OPENID_PATH}/{path}"),
            format!("/{path}{OPENID_PATH}"),
            // Where MCP 2025-03-26 has the document, whatever the path.
            OAUTH_PATH.to_owned(),
        ],
    };
    paths.iter().map(|path| with_path(issuer, path)).collect()
}

/// The issuer that a well-known URL belongs to: `origin`, then the URL's path without the
/// well-known part, which may come first or last.
fn implied_issuer(origin: &str, url: &Url) -> Option<String> {
    let (path, parts) = (url.path(), [OAUTH_PATH, OPENID_PATH]);
    let after = |part: &&str| path.strip_prefix(*part)?.strip_prefix('/');
    let before = |part: &&str| {
        let rest = path.strip_suffix('/').unwrap_or(path).strip_suffix(*part)?;
        Some(rest.trim_start_matches('/'))
    };
    let issuer_path = parts.iter().find_map(after).or_else(|| parts.iter().find_map(before))?;
    Some(format!("{origin}/{issuer_path}"))
}

/// Whether `server` may point discovery at `url`, going by the URL's text: the host must be
/// public, unless both are on this machine. The dialer checks the addresses behind a name.
fn may_fetch(server: &Url, url: &Url) -> bool {
    let is_instance_service = domain(url).is_some_and(|it| INSTANCE_SERVICE_HOSTS.contains(&it));
    match is_local(url) {
        _ if !is_http(url) || is_instance_service => false,
        true => is_local(server),
        false => literal_class(url).is_none_or(|class| class == AddressClass::Public),
    }
}

/// Whether the host is a loopback address, `localhost` or a name below it.
fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => domain(url).is_some_and(|name| name.rsplit('.').next() == Some("localhost")),
    }
}

/// The class of the URL's host, if the host is an IP address.
fn literal_class(url: &Url) -> Option<AddressClass> {
    match url.host()? {
        Host::Ipv4(address) => Some(AddressClass::of(address.into())),
        Host::Ipv6(address) => Some(AddressClass::of(address.into())),
        Host::Domain(_) => None,
    }
}

fn domain(url: &Url) -> Option<&str> {
    url.domain().map(|name| name.trim_end_matches('.'))
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// The scheme and authority at the start of a URL's text.
fn origin_as_written(url: &str) -> Option<&str> {
    let (_, rest) = url.split_once("://")?;
    let tail = rest.trim_start_matches(|letter| !matches!(letter, '/' | '?' | '#'));
    url.strip_suffix(tail)
}

/// Parses an absolute URL, or a reference that is relative to `base`.
fn resolve(base: &Url, reference: &str) -> Option<Url> {
    Url::parse(reference).or_else(|_| base.join(reference)).ok()
}

/// The URL with another path, and without its query and fragment.
fn with_path(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    url
}
