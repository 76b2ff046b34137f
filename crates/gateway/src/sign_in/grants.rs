//! The token endpoint's grants, and revocation.
//!
//! A sign-in has one secret that works at a time: first its code, and then each refresh token in
//! turn. Whoever shows an earlier one has a copy, so that ends the sign-in. The one exception is
//! a refresh that is repeated at once.

use std::sync::Arc;
use std::time::Duration;

use mcpool::TokenStore;
use mcpool::internal::system::random_id;
use mcpool_policy::internal::AuditEvent;
use mcpool_store::internal::{StoredSignIn, now_ms};
use oauth2::{PkceCodeChallenge, PkceCodeVerifier};
use serde_json::{Value, json};

use super::{Params, SignInError, SignInService};
use crate::auth::Resource;
use crate::auth::sign_in_token::{self, Refresh, SignInRecord};
use crate::auth::tokens::{digest_of, expiry_after};

const PREFIX: &str = "mcpool_ref_";
/// How long a sign-in stays locked if its holder dies. It outlasts the requests of a recheck.
const LEASE: Duration = Duration::from_secs(60);
/// How long a refresh may be repeated. The official SDKs refresh once for each call that finds the
/// token expired, and a reply may be lost.
const REPEAT_MS: i64 = 30_000;
const LOCK_POLL: Duration = Duration::from_millis(50);
const UNKNOWN: SignInError = SignInError::InvalidGrant(
    "the code or refresh token is unknown, expired or revoked; sign in again",
);

/// A code or a refresh token.
pub(super) struct Secret {
    /// The same in all secrets of one sign-in, whose id is a digest of it.
    family: String,
    own: String,
}

impl Secret {
    pub fn new(family: String) -> std::io::Result<Self> {
        Ok(Self { family, own: random_id()? + &random_id()? })
    }

    fn parse(text: &str) -> Option<Self> {
        let (family, own) = text.strip_prefix(PREFIX)?.split_once('_')?;
        Some(Self { family: family.to_owned(), own: own.to_owned() })
    }

    pub fn text(&self) -> String {
        format!("{PREFIX}{}_{}", self.family, self.own)
    }

    pub fn sign_in_id(&self) -> String {
        format!("sin_{}", hex::encode(&digest_of(&self.family)[..16]))
    }

    // The two hashes differ, so that a code cannot pass for a refresh token and so skip PKCE.
    pub fn hash_as_code(&self) -> String {
        hex::encode(digest_of(&format!("code {}", self.own)))
    }

    fn hash_as_refresh_token(&self) -> String {
        hex::encode(digest_of(&format!("refresh {}", self.own)))
    }
}

impl SignInService {
    /// Answers a request to the token endpoint of the gateway at `base`.
    pub async fn grant(self: &Arc<Self>, base: &str, params: Params) -> Result<Value, SignInError> {
        self.provider()?;
        let is_code = match params.require("grant_type")? {
            "authorization_code" => true,
            "refresh_token" => false,
            _ => return Err(SignInError::UnsupportedGrantType),
        };
        let secret =
            Secret::parse(params.require(if is_code { "code" } else { "refresh_token" })?)
                .ok_or(UNKNOWN)?;
        let stored = self.store.sign_ins().get(&secret.sign_in_id()).await?.ok_or(UNKNOWN)?;
        let record = SignInRecord::of(&stored)?;
        if hex::encode(digest_of(params.require("client_id")?)) != record.client {
            return Err(SignInError::InvalidGrant("the code or refresh token is another client's"));
        }
        if params
            .get("resource")
            .is_some_and(|url| Resource::at(base, url).as_ref() != Some(&record.resource))
        {
            return Err(SignInError::InvalidTarget);
        }
        if is_code {
            check_redemption(&record, &params)?;
            return self.rotate(stored, &secret, &secret.hash_as_code()).await;
        }
        let id = stored.id;
        self.locked(id, async move |service, stored| service.refresh(stored, &secret).await).await
    }

    /// Runs `work` on a sign-in while no other task or node asks the provider about it. It runs in a
    /// task, so that the provider's new tokens are saved even if the caller leaves.
    pub(super) async fn locked<T, F>(
        self: &Arc<Self>,
        id: String,
        work: impl FnOnce(Arc<Self>, StoredSignIn) -> F + Send + 'static,
    ) -> Result<T, SignInError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, SignInError>> + Send,
    {
        let service = self.clone();
        let task = tokio::spawn(async move {
            let (store, key, holder) = (&service.store, format!("/{id}"), random_id()?);
            while !store.lock(&key, &holder, LEASE).await.map_err(std::io::Error::other)? {
                tokio::time::sleep(LOCK_POLL).await;
            }
            let outcome = async {
                work(service.clone(), store.sign_ins().get(&id).await?.ok_or(UNKNOWN)?).await
            }
            .await;
            let _ = store.unlock(&key, &holder).await;
            outcome
        });
        task.await.map_err(std::io::Error::other)?
    }

    async fn refresh(
        &self,
        mut stored: StoredSignIn,
        secret: &Secret,
    ) -> Result<Value, SignInError> {
        let hash = secret.hash_as_refresh_token();
        if stored.secret_hash == hash {
            self.recheck(&mut stored).await?;
        }
        let is_repeated = |last: &Refresh| last.used_hash == hash && now_ms() - last.at < REPEAT_MS;
        if let Some(last) = SignInRecord::of(&stored)?.last_refresh.filter(is_repeated) {
            return self.token_response(&stored, &last.successor);
        }
        self.rotate(stored, secret, &hash).await
    }

    /// Asks the provider about a [locked](Self::locked) sign-in, and saves what it says. The sign-in
    /// ends if the person is no longer let in.
    pub(super) async fn recheck(&self, stored: &mut StoredSignIn) -> Result<(), SignInError> {
        let (provider, mut record) = (self.provider()?, SignInRecord::of(stored)?);
        let refused = || SignInError::denied("`auth.login` no longer lets this person in");
        // Another provider must not be sent this one's tokens.
        let checked = match record.identity.issuer == provider.settings.issuer {
            true => provider.recheck(&mut record.identity).await,
            false => Err(refused()),
        };
        let let_in = |()| {
            record
                .identity
                .person(&stored.user, &provider.settings, self.auth.default_agent())
                .map(drop)
                .map_err(|_| refused())
        };
        let checked = checked.and_then(let_in);
        if let Err(SignInError::AccessDenied { reason, .. }) = &checked {
            self.end(stored, "ended", Some(reason)).await?;
            return Err(SignInError::InvalidGrant("the sign-in has ended; sign in again"));
        }
        stored.record = record.to_json();
        self.store.sign_ins().update(stored, &stored.secret_hash).await?;
        checked
    }

    /// Replaces the secret whose hash is `hash`, and gives the token response.
    async fn rotate(
        &self,
        stored: StoredSignIn,
        used: &Secret,
        hash: &str,
    ) -> Result<Value, SignInError> {
        let (settings, next) =
            (self.provider()?.settings.clone(), Secret::new(used.family.clone())?);
        let lifetime = i64::try_from(settings.session_lifetime.as_millis()).unwrap_or(i64::MAX);
        let expires_at = stored.created_at.saturating_add(lifetime);
        let refresh = Refresh { at: now_ms(), used_hash: hash.to_owned(), successor: next.text() };
        let last_refresh = Some(refresh).filter(|_| hash == used.hash_as_refresh_token());
        let record = SignInRecord { last_refresh, ..SignInRecord::of(&stored)? }.to_json();
        let rotated = StoredSignIn {
            secret_hash: next.hash_as_refresh_token(),
            record,
            expires_at,
            ..stored
        };
        if !self.store.sign_ins().update(&rotated, hash).await? {
            self.end(&rotated, "replayed", Some("a code or refresh token was used twice")).await?;
            return Err(SignInError::InvalidGrant(
                "the code or refresh token was used before, which ends its sign-in; sign in again",
            ));
        }
        self.token_response(&rotated, &next.text())
    }

    /// A new access token for a sign-in, together with its refresh token.
    fn token_response(
        &self,
        stored: &StoredSignIn,
        refresh_token: &str,
    ) -> Result<Value, SignInError> {
        let token_expires_at =
            expiry_after(self.provider()?.settings.token_lifetime).min(stored.expires_at);
        let seconds =
            u64::try_from(token_expires_at - now_ms()).map_err(|_| UNKNOWN)?.div_ceil(1000);
        Ok(json!({
            "access_token": sign_in_token::issue(&self.store, &stored.id, token_expires_at)?,
            "token_type": "Bearer",
            "expires_in": seconds,
            "refresh_token": refresh_token,
        }))
    }

    /// Ends the sign-in that an access token or a refresh token is from, if there is one (RFC 7009).
    pub async fn revoke(&self, token: &str) -> Result<(), SignInError> {
        self.provider()?;
        let of_access_token = || sign_in_token::read(&self.store, token).ok().map(|(id, _)| id);
        let Some(id) = Secret::parse(token).map(|it| it.sign_in_id()).or_else(of_access_token)
        else {
            return Ok(());
        };
        match self.store.sign_ins().get(&id).await? {
            Some(stored) => self.end(&stored, "ok", None).await,
            None => Ok(()),
        }
    }

    async fn end(
        &self,
        stored: &StoredSignIn,
        outcome: &str,
        reason: Option<&str>,
    ) -> Result<(), SignInError> {
        if self.store.sign_ins().delete(&stored.id).await? {
            let (principal, record) = (format!("user:{}", stored.user), SignInRecord::of(stored)?);
            let (principal, user, target) =
                (Some(&*principal), Some(&*stored.user), Some(&*record.client_name));
            self.audit.record_event(AuditEvent {
                event: "auth",
                principal,
                user,
                action: "signOut",
                target,
                outcome,
                reason,
                ..AuditEvent::default()
            });
        }
        Ok(self.auth.follower.catch_up().await?)
    }
}

/// Checks that whoever redeems a code is the one who asked for it (RFC 7636).
fn check_redemption(record: &SignInRecord, params: &Params) -> Result<(), SignInError> {
    if params.get("redirect_uri").is_some_and(|uri| uri != record.redirect_uri) {
        return Err(SignInError::InvalidGrant(
            "`redirect_uri` is not that of the authorization request",
        ));
    }
    let verifier = params.require("code_verifier")?;
    // The crate panics on a verifier of another length.
    let challenge = (43..=128).contains(&verifier.len()).then(|| {
        PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(verifier.to_owned()))
    });
    match challenge.is_some_and(|challenge| challenge.as_str() == record.code_challenge) {
        true => Ok(()),
        false => Err(SignInError::InvalidGrant("`code_verifier` does not fit the code")),
    }
}
