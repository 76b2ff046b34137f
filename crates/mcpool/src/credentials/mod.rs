//! Logging in to servers, and keeping what that gave.
//!
//! An [`Account`] is one agent's or user's standing with one server, as the store has it. A
//! [`Credential`] is an upstream's cached view of it. A [`Login`] is a person changing it.

mod account;
mod command;
mod credential;
mod error;
mod links;
mod login;
mod login_store;
mod loopback;
mod oauth;
mod store;
#[cfg(test)]
mod tests;

pub(crate) use self::account::{Account, AccountOwner};
pub(crate) use self::credential::{Credential, LoginListener, Shown, Verdict};
pub use self::error::LoginError;
pub use self::links::LINK_TTL;
pub use self::login::{Login, LoginOptions, LoginStep};
pub(crate) use self::login_store::LoginStore;
pub(crate) use self::store::MemoryTokenStore;
pub use self::store::TokenStore;

/// Milliseconds since 1970. Tokens expire by the wall clock, also while the machine sleeps.
fn now_ms() -> u64 {
    millis(std::time::UNIX_EPOCH.elapsed().unwrap_or_default())
}

fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

fn random_id() -> Result<String, LoginError> {
    crate::base::random::random_id()
        .map_err(|_| LoginError::Settings("the system has no random numbers".to_owned()))
}

fn digest(parts: &serde_json::Value) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, parts.to_string().as_bytes()))
}
