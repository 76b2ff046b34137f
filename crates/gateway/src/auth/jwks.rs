//! An issuer's signing keys, followed as they rotate.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use aws_lc_rs::signature::{self as alg, RsaPublicKeyComponents, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpool::internal::{HttpClient, printable};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::AuthError;
use super::settings::{JwtSettings, is_safe_source};

const FETCH_TIME: Duration = Duration::from_secs(10);
const FETCH_BYTES: usize = 1 << 20;
/// Anyone can show a token with an unknown key id, so the issuer is asked no more often.
const FETCH_PAUSE: Duration = Duration::from_secs(5);
/// Older keys are fetched again behind the callers' backs.
const FRESH: Duration = Duration::from_secs(300);
/// How long keys outlast an issuer that is down.
const USABLE: Duration = Duration::from_secs(3600);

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
    fn answers_to(&self, kid: Option<&str>) -> bool {
        kid.is_none() || self.kid.is_none() || self.kid.as_deref() == kid
    }

    /// The algorithm must suit the key, and none is symmetric, so a token cannot choose a weak one.
    fn verify(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> Option<()> {
        if self.alg.as_deref().is_some_and(|only| only != algorithm)
            || self.r#use.as_deref().is_some_and(|purpose| purpose != "sig")
        {
            return None;
        }
        let rsa = |padding| {
            let unsigned = |text| {
                Some(decode(text)?.into_iter().skip_while(|byte| *byte == 0).collect::<Vec<_>>())
            };
            let key = RsaPublicKeyComponents { n: unsigned(&self.n)?, e: unsigned(&self.e)? };
            key.verify(padding, message, signature).ok()
        };
        let curve = |curve: &'static dyn alg::VerificationAlgorithm, form: &[u8]| {
            let point = [form, &decode(&self.x)?, &decode(&self.y)?].concat();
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

pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

struct KeySet {
    keys: Vec<Jwk>,
    fetched: Instant,
}

pub(crate) struct Issuer {
    pub settings: JwtSettings,
    client: HttpClient,
    keys: ArcSwapOption<KeySet>,
    /// When the last fetch ended. It is held for the length of one.
    last_fetch: Arc<Mutex<Option<Instant>>>,
}

impl Issuer {
    pub(super) fn new(settings: JwtSettings) -> Arc<Self> {
        let client = HttpClient::new(FETCH_TIME, FETCH_BYTES);
        Arc::new(Self {
            settings,
            client,
            keys: ArcSwapOption::empty(),
            last_fetch: Arc::default(),
        })
    }

    pub(super) async fn check_signature(
        self: &Arc<Self>,
        (algorithm, kid): (&str, Option<&str>),
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), AuthError> {
        let usable = || self.keys.load_full().filter(|set| set.fetched.elapsed() < USABLE);
        let signs = |set: &KeySet| {
            let mut keys = set.keys.iter().filter(|key| key.answers_to(kid));
            keys.any(|key| key.verify(algorithm, message, signature).is_some())
        };
        if let Some(set) = usable().filter(|set| signs(set)) {
            if set.fetched.elapsed() > FRESH && self.last_fetch.try_lock().is_ok() {
                tokio::spawn(self.clone().refresh());
            }
            return Ok(());
        }
        // In a task, so that a caller who leaves cannot make the fetch begin again.
        let _ = tokio::spawn(self.clone().refresh()).await;
        match signs(&*usable().ok_or(AuthError::Unavailable)?) {
            true => Ok(()),
            false => Err(AuthError::Invalid("no key of the issuer signed it")),
        }
    }

    async fn refresh(self: Arc<Self>) {
        let mut last_fetch = self.last_fetch.lock().await;
        if last_fetch.is_some_and(|at| at.elapsed() < FETCH_PAUSE) {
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
        // One key of a kind unknown here must not spoil the others.
        Ok(keys.iter().filter_map(|key| Jwk::deserialize(key).ok()).collect())
    }

    /// Looks where OpenID Connect keeps metadata, and then where RFC 8414 does.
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
