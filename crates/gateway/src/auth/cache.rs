//! The credentials in use, kept in memory so that a call needs no database.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use mcpool::Pool;
use mcpool_policy::internal::SessionPolicy;
use mcpool_store::internal::{StoredKey, StoredSession, now_ms};
use serde_json::Value;

use super::AuthError;
use super::access::{Access, CredentialKind, Principal, RevocationScope};
use super::jwt::VerifiedJwt;
use super::tokens::Digest;

/// How long a verified JWT is cached. It is then verified again, in case the issuer has withdrawn
/// its key.
const JWT_RECHECK_MS: i64 = 60_000;
/// The cache size beyond which JWTs are not cached, but verified on each request.
const MAX_TOKENS: usize = 200_000;

/// A cached credential: the access that it gives, and its expiry.
pub(super) struct Grant {
    pub access: Access,
    expires_at: Option<i64>,
    /// Whether the credential was presented since the last sweep for idle grants.
    was_used: AtomicBool,
}

impl Grant {
    fn new(access: Access, expires_at: Option<i64>) -> Arc<Self> {
        Arc::new(Self { access, expires_at, was_used: AtomicBool::new(true) })
    }

    fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now_ms())
    }

    /// Marks the grant as used and returns its access, unless it has expired or been revoked.
    pub fn use_access(&self) -> Option<Access> {
        if !self.was_used.load(Ordering::Relaxed) {
            self.was_used.store(true, Ordering::Relaxed);
        }
        (!self.has_expired() && !self.access.is_revoked()).then(|| self.access.clone())
    }

    pub fn revoke(&self) {
        self.access.revocation.as_ref().inspect(|revocation| revocation.revoke());
    }

    fn is_idle(&self) -> bool {
        let is_held = self
            .access
            .revocation
            .as_ref()
            .is_some_and(|revocation| Arc::strong_count(revocation) > 1);
        !is_held && !self.was_used.load(Ordering::Relaxed)
    }
}

/// The version of a stored agent that is in the pool.
pub(super) struct LoadedAgent {
    pub revision: i64,
    pub created_at: i64,
    pub revocation: Arc<RevocationScope>,
}

/// The credentials and stored agents that this process has loaded.
pub(super) struct CredentialCache {
    pool: Pool,
    pub by_token: DashMap<Digest, Arc<Grant>>,
    /// Keys and sessions by id. The ids of the two kinds differ in their prefixes.
    pub by_id: DashMap<String, Arc<Grant>>,
    pub agents: DashMap<String, LoadedAgent>,
    /// The principal of each JWT subject, so that all tokens of a subject share its limits.
    subjects: DashMap<String, Weak<Principal>>,
}

impl CredentialCache {
    pub fn new(pool: Pool) -> Self {
        let (by_token, by_id, agents, subjects) = Default::default();
        Self { pool, by_token, by_id, agents, subjects }
    }

    /// Gives a principal access to the named agent, in the principal's implicit session.
    pub fn access(
        &self,

        principal: Arc<Principal>,
        agent: &str,
        user: Option<&str>,
    ) -> Result<Access, AuthError> {
        let revocation = self.agents.get(agent).map(|loaded| loaded.revocation.clone());
        let agent = self.pool.agent(agent).map_err(|_| AuthError::NotFound("agent"))?;
        Ok(Access { revocation, ..Access::new(principal, &agent, user) })
    }

    pub fn add_key(&self, key: &StoredKey) -> Result<Arc<Grant>, AuthError> {
        self.add(&key.id, key.expires_at, || {
            let principal = Principal::new(&key.id, CredentialKind::Key);
            self.access(principal, &key.agent, key.user.as_deref())
        })
    }

    pub fn add_session(&self, session: &StoredSession) -> Result<Arc<Grant>, AuthError> {
        self.add(&session.id, session.expires_at, || {
            let principal = Principal::new(&session.id, CredentialKind::Session);
            let access = self.access(principal, &session.agent, session.user.as_deref())?;
            let settings =
                session.settings.as_deref().map_or(Ok(Value::Null), serde_json::from_str);
            let policy =
                settings.ok().and_then(|settings| SessionPolicy::from_json(&settings).ok());
            let policy =
                policy.ok_or(AuthError::Invalid("the rules of its session no longer compile"))?;
            Ok(Access { stored_session: Some(Arc::new(policy)), ..access }.with_identity(None))
        })
    }

    /// Caches the grant of a key or session, unless a valid one is cached. Callers hold the
    /// follower's lock, so each id gets only one revocation scope.
    fn add(
        &self,
        id: &str,
        expires_at: Option<i64>,
        open: impl FnOnce() -> Result<Access, AuthError>,
    ) -> Result<Arc<Grant>, AuthError> {
        if let Some(known) = self.by_id.get(id).filter(|known| known.use_access().is_some()) {
            return Ok(known.clone());
        }
        let access = open()?;
        let revocation =
            Some(RevocationScope::child_of(access.revocation.as_deref(), access.agent.clone()));
        let grant = Grant::new(Access { revocation, ..access }, expires_at);
        self.by_id.insert(id.to_owned(), grant.clone());
        Ok(grant)
    }

    pub fn add_jwt(&self, digest: Digest, bearer: VerifiedJwt) -> Result<Access, AuthError> {
        let principal = {
            let mut known = self.subjects.entry(bearer.subject).or_default();
            let new = || Principal::new(format!("jwt:{}", known.key()), CredentialKind::Jwt);
            let principal = known.upgrade().unwrap_or_else(new);
            *known = Arc::downgrade(&principal);
            principal
        };
        let access = self.access(principal, &bearer.agent, Some(&bearer.user))?;
        let access = Access { jwt_expires_at: Some(bearer.expires_at), ..access };
        let access = access.with_identity(Some(bearer.claims));
        if self.by_token.len() < MAX_TOKENS {
            let expires_at = bearer.expires_at.min(now_ms() + JWT_RECHECK_MS);
            self.by_token.insert(digest, Grant::new(access.clone(), Some(expires_at)));
        }
        Ok(access)
    }

    pub fn forget_jwts(&self) {
        self.by_token.retain(|_, grant| grant.access.principal.credential != CredentialKind::Jwt);
    }

    /// Revokes expired grants and removes revoked ones. Returns whether a key or session was
    /// removed.
    pub fn sweep(&self) -> bool {
        let is_invalid = |grant: &Grant| grant.has_expired() || grant.access.is_revoked();
        self.by_token.retain(|_, grant| !is_invalid(grant));
        self.subjects.retain(|_, principal| principal.strong_count() > 0);
        let invalid: Vec<_> =
            self.by_id.iter().filter(|it| is_invalid(it)).map(|it| it.key().clone()).collect();
        let removed =
            invalid.iter().filter_map(|id| self.by_id.remove_if(id, |_, grant| is_invalid(grant)));
        removed.inspect(|(_, grant)| grant.revoke()).count() > 0
    }

    /// Removes the grants that nobody has used since the last call. They remain in the store.
    pub fn forget_idle(&self) {
        self.by_token.retain(|_, grant| !grant.is_idle());
        self.by_id.retain(|_, grant| {
            let stays = Arc::strong_count(grant) > 1 || !grant.is_idle();
            grant.was_used.store(false, Ordering::Relaxed);
            if !stays && grant.access.has_stored_session() {
                grant.revoke();
            }
            stays
        });
    }
}
