//! Renewing and revoking a grant, with no person involved.

use std::sync::Arc;

use super::discovery::{OFFLINE_ACCESS, discover};
use super::quirks::{is_final_refusal, may_blame_scope};
use super::registration::configured_client;
use super::token::{post_form, request_token};
use super::{Issuer, OAuthContext};
use crate::config::OAuthFlow;
use crate::credentials::grant::{Grant, merge_scopes};
use crate::credentials::{Account, LoginError};

/// Gets a grant to replace `stale`, or returns `stale` if only a person could get one. Of all the
/// tasks and processes that ask at once, only one goes to the authorization server.
pub(in crate::credentials) async fn renew(
    account: &Arc<Account>,
    stale: Option<Grant>,
) -> Result<Option<Grant>, LoginError> {
    let client_credentials = OAuthContext::new(account)
        .ok()
        .filter(|it| it.settings.flow == OAuthFlow::ClientCredentials);
    let has_refresh_token = stale.as_ref().is_some_and(|grant| grant.refresh_token.is_some());
    if client_credentials.is_none() && !has_refresh_token {
        return Ok(stale);
    }
    let serial = stale.as_ref().map(|grant| grant.serial.clone());
    if let Some(error) = serial.as_deref().and_then(|serial| account.refresh_rejection(serial)) {
        return Err(error);
    }
    // Discovery may be slow, so it runs before the lock is taken.
    let request = match client_credentials {
        Some(context) => Some(ClientCredentialsRequest::new(context, stale.as_ref()).await?),
        None => None,
    };
    let renewal = {
        let account = account.clone();
        async move {
            let stored = account.load_grant().await?;
            if stored.as_ref().map(|grant| &grant.serial) != serial.as_ref() {
                return Ok(stored);
            }
            let context = OAuthContext::new(&account)?;
            let grant = match (request, &stored) {
                (Some(request), _) => request.send(context).await?,
                (None, Some(old)) => refresh(context, old).await?,
                (None, None) => return Ok(None),
            };
            account.save_renewed(serial.as_deref(), &grant).await;
            Ok(Some(grant))
        }
    };
    account.run_locked(renewal).await
}

/// Exchanges the refresh token of `old` for a new grant.
async fn refresh(context: OAuthContext<'_>, old: &Grant) -> Result<Grant, LoginError> {
    let (Some(issuer), Some(token)) = (&old.issuer, &old.refresh_token) else {
        return Ok(old.clone());
    };
    let request = async |scope: &str| {
        let form = [("grant_type", "refresh_token"), ("refresh_token", token), ("scope", scope)];
        request_token(context, issuer, &form, &old.scopes, Some(old)).await
    };
    let scope = old.renewal_scope.clone().unwrap_or_else(|| old.scopes.join(" "));
    let renewed = match request(&scope).await {
        Err(LoginError::Refused { code, reason })
            if !scope.is_empty() && may_blame_scope(&code, &reason) =>
        {
            request("").await
        }
        renewed => renewed,
    };
    if let Err(error @ LoginError::Refused { code, reason }) = &renewed
        && is_final_refusal(code, reason)
    {
        context.account.record_refresh_rejection(&old.serial, error);
    }
    renewed
}

/// A token request of the client credentials flow: whom to ask, and for which scopes.
struct ClientCredentialsRequest {
    issuer: Issuer,
    scopes: Vec<String>,
}

impl ClientCredentialsRequest {
    /// Uses the issuer of the `stale` grant, or else discovers the issuer.
    async fn new(context: OAuthContext<'_>, stale: Option<&Grant>) -> Result<Self, LoginError> {
        if let Some(Grant { issuer: Some(issuer), scopes, .. }) = stale {
            let wanted = context.account.wanted_scopes().await?;
            let scopes = merge_scopes(scopes.iter().chain(&wanted).map(String::as_str));
            return Ok(Self { issuer: issuer.clone(), scopes });
        }
        let mut discovery = discover(context).await?;
        discovery.scopes.retain(|scope| scope != OFFLINE_ACCESS);
        let client = configured_client(context, &discovery).await?.ok_or_else(|| {
            LoginError::Settings("client credentials need `oauth.client_id`".to_owned())
        })?;
        Ok(Self { issuer: discovery.issuer(client), scopes: discovery.scopes })
    }

    async fn send(self, context: OAuthContext<'_>) -> Result<Grant, LoginError> {
        let form = [("grant_type", "client_credentials"), ("scope", &self.scopes.join(" "))];
        let grant = request_token(context, &self.issuer, &form, &self.scopes, None).await?;
        // Every token is the same client's, so none counts as a new login.
        Ok(Grant { login_id: String::new(), ..grant })
    }
}

/// Asks the issuer to revoke a grant (RFC 7009). A failure is only logged.
pub(in crate::credentials) async fn revoke(account: &Arc<Account>, grant: &Grant) {
    let Some(issuer @ Issuer { revocation_url: Some(url), .. }) = &grant.issuer else { return };
    let token = grant.refresh_token.as_ref().unwrap_or(&grant.token);
    let request =
        async { post_form(OAuthContext::new(account)?, issuer, url, &[("token", token)]).await };
    if let Err(error) = request.await {
        tracing::warn!(server = account.owner().server, "the token was not revoked: {error}");
    }
}
