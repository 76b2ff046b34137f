//! Finds out who sent a request, and whether that caller may use the route.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::Guard;
use http::{HeaderMap, Request, StatusCode, header};
use mcpool::Agent;
use mcpool::internal::build::thread_safe;
use mcpool_store::internal::now_ms;
use tokio::sync::Mutex;

use super::AuthError;
use super::access::{Access, CredentialKind, Principal};
use super::cache::{Grant, Reach};
use super::follow::StoreFollower;
use super::jwt::Jwt;
use super::person::Person;
use super::refusals::{ClientAddress, Refusal, Refusals};
use super::roles::Role;
use super::settings::AuthSettings;
use super::sign_in_token::{self, SignInRecord};
use super::tokens::{Digest, KEY_PREFIX, SESSION_PREFIX, digest_of};

/// Headers that show that a proxy passed the request on. A proxy makes a remote caller look local.
const FORWARDING_HEADERS: &[&str] = &[
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "via",
    "cf-connecting-ip",
];

/// Which MCP endpoint a request is for.
pub(crate) enum EndpointScope<'a> {
    /// `/mcp`, which serves the caller's own agent or session.
    Own,
    /// `/v1/agents/{name}/mcp`.
    Agent(Cow<'a, str>),
    /// `/v1/sessions/{id}/mcp`.
    Session(Cow<'a, str>),
}

/// The caller of a route of the admin API.
#[derive(Clone)]
pub(crate) struct ApiCaller {
    pub access: Access,
    /// Every role that the caller has, those that others include too.
    pub roles: Vec<Role>,
    /// The agents that the caller may use without a role.
    pub agents: Vec<String>,
    is_for_api: bool,
}

impl ApiCaller {
    /// Fails for a token that was given to an MCP client.
    pub fn require_api(&self) -> Result<(), AuthError> {
        if self.is_for_api { Ok(()) } else { Err(AuthError::NotForApi) }
    }

    pub fn require(&self, role: Role) -> Result<(), AuthError> {
        self.require_api()?;
        if self.roles.contains(&role) { Ok(()) } else { Err(AuthError::LacksRole(role)) }
    }
}

/// Turns a request's credential into an [`Access`]. A known credential needs no store lookup.
pub(crate) struct Authenticator {
    /// The admin token's digest. Comparing digests keeps timing from revealing the token.
    admin_digest: Option<Digest>,
    admin: Arc<Grant>,
    anonymous: Access,
    /// Whether even callers on loopback must present a credential.
    is_private: bool,
    pub follower: StoreFollower,
    pub refusals: Refusals,
    /// Serializes store lookups of unknown tokens, so that a flood of them delays no known caller.
    lookups: Mutex<()>,
}

thread_safe!(Authenticator: admin_digest admin anonymous is_private follower refusals lookups);

impl Authenticator {
    /// `agent` serves the callers whose credential names none.
    pub fn new(
        follower: StoreFollower,
        refusals: Refusals,
        admin_token: Option<&str>,
        agent: Agent,
        is_private: bool,
    ) -> Self {
        let reach = Reach {
            agents: vec![agent.name().to_owned()],
            role: Some(Role::Admin),
            is_for_api: true,
            sign_in: None,
        };
        let principal = Principal::new("local", CredentialKind::None);
        Self {
            admin_digest: admin_token.map(digest_of),
            admin: Grant::new(
                Access::new(Principal::new("admin", CredentialKind::Admin), &agent, None),
                reach,
                None,
            ),
            refusals,
            anonymous: Access {
                principal,
                agent,
                stored_session: None,
                revocation: None,
                jwt_expires_at: None,
            },
            is_private,
            follower,
            lookups: Mutex::default(),
        }
    }

    /// The `auth` settings in force.
    pub fn settings(&self) -> Guard<Arc<AuthSettings>> {
        self.follower.settings.load()
    }

    pub fn is_private(&self) -> bool {
        self.is_private
    }

    /// The access of a local caller without a credential, such as the stdio client.
    pub fn local(&self) -> Access {
        self.anonymous.clone()
    }

    /// Whether even `/mcp` needs a credential.
    pub fn requires_credential(&self) -> bool {
        self.follower.has_keys() || self.settings().is_enabled
    }

    /// Authenticates the caller of an MCP endpoint, and checks that it may use that endpoint.
    /// `is_loopback` says whether only this machine can reach the listener.
    pub async fn authorize(
        &self,
        scope: EndpointScope<'_>,
        headers: &HeaderMap,
        peer: Option<IpAddr>,
        is_loopback: bool,
    ) -> Result<Access, AuthError> {
        if !self.follower.is_current() {
            Box::pin(self.follower.renew()).await?;
        }
        let Some(token) = bearer(headers)? else {
            let is_forwarded =
                || headers.keys().any(|name| FORWARDING_HEADERS.contains(&name.as_str()));
            return match scope {
                EndpointScope::Own if self.is_private || self.requires_credential() => {
                    Err(AuthError::Missing)
                }
                EndpointScope::Own if !is_loopback || is_forwarded() => Err(AuthError::Forwarded),
                EndpointScope::Own => Ok(self.local()),
                _ => Err(AuthError::Missing),
            };
        };
        if let Some(access) = self.cached_access(token, &scope) {
            return Ok(access);
        }
        Box::pin(self.authorize_token(token, scope, ClientAddress::of(peer, headers))).await
    }

    /// The access of a known credential to its own endpoint, which is what nearly every call needs.
    fn cached_access(&self, token: &str, scope: &EndpointScope) -> Option<Access> {
        let grant = self.follower.cache.by_token.get(&digest_of(token))?;
        grant.use_access().filter(|_| is_own_endpoint(&grant, scope))
    }

    async fn authorize_token(
        &self,
        token: &str,
        scope: EndpointScope<'_>,
        address: ClientAddress,
    ) -> Result<Access, AuthError> {
        let (cache, grant) = (&self.follower.cache, self.authenticate(token, address).await?);
        let access = grant.access.clone();
        let credential = access.principal.credential;
        let is_admin = || self.roles_of(&grant).contains(&Role::Admin);
        let open = |name: &str| match credential {
            CredentialKind::Admin => cache.access(access.principal.clone(), name, None),
            _ => cache.access_to(&grant, name),
        };
        match scope {
            _ if is_own_endpoint(&grant, &scope) => Ok(access),
            EndpointScope::Own => Err(AuthError::WrongCredential("a credential for an agent")),
            EndpointScope::Agent(name)
                if is_admin()
                    || (credential == CredentialKind::Jwt
                        && grant.reach.agents.iter().any(|it| *it == name)) =>
            {
                if let opened @ Ok(_) = open(&name) {
                    return opened;
                }
                // Another process may just have stored the agent.
                self.follower.catch_up().await?;
                open(&name)
            }
            EndpointScope::Session(id) if credential == CredentialKind::Admin => {
                let known = cache.by_id.get(&*id).and_then(|grant| grant.use_access());
                let session = match known.filter(Access::has_stored_session) {
                    Some(session) => session,
                    None => self.look_up_session(&id).await?,
                };
                Ok(Access { principal: access.principal, ..session }.with_identity(None))
            }
            EndpointScope::Agent(_) => Err(AuthError::WrongCredential("that agent's key or JWT")),
            EndpointScope::Session(_) => Err(AuthError::WrongCredential("that session's token")),
        }
    }

    /// Whether the request carries the token that only reads metrics.
    pub fn has_metrics_token(&self, headers: &HeaderMap, address: ClientAddress) -> bool {
        let is_it = |token| self.settings().metrics_token == Some(digest_of(token));
        bearer(headers).ok().flatten().is_some_and(is_it) && !self.refusals.is_blocked(address)
    }

    /// Authenticates the caller of a route of the admin API.
    pub async fn api_caller(
        &self,
        headers: &HeaderMap,
        address: ClientAddress,
    ) -> Result<ApiCaller, AuthError> {
        let token = bearer(headers)?.ok_or(AuthError::Missing)?;
        // The admin token works while the store fails.
        if self.admin_digest != Some(digest_of(token)) && !self.follower.is_current() {
            self.follower.renew().await?;
        }
        let grant = self.authenticate(token, address).await?;
        if grant.access.has_stored_session() {
            return Err(AuthError::WrongCredential("the admin token, a key or a person's token"));
        }
        let Reach { agents, is_for_api, .. } = grant.reach.clone();
        Ok(ApiCaller {
            access: grant.access.clone(),
            roles: self.roles_of(&grant),
            agents,
            is_for_api,
        })
    }

    /// The roles of a grant's holder: its key's, and those that `auth.roles` gives them.
    fn roles_of(&self, grant: &Grant) -> Vec<Role> {
        let (settings, context) = (self.settings(), grant.access.agent.caller_context());
        let by_condition =
            settings.roles.iter().filter(|(_, it)| grant.reach.is_for_api && it.holds(&context));
        let given: Vec<_> = by_condition.map(|(role, _)| *role).chain(grant.reach.role).collect();
        Role::ALL.into_iter().filter(|role| given.iter().any(|it| it.includes(*role))).collect()
    }

    /// Notes that a request is refused with `error`, and returns the error to answer with.
    pub fn refuse<B>(
        &self,
        request: &Request<B>,
        address: ClientAddress,
        error: AuthError,
    ) -> AuthError {
        let status = error.status();
        if ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS]
            .contains(&status)
        {
            return error;
        }
        let token = bearer(request.headers()).ok().flatten();
        let known = token.and_then(|token| {
            Some(self.follower.cache.by_token.get(&digest_of(token))?.access.clone())
        });
        // A key may have been put where its id belongs.
        let path = request.uri().path();
        let target =
            format!("{} {}", request.method(), path.split("mcpool_").next().unwrap_or_default());
        let is_over = self.refusals.note(Refusal {
            target: Some(&target),
            principal: known.as_ref().map(|it| &*it.principal.id),
            user: match &error {
                AuthError::Suspended(user) => Some(user),
                _ => known.as_ref().and_then(|it| it.agent.user()),
            },
            guess: token.filter(|_| error.may_be_guess()),
            ..Refusal::new(address, status, "request", &error.to_string())
        });
        if is_over { AuthError::TooManyFailures } else { error }
    }

    /// The agent that serves the callers whose credential names none.
    pub fn default_agent(&self) -> &str {
        self.anonymous.agent.name()
    }

    /// The user's latest JWT from the provider of `auth.login`, if it has not expired.
    pub fn provider_token(&self, user: &str) -> Option<String> {
        let known = self.follower.cache.provider_tokens.get(user)?;
        (now_ms() < known.1).then(|| known.0.clone())
    }

    /// Resolves a bearer token, from the cache if possible.
    async fn authenticate(
        &self,
        token: &str,
        address: ClientAddress,
    ) -> Result<Arc<Grant>, AuthError> {
        let (cache, digest) = (&self.follower.cache, digest_of(token));
        if let Some(grant) = cache.by_token.get(&digest).filter(|grant| grant.use_if_valid()) {
            return Ok(grant.clone());
        }
        // A token that this gateway encrypted is no guess.
        let is_own = || sign_in_token::read(&self.follower.store, token).is_ok();
        if self.refusals.is_blocked(address) && !is_own() {
            return Err(AuthError::TooManyFailures);
        }
        if self.admin_digest == Some(digest) {
            return Ok(self.admin.clone());
        }
        let grant = match token {
            _ if token.starts_with(sign_in_token::PREFIX) => {
                self.look_up_sign_in(token, digest).await
            }
            _ if token.starts_with(KEY_PREFIX) || token.starts_with(SESSION_PREFIX) => {
                self.look_up_stored(token, digest).await
            }
            _ => self.verify_jwt(token, digest).await,
        };
        match grant {
            Ok(grant) if !grant.use_if_valid() => Err(AuthError::UNKNOWN),
            Err(AuthError::NotFound(_)) => Err(AuthError::Invalid("its agent does not exist")),
            other => other,
        }
    }

    async fn verify_jwt(&self, token: &str, digest: Digest) -> Result<Arc<Grant>, AuthError> {
        let (StoreFollower { cache, settings, .. }, default_agent) =
            (&self.follower, self.default_agent());
        let jwt = Jwt::parse(token).ok_or(AuthError::UNKNOWN)?;
        let person = jwt.person(&settings.issuers(), default_agent).await?;
        let (settings, user, expires_at) =
            (settings.load(), person.user.clone(), person.expires_at);
        let grant = cache.add_person(digest, person, &settings, default_agent)?;
        if settings.login.as_ref().is_some_and(|login| jwt.is_from(&login.issuer)) {
            cache.provider_tokens.insert(user, (token.to_owned(), expires_at));
        }
        Ok(grant)
    }

    async fn look_up_sign_in(&self, token: &str, digest: Digest) -> Result<Arc<Grant>, AuthError> {
        let (StoreFollower { cache, store, .. }, default_agent) =
            (&self.follower, self.default_agent());
        let (id, expires_at) = sign_in_token::read(store, token)?;
        let (_lookup, _position) = (self.lookups.lock().await, self.follower.lock_current().await?);
        let stored = store.sign_ins().get(&id).await?.ok_or(AuthError::SIGNED_OUT)?;
        let (record, settings) = (SignInRecord::of(&stored)?, self.settings());
        let person = record.identity.person(
            &stored.user,
            settings.login.as_ref().ok_or(AuthError::SIGNED_OUT)?,
            default_agent,
        )?;
        let person =
            Person { resources: vec![record.resource], expires_at, sign_in: Some(id), ..person };
        cache.add_person(digest, person, &settings, default_agent)
    }

    /// Finds a key or a session token in the store, and caches it.
    async fn look_up_stored(&self, token: &str, digest: Digest) -> Result<Arc<Grant>, AuthError> {
        let StoreFollower { cache, store, .. } = &self.follower;
        let (_lookup, hash) = (self.lookups.lock().await, hex::encode(digest));
        let _position = self.follower.lock_current().await?;
        let grant = if token.starts_with(KEY_PREFIX) {
            let key = store.api_keys().find_by_token(&hash).await?.ok_or(AuthError::UNKNOWN)?;
            cache.add_key(&key, self.default_agent())?
        } else {
            let session = store.sessions().find_by_token(&hash).await?.ok_or(AuthError::UNKNOWN)?;
            cache.add_session(&session)?
        };
        cache.by_token.insert(digest, grant.clone());
        Ok(grant)
    }

    async fn look_up_session(&self, id: &str) -> Result<Access, AuthError> {
        let _position = self.follower.lock_current().await?;
        let StoreFollower { cache, store, .. } = &self.follower;
        let session = store.sessions().get(id).await?.ok_or(AuthError::NotFound("session"))?;
        cache.add_session(&session)?.use_access().ok_or(AuthError::NotFound("session"))
    }
}

/// Whether the endpoint serves just what the grant's own access has.
fn is_own_endpoint(grant: &Grant, scope: &EndpointScope) -> bool {
    let Access { principal, agent, .. } = &grant.access;
    let is_session = principal.credential == CredentialKind::Session;
    !grant.reach.agents.is_empty()
        && match scope {
            EndpointScope::Own => true,
            EndpointScope::Agent(name) => !is_session && agent.name() == name,
            EndpointScope::Session(id) => is_session && principal.id == *id,
        }
}

/// The bearer token, or `None` if there is no `Authorization` header.
fn bearer(headers: &HeaderMap) -> Result<Option<&str>, AuthError> {
    let mut values = headers.get_all(header::AUTHORIZATION).into_iter();
    let Some(value) = values.next() else { return Ok(None) };
    match value.to_str().ok().and_then(|value| value.split_once(' ')) {
        Some((scheme, token))
            if scheme.eq_ignore_ascii_case("bearer") && values.next().is_none() =>
        {
            Ok(Some(token.trim()))
        }
        _ => Err(AuthError::Invalid("send one header `Authorization: Bearer <token>`")),
    }
}
