//! The sequence of requests that finds an MCP server's OAuth metadata.

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use url::Url;

use super::DiscoveryError;
use super::metadata::{AuthorizationServerMetadata, ProtectedResourceMetadata};
use super::rules::{self, MetadataLocation};
use crate::credentials::oauth::Challenge;
use crate::net::{HttpClient, HttpError, asks_for_login, challenges};

/// The most requests for one document, redirects included.
const MAX_REQUESTS: usize = 10;
/// The `MCP-Protocol-Version` of each request. No revision is negotiated yet, so it is the oldest.
const PROTOCOL_VERSION: &str = "2024-11-05";

/// What a search found.
#[derive(Debug, Default)]
pub(super) struct SearchResult {
    /// `None` if the server names no authorization server, and publishes no metadata as one.
    pub metadata: Option<AuthorizationServerMetadata>,
    /// The `resource` of the protected resource metadata, validated and spelled as published.
    pub resource: Option<String>,
    /// The scopes that the challenge asks for, or else those that the resource supports.
    pub scope: Option<String>,
}

/// What the operator has named in the `oauth` settings, which is trusted.
#[derive(Clone, Copy, Default)]
pub(super) struct Named<'a> {
    pub issuer: Option<&'a str>,
    pub resource: Option<&'a str>,
    pub metadata_url: Option<&'a str>,
}

/// Validated protected resource metadata, and the URL that it came from.
struct ResourceDocument {
    url: Url,
    resource: String,
    metadata: ProtectedResourceMetadata,
}

/// A search for the metadata of one MCP server.
///
/// An address that fails does not end it, since web apps answer 500 or redirect to a page for routes
/// that they lack. But a failure rules out the fallbacks that an outage could otherwise select.
pub(super) struct MetadataSearch<'a> {
    client: &'a HttpClient,
    server: &'a Url,
    named: Named<'a>,
    user_agent: Option<HeaderValue>,
    /// The first failure, which rules out the default endpoints.
    failure: Option<DiscoveryError>,
    /// Whether a failure hides a document that probably exists. That also rules out the server as
    /// its own authorization server.
    is_outage: bool,
}

impl<'a> MetadataSearch<'a> {
    pub fn new(
        client: &'a HttpClient,
        server: &'a Url,
        named: Named<'a>,
        user_agent: Option<&str>,
    ) -> Self {
        let user_agent = user_agent.and_then(|agent| agent.try_into().ok());
        Self { client, server, named, user_agent, failure: None, is_outage: false }
    }

    /// Finds the authorization server. The first of these that gives one is used:
    ///
    /// 1. The protected resource metadata that `challenge` points to. The server gave that
    ///    challenge in answer to an MCP request.
    /// 2. The same document, by the challenge to a plain GET, or else at a well-known URL.
    /// 3. Authorization server metadata at the MCP server's own origin, or at the named issuer.
    pub async fn run(
        mut self,
        mut challenge: Option<Challenge>,
    ) -> Result<SearchResult, DiscoveryError> {
        let mut document = match challenge.as_ref().and_then(|it| self.advertised_url(it)) {
            Some(url) => self.fetch_advertised(url).await?,
            None => None,
        };
        if document.as_ref().is_none_or(|it| it.metadata.authorization_servers().is_empty()) {
            // The body may be an event stream that never ends.
            let plain = self.follow(self.server, false).await.ok();
            let second_challenge = plain.and_then(|response| self.challenge_of(&response));
            let advertised = second_challenge.as_ref().and_then(|it| self.advertised_url(it));
            document = self.find_resource_document(advertised).await?.or(document);
            challenge = challenge.or(second_challenge);
        }
        let metadata = self.find_authorization_server(document.as_ref()).await?;
        let (resource, published) = document.map(|it| (it.resource, it.metadata)).unzip();
        let supported = published.and_then(|it| it.scopes_supported).map(|scopes| scopes.join(" "));
        let scope = challenge.and_then(|challenge| challenge.scope).or(supported);
        Ok(SearchResult { metadata, resource, scope })
    }

    /// Looks for the protected resource metadata at `advertised`, then at the well-known URLs.
    async fn find_resource_document(
        &mut self,
        advertised: Option<Url>,
    ) -> Result<Option<ResourceDocument>, DiscoveryError> {
        if let Some(url) = advertised.clone()
            && let Some(document) = self.fetch_advertised(url).await?
        {
            return Ok(Some(document));
        }
        let mut requested = Vec::from_iter(advertised);
        for mut url in rules::resource_metadata_urls(self.server) {
            if requested.contains(&url) {
                continue;
            }
            requested.push(url.clone());
            let mut response = self.get(&url).await?;
            // A well-known URL that is itself protected may say where the document is.
            let challenge = response.as_ref().and_then(|it| self.challenge_of(it));
            let pointer = challenge.and_then(|it| self.advertised_url(&it));
            if let Some(pointer) = pointer.filter(|pointer| !requested.contains(pointer)) {
                requested.push(pointer.clone());
                (response, url) = (self.get(&pointer).await?, pointer);
            }
            match parse(response).map(|metadata| self.validate(url, metadata)) {
                Some(Ok(document)) => return Ok(Some(document)),
                // The URL was a guess, so a document about another resource only rules the URL out.
                Some(Err(error @ DiscoveryError::WrongResource { .. })) => {
                    self.failure.get_or_insert(error);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Fetches protected resource metadata from a URL that the server gave. A document about
    /// another resource is an error, since the fallbacks would hide the mismatch.
    async fn fetch_advertised(
        &mut self,
        url: Url,
    ) -> Result<Option<ResourceDocument>, DiscoveryError> {
        let response = self.get(&url).await?;
        self.is_outage |= response.is_none();
        parse(response).map(|metadata| self.validate(url, metadata)).transpose()
    }

    fn validate(
        &self,
        url: Url,
        metadata: ProtectedResourceMetadata,
    ) -> Result<ResourceDocument, DiscoveryError> {
        let resource = rules::validate_resource(self.server, self.named.resource, &metadata)?;
        Ok(ResourceDocument { url, resource, metadata })
    }

    /// The metadata of the first authorization server in `document` that publishes any. If the
    /// document names none, the MCP server is its own authorization server.
    async fn find_authorization_server(
        &mut self,
        document: Option<&ResourceDocument>,
    ) -> Result<Option<AuthorizationServerMetadata>, DiscoveryError> {
        if let Some(text) = self.named.metadata_url {
            let url = Url::parse(text).map_err(|_| HttpError::Invalid)?;
            let found = parse(Some(self.follow(&url, true).await?));
            return found.map(Some).ok_or(DiscoveryError::NoMetadata(url.into()));
        }
        let servers = document.map(|it| it.metadata.authorization_servers()).unwrap_or_default();
        let locations = match document.filter(|_| !servers.is_empty()) {
            Some(ResourceDocument { url, .. }) => {
                // What failed before a document was found hides nothing.
                self.failure = None;
                let locate = |named: &&str| rules::named_server_locations(self.server, url, named);
                servers.iter().flat_map(locate).collect()
            }
            None if self.is_outage => Vec::new(),
            None => rules::own_server_locations(self.server),
        };
        let found = match self.fetch_first(locations).await {
            Ok(None) => self.fetch_first(self.named_issuer_locations()).await?,
            // A server that names no issuer contradicts none, whatever its origin publishes.
            Err(error) if servers.is_empty() => {
                Some(self.fetch_first(self.named_issuer_locations()).await?.ok_or(error)?)
            }
            found => found?,
        };
        match (found, self.failure.take(), document) {
            (Some(metadata), ..) => Ok(Some(metadata)),
            (None, Some(failure), _) => Err(failure),
            // A fallback would send the person to a server that the resource did not name.
            (None, None, Some(ResourceDocument { url, .. })) if !servers.is_empty() => {
                let (url, servers) = (url.to_string(), servers.join(", "));
                Err(DiscoveryError::NoAuthorizationServer { url, servers })
            }
            (None, None, _) => Ok(None),
        }
    }

    /// The first authorization server metadata at `locations`. An issuer other than the named one,
    /// or else than the one that its location implies, is an error.
    async fn fetch_first(
        &mut self,
        locations: Vec<MetadataLocation>,
    ) -> Result<Option<AuthorizationServerMetadata>, DiscoveryError> {
        let mut mismatch = None;
        for MetadataLocation { url, issuer } in locations {
            let response = match self.get(&url).await {
                Err(error) => return Err(mismatch.unwrap_or(error)),
                Ok(response) => response,
            };
            let Some(metadata) = parse(response) else { continue };
            let is_in_place = rules::validate_issuer(&metadata, &issuer);
            let Some(named) = self.named.issuer else {
                return is_in_place.map(|()| Some(metadata));
            };
            match rules::validate_issuer(&metadata, named) {
                Ok(()) if is_in_place.is_ok() || rules::has_endpoint_at(&metadata, named) => {
                    return Ok(Some(metadata));
                }
                // Anyone can state that issuer, so the issuer's own document comes first.
                Ok(()) => return Ok(self.fetch_from_named_issuer(named).await.or(Some(metadata))),
                Err(error) => mismatch = mismatch.or(Some(error)),
            }
        }
        mismatch.map_or(Ok(None), Err)
    }

    async fn fetch_from_named_issuer(&self, named: &str) -> Option<AuthorizationServerMetadata> {
        for MetadataLocation { url, .. } in self.named_issuer_locations() {
            let metadata = parse(Some(self.follow(&url, true).await.ok()?));
            if metadata.as_ref().is_some_and(|it| rules::validate_issuer(it, named).is_ok()) {
                return metadata;
            }
        }
        None
    }

    fn named_issuer_locations(&self) -> Vec<MetadataLocation> {
        let locate = |named| rules::named_server_locations(self.server, self.server, named);
        self.named.issuer.map(locate).unwrap_or_default()
    }

    /// The first metadata URL in the challenge that may be fetched.
    fn advertised_url(&self, challenge: &Challenge) -> Option<Url> {
        challenge
            .metadata_urls
            .iter()
            .find_map(|it| rules::advertised_metadata_url(self.server, it))
    }

    /// The challenge of a 401. Of several, the first with a metadata URL, or else with a scope.
    fn challenge_of(&self, response: &Response<Bytes>) -> Option<Challenge> {
        if !asks_for_login(response.status(), response.headers()) {
            return None;
        }
        let challenges = || challenges(response.headers()).map(Challenge::parse);
        let with_url = challenges().find(|challenge| self.advertised_url(challenge).is_some());
        with_url.or_else(|| challenges().find(|challenge| challenge.scope.is_some()))
    }

    /// Gets a URL. `None` if it failed in a way that leaves other addresses worth trying.
    async fn get(&mut self, url: &Url) -> Result<Option<Response<Bytes>>, DiscoveryError> {
        let error = match self.follow(url, true).await {
            Ok(response) if !matches!(response.status().as_u16(), 408 | 425 | 429 | 500..600) => {
                return Ok(Some(response));
            }
            Ok(response) => {
                let status = response.status().as_u16();
                self.is_outage |= !matches!(status, 500 | 501);
                let reason = format!("it answered HTTP {status}");
                DiscoveryError::Unavailable { url: url.to_string(), reason }
            }
            Err(error @ DiscoveryError::Unavailable { .. }) => error,
            Err(error) => return Err(error),
        };
        self.failure.get_or_insert(error);
        Ok(None)
    }

    /// Gets a URL, and follows redirects to wherever the server could have pointed itself.
    async fn follow(&self, url: &Url, has_body: bool) -> Result<Response<Bytes>, DiscoveryError> {
        let unavailable = |reason| DiscoveryError::Unavailable { url: url.to_string(), reason };
        let mut target = url.clone();
        for _ in 0..MAX_REQUESTS {
            let mut request =
                Request::get(target.as_str()).header("mcp-protocol-version", PROTOCOL_VERSION);
            if let Some(agent) = &self.user_agent {
                request = request.header(header::USER_AGENT, agent);
            }
            let request = request.body(Bytes::new()).map_err(|_| HttpError::Invalid)?;
            let response = self.client.send_reading(request, has_body).await?;
            let (status, headers) = (response.status(), response.headers());
            let is_moved = status.is_redirection() && !asks_for_login(status, headers);
            let Some(location) = headers.get(header::LOCATION).filter(|_| is_moved) else {
                return Ok(response);
            };
            target = match location.to_str().ok().and_then(|it| target.join(it).ok()) {
                Some(next) if rules::may_follow(self.server, &target, &next) => next,
                Some(next) => {
                    return Err(unavailable(format!("it redirects to {next}, another origin")));
                }
                None => return Err(unavailable("it redirects to an invalid URL".to_owned())),
            };
        }
        Err(unavailable("it redirects in a loop".to_owned()))
    }
}

/// The JSON document in a response with status 200. Anything else counts as no document.
fn parse<T: serde::de::DeserializeOwned>(response: Option<Response<Bytes>>) -> Option<T> {
    serde_json::from_slice(response.filter(|it| it.status() == StatusCode::OK)?.body()).ok()
}
