//! Keeps the pool and the credential cache in step with the store, which other processes write too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use mcpool::internal::text::printable;
use mcpool::{AgentSpec, Config, Pool};
use mcpool_store::internal::{
    Change, Page, StoredAgent, StoredKey, StoredSession, StoredSignIn, StoredUser,
};
use mcpool_store::{Store, StoreError};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::AuthError;
use super::cache::{CredentialCache, LoadedAgent};
use super::live_settings::LiveSettings;
use super::log_out::log_out_everywhere;

/// How often the change log is read. Several polls fit in one lease, so no call has to wait for
/// one.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a read of the store is trusted while the store works. So this long after a key was
/// revoked, every gateway refuses it.
pub const LEASE: Duration = Duration::from_secs(1);
/// How long cached credentials keep working while the store fails.
const OUTAGE_GRACE: Duration = Duration::from_secs(30);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const PAGE_SIZE: u32 = 500;

/// Applies the store's change log to the credential cache and to the pool's stored agents.
pub(crate) struct StoreFollower {
    pool: Pool,
    pub(super) store: Store,
    pub(super) settings: Arc<LiveSettings>,
    pub(super) cache: CredentialCache,
    /// Called after an agent, key or session has been revoked, to end its MCP sessions.
    on_revoked: Box<dyn Fn() + Send + Sync>,
    epoch: Instant,
    /// When the lease ends, in milliseconds after `epoch`.
    trusted_until: AtomicU64,
    /// Whether an API key has ever been made, according to the store or to the home.
    has_keys: AtomicBool,
    /// Whether the last attempt to read the store failed.
    is_failing: AtomicBool,
    /// Held by whoever copies from the store into memory, so that a newer change is never
    /// overwritten by an older read.
    position: Mutex<LogPosition>,
}

/// How far the follower has got, in the store's change log and in the config.
#[derive(Default)]
pub(super) struct LogPosition {
    /// The number of the last change applied. `None` if the whole store must be read.
    seen: Option<i64>,
    config: Option<Arc<Config>>,
    last_success: Option<Instant>,
}

impl StoreFollower {
    pub fn new(
        pool: Pool,
        store: Store,
        settings: Arc<LiveSettings>,
        on_revoked: Box<dyn Fn() + Send + Sync>,
    ) -> Self {
        Self {
            cache: CredentialCache::new(pool.clone()),
            pool,
            store,
            settings,
            on_revoked,
            epoch: Instant::now(),
            trusted_until: AtomicU64::new(0),
            has_keys: AtomicBool::new(false),
            is_failing: AtomicBool::new(false),
            position: Mutex::default(),
        }
    }

    fn millis(&self, at: Instant) -> u64 {
        u64::try_from((at - self.epoch).as_millis()).unwrap_or(u64::MAX)
    }

    fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Acquire)
    }

    pub(super) fn has_keys(&self) -> bool {
        self.has_keys.load(Ordering::Acquire)
    }

    /// Whether the lease still holds, so that the cache may be used.
    pub(super) fn is_current(&self) -> bool {
        self.millis(Instant::now()) < self.trusted_until.load(Ordering::Acquire)
    }

    /// Reads the store if the lease has run out. Fails if the cache can no longer be trusted.
    pub async fn renew(&self) -> Result<(), AuthError> {
        if !self.is_failing() {
            let mut position = self.position.lock().await;
            if !self.is_current() && !self.is_failing() {
                let _ = self.advance(&mut position).await;
            }
        }
        let is_usable = !self.is_failing() || self.is_current();
        if is_usable { Ok(()) } else { Err(AuthError::Unavailable) }
    }

    /// Applies every change made so far. No later change is applied while the returned guard lives.
    pub(super) async fn lock_current(&self) -> Result<MutexGuard<'_, LogPosition>, StoreError> {
        // An attempt on a frozen store takes seconds, so do not queue behind one while the store
        // fails.
        let mut position = match self.position.try_lock() {
            Ok(position) => position,
            Err(_) if self.is_failing() => return Err(self.still_failing()),
            Err(_) => Some(self.position.lock().await)
                .filter(|_| !self.is_failing())
                .ok_or_else(|| self.still_failing())?,
        };
        self.advance(&mut position).await?;
        Ok(position)
    }

    fn still_failing(&self) -> StoreError {
        std::io::Error::other(format!("the store {} is failing; the log says why", self.store))
            .into()
    }

    /// Applies every change made so far.
    pub async fn catch_up(&self) -> Result<(), StoreError> {
        self.lock_current().await.map(drop)
    }

    /// Follows the store and sweeps the cache, for as long as `is_needed` returns true.
    pub async fn run(&self, is_needed: impl Fn() -> bool) {
        let mut changes = self.store.change_log().watch();
        let (mut swept, mut idle_swept) = (Instant::now(), Instant::now());
        while is_needed() {
            let _ = self.catch_up().await;
            if swept.elapsed() >= SWEEP_INTERVAL {
                swept = Instant::now();
                if self.cache.sweep() {
                    (self.on_revoked)();
                }
            }
            if idle_swept.elapsed() >= self.pool.limits().session_idle {
                idle_swept = Instant::now();
                self.cache.forget_idle();
            }
            changes.wait(POLL_INTERVAL).await;
        }
    }

    /// Applies new changes, and sets the lease according to whether that worked.
    async fn advance(&self, position: &mut LogPosition) -> Result<(), StoreError> {
        let began = Instant::now();
        // The marker is written after the key, so a store that is read after it must have a key.
        let marker = (!self.has_keys()).then(|| self.store.api_keys().marker()).flatten();
        let outcome = self.read_changes(position).await;
        if let Some(marker) = marker
            && !self.has_keys.swap(true, Ordering::AcqRel)
            && outcome.is_ok()
        {
            tracing::error!(
                "the store {} has no API key, though one was made for this home: the store was \
                 lost, emptied or replaced, so the gateway stays closed. Restore the store, or run \
                 `mcpool keys create`. To serve callers without a credential again, delete {} and \
                 restart",
                self.store,
                marker.display()
            );
        }
        let trusted_until = match (&outcome, position.last_success) {
            (Ok(()), _) => *position.last_success.insert(began) + LEASE,
            (Err(_), Some(success)) => success + OUTAGE_GRACE,
            (Err(_), None) => self.epoch,
        };
        self.trusted_until.store(self.millis(trusted_until), Ordering::Release);
        match (&outcome, self.is_failing.swap(outcome.is_err(), Ordering::AcqRel)) {
            (Err(error), false) if position.last_success.is_some() => tracing::error!("{error}"),
            (Ok(()), true) => tracing::info!("the store works again"),
            _ => {}
        }
        outcome
    }

    async fn read_changes(&self, position: &mut LogPosition) -> Result<(), StoreError> {
        let config = self.pool.config();
        if !position.config.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, &config)) {
            self.apply_config(position.config.as_deref(), &config, &mut position.seen);
            position.config = Some(config);
        }
        if !self.store.exists() {
            return Ok(());
        }
        let changes = match position.seen {
            Some(seen) => Some(self.store.change_log().since(seen).await?),
            None => None,
        };
        let latest = match changes.and_then(|changes| Some((changes.latest, changes.list?))) {
            Some((_, list)) if list.is_empty() => return Ok(()),
            Some((latest, list)) => {
                for change in &list {
                    self.apply_change(change).await?;
                }
                latest
            }
            None => self.read_everything().await?,
        };
        position.seen = Some(latest);
        Ok(())
    }

    /// Takes in a reloaded config: its `auth` section, and the agents that it adds or removes.
    fn apply_config(&self, old: Option<&Config>, new: &Config, seen: &mut Option<i64>) {
        if self.settings.reload(new) {
            self.cache.forget_jwts();
        }
        let cache = &self.cache;
        let names =
            |config: &Config| config.agent_names().map(str::to_owned).collect::<BTreeSet<_>>();
        let Some(old) = old else { return };
        for name in names(old).symmetric_difference(&names(new)) {
            // The name refers to a different agent or to none, as an agent in the config hides a
            // stored agent of the same name.
            cache.agents.remove(name).inspect(|(_, loaded)| loaded.revocation.revoke());
            cache
                .by_id
                .iter()
                .filter(|it| it.access.agent.name() == name)
                .for_each(|it| it.revoke());
            cache.forget_jwts();
            (self.on_revoked)();
            *seen = None;
        }
    }

    /// Applies one entry of the change log. An entry only names the record to read again, so
    /// applying it late or twice does no harm.
    async fn apply_change(&self, Change { topic, id, .. }: &Change) -> Result<(), StoreError> {
        match topic.as_str() {
            StoredAgent::TOPIC => self.sync_agent(id, self.store.agents().get(id).await?),
            StoredKey::TOPIC => {
                self.has_keys.store(true, Ordering::Release);
                self.store.api_keys().mark_home().await;
                self.revalidate_sign_in(id).await?;
                self.revalidate(id).await?;
            }
            StoredSession::TOPIC => self.revalidate(id).await?,
            StoredSignIn::TOPIC => self.revalidate_sign_in(id).await?,
            StoredUser::TOPIC => {
                if let Some(user) = self.store.users().get(id).await? {
                    self.sync_user(user);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Loads all stored agents and revalidates all cached grants. Returns the position that the
    /// change log had before.
    async fn read_everything(&self) -> Result<i64, StoreError> {
        let (store, cache) = (&self.store, &self.cache);
        let latest = store.change_log().latest().await?;
        self.has_keys.fetch_or(store.api_keys().were_made().await?, Ordering::Release);

        let mut missing: BTreeSet<_> = cache.agents.iter().map(|it| it.key().clone()).collect();
        let mut after = String::new();
        while let page @ [.., last] =
            &store.agents().list(Page { after: &after, limit: PAGE_SIZE }).await?[..]
        {
            after.clone_from(&last.id);
            for agent in page {
                missing.remove(&agent.id);
                self.sync_agent(&agent.id, Some(agent.clone()));
            }
        }
        missing.iter().for_each(|name| self.sync_agent(name, None));
        let in_use: Vec<_> = cache.by_id.iter().map(|it| it.key().clone()).collect();
        for id in in_use {
            self.revalidate(&id).await?;
        }
        for id in cache.sign_ins_in_use() {
            self.revalidate_sign_in(&id).await?;
        }
        let suspended = store.users().suspended().await?;
        cache.suspended.retain(|name| suspended.iter().any(|user| user.name == *name));
        suspended.into_iter().for_each(|user| self.sync_user(user));
        Ok(latest)
    }

    /// Whether this user is suspended, as far as the change log has been applied.
    pub fn is_suspended(&self, user: &str) -> bool {
        self.cache.suspended.contains(user)
    }

    /// Shuts a user out or lets them in again, to match the store.
    fn sync_user(&self, user: StoredUser) {
        // A suspension that has ended before this node saw it must still end what was under way.
        if user.suspension.is_some() || user.must_log_out {
            self.cache.suspend(&user.name);
            (self.on_revoked)();
            self.pool.end_user(&user.name);
        }
        if user.suspension.is_none() {
            self.cache.suspended.remove(&user.name);
        }
        if user.must_log_out {
            tokio::spawn(log_out_everywhere(self.pool.clone(), self.store.clone(), user.name));
        }
    }

    /// Cancels the work that depends on a sign-in or a key, if the store no longer has that as valid.
    async fn revalidate_sign_in(&self, id: &str) -> Result<(), StoreError> {
        let is_alive = self.store.sign_ins().get(id).await?.is_some()
            || self.store.api_keys().get(id).await?.is_some_and(|key| key.revoked_at.is_none());
        if !is_alive {
            self.cache.end_sign_in(id);
            (self.on_revoked)();
        }
        Ok(())
    }

    /// Revokes a cached key or session if the store no longer has it as valid.
    async fn revalidate(&self, id: &str) -> Result<(), StoreError> {
        let Some(grant) = self.cache.by_id.get(id).map(|grant| grant.clone()) else {
            return Ok(());
        };
        let is_alive = match grant.access.has_stored_session() {
            true => self.store.sessions().get(id).await?.is_some(),
            false => {
                self.store.api_keys().get(id).await?.is_some_and(|key| key.revoked_at.is_none())
            }
        };
        if !is_alive {
            grant.revoke();
            (self.on_revoked)();
        }
        Ok(())
    }

    /// Adds, updates or removes the pool's agent of this name, to match `stored`.
    fn sync_agent(&self, name: &str, stored: Option<StoredAgent>) {
        let agents = &self.cache.agents;
        let is_gone = |_: &String, loaded: &LoadedAgent| {
            stored.as_ref().is_none_or(|stored| stored.created_at != loaded.created_at)
        };
        if let Some((_, loaded)) = agents.remove_if(name, is_gone) {
            self.unload_agent(name, &loaded);
        }
        let Some(StoredAgent { revision, created_at, spec, .. }) = stored else { return };
        if agents.get(name).is_some_and(|loaded| loaded.revision == revision) {
            return;
        }
        // Create the revocation scope first, so that no caller finds the agent without one.
        let new = || LoadedAgent { revision, created_at, revocation: Arc::default() };
        agents.entry(name.to_owned()).or_insert_with(new).revision = revision;
        let put = AgentSpec::parse(&spec)
            .map_err(|error| error.diagnostic().summary())
            .and_then(|spec| self.pool.put_agent(name, spec).map_err(|error| error.to_string()));
        if let Err(reason) = put {
            tracing::error!("the stored agent {} is not served: {reason}", printable(name));
            agents.remove(name).inspect(|(_, loaded)| self.unload_agent(name, loaded));
        }
    }

    /// Revokes a stored agent and shuts it down, unless the config has an agent of that name.
    fn unload_agent(&self, name: &str, loaded: &LoadedAgent) {
        loaded.revocation.revoke();
        (self.on_revoked)();
        if self.pool.config().agent(name).is_none() {
            let (pool, name) = (self.pool.clone(), name.to_owned());
            let mut stopping = Box::pin(async move { pool.shutdown_agent(&name).await });
            // The first poll removes the agent from the pool. Its servers may be slow to exit.
            if (&mut stopping).now_or_never().is_none() {
                tokio::spawn(stopping);
            }
        }
    }
}
