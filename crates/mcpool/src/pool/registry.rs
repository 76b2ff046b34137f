//! The upstreams of a pool, by the key that decides who shares each.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use aws_lc_rs::digest::{Context, SHA256};
use parking_lot::Mutex;

use super::client_env::ClientEnv;
use crate::config::{DEFAULT_AGENT, ServerConfig, Share};
use crate::credentials::{Account, Credential, LoginStore};
use crate::screening::ALL_AGENTS;
use crate::upstream::{CachePlan, CacheSlot, SharedRoots, Start, Upstream, UpstreamDependencies};

/// A digest of a server's resolved config and of who may share it.
pub(super) type UpstreamKey = [u8; 32];
/// How much of their keys the copies of a server have in common that differ only in their clients'
/// roots. The rest is a serial number.
const SHARED_KEY_BYTES: usize = 24;

/// The user, session and client environment for which an agent is used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    pub user: Option<Arc<str>>,
    pub session: Option<Arc<str>>,
    pub client_env: Option<ClientEnv>,
}

impl Scope {
    /// The part of the scope that decides who shares a server with this `share` setting.
    pub fn narrowed(&self, share: Share) -> Self {
        match share {
            Share::All | Share::Agent => {
                Self { client_env: self.client_env.clone(), ..Self::default() }
            }
            Share::User => Self { session: None, ..self.clone() },
            Share::Session => self.clone(),
        }
    }
}

/// A server with its variables expanded, so that its credentials are part of its upstream's key.
pub(super) struct ResolvedServer {
    config: ServerConfig,
    fingerprint: [u8; 32],
    /// If the server uses the cache: when it starts, and its [portable
    /// identities](ServerConfig::portable_identities).
    cache: Option<(Start, [[u8; 32]; 2])>,
    /// Whether the top level's copy and login are used, whichever agent asks.
    is_top_levels: bool,
}

impl ResolvedServer {
    pub fn new(
        config: ServerConfig,
        cache: Option<(Start, [[u8; 32]; 2])>,
        is_top_levels: bool,
    ) -> Self {
        Self { fingerprint: config.fingerprint(), config, cache, is_top_levels }
    }
}

/// Finds or makes the upstream for a key. The registry holds no lease: an upstream lives only as
/// long as a view or a call holds it.
pub(super) struct Registry {
    pub deps: Arc<UpstreamDependencies>,
    pub login_store: Arc<LoginStore>,
    upstreams: Mutex<HashMap<UpstreamKey, Weak<Upstream>>>,
    copies_made: AtomicU64,
}

/// An upstream from the registry. Holding it keeps the upstream alive.
pub(super) struct Lease {
    pub key: UpstreamKey,
    pub upstream: Arc<Upstream>,
}

impl Registry {
    pub fn new(deps: Arc<UpstreamDependencies>, login_store: LoginStore) -> Self {
        Self {
            deps,
            login_store: Arc::new(login_store),
            upstreams: Mutex::default(),
            copies_made: AtomicU64::new(0),
        }
    }

    /// The stored login that `agent` and `user` have at a server.
    pub fn account(
        &self,
        config: Arc<ServerConfig>,
        agent: &str,
        user: Option<&str>,
    ) -> Arc<Account> {
        Account::new(&self.deps.io, &self.login_store, config, agent, user)
    }

    /// Leases the upstream of a server.
    pub fn lease(&self, agent: &str, scope: &Scope, server: &ResolvedServer) -> Lease {
        let resolved = &server.config;
        let agent = if server.is_top_levels { DEFAULT_AGENT } else { agent };
        let scope = scope.narrowed(resolved.share);
        let owner = (resolved.share != Share::All).then_some((agent, &*resolved.name));
        // Pins are stored by server name, so a pinned server is shared only under one name.
        let owner = owner.or(resolved.pin.then_some((ALL_AGENTS, &resolved.name)));
        let sharers =
            [owner.map(|owner| owner.0), owner.map(|owner| owner.1), scope.user.as_deref()];
        let mut key =
            digest(server.fingerprint, sharers.into_iter().chain([scope.session.as_deref()]));
        let takes_roots =
            matches!(resolved.share, Share::Agent | Share::User) && resolved.roots.is_empty();
        let roots = scope.client_env.as_ref().map(ClientEnv::roots).filter(|_| takes_roots);
        let mut known = self.upstreams.lock();
        let live = |upstream: &Weak<Upstream>| upstream.upgrade().filter(|it| !it.is_stopped());
        let found = match roots {
            None => known.get(&key).and_then(live).map(|upstream| (key, upstream)),
            Some(roots) => {
                let copies = known
                    .iter()
                    .filter(|(own, _)| own[..SHARED_KEY_BYTES] == key[..SHARED_KEY_BYTES]);
                let ranked = copies.filter_map(|(key, upstream)| {
                    let upstream = live(upstream)?;
                    let shared = upstream.shared_roots().filter(|shared| shared.admits(roots))?;
                    Some(((shared.has(roots), Reverse(*key)), upstream))
                });
                // A client stays where it is if it can, and otherwise joins the oldest copy.
                let best = ranked.max_by_key(|(rank, _)| *rank);
                best.map(|((_, Reverse(key)), upstream)| (key, upstream))
            }
        };
        if let Some((key, upstream)) = found {
            return Lease { key, upstream };
        }
        if roots.is_some() {
            let serial = self.copies_made.fetch_add(1, Ordering::Relaxed);
            key[SHARED_KEY_BYTES..].copy_from_slice(&serial.to_be_bytes());
        }
        let slot = |identity| CacheSlot { key: hex::encode(digest(identity, sharers)), identity };
        let cache = server.cache.map(|(start, [any_directory, any_environment])| CachePlan {
            start,
            own: slot(resolved.identity()),
            any_directory: slot(any_directory),
            any_environment: slot(any_environment),
        });
        let label = format!("{agent}/{}", resolved.name);
        let config = Arc::new(resolved.clone().identifying(agent, scope.user.as_deref()));
        let credential =
            Credential::new(self.account(config.clone(), agent, scope.user.as_deref()));
        let roots = roots.map(|first| SharedRoots::new(first));
        let upstream =
            Arc::new(Upstream::new(config, credential, label, cache, roots, self.deps.clone()));
        if known.len() == known.capacity() {
            known.retain(|_, upstream| upstream.strong_count() > 0);
        }
        known.insert(key, Arc::downgrade(&upstream));
        Lease { key, upstream }
    }

    pub fn all(&self) -> Vec<Arc<Upstream>> {
        self.upstreams.lock().values().filter_map(Weak::upgrade).collect()
    }
}

/// Hashes `config` with `parts`. Lengths are included, so that different parts never run together.
fn digest<'a>(config: [u8; 32], parts: impl IntoIterator<Item = Option<&'a str>>) -> [u8; 32] {
    let mut context = Context::new(&SHA256);
    context.update(&config);
    for part in parts {
        context.update(&part.map_or(u64::MAX, |part| part.len() as u64).to_le_bytes());
        context.update(part.unwrap_or_default().as_bytes());
    }
    context.finish().as_ref().try_into().unwrap_or(config)
}
