//! An upstream's token or secret: cached, and renewed once for all the calls that wait for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures_util::future::BoxFuture;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::grant::Grant;
use super::oauth::{self, Challenge};
use super::snapshot::{AuthMaterial, CredentialSnapshot};
use super::{Account, LoginError, command, exchange, now_ms};
use crate::base::redact::Redactor;
use crate::config::{Auth, CommandSpec, OAuthFlow, TokenPlacement};
use crate::net::{AuthHeaders, AuthRejection, AuthSource, CachedAuth, Cause, RejectionOutcome};

/// How long rejections cause no renewal after the server has rejected a brand-new token too.
const RENEWAL_COOLDOWN: Duration = Duration::from_secs(30);
/// The wait before another attempt, when a renewal fails while the old token is still valid.
const EARLY_RETRY_MS: u64 = 5_000;
/// How many past secrets are still redacted from messages.
const REDACTED_SECRETS: usize = 16;

/// An upstream that must know when its credential's login changes.
pub(crate) trait LoginListener: Send + Sync {
    /// Someone logged in or out, so the upstream's session and lists may be another account's.
    fn login_changed(&self);
}

/// What a caller needs of the credential's next value.
#[derive(Clone, Copy, PartialEq)]
enum Requirement {
    /// Whatever the store has now, without a renewal.
    Stored,
    /// Any value whose renewal is not due.
    Fresh,
    /// A value other than the one that the server rejected.
    Replacement,
}

#[derive(Default)]
struct RenewalState {
    /// The latest attempt's failure and its time. Calls that were waiting then get that failure.
    failure: Option<(Instant, Cause)>,
    /// The end of the [`RENEWAL_COOLDOWN`].
    cooldown_until: Option<Instant>,
}

/// The cached token or secret with which an upstream authenticates to its server.
pub(crate) struct Credential {
    account: Arc<Account>,
    /// `None` until the first fetch succeeds.
    current: ArcSwapOption<CredentialSnapshot>,
    /// Set while nobody is known to be logged in. Reading it is all that a server without a login
    /// pays for each request.
    is_logged_out: AtomicBool,
    /// Held during a fetch, so that concurrent calls cause only one.
    renewal: tokio::sync::Mutex<RenewalState>,
    /// The present and recent secrets, newest first.
    secrets: Mutex<Vec<String>>,
    /// Redacts `secrets` and the config's secrets. `None` while `secrets` is empty.
    redactor: ArcSwapOption<Redactor>,
    listeners: Mutex<Vec<Weak<dyn LoginListener>>>,
}

impl AuthSource for Credential {
    fn cached(&self) -> CachedAuth {
        if self.is_logged_out.load(Ordering::Relaxed) {
            return CachedAuth::Anonymous;
        }
        match &*self.current.load() {
            Some(current) if !current.needs_renewal() => CachedAuth::Valid(current.auth.clone()),
            _ => CachedAuth::Stale,
        }
    }

    fn renew(&self) -> BoxFuture<'_, Result<Arc<AuthHeaders>, Cause>> {
        Box::pin(async { Ok(self.fresh_snapshot().await?.auth.clone()) })
    }

    fn on_rejection<'a>(
        &'a self,
        rejection: AuthRejection<'a>,
    ) -> BoxFuture<'a, Result<RejectionOutcome, Cause>> {
        Box::pin(self.handle_rejection(rejection))
    }
}

impl Credential {
    /// `None` if the server takes no credential.
    pub fn new(account: Arc<Account>) -> Option<Arc<Self>> {
        let is_stored = match account.auth() {
            Auth::None => return None,
            Auth::Command { .. } | Auth::Exchange(_) => false,
            Auth::OAuth(_) | Auth::Secret(_) => true,
        };
        let credential = Arc::new(Self {
            account,
            current: ArcSwapOption::empty(),
            is_logged_out: AtomicBool::new(false),
            renewal: Default::default(),
            secrets: Mutex::default(),
            redactor: ArcSwapOption::empty(),
            listeners: Mutex::default(),
        });
        if is_stored {
            credential.account.login_store().subscribe(credential.account.key(), &credential);
        }
        Some(credential)
    }

    pub fn add_listener(&self, listener: Weak<dyn LoginListener>) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
    }

    /// A stdio server's command, with the stored secret in its environment.
    pub async fn inject_secret(&self, launch: &CommandSpec) -> Result<CommandSpec, Cause> {
        let (snapshot, mut launch) = (Box::pin(self.fresh_snapshot()).await?, launch.clone());
        let (Auth::Secret(TokenPlacement::Variable(name)), Some(secret)) =
            (self.account.auth(), snapshot.secrets.first())
        else {
            return Err(self.needs_login("it needs a secret"));
        };
        launch.env.insert(name.clone(), secret.clone());
        Ok(launch)
    }

    /// Adds the stored token to the redactor, without putting the token to use. A cached listing
    /// is quoted before any connection is made.
    pub async fn redact_stored_secret(&self) {
        if matches!(self.account.auth(), Auth::Secret(_) | Auth::OAuth(_))
            && let Ok(Some(grant)) = self.account.load_grant().await
        {
            self.add_to_redactor(&[grant.token]);
        }
    }

    /// Redacts this credential's secrets and the config's. `None` until the credential has any.
    pub fn redactor(&self) -> Option<Arc<Redactor>> {
        self.redactor.load_full()
    }

    /// Reads the store again, after another task or process has changed the login.
    pub(super) async fn reload(&self) {
        let renewal = self.renewal.lock().await;
        // Before the first fetch there is nothing to correct. But a failed fetch parks the server.
        let has_fetched = self.current.load().is_some() || renewal.failure.is_some();
        if has_fetched && let Ok(snapshot) = self.fetch(None, Requirement::Stored).await {
            self.publish(snapshot, true);
        }
    }

    /// The current value, renewed first if that is due.
    async fn fresh_snapshot(&self) -> Result<Arc<CredentialSnapshot>, Cause> {
        match self.current.load_full() {
            Some(current) if !current.needs_renewal() => Ok(current),
            stale => self.replace(stale.as_ref().map(|it| it.serial()), Requirement::Fresh).await,
        }
    }

    /// Tries to get another value after a 401 or a 403, or else says what a person has to do.
    async fn handle_rejection(
        &self,
        AuthRejection { sent, status, challenge, is_retry }: AuthRejection<'_>,
    ) -> Result<RejectionOutcome, Cause> {
        let names_metadata = challenge.contains("resource_metadata");
        let challenge = Challenge::parse(challenge);
        let serial = sent.map_or("", |sent| &sent.serial);
        let oauth = if let Auth::OAuth(oauth) = self.account.auth() { Some(oauth) } else { None };
        let lacks_scope = challenge.is_insufficient_scope && oauth.is_some();
        if status == StatusCode::FORBIDDEN && !lacks_scope {
            return Ok(RejectionOutcome::Unrelated);
        }
        if self.account.is_interactive() {
            self.account.login_store().start_watching();
        }
        let mut need = if lacks_scope { Requirement::Stored } else { Requirement::Replacement };
        // A scope is also stored when an anonymous request is rejected: if only some requests need
        // a login, the probe at the next login gets no challenge to read the scope from.
        if let (Some(oauth), Some(scope)) = (oauth, &challenge.scope)
            && (lacks_scope || (serial.is_empty() && oauth.scope.is_none()))
            && (oauth.flow != OAuthFlow::ClientCredentials || oauth.scope.is_none())
            && self.account.add_wanted_scopes(scope).await?
            && oauth.flow == OAuthFlow::ClientCredentials
        {
            need = Requirement::Replacement;
        }
        if is_retry && !lacks_scope {
            self.renewal.lock().await.cooldown_until = Some(Instant::now() + RENEWAL_COOLDOWN);
        } else if self.replace(Some(serial), need).await?.serial() != serial {
            return Ok(RejectionOutcome::Retry);
        }
        Err(self.needs_login(&match (oauth, &challenge.scope) {
            (_, Some(scope)) if lacks_scope => format!("it needs the scope {scope:?}"),
            _ if lacks_scope => "it needs a wider scope".to_owned(),
            _ if !serial.is_empty() => "it refused the credentials (HTTP 401)".to_owned(),
            (Some(oauth), _) if !oauth.is_required && !names_metadata => {
                return Ok(RejectionOutcome::Unrelated);
            }
            (Some(_), _) => "it needs a login".to_owned(),
            (None, _) => "it needs a secret".to_owned(),
        }))
    }

    fn needs_login(&self, reason: &str) -> Cause {
        let (reason, hint) = (self.account.sanitize(reason, &[]), self.account.login_hint());
        Cause::NeedsLogin(format!("{reason}; {hint}"))
    }

    /// Replaces the value whose serial is `seen`, unless another task already has.
    async fn replace(
        &self,
        seen: Option<&str>,
        mut need: Requirement,
    ) -> Result<Arc<CredentialSnapshot>, Cause> {
        let started = Instant::now();
        let mut renewal = self.renewal.lock().await;
        if let Some(current) = self.current.load_full().filter(|it| !it.needs_renewal()) {
            if seen != Some(current.serial()) || need == Requirement::Fresh {
                return Ok(current);
            }
            if renewal.cooldown_until.is_some_and(|until| started < until) {
                if matches!(self.account.auth(), Auth::Command { .. } | Auth::Exchange(_)) {
                    return Ok(current);
                }
                need = Requirement::Stored;
            }
        }
        if let Some((_, cause)) = renewal.failure.as_ref().filter(|(at, _)| started <= *at) {
            return Err(cause.clone());
        }
        let fetched = self.fetch(seen, need).await;
        renewal.failure = fetched.as_ref().err().map(|cause| (Instant::now(), cause.clone()));
        Ok(self.publish(fetched?, self.current.load().is_some()))
    }

    /// Gets a value from the `auth` command, the store or the authorization server.
    fn fetch<'a>(
        &'a self,
        seen: Option<&'a str>,
        need: Requirement,
    ) -> BoxFuture<'a, Result<CredentialSnapshot, Cause>> {
        Box::pin(async move {
            let (placement, is_required) = match self.account.auth() {
                Auth::None => return Ok(CredentialSnapshot::default()),
                Auth::Command { launch, ttl, timeout, placement } => {
                    return command::run(&self.account, launch, *ttl, *timeout, placement).await;
                }
                Auth::Exchange(target) => return exchange::run(&self.account, target).await,
                Auth::Secret(placement) => (placement.clone(), true),
                Auth::OAuth(oauth) => (TokenPlacement::bearer(), oauth.is_required),
            };
            let stored = match self.account.load_grant().await {
                // A broken store must not take down the servers that have no login.
                Err(error) if !is_required && seen.is_none() && need == Requirement::Fresh => {
                    tracing::warn!(server = self.account.owner().server, "{error}");
                    None
                }
                stored => stored?,
            };
            if is_required || stored.is_some() {
                self.account.login_store().start_watching();
            }
            let Some(grant) = self.renew_if_needed(stored, seen, need).await? else {
                return Ok(CredentialSnapshot::default());
            };
            let material = AuthMaterial::from_token(&grant.token, &placement)?;
            Ok(CredentialSnapshot::new(material, grant.serial, grant.login_id, grant.renew_at))
        })
    }

    /// The `stored` grant if it meets the requirement, or else a renewed grant. If a renewal fails
    /// before the old token expires, the old token stays in use.
    async fn renew_if_needed(
        &self,
        stored: Option<Grant>,
        seen: Option<&str>,
        need: Requirement,
    ) -> Result<Option<Grant>, Cause> {
        let now = now_ms();
        let is_rejected =
            |grant: &Grant| need == Requirement::Replacement && seen == Some(&grant.serial);
        let is_usable =
            |grant: &Grant| !is_rejected(grant) && grant.renew_at.is_none_or(|at| now < at);
        if need == Requirement::Stored || stored.as_ref().is_some_and(is_usable) {
            return Ok(stored);
        }
        match (oauth::renew(&self.account, stored.clone()).await, stored) {
            (Ok(renewed), _) => Ok(renewed),
            (Err(error), Some(old)) if !is_rejected(&old) && old.expires_at > Some(now_ms()) => {
                let server = &self.account.owner().server;
                tracing::warn!(server, "cannot renew the token: {error}");
                let renew_at = old.expires_at.min(Some(now_ms() + EARLY_RETRY_MS));
                Ok(Some(Grant { renew_at, ..old }))
            }
            (Err(error @ LoginError::Refused { .. }), _) => {
                Err(self.needs_login(&format!("no token could be had: {error}")))
            }
            (Err(error), _) => Err(error.into()),
        }
    }

    fn add_to_redactor(&self, new: &[String]) {
        if !new.is_empty() {
            let mut secrets = self.secrets.lock();
            secrets.retain(|secret| !new.contains(secret));
            secrets.truncate(REDACTED_SECRETS);
            secrets.splice(..0, new.iter().cloned());
            let all = [self.account.config().secrets(), secrets.clone()].concat();
            self.redactor.store(Some(Arc::new(Redactor::new(all))));
        }
    }

    /// Makes `snapshot` the current value. With `may_notify`, the listeners hear of a changed
    /// login. The caller holds `renewal`.
    fn publish(&self, snapshot: CredentialSnapshot, may_notify: bool) -> Arc<CredentialSnapshot> {
        self.add_to_redactor(&snapshot.secrets);
        let snapshot = Arc::new(snapshot);
        let previous = self.current.swap(Some(snapshot.clone()));
        let is_logged_out = snapshot.serial().is_empty() && self.account.is_interactive();
        self.is_logged_out.store(is_logged_out, Ordering::Relaxed);
        if may_notify && previous.as_ref().map_or("", |it| &it.login_id) != snapshot.login_id {
            let listeners: Vec<_> =
                self.listeners.lock().iter().filter_map(Weak::upgrade).collect();
            listeners.iter().for_each(|listener| listener.login_changed());
        }
        snapshot
    }
}
