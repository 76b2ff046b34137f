//! Who is calling, and which doors they may open.

mod access;
mod directory;
mod error;
mod follow;
mod jwks;
mod jwt;
mod settings;
pub(crate) mod tokens;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arc_swap::{ArcSwap, ArcSwapOption};
use http::{HeaderMap, header};
use mcpool::{Agent, Config};
use tokio::sync::Mutex;

pub(crate) use self::access::{Access, Count, Counted, Credential, Principal};
use self::directory::Directory;
pub(crate) use self::error::AuthError;
use self::follow::Follower;
pub use self::follow::LEASE;
pub(crate) use self::follow::{catch_up, follow, renew};
use self::jwks::Issuer;
pub(crate) use self::settings::Settings;
pub use self::settings::check_auth;
use self::tokens::{Digest, KEY_PREFIX, SESSION_PREFIX, digest_of};
use crate::Shared;

/// A proxy makes a remote caller look local.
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
pub(crate) enum Door<'a> {
    /// That of the caller's own agent or session.
    Own,
    Agent(Cow<'a, str>),
    Session(Cow<'a, str>),
}

pub(crate) struct Authenticator {
    /// Digests are compared, so that the time taken says nothing of the token.
    admin_digest: Option<Digest>,
    admin: Access,
    anonymous: Access,
    pub settings: ArcSwap<Settings>,
    issuer: ArcSwapOption<Issuer>,
    directory: Directory,
    follower: Follower,
    /// Unknown tokens queue here, so that a flood of them delays nobody who is known.
    lookups: Mutex<()>,
}

impl Authenticator {
    /// `agent` serves the callers whose credential names none.
    pub fn new(admin_token: Option<&str>, agent: Agent, settings: Settings) -> Self {
        let principal = Principal::new("local", Credential::None);
        Self {
            admin_digest: admin_token.map(digest_of),
            admin: Access::new(Principal::new("admin", Credential::Admin), &agent, None),
            anonymous: Access { principal, agent, stored_session: None, life: None },
            issuer: ArcSwapOption::new(settings.jwt.clone().map(Issuer::new)),
            settings: ArcSwap::from_pointee(settings),
            directory: Directory::default(),
            follower: Follower::new(),
            lookups: Mutex::default(),
        }
    }

    fn configure(&self, config: &Config) {
        let old = self.settings.load();
        let settings = Settings::read(config).unwrap_or_else(|fault| {
            tracing::error!(
                "the earlier `auth` stays, and a credential is needed: {}",
                fault.summary()
            );
            Settings { is_set: true, ..Settings::clone(&old) }
        });
        if settings.jwt != old.jwt {
            self.issuer.store(settings.jwt.clone().map(Issuer::new));
            self.directory.forget_jwts();
        }
        self.settings.store(Arc::new(settings));
    }

    /// The caller on a pipe, who started this process.
    pub fn local(&self) -> Access {
        self.anonymous.clone()
    }

    /// Whether even `/mcp` needs a credential.
    pub fn is_closed(&self) -> bool {
        self.follower.has_keys.load(Ordering::Acquire) || self.settings.load().is_set
    }
}

/// Lets a caller through an MCP endpoint. `is_loopback` describes the listener.
pub(crate) async fn admit(
    shared: &Shared,
    door: Door<'_>,
    headers: &HeaderMap,
    is_loopback: bool,
) -> Result<Access, AuthError> {
    let auth = &shared.auth;
    if !auth.follower.is_current() {
        Box::pin(renew(shared)).await?;
    }
    let Some(token) = bearer(headers)? else {
        let is_forwarded =
            || headers.keys().any(|name| FORWARDING_HEADERS.contains(&name.as_str()));
        return match door {
            Door::Own if shared.is_private || auth.is_closed() => Err(AuthError::Missing),
            Door::Own if !is_loopback || is_forwarded() => Err(AuthError::Forwarded),
            Door::Own => Ok(auth.local()),
            _ => Err(AuthError::Missing),
        };
    };
    let access = identify(shared, token).await?;
    match (door, access.principal.credential) {
        (Door::Own, _) => Ok(access),
        (Door::Agent(name), Credential::Admin) => {
            let open = || auth.directory.access(shared, access.principal.clone(), &name, None);
            match open() {
                // Another process may just have put it.
                Err(_) => {
                    Box::pin(catch_up(shared)).await.map_err(Into::into).and_then(|()| open())
                }
                opened => opened,
            }
        }
        (Door::Session(id), Credential::Admin) => {
            let known = auth.directory.by_id.get(&*id).and_then(|grant| grant.enter());
            let session = match known.filter(Access::has_stored_session) {
                Some(session) => session,
                None => Box::pin(look_up_session(shared, &id)).await?,
            };
            Ok(Access { principal: access.principal, ..session }.identified(None))
        }
        (Door::Agent(name), Credential::Key | Credential::Jwt) if access.agent.name() == name => {
            Ok(access)
        }
        (Door::Session(id), Credential::Session) if access.principal.id == id => Ok(access),
        (Door::Agent(_), _) => Err(AuthError::WrongDoor("that agent's key or JWT")),
        (Door::Session(_), _) => Err(AuthError::WrongDoor("that session's token")),
    }
}

/// `or_monitor` also lets in the token that only reads metrics.
pub(crate) async fn require_admin(
    shared: &Shared,
    headers: &HeaderMap,
    or_monitor: bool,
) -> Result<(), AuthError> {
    let token = bearer(headers)?.ok_or(AuthError::Missing)?;
    if or_monitor && shared.auth.settings.load().metrics_token == Some(digest_of(token)) {
        return Ok(());
    }
    match identify(shared, token).await.map(|access| access.principal.credential) {
        Ok(Credential::Admin) => Ok(()),
        Ok(_) | Err(AuthError::Scope) => Err(AuthError::WrongDoor("the admin token")),
        Err(error) => Err(error),
    }
}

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

async fn identify(shared: &Shared, token: &str) -> Result<Access, AuthError> {
    let (auth, digest) = (&shared.auth, digest_of(token));
    if auth.admin_digest == Some(digest) {
        return Ok(auth.admin.clone());
    }
    if let Some(access) = auth.directory.by_token.get(&digest).and_then(|grant| grant.enter()) {
        return Ok(access);
    }
    Box::pin(look_up(shared, token, digest)).await.map_err(|error| match error {
        AuthError::NotFound(_) => AuthError::Invalid("its agent does not exist"),
        other => other,
    })
}

async fn look_up(shared: &Shared, token: &str, digest: Digest) -> Result<Access, AuthError> {
    let (auth, store) = (&shared.auth, &shared.store);
    let is_key = token.starts_with(KEY_PREFIX);
    if !is_key && !token.starts_with(SESSION_PREFIX) {
        let issuer = auth.issuer.load_full().ok_or(AuthError::UNKNOWN)?;
        let bearer = jwt::verify(&issuer, token, auth.anonymous.agent.name()).await?;
        return auth.directory.add_jwt(shared, digest, bearer);
    }
    let (_turn, hash) = (auth.lookups.lock().await, hex::encode(digest));
    let _position = follow::hold(shared).await?;
    let grant = if is_key {
        let key = store.api_keys().find_by_token(&hash).await?.ok_or(AuthError::UNKNOWN)?;
        auth.directory.add_key(shared, &key)?
    } else {
        let session = store.sessions().find_by_token(&hash).await?.ok_or(AuthError::UNKNOWN)?;
        auth.directory.add_session(shared, &session)?
    };
    auth.directory.by_token.insert(digest, grant.clone());
    grant.enter().ok_or(AuthError::UNKNOWN)
}

async fn look_up_session(shared: &Shared, id: &str) -> Result<Access, AuthError> {
    let _position = follow::hold(shared).await?;
    let session = shared.store.sessions().get(id).await?.ok_or(AuthError::NotFound("session"))?;
    shared
        .auth
        .directory
        .add_session(shared, &session)?
        .enter()
        .ok_or(AuthError::NotFound("session"))
}
