//! Finds out who sent a request, and whether that caller may use the route.

use std::borrow::Cow;
use std::sync::Arc;

use arc_swap::Guard;
use http::{HeaderMap, header};
use mcpool::Agent;
use tokio::sync::Mutex;

use super::access::{Access, CredentialKind, Principal};
use super::follow::StoreFollower;
use super::settings::AuthSettings;
use super::tokens::{Digest, KEY_PREFIX, SESSION_PREFIX, digest_of};
use super::{AuthError, jwt};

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

/// Turns a request's credential into an [`Access`]. A known credential needs no store lookup.
pub(crate) struct Authenticator {
    /// The admin token's digest. Comparing digests keeps timing from revealing the token.
    admin_digest: Option<Digest>,
    admin: Access,
    anonymous: Access,
    /// Whether even callers on loopback must present a credential.
    is_private: bool,
    pub follower: StoreFollower,
    /// Serializes store lookups of unknown tokens, so that a flood of them delays no known caller.
    lookups: Mutex<()>,
}

impl Authenticator {
    /// `agent` serves the callers whose credential names none.
    pub fn new(
        follower: StoreFollower,
        admin_token: Option<&str>,
        agent: Agent,
        is_private: bool,
    ) -> Self {
        let principal = Principal::new("local", CredentialKind::None);
        Self {
            admin_digest: admin_token.map(digest_of),
            admin: Access::new(Principal::new("admin", CredentialKind::Admin), &agent, None),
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
        is_loopback: bool,
    ) -> Result<Access, AuthError> {
        let cache = &self.follower.cache;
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
        let access = self.authenticate(token).await?;
        match (scope, access.principal.credential) {
            (EndpointScope::Own, _) => Ok(access),
            (EndpointScope::Agent(name), CredentialKind::Admin) => {
                let open = || cache.access(access.principal.clone(), &name, None);
                match open() {
                    // Another process may just have stored the agent.
                    Err(_) => Box::pin(self.follower.catch_up())
                        .await
                        .map_err(Into::into)
                        .and_then(|()| open()),
                    opened => opened,
                }
            }
            (EndpointScope::Session(id), CredentialKind::Admin) => {
                let known = cache.by_id.get(&*id).and_then(|grant| grant.use_access());
                let session = match known.filter(Access::has_stored_session) {
                    Some(session) => session,
                    None => Box::pin(self.look_up_session(&id)).await?,
                };
                Ok(Access { principal: access.principal, ..session }.with_identity(None))
            }
            (EndpointScope::Agent(name), CredentialKind::Key | CredentialKind::Jwt)
                if access.agent.name() == name =>
            {
                Ok(access)
            }
            (EndpointScope::Session(id), CredentialKind::Session) if access.principal.id == id => {
                Ok(access)
            }
            (EndpointScope::Agent(_), _) => {
                Err(AuthError::WrongCredential("that agent's key or JWT"))
            }
            (EndpointScope::Session(_), _) => {
                Err(AuthError::WrongCredential("that session's token"))
            }
        }
    }

    /// Checks that the request carries the admin token or, with `or_monitor`, the metrics token.
    pub async fn require_admin(
        &self,
        headers: &HeaderMap,
        or_monitor: bool,
    ) -> Result<(), AuthError> {
        let token = bearer(headers)?.ok_or(AuthError::Missing)?;
        if or_monitor && self.settings().metrics_token == Some(digest_of(token)) {
            return Ok(());
        }
        match self.authenticate(token).await.map(|access| access.principal.credential) {
            Ok(CredentialKind::Admin) => Ok(()),
            Ok(_) | Err(AuthError::Scope) => Err(AuthError::WrongCredential("the admin token")),
            Err(error) => Err(error),
        }
    }

    /// Resolves a bearer token, from the cache if possible.
    async fn authenticate(&self, token: &str) -> Result<Access, AuthError> {
        let (cache, digest) = (&self.follower.cache, digest_of(token));
        if self.admin_digest == Some(digest) {
            return Ok(self.admin.clone());
        }
        if let Some(access) = cache.by_token.get(&digest).and_then(|grant| grant.use_access()) {
            return Ok(access);
        }
        Box::pin(self.look_up(token, digest)).await.map_err(|error| match error {
            AuthError::NotFound(_) => AuthError::Invalid("its agent does not exist"),
            other => other,
        })
    }

    /// Resolves and caches a token that is not in the cache: a key or session token from the store,
    /// anything else as a JWT.
    async fn look_up(&self, token: &str, digest: Digest) -> Result<Access, AuthError> {
        let StoreFollower { cache, store, settings, .. } = &self.follower;
        let is_key = token.starts_with(KEY_PREFIX);
        if !is_key && !token.starts_with(SESSION_PREFIX) {
            let issuer = settings.issuer().ok_or(AuthError::UNKNOWN)?;
            let bearer = jwt::verify(&issuer, token, self.anonymous.agent.name()).await?;
            return cache.add_jwt(digest, bearer);
        }
        let (_lookup, hash) = (self.lookups.lock().await, hex::encode(digest));
        let _position = self.follower.lock_current().await?;
        let grant = if is_key {
            let key = store.api_keys().find_by_token(&hash).await?.ok_or(AuthError::UNKNOWN)?;
            cache.add_key(&key)?
        } else {
            let session = store.sessions().find_by_token(&hash).await?.ok_or(AuthError::UNKNOWN)?;
            cache.add_session(&session)?
        };
        cache.by_token.insert(digest, grant.clone());
        grant.use_access().ok_or(AuthError::UNKNOWN)
    }

    async fn look_up_session(&self, id: &str) -> Result<Access, AuthError> {
        let _position = self.follower.lock_current().await?;
        let StoreFollower { cache, store, .. } = &self.follower;
        let session = store.sessions().get(id).await?.ok_or(AuthError::NotFound("session"))?;
        cache.add_session(&session)?.use_access().ok_or(AuthError::NotFound("session"))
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
