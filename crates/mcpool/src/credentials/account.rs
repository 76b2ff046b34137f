//! One agent's or user's standing with one server.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::oauth::Issuer;
use super::{LoginError, LoginStore, digest, random_id};
use crate::base::redact::{Redactor, printable};
use crate::config::{Auth, DEFAULT_AGENT, OAuthFlow, ServerConfig, ServerEndpoint, Share};
use crate::shared_io::SharedIo;

/// How much of another party's words is quoted.
const QUOTED_CHARS: usize = 400;
const MAX_SCOPES: usize = 256;
/// Long enough for a database to restart: other nodes know only the spent refresh token.
const SAVE_PATIENCE: Duration = Duration::from_secs(8);
const SAVE_PAUSE: Duration = Duration::from_millis(500);

/// A token or a secret, as it is stored. Times are in milliseconds since 1970.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    /// The same from a login to the next, which may be to another account.
    pub login: String,
    /// Differs after every renewal.
    pub serial: String,
    pub token: String,
    pub refresh_token: Option<String>,
    pub expires_at: Option<u64>,
    /// `None` if it does not expire, or cannot be renewed.
    pub renew_at: Option<u64>,
    pub scopes: Vec<String>,
    /// The only party that is ever shown the refresh token.
    pub issuer: Option<Issuer>,
}

impl Grant {
    pub fn of_secret(token: &str) -> Result<Self, LoginError> {
        Ok(Self {
            login: random_id()?,
            serial: random_id()?,
            token: token.to_owned(),
            refresh_token: None,
            expires_at: None,
            renew_at: None,
            scopes: Vec::new(),
            issuer: None,
        })
    }
}

/// Whose account it is.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AccountOwner {
    pub agent: String,
    pub server: String,
    /// Set only if the server is not shared among users.
    pub user: Option<String>,
}

pub(crate) struct Account {
    pub(super) io: Arc<SharedIo>,
    login_store: Arc<LoginStore>,
    /// With variables expanded.
    pub(super) config: Arc<ServerConfig>,
    pub(super) owner: AccountOwner,
    pub(super) key: String,
    /// A renewed grant that the store would not take, with the serial of the one it replaces.
    unsaved: Mutex<Option<(String, Box<Grant>)>>,
    /// The serial of a grant whose renewal was refused, and how.
    pub(super) dead: Mutex<Option<(String, LoginError)>>,
}

impl Account {
    pub fn new(
        io: &Arc<SharedIo>,
        login_store: &Arc<LoginStore>,
        config: Arc<ServerConfig>,
        agent: &str,
        user: Option<&str>,
    ) -> Arc<Self> {
        let user = user.filter(|_| matches!(config.share, Share::User | Share::Session));
        let target = match &config.endpoint {
            ServerEndpoint::Remote(remote) => json!(remote.url),
            ServerEndpoint::Stdio(launch) => json!(launch.command),
        };
        let kind = match &config.credentials.auth {
            Auth::OAuth(oauth) if oauth.flow == OAuthFlow::ClientCredentials => {
                json!(["machine", oauth.client_id, oauth.scope, oauth.resource, oauth.token_url])
            }
            Auth::OAuth(oauth) => json!(["oauth", oauth.client_id]),
            _ => json!("secret"),
        };
        // Stored logins are found by this, so its input must not change between releases.
        let key = match config.share {
            Share::All => format!("/{}", digest(&json!([kind, target]))),
            _ => format!("{agent}/{}", digest(&json!([kind, target, config.name, user]))),
        };
        let owner = AccountOwner {
            agent: agent.to_owned(),
            server: config.name.clone(),
            user: user.map(Into::into),
        };
        Arc::new(Self {
            io: io.clone(),
            login_store: login_store.clone(),
            config,
            owner,
            key,
            unsaved: Mutex::default(),
            dead: Mutex::default(),
        })
    }

    pub(super) fn login_store(&self) -> &LoginStore {
        &self.login_store
    }

    /// Whether a person has something to do for it.
    pub(super) fn takes_login(&self) -> bool {
        match &self.config.credentials.auth {
            Auth::OAuth(oauth) => oauth.flow != OAuthFlow::ClientCredentials,
            Auth::Secret(_) => true,
            Auth::None | Auth::Command { .. } => false,
        }
    }

    pub(super) async fn load(&self) -> Result<Option<Grant>, LoginError> {
        let stored: Option<Grant> = self.login_store().load(&self.key).await?;
        Ok(stored.map(|stored| match &*self.unsaved.lock() {
            Some((replaced, newer)) if *replaced == stored.serial => (**newer).clone(),
            _ => stored,
        }))
    }

    /// Stores a renewed grant; the caller holds the lock. The refresh token before it may be
    /// spent, so one that the store will not take is kept in memory.
    pub(super) async fn save_renewed(&self, replaced: Option<&str>, grant: &Grant) {
        let give_up = tokio::time::Instant::now() + SAVE_PATIENCE;
        loop {
            match self.login_store().save(&self.key, grant, None).await {
                Ok(()) => return drop(self.unsaved.lock().take()),
                Err(error) if tokio::time::Instant::now() >= give_up => {
                    break tracing::warn!(
                        server = self.owner.server,
                        "a renewed token will be lost when this process ends: {error}"
                    );
                }
                Err(_) => tokio::time::sleep(SAVE_PAUSE).await,
            }
        }
        let mut unsaved = self.unsaved.lock();
        let first = unsaved.take().filter(|(_, kept)| Some(&*kept.serial) == replaced);
        let stored = first.map(|(stored, _)| stored).or(replaced.map(Into::into));
        *unsaved = stored.map(|stored| (stored, Box::new(grant.clone())));
    }

    /// Stores a new login, or with `None` ends one. Gives the grant before it.
    pub(super) async fn replace(
        self: &Arc<Self>,
        grant: Option<Grant>,
    ) -> Result<Option<Grant>, LoginError> {
        let account = self.clone();
        let before = self
            .to_the_end(async move {
                let (login_store, key) = (account.login_store(), &account.key);
                let change = async {
                    // What cannot be read can still be replaced.
                    let before = account.load().await.ok().flatten();
                    match &grant {
                        Some(grant) => login_store.save(key, grant, None).await?,
                        None => drop((
                            login_store.delete(key).await?,
                            login_store.delete(&account.beside("scopes")).await?,
                        )),
                    }
                    Ok(before)
                };
                login_store.locked(key, change).await
            })
            .await?;
        self.login_store().changed(&self.key).await;
        Ok(before)
    }

    /// Runs `work` even if the caller stops waiting, so that no lock or fresh token is dropped.
    pub(super) async fn to_the_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, LoginError>> + Send + 'static,
    ) -> Result<T, LoginError> {
        let outcome = self.io.tasks.spawn(work).await;
        outcome.unwrap_or_else(|_| Err(LoginError::Store("the pool is shutting down".to_owned())))
    }

    /// The key of something else that is kept for this account.
    pub(super) fn beside(&self, what: &str) -> String {
        format!("{}.{what}", self.key)
    }

    /// The scopes that the server has asked for since the first login.
    pub(super) async fn wanted_scopes(&self) -> Result<Vec<String>, LoginError> {
        Ok(self.login_store().load(&self.beside("scopes")).await?.unwrap_or_default())
    }

    /// Notes scopes for the next login, which may run in another process. Says whether any is new.
    pub(super) async fn want_scopes(&self, scope: &str) -> Result<bool, LoginError> {
        let known = self.wanted_scopes().await?;
        let granted = self.load().await?.map(|grant| grant.scopes).unwrap_or_default();
        let wanted = union(known.iter().chain(&granted).map(String::as_str).chain([scope]));
        if wanted != known {
            self.login_store().save(&self.beside("scopes"), &wanted, None).await?;
        }
        Ok(wanted != known)
    }

    /// What a person should do to log in.
    pub(super) fn advice(&self) -> String {
        let AccountOwner { agent, server, user } = &self.owner;
        if !self.takes_login() {
            return "check `auth` and `oauth` in its entry".to_owned();
        }
        let mut command = format!("mcpool login {}", word(server));
        if agent != DEFAULT_AGENT {
            command += &format!(" --agent {}", word(agent));
        }
        if let Some(user) = user {
            command += &format!(" --user {}", word(user));
        }
        format!("a person has to run `{command}`")
    }

    /// Another party's words, safe to show. `sent` are the secrets that it might echo.
    pub(super) fn quote(&self, text: impl Display, sent: &[&str]) -> String {
        let mut secrets = self.config.secrets();
        secrets.extend(sent.iter().map(|secret| (*secret).to_owned()));
        let redacted = Redactor::new(secrets).redact(&text.to_string());
        printable(&redacted.chars().take(QUOTED_CHARS).collect::<String>()).into_owned()
    }
}

/// The scopes in some space-separated lists, each once.
pub(super) fn union<'a>(lists: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut scopes: Vec<String> = Vec::new();
    for scope in lists.into_iter().flat_map(str::split_whitespace) {
        if scopes.len() < MAX_SCOPES && !scopes.iter().any(|known| known == scope) {
            scopes.push(scope.to_owned());
        }
    }
    scopes
}

/// Text as one word of a shell command.
fn word(text: &str) -> String {
    match text.chars().all(|letter| letter.is_ascii_alphanumeric() || "@._-".contains(letter)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
