//! `auth: token_exchange`: a token that the gateway gets for the person who is signed in.

use std::time::Duration;

use async_trait::async_trait;

use super::snapshot::{AuthMaterial, CredentialSnapshot};
use super::{Account, millis, now_ms, random_id};
use crate::config::{ExchangeTarget, TokenPlacement};
use crate::net::Cause;

/// The longest that an exchanged token is used, so that the provider is asked about the person again.
const MAX_USE: Duration = Duration::from_secs(600);

/// Gets tokens for people from their identity provider. The gateway implements it.
#[async_trait]
pub trait TokenExchanger: Send + Sync {
    /// A token with which `user` can reach `target`, and its lifetime if that is known.
    async fn exchange(
        &self,
        user: &str,
        target: &ExchangeTarget,
    ) -> Result<(String, Option<Duration>), ExchangeError>;
}

/// Why a token was not exchanged.
#[derive(Debug)]
pub enum ExchangeError {
    /// The person is not signed in, or the provider said no.
    Refused(String),
    /// The provider or the store is down.
    Unavailable(String),
}

pub(super) async fn run(
    account: &Account,
    target: &ExchangeTarget,
) -> Result<CredentialSnapshot, Cause> {
    let Some(user) = &account.owner().user else {
        return Err(Cause::NeedsLogin(
            "it is only for a person who has signed in to the gateway".to_owned(),
        ));
    };
    let exchanger = account.login_store().exchanger().ok_or_else(|| {
        Cause::Misconfigured(
            "`auth: token_exchange` works only in a gateway with `auth.login`".to_owned(),
        )
    })?;
    let (token, lifetime) =
        exchanger.exchange(user, target).await.map_err(|error| match error {
            ExchangeError::Refused(why) => Cause::NeedsLogin(account.sanitize(why, &[])),
            ExchangeError::Unavailable(why) => Cause::Unreachable(account.sanitize(why, &[])),
        })?;
    let use_for = lifetime.map_or(MAX_USE, |lifetime| lifetime.min(MAX_USE).mul_f64(0.9));
    let material = AuthMaterial::from_token(&token, &TokenPlacement::bearer())?;
    Ok(CredentialSnapshot::new(
        material,
        random_id()?,
        String::new(),
        Some(now_ms() + millis(use_for)),
    ))
}
