//! An issuer's JSON Web Key Set: fetching and caching it, and verifying signatures with it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use mcpool::internal::net::HttpClient;
use mcpool::internal::text::printable;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::AuthError;
use super::jwk::Jwk;
use super::settings::is_safe_source;

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FETCH_BYTES: usize = 1 << 20;
/// The least time between fetches. Anyone can cause a fetch, by a token with an unknown key id.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);
/// The age at which keys are fetched again, in the background.
const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// The age at which keys are no longer used, even if the issuer is down.
const MAX_KEY_AGE: Duration = Duration::from_secs(3600);

struct KeySet {
    keys: Vec<Jwk>,
    fetched: Instant,
}

/// An issuer of JWTs, with a cache of its keys.
pub(crate) struct Issuer {
    name: String,
    /// Where the keys are. With `None`, the URL comes from the issuer's metadata.
    jwks_url: Option<String>,
    client: HttpClient,
    keys: ArcSwapOption<KeySet>,
    /// When the last fetch ended. The lock is held during each fetch.
    last_fetch: Arc<Mutex<Option<Instant>>>,
}

impl Issuer {
    pub fn new(name: String, jwks_url: Option<String>) -> Arc<Self> {
        let client = HttpClient::new(FETCH_TIMEOUT, MAX_FETCH_BYTES);
        Arc::new(Self {
            name,
            jwks_url,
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
                "cannot fetch the keys of {}: {}; check `auth`",
                printable(&self.name),
                printable(&cause)
            ),
        }
        *last_fetch = Some(Instant::now());
    }

    async fn fetch(&self) -> Result<Vec<Jwk>, String> {
        let url = match &self.jwks_url {
            Some(url) => url.clone(),
            None => self.discover().await?,
        };
        let document = self.get(&url).await?;
        let keys = document["keys"].as_array().ok_or("the answer has no `keys`")?;
        // A key that cannot be parsed is skipped, so that the others still work.
        Ok(keys.iter().filter_map(|key| Jwk::deserialize(key).ok()).collect())
    }

    /// Finds the URL of the keys in the issuer's metadata.
    async fn discover(&self) -> Result<String, String> {
        let metadata = self.metadata().await?;
        let keys = metadata["jwks_uri"].as_str().filter(|url| is_safe_source(url));
        Ok(keys.ok_or("its metadata has no https `jwks_uri`")?.to_owned())
    }

    /// Fetches the issuer's metadata: OpenID Connect's, or else RFC 8414's.
    pub async fn metadata(&self) -> Result<Value, String> {
        let issuer = &self.name;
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
        Ok(metadata)
    }

    async fn get(&self, url: &str) -> Result<Value, String> {
        let response = self.client.get(url).await.map_err(|error| error.to_string())?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        serde_json::from_slice(response.body()).map_err(|_| "the answer is not JSON".to_owned())
    }
}
