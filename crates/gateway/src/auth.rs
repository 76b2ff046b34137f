//! Who is calling.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use aws_lc_rs::digest::{SHA256, digest};
use http::{HeaderMap, header};
use mcpool::Agent;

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

/// An authenticated caller.
pub(crate) struct Principal {
    pub id: String,
    pub is_admin: bool,
    /// Whether it showed no credential, so that what it is shown is no secret.
    pub is_anonymous: bool,
    pub calls: Arc<Count>,
    pub parked: Arc<Count>,
}

impl Principal {
    fn new(id: &str, is_admin: bool, is_anonymous: bool) -> Arc<Self> {
        Arc::new(Self {
            id: id.to_owned(),
            is_admin,
            is_anonymous,
            calls: Arc::default(),
            parked: Arc::default(),
        })
    }
}

/// A principal, and the agent that it is using.
#[derive(Clone)]
pub(crate) struct Access {
    pub principal: Arc<Principal>,
    pub agent: Agent,
}

impl Access {
    /// Tells policy who is calling.
    pub fn identified(self) -> Self {
        if self.principal.is_anonymous {
            return self;
        }
        let identity = mcpool::internal::Identity {
            principal: self.principal.id.clone(),
            ..Default::default()
        };
        Self { agent: self.agent.with_identity(Arc::new(identity)), ..self }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.principal.id == other.principal.id && self.agent.name() == other.agent.name()
    }
}

/// How many of something are in use.
#[derive(Default)]
pub(crate) struct Count(AtomicUsize);

/// One of a [`Count`], given back on drop.
pub(crate) struct Counted(Arc<Count>);

impl Count {
    pub fn take(self: &Arc<Self>, limit: usize) -> Option<Counted> {
        let (before, counted) = (self.0.fetch_add(1, Ordering::Relaxed), Counted(self.clone()));
        (before < limit).then_some(counted)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum AuthError {
    #[error("This route needs a credential: send `Authorization: Bearer <token>`.")]
    Missing,
    #[error("The credential is not valid for this route.")]
    Invalid,
    #[error(
        "This request came through a proxy, so it needs a credential: send `Authorization: Bearer <token>`."
    )]
    Forwarded,
}

pub(crate) struct Authenticator {
    /// Digests are compared, so that the time taken says nothing of the token.
    admin_digest: Option<Vec<u8>>,
    admin: Arc<Principal>,
    anonymous: Arc<Principal>,
}

impl Authenticator {
    pub fn new(admin_token: Option<&str>) -> Self {
        Self {
            admin_digest: admin_token
                .map(|token| digest(&SHA256, token.as_bytes()).as_ref().to_vec()),
            admin: Principal::new("admin", true, false),
            anonymous: Principal::new("local", false, true),
        }
    }

    /// The caller on a pipe, who started this process.
    pub fn local(&self, agent: &Agent) -> Access {
        Access { principal: self.anonymous.clone(), agent: agent.clone() }
    }

    pub fn identify(&self, headers: &HeaderMap) -> Result<&Arc<Principal>, AuthError> {
        let Some(credential) = headers.get(header::AUTHORIZATION) else {
            let is_forwarded =
                headers.keys().any(|name| FORWARDING_HEADERS.contains(&name.as_str()));
            return if is_forwarded { Err(AuthError::Forwarded) } else { Ok(&self.anonymous) };
        };
        let parts = credential.to_str().ok().and_then(|credential| credential.split_once(' '));
        let (_, token) = parts
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or(AuthError::Invalid)?;
        match self.admin_digest.as_deref()
            == Some(digest(&SHA256, token.trim().as_bytes()).as_ref())
        {
            true => Ok(&self.admin),
            false => Err(AuthError::Invalid),
        }
    }

    pub fn require_admin(&self, headers: &HeaderMap) -> Result<&Arc<Principal>, AuthError> {
        Some(self.identify(headers)?)
            .filter(|principal| principal.is_admin)
            .ok_or(AuthError::Missing)
    }
}

/// 128 random bits, in hex.
pub(crate) fn random_id() -> std::io::Result<String> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).map_err(std::io::Error::other)?;
    Ok(hex::encode(bytes))
}
