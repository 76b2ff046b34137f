//! The credentials in use, kept in memory so that a call needs no database.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use dashmap::{DashMap, DashSet};
use mcpool::Pool;
use mcpool_policy::internal::SessionPolicy;
use mcpool_store::internal::{StoredKey, StoredSession, now_ms};
use serde_json::Value;

use super::AuthError;
use super::access::{Access, CredentialKind, Principal, RevocationScope};
use super::person::{Person, Resource};
use super::roles::Role;
use super::settings::AuthSettings;
use super::tokens::Digest;

/// How long a verified JWT is cached. It is then verified again, in case the issuer has withdrawn
/// its key.
const JWT_RECHECK_MS: i64 = 60_000;
/// The cache size beyond which JWTs are not cached, but verified on each request.
const MAX_TOKENS: usize = 200_000;

/// What a credential opens.
#[derive(Clone, Default)]
pub(super) struct Reach {
    /// The agents whose endpoints it opens. `/mcp` is closed to it if there is none.
    pub agents: Vec<String>,
    /// The role that a key was made with.
    pub role: Option<Role>,
    /// Whether its holder's roles count. They do not for a token that was given to an MCP client.
    pub is_for_api: bool,
    /// The id of the sign-in that it is from.
    pub sign_in: Option<String>,
}

/// One person's use of one agent, under one sign-in. Their tokens for it share a revocation scope.
#[derive(PartialEq, Eq, Hash)]
struct PersonalUse {
    principal: String,
    user: String,
    agent: String,
    sign_in: Option<String>,
}

/// A cached credential: the access that it gives, and its expiry.
pub(super) struct Grant {
    pub access: Access,
    pub reach: Reach,
    expires_at: Option<i64>,
    /// Whether the credential was presented since the last sweep for idle grants.
    was_used: AtomicBool,
}

impl Grant {
    pub fn new(access: Access, reach: Reach, expires_at: Option<i64>) -> Arc<Self> {
        Arc::new(Self { access, reach, expires_at, was_used: AtomicBool::new(true) })
    }

    fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now_ms())
    }

    /// Marks the grant as used and returns its access, unless it has expired or been revoked.
    pub fn use_access(&self) -> Option<Access> {
        self.use_if_valid().then(|| self.access.clone())
    }

    /// Marks the grant as used, and says whether it has neither expired nor been revoked.
    pub fn use_if_valid(&self) -> bool {
        if !self.was_used.load(Ordering::Relaxed) {
            self.was_used.store(true, Ordering::Relaxed);
        }
        !self.has_expired() && !self.access.is_revoked()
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
    people: DashMap<PersonalUse, Weak<RevocationScope>>,
    pub suspended: DashSet<String>,
    /// Each user's latest JWT from the provider of `auth.login`, with its expiry, for token exchange.
    pub provider_tokens: DashMap<String, (String, i64)>,
}

impl CredentialCache {
    pub fn new(pool: Pool) -> Self {
        let (by_token, by_id, agents, subjects, people, suspended, provider_tokens) =
            Default::default();
        Self { pool, by_token, by_id, agents, subjects, people, suspended, provider_tokens }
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

    /// Caches a key. One without an agent is given `default_agent`, which it cannot open.
    pub fn add_key(&self, key: &StoredKey, default_agent: &str) -> Result<Arc<Grant>, AuthError> {
        let agent = Some(&*key.agent).filter(|agent| !agent.is_empty());
        let role = key.role.as_deref().and_then(Role::named);
        let reach = Reach {
            agents: Vec::from_iter(agent.map(str::to_owned)),
            role,
            is_for_api: true,
            sign_in: None,
        };
        self.add(&key.id, reach, key.expires_at, || {
            let principal = Principal::new(&key.id, CredentialKind::Key);
            let access =
                self.access(principal, agent.unwrap_or(default_agent), key.user.as_deref())?;
            Ok(access.with_identity(
                key.groups.as_ref().map(|groups| format!(r#"{{"groups":{groups}}}"#).into()),
            ))
        })
    }

    pub fn add_session(&self, session: &StoredSession) -> Result<Arc<Grant>, AuthError> {
        let reach = Reach { agents: vec![session.agent.clone()], ..Reach::default() };
        self.add(&session.id, reach, session.expires_at, || {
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
        reach: Reach,
        expires_at: Option<i64>,
        open: impl FnOnce() -> Result<Access, AuthError>,
    ) -> Result<Arc<Grant>, AuthError> {
        if let Some(known) = self.by_id.get(id).filter(|known| known.use_access().is_some()) {
            return Ok(known.clone());
        }
        let access = open()?;
        self.refuse_if_suspended(&access)?;
        let revocation =
            Some(RevocationScope::child_of(access.revocation.as_deref(), access.agent.clone()));
        let grant = Grant::new(Access { revocation, ..access }, reach, expires_at);
        self.by_id.insert(id.to_owned(), grant.clone());
        Ok(grant)
    }

    /// Caches a person's token. One that opens no agent is given `default_agent`, which it cannot open.
    pub fn add_person(
        &self,
        digest: Digest,
        person: Person,
        settings: &AuthSettings,
        default_agent: &str,
    ) -> Result<Arc<Grant>, AuthError> {
        let allowed = settings.agents_of(person.claimed_agents.clone(), &person.context());
        let mut agents: Vec<_> =
            person.resources.iter().flat_map(|it| it.narrow(allowed.clone())).collect();
        agents.dedup();
        if agents.is_empty() && !allowed.is_empty() {
            return Err(AuthError::Invalid(AuthError::OTHER_AUDIENCE));
        }
        let principal = {
            let mut known = self.subjects.entry(person.principal).or_default();
            let principal =
                known.upgrade().unwrap_or_else(|| Principal::new(known.key(), CredentialKind::Jwt));
            *known = Arc::downgrade(&principal);
            principal
        };
        let exists = |name: &&String| self.pool.agent(name).is_ok();
        let own =
            agents.iter().find(exists).or(agents.first()).map_or(default_agent, String::as_str);
        let access = self.access(principal, own, Some(&person.user))?;
        let access = Access { jwt_expires_at: Some(person.expires_at), ..access }
            .with_identity(Some(person.claims));
        let access = self.in_personal_scope(access, person.sign_in.clone())?;
        let is_for_api = person.resources.contains(&Resource::Api);
        let reach = Reach { agents, role: None, is_for_api, sign_in: person.sign_in };
        let grant =
            Grant::new(access, reach, Some(person.expires_at.min(now_ms() + JWT_RECHECK_MS)));
        if self.by_token.len() < MAX_TOKENS {
            self.by_token.insert(digest, grant.clone());
        }
        Ok(grant)
    }

    /// The access of a grant's holder to another agent than their own.
    pub fn access_to(&self, grant: &Grant, agent: &str) -> Result<Access, AuthError> {
        let own = &grant.access;
        let access = self.access(own.principal.clone(), agent, own.agent.user())?.with_jwt_of(own);
        // A key is revoked by its id, as a sign-in is.
        let is_key = own.principal.credential == CredentialKind::Key;
        let access = self.in_personal_scope(
            access,
            grant.reach.sign_in.clone().or(is_key.then(|| own.principal.id.clone())),
        )?;
        if own.is_revoked() { Err(AuthError::UNKNOWN) } else { Ok(access) }
    }

    /// Gives an access the scope that its user's suspension, or the end of its sign-in, revokes.
    fn in_personal_scope(
        &self,
        access: Access,
        sign_in: Option<String>,
    ) -> Result<Access, AuthError> {
        let (user, agent) =
            (access.agent.user().unwrap_or_default().to_owned(), access.agent.name().to_owned());
        let mut known = self
            .people
            .entry(PersonalUse { principal: access.principal.id.clone(), user, agent, sign_in })
            .or_default();
        let new = || RevocationScope::child_of(access.revocation.as_deref(), access.agent.clone());
        let scope = known.upgrade().filter(|scope| !scope.is_revoked()).unwrap_or_else(new);
        *known = Arc::downgrade(&scope);
        drop(known);
        // A suspension that comes after this check finds the scope.
        self.refuse_if_suspended(&access)?;
        Ok(Access { revocation: Some(scope), ..access })
    }

    fn refuse_if_suspended(&self, access: &Access) -> Result<(), AuthError> {
        match access.agent.user().filter(|user| self.suspended.contains(*user)) {
            Some(user) => Err(AuthError::Suspended(user.into())),
            None => Ok(()),
        }
    }

    /// Refuses a user from now on, and cancels all that is under way for them.
    pub fn suspend(&self, user: &str) {
        self.suspended.insert(user.to_owned());
        self.provider_tokens.remove(user);
        self.by_id
            .iter()
            .filter(|it| it.access.agent.user() == Some(user))
            .for_each(|it| it.revoke());
        self.revoke_uses(|it| it.user == user);
    }

    /// Cancels all that is under way for the sign-in or the key of this id.
    pub fn end_sign_in(&self, id: &str) {
        self.revoke_uses(|it| it.sign_in.as_deref() == Some(id));
    }

    /// The ids of the sign-ins and keys that people's uses of agents depend on.
    pub fn sign_ins_in_use(&self) -> Vec<String> {
        self.people.iter().filter_map(|it| it.key().sign_in.clone()).collect()
    }

    fn revoke_uses(&self, is_meant: impl Fn(&PersonalUse) -> bool) {
        let scopes: Vec<_> = self
            .people
            .iter()
            .filter(|it| is_meant(it.key()))
            .filter_map(|it| it.upgrade())
            .collect();
        scopes.iter().for_each(|scope| scope.revoke());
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
        self.people.retain(|_, scope| scope.strong_count() > 0);
        self.provider_tokens.retain(|_, (_, expires_at)| now_ms() < *expires_at);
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
