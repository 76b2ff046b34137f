//! Finding an MCP server's authorization server, resource identifier and scopes.
//!
//! `search` fetches the two metadata documents, in the order that the MCP specification gives.
//! `rules` decides, without I/O, where to look and what to accept: a provider that departs from
//! the RFCs is accommodated there. This file applies the `oauth` settings to the result.

mod error;
mod metadata;
mod rules;
mod search;
#[cfg(test)]
mod tests;

pub(super) use self::error::DiscoveryError;
pub(super) use self::metadata::AuthorizationServerMetadata;
pub(super) use self::rules::validate_code_flow;
use self::search::{MetadataSearch, SearchResult};
use super::issuer::{ClientIdentity, Issuer};
use super::{Challenge, OAuthContext};
use crate::credentials::LoginError;
use crate::credentials::grant::merge_scopes;
use crate::net::{AddressClass, Cause, probe_auth_challenge};

/// The scope that asks an OpenID Connect provider for a refresh token.
pub(super) const OFFLINE_ACCESS: &str = "offline_access";

/// The result of discovery: where to log in, and what to ask for.
pub(in crate::credentials) struct Discovery {
    pub(super) metadata: AuthorizationServerMetadata,
    /// The MCP server's resource identifier (RFC 8707).
    pub(super) resource: String,
    /// The address class of the MCP server. `None` if the config names the endpoints.
    pub(super) referrer_class: Option<AddressClass>,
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
            referrer_class: self.referrer_class,
            client,
        }
    }
}

/// Discovers how to log in to the context's server. The `oauth` settings override what is found.
pub(in crate::credentials) async fn discover(
    context: OAuthContext<'_>,
) -> Result<Discovery, LoginError> {
    let OAuthContext { account, settings, remote } = context;
    let probed = probe_auth_challenge(&account.io().network, account.config(), remote).await;
    let (header, server_class) = probed.map_err(|cause| match cause {
        Cause::Misconfigured(reason) => LoginError::Settings(context.sanitize(reason)),
        _ => {
            LoginError::Unreachable(context.sanitize(format!("the server is unreachable: {cause}")))
        }
    })?;
    let (challenge, server_url) = (header.as_deref().map(Challenge::parse), context.server_url()?);

    let SearchResult { mut metadata, resource, scope } = match &settings.token_url {
        Some(token_url) => SearchResult {
            metadata: AuthorizationServerMetadata {
                token_endpoint: token_url.clone(),
                issuer: settings.issuer.clone(),
                ..Default::default()
            },
            resource: None,
            scope: challenge.and_then(|challenge| challenge.scope),
        },
        None => {
            let client = context.http_client(Some(server_class))?;
            let search = MetadataSearch::new(&client, &server_url, settings.user_agent.as_deref());
            let found = search.run(challenge, settings.issuer.as_deref()).await;
            found.map_err(|error| error.into_login_error(context))?
        }
    };
    if let Some(url) = &settings.authorization_url {
        metadata.authorization_endpoint = url.clone();
    }
    context.validate_endpoint(&metadata.token_endpoint)?;

    let (initial, wanted) = (settings.scope.clone().or(scope), account.wanted_scopes().await?);
    let mut scopes = merge_scopes(initial.iter().chain(&wanted).map(String::as_str));
    // Asked for alone, `offline_access` would take the place of the server's default scopes.
    if metadata.scopes_supported.iter().flatten().any(|scope| scope == OFFLINE_ACCESS)
        && !scopes.is_empty()
        && !scopes.iter().any(|scope| scope == OFFLINE_ACCESS)
    {
        scopes.push(OFFLINE_ACCESS.to_owned());
    }
    Ok(Discovery {
        metadata,
        resource: settings.resource.clone().or(resource).unwrap_or_else(|| server_url.into()),
        // Endpoints that the operator wrote may be at any address.
        referrer_class: Some(server_class).filter(|_| settings.token_url.is_none()),
        scopes,
    })
}
