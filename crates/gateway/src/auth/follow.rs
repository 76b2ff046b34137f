//! Keeping the pool and the directory in step with the store, which other processes write too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use mcpool::internal::printable;
use mcpool::{AgentSpec, Config};
use mcpool_store::StoreError;
use mcpool_store::internal::{Change, Page, StoredAgent, StoredKey, StoredSession};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::AuthError;
use super::directory::Placed;
use crate::Shared;

/// Several polls fit in one lease, so that no call waits for one.
const POLL: Duration = Duration::from_millis(250);
/// No gateway acts on older knowledge of a working store. So this long after a key was revoked,
/// every gateway refuses it.
pub const LEASE: Duration = Duration::from_secs(1);
/// How long known callers go on while the store fails.
const GRACE: Duration = Duration::from_secs(30);
const SWEEP: Duration = Duration::from_secs(1);
const PAGE: u32 = 500;

pub(super) struct Follower {
    epoch: Instant,
    /// Milliseconds after `epoch`.
    trusted_until: AtomicU64,
    /// Whether an API key has ever been made.
    pub has_keys: AtomicBool,
    /// Whether the last attempt to read the store failed.
    is_failing: AtomicBool,
    /// Whoever reads the store into memory holds this, so that no change overtakes a read.
    position: Mutex<Position>,
}

#[derive(Default)]
pub(super) struct Position {
    /// `None` until everything has been read.
    seen: Option<i64>,
    config: Option<Arc<Config>>,
    last_success: Option<Instant>,
}

impl Follower {
    pub fn new() -> Self {
        Self {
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

    pub fn is_current(&self) -> bool {
        self.millis(Instant::now()) < self.trusted_until.load(Ordering::Acquire)
    }
}

/// Renews a lease that has run out, or fails closed.
pub(crate) async fn renew(shared: &Shared) -> Result<(), AuthError> {
    let follower = &shared.auth.follower;
    if !follower.is_failing() {
        let mut position = follower.position.lock().await;
        if !follower.is_current() && !follower.is_failing() {
            let _ = advance(shared, &mut position).await;
        }
    }
    let is_usable = !follower.is_failing() || follower.is_current();
    if is_usable { Ok(()) } else { Err(AuthError::Unavailable) }
}

/// Takes in every change made so far. No other is taken in while the guard lives.
pub(super) async fn hold(shared: &Shared) -> Result<MutexGuard<'_, Position>, StoreError> {
    let follower = &shared.auth.follower;
    // Each attempt on a frozen store takes seconds, so nobody queues behind one that fails.
    let mut position = match follower.position.try_lock() {
        Ok(position) => position,
        Err(_) if follower.is_failing() => return Err(still_failing(shared)),
        Err(_) => Some(follower.position.lock().await)
            .filter(|_| !follower.is_failing())
            .ok_or_else(|| still_failing(shared))?,
    };
    advance(shared, &mut position).await?;
    Ok(position)
}

fn still_failing(shared: &Shared) -> StoreError {
    std::io::Error::other(format!("the store {} is failing; the log says why", shared.store)).into()
}

/// Takes in every change made so far.
pub(crate) async fn catch_up(shared: &Shared) -> Result<(), StoreError> {
    hold(shared).await.map(drop)
}

/// Runs until nothing else holds the gateway.
pub(crate) async fn follow(shared: &Arc<Shared>) {
    let (directory, mut changes) = (&shared.auth.directory, shared.store.change_log().watch());
    let (mut swept, mut idle_swept) = (Instant::now(), Instant::now());
    while Arc::strong_count(shared) > 1 {
        let _ = catch_up(shared).await;
        if swept.elapsed() >= SWEEP {
            swept = Instant::now();
            if directory.sweep() {
                end_clients(shared);
            }
        }
        if idle_swept.elapsed() >= shared.pool.limits().session_idle {
            idle_swept = Instant::now();
            directory.forget_idle();
        }
        changes.wait(POLL).await;
    }
}

async fn advance(shared: &Shared, position: &mut Position) -> Result<(), StoreError> {
    let (follower, began) = (&shared.auth.follower, Instant::now());
    let outcome = read_changes(shared, position).await;
    let trusted_until = match (&outcome, position.last_success) {
        (Ok(()), _) => *position.last_success.insert(began) + LEASE,
        (Err(_), Some(success)) => success + GRACE,
        (Err(_), None) => follower.epoch,
    };
    follower.trusted_until.store(follower.millis(trusted_until), Ordering::Release);
    match (&outcome, follower.is_failing.swap(outcome.is_err(), Ordering::AcqRel)) {
        (Err(error), false) if position.last_success.is_some() => tracing::error!("{error}"),
        (Ok(()), true) => tracing::info!("the store works again"),
        _ => {}
    }
    outcome
}

async fn read_changes(shared: &Shared, position: &mut Position) -> Result<(), StoreError> {
    let config = shared.pool.config();
    if !position.config.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, &config)) {
        take_config(shared, position.config.as_deref(), &config, &mut position.seen);
        position.config = Some(config);
    }
    if !shared.store.exists() {
        return Ok(());
    }
    let changes = match position.seen {
        Some(seen) => Some(shared.store.change_log().since(seen).await?),
        None => None,
    };
    let latest = match changes.and_then(|changes| Some((changes.latest, changes.list?))) {
        Some((_, list)) if list.is_empty() => return Ok(()),
        Some((latest, list)) => {
            for change in &list {
                apply(shared, change).await?;
            }
            latest
        }
        None => read_everything(shared).await?,
    };
    position.seen = Some(latest);
    Ok(())
}

fn take_config(shared: &Shared, old: Option<&Config>, new: &Config, seen: &mut Option<i64>) {
    shared.auth.configure(new);
    let directory = &shared.auth.directory;
    let names = |config: &Config| config.agent_names().map(str::to_owned).collect::<BTreeSet<_>>();
    let Some(old) = old else { return };
    for name in names(old).symmetric_difference(&names(new)) {
        // The name now stands for another agent or for none: the config's hides a stored one.
        directory.agents.remove(name).inspect(|(_, placed)| placed.life.end());
        directory.by_id.iter().filter(|it| it.access.agent.name() == name).for_each(|it| it.end());
        directory.forget_jwts();
        end_clients(shared);
        *seen = None;
    }
}

/// A change only says where to look, so that taking one in late or twice does no harm.
async fn apply(shared: &Shared, Change { topic, id, .. }: &Change) -> Result<(), StoreError> {
    match topic.as_str() {
        StoredAgent::TOPIC => place(shared, id, shared.store.agents().get(id).await?),
        StoredKey::TOPIC => {
            shared.auth.follower.has_keys.store(true, Ordering::Release);
            review(shared, id).await?;
        }
        StoredSession::TOPIC => review(shared, id).await?,
        _ => {}
    }
    Ok(())
}

/// Gives the point in the log at which it began.
async fn read_everything(shared: &Shared) -> Result<i64, StoreError> {
    let (store, directory) = (&shared.store, &shared.auth.directory);
    let latest = store.change_log().latest().await?;
    let has_keys = !store.api_keys().list(None, Page { after: "", limit: 1 }).await?.is_empty();
    shared.auth.follower.has_keys.fetch_or(has_keys, Ordering::Release);

    let mut missing: BTreeSet<_> = directory.agents.iter().map(|it| it.key().clone()).collect();
    let mut after = String::new();
    while let page @ [.., last] =
        &store.agents().list(Page { after: &after, limit: PAGE }).await?[..]
    {
        after.clone_from(&last.id);
        for agent in page {
            missing.remove(&agent.id);
            place(shared, &agent.id, Some(agent.clone()));
        }
    }
    missing.iter().for_each(|name| place(shared, name, None));
    let in_use: Vec<_> = directory.by_id.iter().map(|it| it.key().clone()).collect();
    for id in in_use {
        review(shared, &id).await?;
    }
    Ok(latest)
}

/// Ends a key or session that is in use, if the store says so.
async fn review(shared: &Shared, id: &str) -> Result<(), StoreError> {
    let Some(grant) = shared.auth.directory.by_id.get(id).map(|grant| grant.clone()) else {
        return Ok(());
    };
    let is_alive = match grant.access.has_stored_session() {
        true => shared.store.sessions().get(id).await?.is_some(),
        false => shared.store.api_keys().get(id).await?.is_some_and(|key| key.revoked_at.is_none()),
    };
    if !is_alive {
        grant.end();
        end_clients(shared);
    }
    Ok(())
}

/// Makes the pool's agent of this name what the store says.
fn place(shared: &Shared, name: &str, stored: Option<StoredAgent>) {
    let agents = &shared.auth.directory.agents;
    let is_gone = |_: &String, placed: &Placed| {
        stored.as_ref().is_none_or(|stored| stored.created_at != placed.created_at)
    };
    if let Some((_, placed)) = agents.remove_if(name, is_gone) {
        remove(shared, name, &placed);
    }
    let Some(StoredAgent { revision, created_at, spec, .. }) = stored else { return };
    if agents.get(name).is_some_and(|placed| placed.revision == revision) {
        return;
    }
    // The life comes first, so that no caller finds the agent without it.
    let new = || Placed { revision, created_at, life: Arc::default() };
    agents.entry(name.to_owned()).or_insert_with(new).revision = revision;
    let put = AgentSpec::parse(&spec)
        .map_err(|error| error.diagnostic().summary())
        .and_then(|spec| shared.pool.put_agent(name, spec).map_err(|error| error.to_string()));
    if let Err(reason) = put {
        tracing::error!("the stored agent {} is not served: {reason}", printable(name));
        agents.remove(name).inspect(|(_, placed)| remove(shared, name, placed));
    }
}

fn remove(shared: &Shared, name: &str, placed: &Placed) {
    placed.life.end();
    end_clients(shared);
    if shared.pool.config().agent(name).is_none() {
        let (pool, name) = (shared.pool.clone(), name.to_owned());
        let mut stopping = Box::pin(async move { pool.shutdown_agent(&name).await });
        // The first poll takes it out of the pool; its servers may be slow to exit.
        if (&mut stopping).now_or_never().is_none() {
            tokio::spawn(stopping);
        }
    }
}

fn end_clients(shared: &Shared) {
    shared.sessions.end_where(|client| client.access.has_ended());
}
