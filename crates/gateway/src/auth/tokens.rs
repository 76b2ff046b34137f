//! Generates API keys and session tokens. They are random, so a plain hash protects them at rest.

use std::io;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use mcpool::Config;
use mcpool::internal::system::random_id;
use mcpool_store::internal::{StoredKey, now_ms};
use mcpool_store::{Store, StoreError};

use super::roles::Role;

/// The prefixes tell people and secret scanners what a token is.
pub(super) const KEY_PREFIX: &str = "mcpool_key_";
pub(crate) const SESSION_PREFIX: &str = "mcpool_ses_";

const MAX_NAME: usize = 256;
const MAX_GROUPS: usize = 256;

pub(crate) type Digest = [u8; 32];

pub(crate) fn digest_of(token: &str) -> Digest {
    let mut bytes = [0; 32];
    bytes.copy_from_slice(digest(&SHA256, token.as_bytes()).as_ref());
    bytes
}

/// Returns a new token, and the hash of it to store.
pub(crate) fn generate(prefix: &str) -> io::Result<(String, String)> {
    let token = format!("{prefix}{}{}", random_id()?, random_id()?);
    let hash = hex::encode(digest_of(&token));
    Ok((token, hash))
}

/// Why a key or a session was not made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IssueError {
    /// The agent is in neither the config nor the store.
    #[error("there is no agent {0:?}; define it in the config, or put it through the admin API")]
    UnknownAgent(String),
    /// The named field is not fit for a log or a header.
    #[error("`{0}` must be 1 to {MAX_NAME} bytes, with no control character")]
    Name(&'static str),
    /// The key would open nothing.
    #[error("a key needs an agent, a role or both")]
    Useless,
    /// The key has too many groups.
    #[error("a key may have at most {MAX_GROUPS} groups")]
    Groups,
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Checks that the value of `field`, if it has one, is fit for a log or a header.
pub fn check_name(field: &'static str, name: Option<&str>) -> Result<(), IssueError> {
    let is_bad =
        |name: &str| name.is_empty() || name.len() > MAX_NAME || name.contains(char::is_control);
    if name.is_some_and(is_bad) { Err(IssueError::Name(field)) } else { Ok(()) }
}

/// The time `lifetime` from now, in milliseconds since 1970.
pub(crate) fn expiry_after(lifetime: Duration) -> i64 {
    now_ms().saturating_add(lifetime.as_millis().try_into().unwrap_or(i64::MAX))
}

/// An API key to be made.
pub struct NewKey {
    /// The agent that the key gives access to.
    pub agent: Option<String>,
    /// Its role in the admin API.
    pub role: Option<Role>,
    /// Its groups, which conditions read as `principal.groups`.
    pub groups: Vec<String>,
    /// The user that the key belongs to.
    pub user: Option<String>,
    /// A label that says what the key is for.
    pub name: Option<String>,
    /// How long the key is valid.
    pub lifetime: Option<Duration>,
}

impl NewKey {
    /// Stores the key. Returns its record and its token, which cannot be read again later.
    pub async fn issue(
        self,
        store: &Store,
        config: &Config,
    ) -> Result<(StoredKey, String), IssueError> {
        let Self { agent, role, groups, user, name, lifetime } = self;
        if agent.as_ref().is_some_and(String::is_empty) {
            return Err(IssueError::UnknownAgent(String::new()));
        }
        if agent.is_none() && role.is_none() {
            return Err(IssueError::Useless);
        }
        if groups.len() > MAX_GROUPS {
            return Err(IssueError::Groups);
        }
        groups.iter().try_for_each(|group| check_name("groups", Some(group)))?;
        let needs_agent = agent.as_ref().is_some_and(|agent| config.agent(agent).is_none());
        let (agent, role) = (agent.unwrap_or_default(), role.map(|role| role.name().to_owned()));
        let groups = (!groups.is_empty()).then(|| serde_json::json!(groups).to_string());
        check_name("user", user.as_deref())?;
        check_name("name", name.as_deref())?;
        let (token, hash) = generate(KEY_PREFIX).map_err(StoreError::from)?;
        let id = format!("key_{}", &random_id().map_err(StoreError::from)?[..16]);
        let (created_at, expires_at) = (now_ms(), lifetime.map(expiry_after));
        let key = StoredKey {
            id,
            name,
            agent,
            user,
            created_at,
            expires_at,
            revoked_at: None,
            role,
            groups,
        };
        match store.api_keys().add(&key, &hash, needs_agent).await? {
            true => Ok((key, token)),
            false => Err(IssueError::UnknownAgent(key.agent)),
        }
    }
}

/// A key as the audit record of its making names it: its id, and what it makes its holder.
pub fn describe(key: &StoredKey) -> String {
    let parts = [("user", &key.user), ("role", &key.role), ("groups", &key.groups)];
    let parts =
        parts.iter().filter_map(|(name, value)| Some(format!(" {name}={}", value.as_ref()?)));
    key.id.clone() + &parts.collect::<String>()
}
