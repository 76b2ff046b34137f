//! The access tokens that the gateway issues after a sign-in, and the stored record behind them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpool_store::internal::{StoredSignIn, now_ms};
use mcpool_store::{Store, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::AuthError;
use super::login_settings::LoginSettings;
use super::person::{Person, Resource, claimed_agents};

pub(super) const PREFIX: &str = "mcpool_usr_";
const AAD: &str = "access-token";

/// A sign-in as the gateway stores it. The field names are part of the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct SignInRecord {
    /// A digest of the id of the client that the person agreed to.
    pub client: String,
    pub client_name: String,
    pub resource: Resource,
    /// What the redemption of the code must match.
    pub redirect_uri: String,
    pub code_challenge: String,
    pub identity: ProviderIdentity,
    pub last_refresh: Option<Refresh>,
}

/// A sign-in's latest refresh, which its client may repeat for a moment.
#[derive(Serialize, Deserialize)]
pub(crate) struct Refresh {
    pub at: i64,
    pub used_hash: String,
    /// The refresh token that was given in return.
    pub successor: String,
}

/// What the identity provider says of a person, and the tokens with which to ask again.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProviderIdentity {
    pub issuer: String,
    pub claims: Map<String, Value>,
    pub access_token: String,
    pub access_expires_at: Option<i64>,
    pub refresh_token: Option<String>,
    /// The names of the claims that the provider's UserInfo endpoint gave.
    pub profile_claims: Vec<String>,
}

impl SignInRecord {
    pub fn of(stored: &StoredSignIn) -> Result<Self, StoreError> {
        serde_json::from_str(&stored.record)
            .map_err(|_| StoreError::Damaged("a sign-in cannot be read".to_owned()))
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

impl ProviderIdentity {
    /// The person, if the settings in force let them in. The caller says what their token is for.
    pub fn person(
        &self,
        user: &str,
        login: &LoginSettings,
        default_agent: &str,
    ) -> Result<Person, AuthError> {
        let person = Person {
            principal: format!("user:{user}"),
            user: user.to_owned(),
            claims: Value::from(self.claims.clone()).to_string().into(),
            claimed_agents: claimed_agents(
                self.claims.get(&login.agent_claim).unwrap_or_default(),
                default_agent,
            )?,
            resources: Vec::new(),
            expires_at: 0,
            sign_in: None,
        };
        let is_let_in = self.issuer == login.issuer
            && login.when.as_ref().is_none_or(|when| when.holds(&person.context()));
        if is_let_in {
            Ok(person)
        } else {
            Err(AuthError::Invalid("`auth.login` does not let this person in"))
        }
    }
}

/// Makes an access token. It holds only the sign-in's id and its own expiry, encrypted.
pub(crate) fn issue(store: &Store, sign_in: &str, expires_at: i64) -> Result<String, StoreError> {
    let sealed = store.encrypt(AAD, &format!("{sign_in} {expires_at}"))?;
    Ok(format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(sealed)))
}

/// The id of the sign-in that an access token is from, and the token's expiry.
pub(crate) fn read(store: &Store, token: &str) -> Result<(String, i64), AuthError> {
    let open = || {
        let sealed =
            String::from_utf8(URL_SAFE_NO_PAD.decode(token.strip_prefix(PREFIX)?).ok()?).ok()?;
        let plain = store.decrypt(AAD, &sealed).ok()?;
        let (id, expires_at) = plain.split_once(' ')?;
        Some((id.to_owned(), expires_at.parse::<i64>().ok()?))
    };
    let (id, expires_at) = open().ok_or(AuthError::UNKNOWN)?;
    if now_ms() < expires_at { Ok((id, expires_at)) } else { Err(AuthError::EXPIRED) }
}
