//! An issuer's JSON Web Key Set: fetching and caching it, and verifying signatures with it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use aws_lc_rs::signature::{self as alg, RsaPublicKeyComponents, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpool::internal::net::HttpClient;
use mcpool::internal::text::printable;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::AuthError;
use super::settings::{JwtSettings, is_safe_source};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FETCH_BYTES: usize = 1 << 20;
/// The least time between fetches. Anyone can cause a fetch, by a token with an unknown key id.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);
/// The age at which keys are fetched again, in the background.
const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// The age at which keys are no longer used, even if the issuer is down.
const MAX_KEY_AGE: Duration = Duration::from_secs(3600);

/// A public key, as RFC 7517 writes it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Jwk {
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    kty: String,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

impl Jwk {
    /// Whether a token with this key id may have been signed by this key.
    fn matches_kid(&self, kid: Option<&str>) -> bool {
        kid.is_none() || self.kid.is_none() || self.kid.as_deref() == kid
    }

    /// Verifies a signature. The algorithm must suit the key, and no symmetric algorithm is
    /// accepted, so a token cannot choose a weak one.
    fn verify(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> Option<()> {
        if self.alg.as_deref().is_some_and(|only| only != algorithm)
            || self.r#use.as_deref().is_some_and(|purpose| purpose != "sig")
        {
            return None;
        }
        let rsa = |padding| {
            let unsigned = |text| {
                Some(
                    decode_base64url(text)?
                        .into_iter()
                        .skip_while(|byte| *byte == 0)
                        .collect::<Vec<_>>(),
                )
            };
            let key = RsaPublicKeyComponents { n: unsigned(&self.n)?, e: unsigned(&self.e)? };
            key.verify(padding, message, signature).ok()
        };
        let curve = |curve: &'static dyn alg::VerificationAlgorithm, form: &[u8]| {
            let point = [form, &decode_base64url(&self.x)?, &decode_base64url(&self.y)?].concat();
            UnparsedPublicKey::new(curve, point).verify(message, signature).ok()
        };
        const UNCOMPRESSED: &[u8] = &[4];
        match (algorithm, &*self.kty, &*self.crv) {
            ("RS256", "RSA", _) => rsa(&alg::RSA_PKCS1_2048_8192_SHA256),
            ("RS384", "RSA", _) => rsa(&alg::RSA_PKCS1_2048_8192_SHA384),
            ("RS512", "RSA", _) => rsa(&alg::RSA_PKCS1_2048_8192_SHA512),
            ("PS256", "RSA", _) => rsa(&alg::RSA_PSS_2048_8192_SHA256),
            ("PS384", "RSA", _) => rsa(&alg::RSA_PSS_2048_8192_SHA384),
            ("PS512", "RSA", _) => rsa(&alg::RSA_PSS_2048_8192_SHA512),
            ("ES256", "EC", "P-256") => curve(&alg::ECDSA_P256_SHA256_FIXED, UNCOMPRESSED),
            ("ES384", "EC", "P-384") => curve(&alg::ECDSA_P384_SHA384_FIXED, UNCOMPRESSED),
            ("ES512", "EC", "P-521") => curve(&alg::ECDSA_P521_SHA512_FIXED, UNCOMPRESSED),
            ("EdDSA" | "Ed25519", "OKP", "Ed25519") => curve(&alg::ED25519, &[]),
            _ => None,
        }
    }
}

pub(super) fn decode_base64url(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

struct KeySet {
    keys: Vec<Jwk>,
    fetched: Instant,
}

/// The configured issuer of JWTs, with a cache of its keys.
pub(crate) struct Issuer {
    pub settings: JwtSettings,
    client: HttpClient,
    keys: ArcSwapOption<KeySet>,
    /// When the last fetch ended. The lock is held during each fetch.
    last_fetch: Arc<Mutex<Option<Instant>>>,
}

impl Issuer {
    pub(super) fn new(settings: JwtSettings) -> Arc<Self> {
        let client = HttpClient::new(FETCH_TIMEOUT, MAX_FETCH_BYTES);
        Arc::new(Self {
            settings,
            client,
            keys: ArcSwapOption::empty(),
            last_fetch: Arc::default(),
        })
    }

    /// Checks that one of the keys made the signature. If no cached key did, the keys are fetched
    /// again first.
    pub(super) async fn verify_signature(
        self: &Arc<Self>,
        algorithm: &str,
        kid: Option<&str>,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), AuthError> {
        let usable = || self.keys.load_full().filter(|set| set.fetched.elapsed() < MAX_KEY_AGE);
        let verifies = |set: &KeySet| {
            let mut keys = set.keys.iter().filter(|key| key.matches_kid(kid));
            keys.any(|key| key.verify(algorithm, message, signature).is_some())
        };
        if let Some(set) = usable().filter(|set| verifies(set)) {
            if set.fetched.elapsed() > REFRESH_AFTER && self.last_fetch.try_lock().is_ok() {
                tokio::spawn(self.clone().refresh());
            }
            return Ok(());
        }
        // The fetch runs as a task, so that a caller who disconnects cannot cancel and restart it.
        let _ = tokio::spawn(self.clone().refresh()).await;
        match verifies(&*usable().ok_or(AuthError::Unavailable)?) {
            true => Ok(()),
            false => Err(AuthError::Invalid("no key of the issuer signed it")),
        }
    }

    async fn refresh(self: Arc<Self>) {
        let mut last_fetch = self.last_fetch.lock().await;
        if last_fetch.is_some_and(|at| at.elapsed() < MIN_FETCH_INTERVAL) {
            return;
        }
        match self.fetch().await {
            Ok(keys) => self.keys.store(Some(Arc::new(KeySet { keys, fetched: Instant::now() }))),
            Err(cause) => tracing::error!(
                "cannot fetch the keys of {}: {}; check `auth.jwt`",
                printable(&self.settings.issuer),
                printable(&cause)
            ),
        }
        *last_fetch = Some(Instant::now());
    }

    async fn fetch(&self) -> Result<Vec<Jwk>, String> {
        let url = match &self.settings.jwks_url {
            Some(url) => url.clone(),
            None => self.discover().await?,
        };
        let document = self.get(&url).await?;
        let keys = document["keys"].as_array().ok_or("the answer has no `keys`")?;
        // A key that cannot be parsed is skipped, so that the others still work.
        Ok(keys.iter().filter_map(|key| Jwk::deserialize(key).ok()).collect())
    }

    /// Finds the URL of the keys in the issuer's metadata: OpenID Connect's, or else RFC 8414's.
    async fn discover(&self) -> Result<String, String> {
        let issuer = &self.settings.issuer;
        let url = url::Url::parse(issuer).map_err(|error| error.to_string())?;
        let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        let metadata =
            match self.get(&format!("{origin}{path}/.well-known/openid-configuration")).await {
                Ok(metadata) => metadata,
                Err(_) => {
                    self.get(&format!("{origin}/.well-known/oauth-authorization-server{path}"))
                        .await?
                }
            };
        if metadata["issuer"] != **issuer {
            return Err(format!("its metadata names the issuer {}", metadata["issuer"]));
        }
        let keys = metadata["jwks_uri"].as_str().filter(|url| is_safe_source(url));
        Ok(keys.ok_or("its metadata has no https `jwks_uri`")?.to_owned())
    }

    async fn get(&self, url: &str) -> Result<Value, String> {
        let response = self.client.get(url).await.map_err(|error| error.to_string())?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        serde_json::from_slice(response.body()).map_err(|_| "the answer is not JSON".to_owned())
    }
}
