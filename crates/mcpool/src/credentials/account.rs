//! The stored login of one agent or user at one server.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::grant::{Grant, merge_scopes};
use super::{LoginError, LoginStore, digest};
use crate::base::redact::{Redactor, printable};
use crate::config::{Auth, DEFAULT_AGENT, OAuthFlow, ServerConfig, ServerEndpoint, Share};
use crate::shared_io::SharedIo;

/// The most characters of another party's text that a message quotes.
const MAX_QUOTED_CHARS: usize = 400;
/// How long saving a renewed grant is retried. It is long enough for a database to restart, since
/// other nodes know only the spent refresh token until then.
const SAVE_TIMEOUT: Duration = Duration::from_secs(8);
const SAVE_RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// The agent, server and user that an account belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AccountOwner {
    pub agent: String,
    pub server: String,
    /// Set only if the server is not shared among users.
    pub user: Option<String>,
}

/// A handle to the stored login of one agent or user at one server. The login need not exist yet.
pub(crate) struct Account {
    io: Arc<SharedIo>,
    login_store: Arc<LoginStore>,
    config: Arc<ServerConfig>,
    owner: AccountOwner,
    key: String,
    /// A renewed grant that could not be saved, after the serial of the stored grant it replaces.
    unsaved: Mutex<Option<(String, Box<Grant>)>>,
    /// The serial of a grant whose refresh token the issuer rejected for good, and the error.
    refresh_rejection: Mutex<Option<(String, LoginError)>>,
}

impl Account {
    /// The variables in `config` must already be expanded.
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
        // Stored logins are found by this key, so its input must not change between releases.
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
            refresh_rejection: Mutex::default(),
        })
    }

    pub fn owner(&self) -> &AccountOwner {
        &self.owner
    }

    pub(super) fn io(&self) -> &SharedIo {
        &self.io
    }

    pub(super) fn login_store(&self) -> &LoginStore {
        &self.login_store
    }

    pub(super) fn config(&self) -> &ServerConfig {
        &self.config
    }

    pub(super) fn auth(&self) -> &Auth {
        &self.config.credentials.auth
    }

    /// The store key of the account's grant.
    pub(super) fn key(&self) -> &str {
        &self.key
    }

    /// The store key of another value that belongs to the account.
    pub(super) fn subkey(&self, name: &str) -> String {
        format!("{}.{name}", self.key)
    }

    /// Whether logging in takes a person.
    pub(super) fn is_interactive(&self) -> bool {
        self.auth().is_interactive()
    }

    /// Whether the account is one user's, and that user has to log in personally.
    pub fn has_per_user_login(&self) -> bool {
        self.is_interactive() && self.owner.user.is_some()
    }

    /// Whether a login is stored.
    pub async fn has_login(&self) -> Result<bool, LoginError> {
        Ok(self.is_interactive() && self.load_grant().await?.is_some())
    }

    /// Whether the server has `auth: secret`.
    pub fn takes_secret(&self) -> bool {
        matches!(self.auth(), Auth::Secret(_))
    }

    /// The current grant: the stored grant, or its unsaved replacement.
    pub(super) fn load_grant(&self) -> BoxFuture<'_, Result<Option<Grant>, LoginError>> {
        Box::pin(async move {
            let stored: Option<Grant> = self.login_store.load(&self.key).await?;
            Ok(stored.map(|stored| match &*self.unsaved.lock() {
                Some((replaced, newer)) if *replaced == stored.serial => (**newer).clone(),
                _ => stored,
            }))
        })
    }

    /// Stores a renewed grant, within [`run_locked`](Self::run_locked). The previous refresh token
    /// may be spent, so a grant that cannot be saved is kept in memory.
    pub(super) async fn save_renewed(&self, replaced_serial: Option<&str>, grant: &Grant) {
        let deadline = Instant::now() + SAVE_TIMEOUT;
        loop {
            match self.login_store.save(&self.key, grant, None).await {
                Ok(()) => return drop(self.unsaved.lock().take()),
                Err(error) if Instant::now() >= deadline => {
                    break tracing::warn!(
                        server = self.owner.server,
                        "a renewed token will be lost when this process ends: {error}"
                    );
                }
                Err(_) => sleep(SAVE_RETRY_INTERVAL).await,
            }
        }
        let mut unsaved = self.unsaved.lock();
        // If the replaced grant was unsaved too, the store still holds the grant before that.
        let earlier = unsaved.take().filter(|(_, kept)| Some(&*kept.serial) == replaced_serial);
        let stored_serial = earlier.map(|(serial, _)| serial).or(replaced_serial.map(Into::into));
        *unsaved = stored_serial.map(|serial| (serial, Box::new(grant.clone())));
    }

    /// Stores the grant of a new login, or with `None` logs out. Returns the previous grant.
    pub(super) async fn replace_grant(
        self: &Arc<Self>,
        grant: Option<Grant>,
    ) -> Result<Option<Grant>, LoginError> {
        let account = self.clone();
        let change = async move {
            let (store, key) = (account.login_store(), account.key());
            // A grant that cannot be read can still be replaced.
            let previous = account.load_grant().await.ok().flatten();
            match &grant {
                Some(grant) => store.save(key, grant, None).await?,
                None => {
                    store.delete(key).await?;
                    store.delete(&account.subkey("scopes")).await?;
                }
            }
            Ok(previous)
        };
        let previous = self.run_locked(change).await?;
        self.login_store.notify_changed(&self.key).await;
        Ok(previous)
    }

    /// Runs `work` while no other task or process changes the grant. It runs in a background task,
    /// so that neither the lock nor a fresh token is lost if the caller stops waiting.
    pub(super) async fn run_locked<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T, LoginError>> + Send + 'static,
    ) -> Result<T, LoginError> {
        let account = self.clone();
        let locked = async move { account.login_store.with_lock(&account.key, work).await };
        let outcome = self.io.tasks.spawn(locked).await;
        outcome.unwrap_or_else(|_| Err(LoginError::Store("the pool is shutting down".to_owned())))
    }

    /// Records that the issuer will never refresh this grant, so that it is not asked again.
    pub(super) fn record_refresh_rejection(&self, serial: &str, error: &LoginError) {
        *self.refresh_rejection.lock() = Some((serial.to_owned(), error.clone()));
    }

    /// The error with which the issuer refused for good to refresh this grant, if it did.
    pub(super) fn refresh_rejection(&self, serial: &str) -> Option<LoginError> {
        let rejection = self.refresh_rejection.lock();
        rejection.as_ref().filter(|(rejected, _)| rejected == serial).map(|(_, it)| it.clone())
    }

    /// The scopes that the server has asked for since the first login.
    pub(super) async fn wanted_scopes(&self) -> Result<Vec<String>, LoginError> {
        Ok(self.login_store.load(&self.subkey("scopes")).await?.unwrap_or_default())
    }

    /// Stores scopes for the next login, which may run in another process. Returns whether the
    /// stored list changed.
    pub(super) async fn add_wanted_scopes(&self, scope: &str) -> Result<bool, LoginError> {
        let known = self.wanted_scopes().await?;
        let granted = self.load_grant().await?.map(|grant| grant.scopes).unwrap_or_default();
        let wanted = merge_scopes(known.iter().chain(&granted).map(String::as_str).chain([scope]));
        if wanted != known {
            self.login_store.save(&self.subkey("scopes"), &wanted, None).await?;
        }
        Ok(wanted != known)
    }

    /// A clause that tells a person how to log in.
    pub(super) fn login_hint(&self) -> String {
        let AccountOwner { agent, server, user } = &self.owner;
        if !self.is_interactive() {
            return "check `auth` and `oauth` in its entry".to_owned();
        }
        let mut command = format!("mcpool login {}", shell_quote(server));
        if agent != DEFAULT_AGENT {
            command += &format!(" --agent {}", shell_quote(agent));
        }
        if let Some(user) = user {
            command += &format!(" --user {}", shell_quote(user));
        }
        format!("a person has to run `{command}`")
    }

    /// Makes text from another party safe to show: short, printable and without secrets.
    /// `sent_secrets` are secrets beyond the config's that the text might echo.
    pub(super) fn sanitize(&self, text: impl Display, sent_secrets: &[&str]) -> String {
        let mut secrets = self.config.secrets();
        secrets.extend(sent_secrets.iter().map(|secret| (*secret).to_owned()));
        let redacted = Redactor::new(secrets).redact(&text.to_string());
        printable(&redacted.chars().take(MAX_QUOTED_CHARS).collect::<String>()).into_owned()
    }
}

/// Text as one word of a shell command.
fn shell_quote(text: &str) -> String {
    match text.chars().all(|letter| letter.is_ascii_alphanumeric() || "@._-".contains(letter)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
