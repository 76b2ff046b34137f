//! Who a client is: the dashboard, one that registered (RFC 7591), or one whose id is the URL of its
//! metadata document. All are public clients, which PKCE protects in place of a secret.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpool::internal::net::{HttpClient, HttpError};
use mcpool::internal::system::random_id;
use mcpool::internal::text::printable;
use mcpool_store::internal::now_ms;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use url::Url;

use super::{SignInError, redirect};
use crate::auth::{LoginSettings, is_safe_source};

const DASHBOARD_ID: &str = "dashboard";
const REGISTERED_PREFIX: &str = "mcpool_client_";
const MAX_ID_BYTES: usize = 2048;
const MAX_NAME_CHARS: usize = 80;
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 16 * 1024;
/// Anybody can have a document fetched, so only this many are at once.
const MAX_FETCHES: usize = 16;
const DOCUMENT_TTL: Duration = Duration::from_secs(300);
const MAX_DOCUMENTS: usize = 256;

/// How far a client's name can be believed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum ClientKind {
    Dashboard,
    /// It chose its name itself.
    Registered,
    /// This host publishes its metadata.
    Published(String),
}

/// The part of a client's metadata that the gateway uses.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ClientMetadata {
    #[serde(default)]
    client_name: Option<String>,
    pub redirect_uris: Vec<String>,
}

impl ClientMetadata {
    pub fn name(&self) -> String {
        let name: String = self
            .client_name
            .as_deref()
            .unwrap_or("An unnamed program")
            .chars()
            .take(MAX_NAME_CHARS)
            .collect();
        printable(&name).into_owned()
    }
}

/// Registers a client, and gives the response. Anybody may register anything, so nothing is stored:
/// the id holds the metadata, which is checked again at each use.
pub(crate) fn register(settings: &LoginSettings, request: &[u8]) -> Result<Value, SignInError> {
    let mut metadata: ClientMetadata = serde_json::from_slice(request).map_err(|_| {
        SignInError::InvalidClientMetadata(
            "send a JSON object with a list of `redirect_uris`".to_owned(),
        )
    })?;
    let problem = |uri: &String| redirect::parse(uri, &settings.redirect_schemes).err();
    let first_problem = metadata.redirect_uris.iter().find_map(problem);
    // An editor may list its own scheme beside a URI that is allowed.
    metadata.redirect_uris.retain(|uri| problem(uri).is_none());
    if metadata.redirect_uris.is_empty() {
        return Err(SignInError::InvalidRedirectUri(
            first_problem.unwrap_or("`redirect_uris` is empty".to_owned()),
        ));
    }
    metadata.client_name = Some(metadata.name());
    let id = format!(
        "{REGISTERED_PREFIX}{}.{}",
        &random_id()?[..16],
        URL_SAFE_NO_PAD.encode(json!(metadata).to_string())
    );
    if id.len() > MAX_ID_BYTES {
        return Err(SignInError::InvalidClientMetadata("`redirect_uris` is too long".to_owned()));
    }
    Ok(json!({
        "client_id": id,
        "client_id_issued_at": now_ms() / 1000,
        "client_name": metadata.client_name,
        "redirect_uris": metadata.redirect_uris,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }))
}

/// Finds clients by their ids.
pub(super) struct Clients {
    public: HttpClient,
    anywhere: HttpClient,
    fetches: Semaphore,
    documents: Mutex<HashMap<String, (Instant, ClientMetadata)>>,
}

impl Clients {
    pub fn new() -> Self {
        Self {
            public: HttpClient::for_public_addresses(FETCH_TIMEOUT, MAX_DOCUMENT_BYTES),
            anywhere: HttpClient::new(FETCH_TIMEOUT, MAX_DOCUMENT_BYTES),
            fetches: Semaphore::new(MAX_FETCHES),
            documents: Mutex::default(),
        }
    }

    /// The client of this id, for a gateway at `base`.
    pub async fn find(
        &self,
        id: &str,
        base: &str,
        settings: &LoginSettings,
    ) -> Result<(ClientKind, ClientMetadata), SignInError> {
        let unknown = || {
            SignInError::InvalidClient("the client is not known; it must register again".to_owned())
        };
        if id == DASHBOARD_ID {
            let client_name = Some("The dashboard".to_owned());
            return Ok((
                ClientKind::Dashboard,
                ClientMetadata { client_name, redirect_uris: vec![format!("{base}/")] },
            ));
        }
        if id.len() > MAX_ID_BYTES {
            return Err(unknown());
        }
        if let Some((_, encoded)) =
            id.strip_prefix(REGISTERED_PREFIX).and_then(|it| it.split_once('.'))
        {
            let metadata = URL_SAFE_NO_PAD
                .decode(encoded)
                .ok()
                .and_then(|it| serde_json::from_slice(&it).ok());
            return Ok((ClientKind::Registered, metadata.ok_or_else(unknown)?));
        }
        let is_fit = |url: &Url| {
            let is_secure = url.scheme() == "https"
                || (settings.allows_private_addresses && is_safe_source(id));
            // A URL that is its own normal form has no `.` or `..` segment.
            is_secure
                && url.as_str() == id
                && url.path() != "/"
                && url.fragment().is_none()
                && url.username().is_empty()
                && url.password().is_none()
        };
        let url = Url::parse(id).ok().filter(is_fit).ok_or_else(unknown)?;
        let metadata = self.document(id, settings.allows_private_addresses).await?;
        Ok((ClientKind::Published(url.host_str().unwrap_or_default().to_owned()), metadata))
    }

    async fn document(
        &self,
        url: &str,
        allows_private: bool,
    ) -> Result<ClientMetadata, SignInError> {
        let known = self.documents.lock().get(url).cloned();
        if let Some((_, fresh)) = known.as_ref().filter(|(at, _)| at.elapsed() < DOCUMENT_TTL) {
            return Ok(fresh.clone());
        }
        let unusable =
            |why: &str| SignInError::InvalidClient(format!("the client's metadata document {why}"));
        // Somebody else's slow documents must not shut a known client out.
        let Ok(Ok(_permit)) = timeout(FETCH_TIMEOUT, self.fetches.acquire()).await else {
            return known.map(|(_, stale)| stale).ok_or(SignInError::Unavailable);
        };
        let response = if allows_private { &self.anywhere } else { &self.public }.get(url).await;
        let response = response.map_err(|error| match error {
            HttpError::Refused(_) => unusable("is not at a public address; the gateway's operator can allow that with `auth.login.allow_private_addresses`"),
            _ => unusable("cannot be fetched"),
        })?;
        let document: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        if response.status() != http::StatusCode::OK || document["client_id"] != url {
            return Err(unusable("is missing, or names another `client_id`"));
        }
        let method = &document["token_endpoint_auth_method"];
        let methods = crate::auth::strings(&document["token_endpoint_auth_methods_supported"]);
        if !method.is_null() && method != "none" && !{ methods }.any(|it| it == "none") {
            return Err(unusable(
                "asks for client authentication, and this gateway has only `none`",
            ));
        }
        let metadata = ClientMetadata::deserialize(&document)
            .map_err(|_| unusable("has no `redirect_uris`"))?;
        let mut documents = self.documents.lock();
        if documents.len() >= MAX_DOCUMENTS {
            documents.clear();
        }
        documents.insert(url.to_owned(), (Instant::now(), metadata.clone()));
        Ok(metadata)
    }
}
