//! Logging in to servers, and storing and renewing the tokens and secrets that result.
//!
//! An [`Account`] is the stored login of one agent or user at one server. A [`Credential`] is an
//! upstream's cached copy of that login. A [`Login`] is a person's attempt to replace it.

mod account;
mod command;
mod credential;
mod error;
mod exchange;
mod grant;
mod hosted;
mod login;
mod login_store;
mod loopback;
mod oauth;
mod snapshot;
#[cfg(test)]
mod tests;
mod token_store;

pub(crate) use self::account::{Account, AccountOwner};
pub(crate) use self::credential::{Credential, LoginListener};
pub use self::error::LoginError;
pub use self::exchange::{ExchangeError, TokenExchanger};
pub use self::hosted::LINK_TTL;
pub use self::login::{Login, LoginOptions, LoginStep};
pub(crate) use self::login_store::LoginStore;
pub(crate) use self::token_store::MemoryTokenStore;
pub use self::token_store::TokenStore;

/// Milliseconds since 1970. Tokens expire by the wall clock, also while the machine sleeps.
fn now_ms() -> u64 {
    millis(std::time::UNIX_EPOCH.elapsed().unwrap_or_default())
}

fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// 128 random bits, in hex.
fn random_id() -> Result<String, LoginError> {
    crate::base::random::random_id()
        .map_err(|_| LoginError::Settings("the system has no random numbers".to_owned()))
}

/// The SHA-256 of a JSON value, in hex. Store keys are made of it.
fn digest(parts: &serde_json::Value) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, parts.to_string().as_bytes()))
}
