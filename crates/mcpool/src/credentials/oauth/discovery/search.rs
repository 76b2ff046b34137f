//! The sequence of requests that finds an MCP server's OAuth metadata.

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use url::Url;

use super::DiscoveryError;
use super::metadata::{AuthorizationServerMetadata, ProtectedResourceMetadata};
use super::rules::{self, MetadataLocation};
use crate::credentials::oauth::Challenge;
use crate::net::{HttpClient, HttpError};

/// The most requests for one document, redirects included.
const MAX_REQUESTS: usize = 10;
/// The `MCP-Protocol-Version` of each request. No revision is negotiated yet, so it is the oldest.
const PROTOCOL_VERSION: &str = "2024-11-05";

/// What a search found.
#[derive(Debug)]
pub(super) struct SearchResult {
    pub metadata: AuthorizationServerMetadata,
    /// The `resource` of the protected resource metadata, validated and spelled as published.
    pub resource: Option<String>,
    /// The scopes that the challenge asks for, or else those that the resource supports.
    pub scope: Option<String>,
}

/// Validated protected resource metadata, and the URL that it came from.
struct ResourceDocument {
    url: Url,
    metadata: ProtectedResourceMetadata,
}

/// A search for the metadata of one MCP server.
pub(super) struct MetadataSearch<'a> {
    client: &'a HttpClient,
    server: &'a Url,
    user_agent: Option<HeaderValue>,
}

impl<'a> MetadataSearch<'a> {
    pub fn new(client: &'a HttpClient, server: &'a Url, user_agent: Option<&str>) -> Self {
        Self { client, server, user_agent: user_agent.and_then(|agent| agent.try_into().ok()) }
    }

    /// Finds the authorization server. The first of these that gives one is used:
    ///
    /// 1. The protected resource metadata that `challenge` points to. The server gave that
    ///    challenge in answer to an MCP request.
    /// 2. The same document, by the challenge to a plain GET, or else at a well-known URL.
    /// 3. Authorization server metadata at the MCP server's own origin.
    /// 4. The default endpoints.
    pub async fn run(
        &self,
        mut challenge: Option<Challenge>,
        required_issuer: Option<&str>,
    ) -> Result<SearchResult, DiscoveryError> {
        let mut document = match challenge.as_ref().and_then(|it| self.advertised_url(it)) {
            Some(url) => self.fetch_advertised(url).await?,
            None => None,
        };
        if document.as_ref().is_none_or(|it| it.metadata.authorization_servers().is_empty()) {
            let second_challenge = self.challenge_of(&self.get(self.server).await?);
            let advertised = second_challenge.as_ref().and_then(|it| self.advertised_url(it));
            document = self.find_resource_document(advertised).await?.or(document);
            challenge = challenge.or(second_challenge);
        }
        let metadata = self.find_authorization_server(document.as_ref()).await?;
        if let Some(issuer) = required_issuer {
            rules::validate_issuer(&metadata, issuer)?;
        }
        let published = document.map(|document| document.metadata).unwrap_or_default();
        let supported = published.scopes_supported.map(|scopes| scopes.join(" "));
        let scope = challenge.and_then(|challenge| challenge.scope).or(supported);
        Ok(SearchResult { metadata, resource: published.resource, scope })
    }

    /// Looks for the protected resource metadata at `advertised`, then at the well-known URLs.
    async fn find_resource_document(
        &self,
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
            let pointer = self.challenge_of(&response).and_then(|it| self.advertised_url(&it));
            if let Some(pointer) = pointer.filter(|pointer| !requested.contains(pointer)) {
                requested.push(pointer.clone());
                (response, url) = (self.get(&pointer).await?, pointer);
            }
            // The URL was a guess, so a document about another resource only rules the URL out.
            if let Some(metadata) = parse(&response)
                && rules::validate_resource(self.server, &metadata).is_ok()
            {
                return Ok(Some(ResourceDocument { url, metadata }));
            }
        }
        Ok(None)
    }

    /// Fetches protected resource metadata from a URL that the server gave. A document about
    /// another resource is an error, since the fallbacks would hide the mismatch.
    async fn fetch_advertised(&self, url: Url) -> Result<Option<ResourceDocument>, DiscoveryError> {
        let Some(metadata) = parse(&self.get(&url).await?) else { return Ok(None) };
        match rules::validate_resource(self.server, &metadata) {
            Ok(()) => Ok(Some(ResourceDocument { url, metadata })),
            Err(reason) => Err(DiscoveryError::InvalidResource { url: url.into(), reason }),
        }
    }

    /// The metadata of the first authorization server in `document` that publishes any. If the
    /// document names none, the MCP server is its own authorization server.
    async fn find_authorization_server(
        &self,
        document: Option<&ResourceDocument>,
    ) -> Result<AuthorizationServerMetadata, DiscoveryError> {
        let servers = document.map(|it| it.metadata.authorization_servers()).unwrap_or_default();
        let Some(ResourceDocument { url, .. }) = document.filter(|_| !servers.is_empty()) else {
            let own = self.fetch_first(rules::own_server_locations(self.server)).await?;
            return Ok(own.unwrap_or_else(|| rules::default_endpoints(self.server)));
        };
        for named in &servers {
            let locations = rules::named_server_locations(self.server, url, named);
            if let Some(metadata) = self.fetch_first(locations).await? {
                return Ok(metadata);
            }
        }
        // A fallback would send the person to a server that the resource did not name.
        let (url, servers) = (url.to_string(), servers.join(", "));
        Err(DiscoveryError::NoAuthorizationServer { url, servers })
    }

    /// The first authorization server metadata at `locations`. A wrong issuer is an error.
    async fn fetch_first(
        &self,
        locations: Vec<MetadataLocation>,
    ) -> Result<Option<AuthorizationServerMetadata>, DiscoveryError> {
        for MetadataLocation { url, issuer } in locations {
            if let Some(metadata) = parse(&self.get(&url).await?) {
                rules::validate_issuer(&metadata, &issuer)?;
                return Ok(Some(metadata));
            }
        }
        Ok(None)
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
        if response.status() != StatusCode::UNAUTHORIZED {
            return None;
        }
        let headers = response.headers().get_all(header::WWW_AUTHENTICATE);
        let challenges = || headers.iter().filter_map(|it| it.to_str().ok()).map(Challenge::parse);
        let with_url = challenges().find(|challenge| self.advertised_url(challenge).is_some());
        with_url.or_else(|| challenges().find(|challenge| challenge.scope.is_some()))
    }

    /// Gets a URL, and follows redirects within its origin.
    ///
    /// A temporary error ends the search. If it counted as "no document here", an outage would
    /// select a fallback with other endpoints.
    async fn get(&self, url: &Url) -> Result<Response<Bytes>, DiscoveryError> {
        let unavailable = |reason| DiscoveryError::Unavailable { url: url.to_string(), reason };
        let mut target = url.clone();
        for _ in 0..MAX_REQUESTS {
            let mut request =
                Request::get(target.as_str()).header("mcp-protocol-version", PROTOCOL_VERSION);
            if let Some(agent) = &self.user_agent {
                request = request.header(header::USER_AGENT, agent);
            }
            let request = request.body(Bytes::new()).map_err(|_| HttpError::Invalid)?;
            let response = self.client.send(request).await?;
            let status = response.status();
            if matches!(status.as_u16(), 408 | 425 | 429 | 500..600) {
                return Err(unavailable(format!("it answered HTTP {}", status.as_u16())));
            }
            let location = response.headers().get(header::LOCATION);
            let Some(location) = location.filter(|_| status.is_redirection()) else {
                return Ok(response);
            };
            target = match location.to_str().ok().and_then(|it| target.join(it).ok()) {
                Some(next) if rules::is_same_origin(url, &next) => next,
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
fn parse<T: serde::de::DeserializeOwned>(response: &Response<Bytes>) -> Option<T> {
    (response.status() == StatusCode::OK).then(|| serde_json::from_slice(response.body()).ok())?
}
