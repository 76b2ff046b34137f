//! The stored form of a token or a secret.

use serde::{Deserialize, Serialize};

use super::oauth::Issuer;
use super::{LoginError, random_id};

/// Bounds the scopes that a server can make mcpool store.
const MAX_SCOPES: usize = 256;

/// An OAuth token or a secret, as it is stored. Times are in milliseconds since 1970.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    /// Identifies the login. Renewals keep the id, and a new login, perhaps as someone else,
    /// changes it.
    #[serde(rename = "login")]
    pub login_id: String,
    /// Identifies this token: every renewal changes it.
    pub serial: String,
    pub token: String,
    pub refresh_token: Option<String>,
    pub expires_at: Option<u64>,
    /// When renewal is due. `None` if the token does not expire, or cannot be renewed.
    pub renew_at: Option<u64>,
    pub scopes: Vec<String>,
    /// The `scope` to send with a renewal. `None` in a grant of release 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewal_scope: Option<String>,
    /// The authorization server that gave the token. No other party is sent the refresh token.
    pub issuer: Option<Issuer>,
}

impl Grant {
    /// The grant for a secret that a person gave.
    pub fn from_secret(secret: &str) -> Result<Self, LoginError> {
        Ok(Self {
            login_id: random_id()?,
            serial: random_id()?,
            token: secret.to_owned(),
            refresh_token: None,
            expires_at: None,
            renew_at: None,
            scopes: Vec::new(),
            renewal_scope: None,
            issuer: None,
        })
    }
}

/// The scopes in some space-separated lists, in order and without repeats.
pub(super) fn merge_scopes<'a>(lists: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut scopes: Vec<String> = Vec::new();
    for scope in lists.into_iter().flat_map(str::split_whitespace) {
        if scopes.len() < MAX_SCOPES && !scopes.iter().any(|known| known == scope) {
            scopes.push(scope.to_owned());
        }
    }
    scopes
}
