//! Token exchange (RFC 8693): the provider trades a person's token for one that a server takes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcpool::internal::logins::{ExchangeError, ExchangeTarget, TokenExchanger};
use mcpool_store::internal::now_ms;

use super::{SignInError, SignInService};
use crate::auth::sign_in_token::SignInRecord;

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
/// A person's token is renewed first if it has less time left than this.
const MIN_VALIDITY_MS: i64 = 10_000;
/// How many of a person's sign-ins are tried, newest first.
const MAX_TRIED: usize = 3;

/// Gets the pool its exchanged tokens.
pub(crate) struct Exchanger(pub Arc<SignInService>);

impl Exchanger {
    /// An access token that the provider gave for this user, if they are signed in.
    async fn subject_token(&self, user: &str) -> Result<Option<String>, SignInError> {
        if let Some(token) = self.0.auth.provider_token(user) {
            return Ok(Some(token));
        }
        for sign_in in self.0.store.sign_ins().of_user(user).await?.into_iter().take(MAX_TRIED) {
            let current = self.0.locked(sign_in.id, async |service, mut stored| {
                let identity = SignInRecord::of(&stored)?.identity;
                let is_stale =
                    identity.access_expires_at.is_some_and(|at| at < now_ms() + MIN_VALIDITY_MS);
                if is_stale || identity.issuer != service.provider()?.settings.issuer {
                    service.recheck(&mut stored).await?;
                }
                Ok(SignInRecord::of(&stored)?.identity.access_token)
            });
            match current.await {
                Err(SignInError::InvalidGrant(_)) => {}
                outcome => return outcome.map(Some),
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl TokenExchanger for Exchanger {
    async fn exchange(
        &self,
        user: &str,
        target: &ExchangeTarget,
    ) -> Result<(String, Option<Duration>), ExchangeError> {
        let refused = |why: &str| ExchangeError::Refused(why.to_owned());
        let unavailable = |error: SignInError| ExchangeError::Unavailable(error.to_string());
        let provider = self.0.provider().map_err(|_| {
            refused("`auth: token_exchange` needs `auth.login` in the gateway's config")
        })?;
        let subject_token = self
            .subject_token(user)
            .await
            .map_err(unavailable)?
            .filter(|_| !self.0.auth.follower.is_suspended(user));
        let subject_token = subject_token.ok_or_else(|| {
            refused("the user must sign in to the gateway through the organisation's provider")
        })?;
        let fixed = [
            ("grant_type", GRANT_TYPE),
            ("subject_token", &subject_token),
            ("subject_token_type", ACCESS_TOKEN),
            ("requested_token_type", ACCESS_TOKEN),
        ];
        let chosen = [
            ("audience", &target.audience),
            ("resource", &target.resource),
            ("scope", &target.scope),
        ];
        let form: Vec<_> = fixed
            .into_iter()
            .chain(chosen.into_iter().filter_map(|(name, it)| Some((name, it.as_deref()?))))
            .collect();
        let (status, answer) = provider.post_form(&form).await.map_err(unavailable)?;
        match answer["access_token"].as_str().filter(|_| status.is_success()) {
            // The person's own token must reach no server.
            Some(token) if token != subject_token => {
                Ok((token.to_owned(), answer["expires_in"].as_u64().map(Duration::from_secs)))
            }
            _ => {
                let code = answer["error"]
                    .as_str()
                    .filter(|code| code.len() < 64)
                    .unwrap_or("no new token");
                Err(refused(&format!("the provider would not exchange the user's token ({code})")))
            }
        }
    }
}
