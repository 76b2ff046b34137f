//! Finding an MCP server's authorization server, resource identifier and scopes.
//!
//! `search` fetches the two metadata documents, in the order that the MCP specification gives.
//! `rules` decides, without I/O, where to look and what to accept.
//! This file applies the `oauth` settings to the result.

mod error;
mod metadata;
mod rules;
mod search;
#[cfg(test)]
mod tests;

pub(super) use self::error::DiscoveryError;
pub(super) use self::metadata::AuthorizationServerMetadata;
pub(super) use self::rules::validate_code_flow;
use futures_util::future::BoxFuture;

use self::search::{MetadataSearch, Named, SearchResult};
use super::issuer::{ClientIdentity, Issuer};
use super::quirks::KnownProvider;
use super::{Challenge, OAuthContext};
use crate::credentials::LoginError;
use crate::credentials::grant::merge_scopes;
use crate::net::{AddressClass, Cause, probe_auth_challenge};

/// The scope that asks an OpenID Connect provider for a refresh token.
pub(super) const OFFLINE_ACCESS: &str = "offline_access";

/// The result of discovery: where to log in, and what to ask for.
pub(in crate::credentials) struct Discovery {
    pub(super) metadata: AuthorizationServerMetadata,
    pub(super) provider: Option<KnownProvider>,
    /// The MCP server's resource identifier (RFC 8707). Empty if none is sent.
    pub(super) resource: String,
    /// The address class of the MCP server.
    pub(super) referrer_class: AddressClass,
    /// The scopes to ask for.
    pub(super) scopes: Vec<String>,
}

impl Discovery {
    /// What to store of the authorization server, for token requests as `client`.
    pub(super) fn issuer(&self, client: ClientIdentity) -> Issuer {
        Issuer {
            name: self.metadata.name().to_owned(),
            token_url: self.metadata.token_endpoint.clone(),
            revocation_url: self.metadata.field("revocation_endpoint").as_str().map(Into::into),
            resource: self.resource.clone(),
            referrer_class: Some(self.referrer_class),
            client,
        }
    }
}

/// Discovers how to log in to the context's server. The `oauth` settings override what is found.
pub(in crate::credentials) fn discover(
    context: OAuthContext<'_>,
) -> BoxFuture<'_, Result<Discovery, LoginError>> {
    Box::pin(async move {
        let OAuthContext { account, settings, remote } = context;
        let probed = probe_auth_challenge(&account.io().network, account.config(), remote).await;
        let (header, server_class) = probed.map_err(|cause| match cause {
            Cause::Misconfigured(reason) => LoginError::Settings(context.sanitize(reason)),
            _ => LoginError::Unreachable(
                context.sanitize(format!("the server is unreachable: {cause}")),
            ),
        })?;
        let (challenge, server_url) =
            (header.as_deref().map(Challenge::parse), context.server_url()?);

        let named = Named {
            issuer: settings.issuer.as_deref(),
            resource: settings.resource.as_deref(),
            metadata_url: settings.metadata_url.as_deref(),
        };
        let client = context.http_client(Some(server_class))?;
        let search =
            MetadataSearch::new(&client, &server_url, named, settings.user_agent.as_deref());
        let challenged_scope = challenge.as_ref().and_then(|challenge| challenge.scope.clone());
        let SearchResult { metadata, resource, scope } = match search.run(challenge).await {
            Ok(found) => found,
            Err(_) if settings.token_url.is_some() => {
                SearchResult { scope: challenged_scope, ..Default::default() }
            }
            Err(error) => return Err(error.into_login_error(context)),
        };
        let mut metadata = match (metadata, &settings.token_url, &settings.issuer) {
            (metadata, Some(url), issuer) => {
                with_token_url(metadata.unwrap_or_default(), url, issuer)
            }
            (Some(metadata), None, _) => metadata,
            (None, None, None) => rules::default_endpoints(&server_url),
            (None, None, Some(_)) => return Err(DiscoveryError::NoIssuer.into_login_error(context)),
        };
        if let Some(url) = &settings.authorization_url {
            metadata.authorization_endpoint = url.clone();
        }
        context.validate_endpoint(&metadata.token_endpoint)?;

        let (initial, wanted) = (settings.scope.clone().or(scope), account.wanted_scopes().await?);
        let mut scopes = merge_scopes(initial.iter().chain(&wanted).map(String::as_str));
        // Asked for alone, `offline_access` would take the place of the server's default scopes.
        if metadata.scopes_supported.iter().flatten().any(|scope| scope == OFFLINE_ACCESS)
            && settings.adds_offline_access
            && !scopes.is_empty()
            && !scopes.iter().any(|scope| scope == OFFLINE_ACCESS)
        {
            scopes.push(OFFLINE_ACCESS.to_owned());
        }
        let provider =
            KnownProvider::of(&metadata.authorization_endpoint, metadata.name(), &scopes);
        let resource = match &settings.resource {
            Some(resource) => resource.clone(),
            None if provider == Some(KnownProvider::Entra) => String::new(),
            None => resource.unwrap_or_else(|| server_url.into()),
        };
        Ok(Discovery { metadata, provider, resource, referrer_class: server_class, scopes })
    })
}

/// The metadata with the operator's token endpoint. The other endpoints that get the client's
/// secret or a token stay only if they are at the same origin.
fn with_token_url(
    mut metadata: AuthorizationServerMetadata,
    url: &str,
    issuer: &Option<String>,
) -> AuthorizationServerMetadata {
    metadata.other_fields.retain(|name, value| {
        !matches!(&**name, "revocation_endpoint" | "device_authorization_endpoint")
            || value.as_str().is_some_and(|endpoint| rules::have_same_origin(endpoint, url))
    });
    let issuer = metadata.issuer.take().or(issuer.clone());
    AuthorizationServerMetadata { token_endpoint: url.to_owned(), issuer, ..metadata }
}
