//! What an upstream shows its server: cached, and renewed once for all who wait.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures_util::future::BoxFuture;
use http::{HeaderName, HeaderValue, StatusCode};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::account::Grant;
use super::oauth::Challenge;
use super::{Account, LoginError, command, now_ms};
use crate::base::redact::Redactor;
use crate::config::{Auth, CommandSpec, OAuthFlow, TokenPlacement};
use crate::net::Cause;

/// After a brand-new token was refused too, how long no other is fetched for a refusal.
const FUTILE: Duration = Duration::from_secs(30);
/// When an early renewal fails, the wait before the next, while the old token serves.
const EARLY_RETRY_MS: u64 = 5_000;
/// How many secrets, present and past, are kept out of messages.
const REMEMBERED_SECRETS: usize = 16;

/// An upstream that uses a credential.
pub(crate) trait LoginListener: Send + Sync {
    /// Someone logged in or out, so its session and its lists may be another account's.
    fn login_changed(&self);
}

/// One state of a credential.
#[derive(Default)]
pub(crate) struct Shown {
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) secrets: Vec<String>,
    pub(super) renew_at: Option<u64>,
    /// As in a [`Grant`]. Both are empty when there is nothing to show.
    pub(super) serial: String,
    pub(super) login: String,
}

impl Shown {
    pub(super) fn of_token(token: &str, placement: &TokenPlacement) -> Result<Self, Cause> {
        let mut shown = Self::default();
        match placement {
            TokenPlacement::Header { name, prefix } => shown.add(name.clone(), prefix, token)?,
            TokenPlacement::Variable(_) => shown.secrets.push(token.to_owned()),
        }
        Ok(shown)
    }

    pub(super) fn add(
        &mut self,
        name: HeaderName,
        prefix: &str,
        secret: &str,
    ) -> Result<(), Cause> {
        let mut value = HeaderValue::try_from(format!("{prefix}{secret}")).map_err(|_| {
            Cause::NeedsLogin("its token has a character that HTTP forbids".to_owned())
        })?;
        value.set_sensitive(true);
        self.headers.push((name, value));
        self.secrets.push(secret.to_owned());
        Ok(())
    }

    fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= now_ms())
    }
}

/// What follows from a 401 or a 403.
pub(crate) enum Verdict {
    /// There is something else to show.
    Retry,
    /// The response is not about this credential.
    Pass,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// Whatever the store has now.
    Stored,
    /// Something that is not due.
    Fresh,
    /// Something other than what the server refused.
    Other,
}

#[derive(Default)]
struct Memory {
    /// Those who were waiting when an attempt failed share its failure.
    failure: Option<(Instant, Cause)>,
    futile_until: Option<Instant>,
}

pub(crate) struct Credential {
    account: Arc<Account>,
    shown: ArcSwapOption<Shown>,
    /// Set while it is known that there is nothing to show, which is all that a server without
    /// a login pays for each request.
    is_empty: AtomicBool,
    renewing: tokio::sync::Mutex<Memory>,
    secrets: Mutex<Vec<String>>,
    /// Of those and the config's, once there are any.
    redactor: ArcSwapOption<Redactor>,
    holders: Mutex<Vec<Weak<dyn LoginListener>>>,
}

impl Credential {
    /// `None` if the server takes none.
    pub fn new(account: Arc<Account>) -> Option<Arc<Self>> {
        let is_stored = match account.config.credentials.auth {
            Auth::None => return None,
            Auth::Command { .. } => false,
            Auth::OAuth(_) | Auth::Secret(_) => true,
        };
        let credential = Arc::new(Self {
            account,
            shown: ArcSwapOption::empty(),
            is_empty: AtomicBool::new(false),
            renewing: Default::default(),
            secrets: Mutex::default(),
            redactor: ArcSwapOption::empty(),
            holders: Mutex::default(),
        });
        if is_stored {
            credential.account.login_store().follow(&credential.account.key, &credential);
        }
        Some(credential)
    }

    pub fn add_listener(&self, holder: Weak<dyn LoginListener>) {
        let mut holders = self.holders.lock();
        holders.retain(|holder| holder.strong_count() > 0);
        holders.push(holder);
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty.load(Ordering::Relaxed)
    }

    /// What to show now.
    pub async fn show(&self) -> Result<Arc<Shown>, Cause> {
        match self.shown.load_full() {
            Some(shown) if !shown.is_due() => Ok(shown),
            seen => self.obtain(seen.as_deref(), Need::Fresh).await,
        }
    }

    /// A stdio server's command with the stored secret.
    pub async fn inject_secret(&self, launch: &CommandSpec) -> Result<CommandSpec, Cause> {
        let (shown, mut launch) = (self.show().await?, launch.clone());
        let (Auth::Secret(TokenPlacement::Variable(name)), Some(secret)) =
            (self.auth(), shown.secrets.first())
        else {
            return Err(self.needs_login("it needs a secret"));
        };
        launch.env.insert(name.clone(), secret.clone());
        Ok(launch)
    }

    /// Judges a refusal of `shown`. `is_retry` says that the request was already sent again.
    pub async fn refused(
        &self,
        shown: Option<&Shown>,
        status: StatusCode,
        challenge: &str,
        is_retry: bool,
    ) -> Result<Verdict, Cause> {
        let challenge = Challenge::parse(challenge);
        let serial = shown.map_or("", |shown| &shown.serial);
        let oauth = if let Auth::OAuth(oauth) = self.auth() { Some(oauth) } else { None };
        let lacks_scope = challenge.lacks_scope && oauth.is_some();
        if status == StatusCode::FORBIDDEN && !lacks_scope {
            return Ok(Verdict::Pass);
        }
        if self.account.takes_login() {
            self.account.login_store().watch();
        }
        let mut need = if lacks_scope { Need::Stored } else { Need::Other };
        // A scope is noted too if only some requests need a login, as the next one cannot see it.
        if let (Some(oauth), Some(scope)) = (oauth, &challenge.scope)
            && (lacks_scope || (serial.is_empty() && oauth.scope.is_none()))
            && (oauth.flow != OAuthFlow::ClientCredentials || oauth.scope.is_none())
            && self.account.want_scopes(scope).await?
            && oauth.flow == OAuthFlow::ClientCredentials
        {
            need = Need::Other;
        }
        if is_retry && !lacks_scope {
            self.renewing.lock().await.futile_until = Some(Instant::now() + FUTILE);
        } else if self.obtain(Some(shown.unwrap_or(&Shown::default())), need).await?.serial
            != serial
        {
            return Ok(Verdict::Retry);
        }
        Err(self.needs_login(&match (self.auth(), &challenge.scope) {
            (_, Some(scope)) if lacks_scope => format!("it needs the scope {scope:?}"),
            _ if lacks_scope => "it needs a wider scope".to_owned(),
            _ if !serial.is_empty() => "it refused the credentials (HTTP 401)".to_owned(),
            (Auth::OAuth(oauth), _) if !oauth.is_required && !challenge.names_metadata => {
                return Ok(Verdict::Pass);
            }
            (Auth::OAuth(_), _) => "it needs a login".to_owned(),
            _ => "it needs a secret".to_owned(),
        }))
    }

    /// Takes up what someone else has stored.
    pub(super) async fn reload(&self) {
        let memory = self.renewing.lock().await;
        // Without a first look there is nothing to correct, but a failed one has parked the server.
        let had_looked = self.shown.load().is_some() || memory.failure.is_some();
        if had_looked && let Ok(shown) = self.fetch(None, Need::Stored).await {
            self.adopt(shown, true);
        }
    }

    /// Teaches the redactor what is stored, without putting it to use. A listing from the cache is
    /// quoted before any connection is made.
    pub async fn redact_stored_secret(&self) {
        if matches!(self.auth(), Auth::Secret(_) | Auth::OAuth(_))
            && let Ok(Some(grant)) = self.account.load().await
        {
            self.remember(&[grant.token]);
        }
    }

    pub fn redactor(&self) -> Option<Arc<Redactor>> {
        self.redactor.load_full()
    }

    fn auth(&self) -> &Auth {
        &self.account.config.credentials.auth
    }

    fn needs_login(&self, reason: &str) -> Cause {
        Cause::NeedsLogin(format!("{}; {}", self.account.quote(reason, &[]), self.account.advice()))
    }

    /// Replaces `seen`, unless another task already has. Boxed, to keep every call's future small.
    fn obtain<'a>(
        &'a self,
        seen: Option<&'a Shown>,
        need: Need,
    ) -> BoxFuture<'a, Result<Arc<Shown>, Cause>> {
        Box::pin(self.replace(seen, need))
    }

    async fn replace(&self, seen: Option<&Shown>, mut need: Need) -> Result<Arc<Shown>, Cause> {
        let asked = Instant::now();
        let mut memory = self.renewing.lock().await;
        if let Some(current) = self.shown.load_full().filter(|current| !current.is_due()) {
            let is_news = seen.is_none_or(|seen| seen.serial != current.serial);
            if is_news || need == Need::Fresh {
                return Ok(current);
            }
            if memory.futile_until.is_some_and(|until| asked < until) {
                if matches!(self.auth(), Auth::Command { .. }) {
                    return Ok(current);
                }
                need = Need::Stored;
            }
        }
        if let Some((_, cause)) = memory.failure.as_ref().filter(|(at, _)| asked <= *at) {
            return Err(cause.clone());
        }
        let fetched = self.fetch(seen, need).await;
        memory.failure = fetched.as_ref().err().map(|cause| (Instant::now(), cause.clone()));
        Ok(self.adopt(fetched?, self.shown.load().is_some()))
    }

    async fn fetch(&self, seen: Option<&Shown>, need: Need) -> Result<Shown, Cause> {
        let (placement, is_required) = match self.auth() {
            Auth::None => return Ok(Shown::default()),
            Auth::Command { launch, ttl, timeout, placement } => {
                return command::run(&self.account, launch, *ttl, *timeout, placement).await;
            }
            Auth::Secret(placement) => (placement.clone(), true),
            Auth::OAuth(oauth) => (TokenPlacement::bearer(), oauth.is_required),
        };
        let stored = match self.account.load().await {
            // A broken store must not take down the servers that have no login.
            Err(error) if !is_required && seen.is_none() && need == Need::Fresh => {
                tracing::warn!(server = self.account.owner.server, "{error}");
                None
            }
            stored => stored?,
        };
        if is_required || stored.is_some() {
            self.account.login_store().watch();
        }
        let Some(grant) = self.renewed(stored, seen, need).await? else {
            return Ok(Shown::default());
        };
        let Grant { token, renew_at, serial, login, .. } = grant;
        Ok(Shown { renew_at, serial, login, ..Shown::of_token(&token, &placement)? })
    }

    async fn renewed(
        &self,
        stored: Option<Grant>,
        seen: Option<&Shown>,
        need: Need,
    ) -> Result<Option<Grant>, Cause> {
        let now = now_ms();
        let is_refused = |grant: &Grant| {
            need == Need::Other && seen.is_some_and(|seen| seen.serial == grant.serial)
        };
        let serves = |grant: &Grant| !is_refused(grant) && grant.renew_at.is_none_or(|at| now < at);
        if need == Need::Stored || stored.as_ref().is_some_and(serves) {
            return Ok(stored);
        }
        match (self.account.renew(stored.clone()).await, stored) {
            (Ok(renewed), _) => Ok(renewed),
            (Err(error), Some(old)) if !is_refused(&old) && old.expires_at > Some(now_ms()) => {
                tracing::warn!(
                    server = self.account.owner.server,
                    "cannot renew the token: {error}"
                );
                Ok(Some(Grant {
                    renew_at: old.expires_at.min(Some(now_ms() + EARLY_RETRY_MS)),
                    ..old
                }))
            }
            (Err(error @ LoginError::Refused { .. }), _) => {
                Err(self.needs_login(&format!("no token could be had: {error}")))
            }
            (Err(error), _) => Err(error.into()),
        }
    }

    fn remember(&self, new: &[String]) {
        if !new.is_empty() {
            let mut secrets = self.secrets.lock();
            secrets.retain(|secret| !new.contains(secret));
            secrets.truncate(REMEMBERED_SECRETS);
            secrets.splice(..0, new.iter().cloned());
            let all = [self.account.config.secrets(), secrets.clone()].concat();
            self.redactor.store(Some(Arc::new(Redactor::new(all))));
        }
    }

    /// The caller holds `renewing`.
    fn adopt(&self, shown: Shown, may_announce: bool) -> Arc<Shown> {
        self.remember(&shown.secrets);
        let shown = Arc::new(shown);
        let before = self.shown.swap(Some(shown.clone()));
        self.is_empty
            .store(shown.serial.is_empty() && self.account.takes_login(), Ordering::Relaxed);
        if may_announce && before.as_ref().map_or("", |before| &before.login) != shown.login {
            let holders: Vec<_> = self.holders.lock().iter().filter_map(Weak::upgrade).collect();
            holders.iter().for_each(|holder| holder.login_changed());
        }
        shown
    }
}
