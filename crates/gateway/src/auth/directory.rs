//! The credentials in use, kept in memory so that a call needs no database.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use mcpool_policy::internal::SessionPolicy;
use mcpool_store::internal::{StoredKey, StoredSession, now_ms};
use serde_json::Value;

use super::AuthError;
use super::access::{Access, Credential, Life, Principal};
use super::jwt::Bearer;
use super::tokens::Digest;
use crate::Shared;

/// A JWT is checked again this often, in case the issuer has withdrawn its key.
const JWT_RECHECK_MS: i64 = 60_000;
/// Further JWTs are checked on each request.
const MAX_TOKENS: usize = 200_000;

/// What one credential opens.
pub(super) struct Grant {
    pub access: Access,
    expires_at: Option<i64>,
    /// Whether it was shown since the last sweep for idle ones.
    was_used: AtomicBool,
}

impl Grant {
    fn new(access: Access, expires_at: Option<i64>) -> Arc<Self> {
        Arc::new(Self { access, expires_at, was_used: AtomicBool::new(true) })
    }

    fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now_ms())
    }

    pub fn enter(&self) -> Option<Access> {
        if !self.was_used.load(Ordering::Relaxed) {
            self.was_used.store(true, Ordering::Relaxed);
        }
        (!self.has_expired() && !self.access.has_ended()).then(|| self.access.clone())
    }

    pub fn end(&self) {
        self.access.life.as_ref().inspect(|life| life.end());
    }

    fn is_idle(&self) -> bool {
        let is_held = self.access.life.as_ref().is_some_and(|life| Arc::strong_count(life) > 1);
        !is_held && !self.was_used.load(Ordering::Relaxed)
    }
}

/// A stored agent, as it is in the pool.
pub(super) struct Placed {
    pub revision: i64,
    pub created_at: i64,
    pub life: Arc<Life>,
}

#[derive(Default)]
pub(super) struct Directory {
    pub by_token: DashMap<Digest, Arc<Grant>>,
    /// Keys and sessions by id. The ids of the two kinds differ in their prefixes.
    pub by_id: DashMap<String, Arc<Grant>>,
    pub agents: DashMap<String, Placed>,
    /// The tokens of one subject share its limits.
    subjects: DashMap<String, Weak<Principal>>,
}

impl Directory {
    /// An agent for a principal, which stands in for a session.
    pub fn access(
        &self,
        shared: &Shared,
        principal: Arc<Principal>,
        agent: &str,
        user: Option<&str>,
    ) -> Result<Access, AuthError> {
        let life = self.agents.get(agent).map(|placed| placed.life.clone());
        let agent = shared.pool.agent(agent).map_err(|_| AuthError::NotFound("agent"))?;
        Ok(Access { life, ..Access::new(principal, &agent, user) })
    }

    pub fn add_key(&self, shared: &Shared, key: &StoredKey) -> Result<Arc<Grant>, AuthError> {
        self.add(&key.id, key.expires_at, || {
            let principal = Principal::new(&key.id, Credential::Key);
            self.access(shared, principal, &key.agent, key.user.as_deref())
        })
    }

    pub fn add_session(
        &self,
        shared: &Shared,
        session: &StoredSession,
    ) -> Result<Arc<Grant>, AuthError> {
        self.add(&session.id, session.expires_at, || {
            let principal = Principal::new(&session.id, Credential::Session);
            let access = self.access(shared, principal, &session.agent, session.user.as_deref())?;
            let settings =
                session.settings.as_deref().map_or(Ok(Value::Null), serde_json::from_str);
            let policy =
                settings.ok().and_then(|settings| SessionPolicy::from_json(&settings).ok());
            let policy =
                policy.ok_or(AuthError::Invalid("the rules of its session no longer compile"))?;
            Ok(Access { stored_session: Some(Arc::new(policy)), ..access }.identified(None))
        })
    }

    /// Additions take turns, so that each id has one life.
    fn add(
        &self,
        id: &str,
        expires_at: Option<i64>,
        open: impl FnOnce() -> Result<Access, AuthError>,
    ) -> Result<Arc<Grant>, AuthError> {
        if let Some(known) = self.by_id.get(id).filter(|known| known.enter().is_some()) {
            return Ok(known.clone());
        }
        let access = open()?;
        let life = Some(Life::within(access.life.as_deref(), access.agent.clone()));
        let grant = Grant::new(Access { life, ..access }, expires_at);
        self.by_id.insert(id.to_owned(), grant.clone());
        Ok(grant)
    }

    pub fn add_jwt(
        &self,
        shared: &Shared,
        digest: Digest,
        bearer: Bearer,
    ) -> Result<Access, AuthError> {
        let principal = {
            let mut known = self.subjects.entry(bearer.subject).or_default();
            let new = || Principal::new(format!("jwt:{}", known.key()), Credential::Jwt);
            let principal = known.upgrade().unwrap_or_else(new);
            *known = Arc::downgrade(&principal);
            principal
        };
        let access = self.access(shared, principal, &bearer.agent, Some(&bearer.user))?;
        let access = access.identified(Some(bearer.claims));
        if self.by_token.len() < MAX_TOKENS {
            let expires_at = bearer.expires_at.min(now_ms() + JWT_RECHECK_MS);
            self.by_token.insert(digest, Grant::new(access.clone(), Some(expires_at)));
        }
        Ok(access)
    }

    pub fn forget_jwts(&self) {
        self.by_token.retain(|_, grant| grant.access.principal.credential != Credential::Jwt);
    }

    /// Ends what has expired, and forgets what has ended. Says whether a key or session has.
    pub fn sweep(&self) -> bool {
        let is_over = |grant: &Grant| grant.has_expired() || grant.access.has_ended();
        self.by_token.retain(|_, grant| !is_over(grant));
        self.subjects.retain(|_, principal| principal.strong_count() > 0);
        let over: Vec<_> =
            self.by_id.iter().filter(|it| is_over(it)).map(|it| it.key().clone()).collect();
        let removed =
            over.iter().filter_map(|id| self.by_id.remove_if(id, |_, grant| is_over(grant)));
        removed.inspect(|(_, grant)| grant.end()).count() > 0
    }

    /// Forgets what nobody has used since the last time. The store still has it.
    pub fn forget_idle(&self) {
        self.by_token.retain(|_, grant| !grant.is_idle());
        self.by_id.retain(|_, grant| {
            let stays = Arc::strong_count(grant) > 1 || !grant.is_idle();
            grant.was_used.store(false, Ordering::Relaxed);
            if !stays && grant.access.has_stored_session() {
                grant.end();
            }
            stays
        });
    }
}
