//! The way of a browser: from a client's request, through the provider, and back to the client.
//!
//! Nothing is stored until the provider has vouched for the person. The browser carries the request,
//! encrypted, so any node can take the next step and a flood of requests fills nothing.

use mcpool::internal::system::random_id;
use mcpool_policy::internal::AuditEvent;
use mcpool_store::internal::{StoredSignIn, now_ms};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::grants::Secret;
use super::provider::Handshake;
use super::{CALLBACK_PATH, ClientKind, SignInError, SignInService, redirect};
use crate::auth::sign_in_token::{ProviderIdentity, SignInRecord};
use crate::auth::tokens::{check_name, digest_of};
use crate::auth::{ClientAddress, LoginSettings, Resource, is_unverified};

const MAX_STATE_BYTES: usize = 1024;
/// How long a client has to redeem a code.
const CODE_TTL_MS: i64 = 60_000;

/// The parameters of a query or a form. A name may appear only once, and an empty value is none.
pub(crate) struct Params(Vec<(String, String)>);

impl Params {
    pub fn parse(text: &[u8]) -> Result<Self, SignInError> {
        let mut pairs: Vec<_> =
            url::form_urlencoded::parse(text).into_owned().filter(|it| !it.1.is_empty()).collect();
        pairs.sort();
        match pairs.windows(2).any(|it| it[0].0 == it[1].0) {
            true => Err(SignInError::InvalidRequest("a parameter is given twice".to_owned())),
            false => Ok(Self(pairs)),
        }
    }

    /// Gives `name` this value, unless it has one.
    pub fn with_default(mut self, name: &str, value: Option<String>) -> Self {
        self.0.extend(value.map(|value| (name.to_owned(), value)));
        self
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|it| it.0 == name).map(|it| &*it.1)
    }

    pub fn require(&self, name: &str) -> Result<&str, SignInError> {
        self.get(name).ok_or_else(|| SignInError::InvalidRequest(format!("`{name}` is missing")))
    }
}

/// A client's request for access, once it has been checked.
#[derive(Serialize, Deserialize)]
pub(crate) struct AuthorizationRequest {
    /// A digest of the client's id.
    client: String,
    pub client_name: String,
    pub client_kind: ClientKind,
    redirect_uri: String,
    state: Option<String>,
    code_challenge: String,
    pub resource: Resource,
}

impl AuthorizationRequest {
    /// Checks a request to the authorization endpoint. A fault is shown to the person and never sent
    /// to the client, since a redirect that needs no click could be abused by anybody who registers.
    pub async fn read(
        service: &SignInService,
        base: &str,
        params: &Params,
    ) -> Result<Self, SignInError> {
        let (settings, client_id) =
            (service.provider()?.settings.clone(), params.require("client_id")?);
        let invalid = |why: &str| Err(SignInError::InvalidRequest(why.to_owned()));
        if params.require("response_type")? != "code" {
            return invalid("`response_type` must be `code`");
        }
        let code_challenge = params.require("code_challenge")?;
        let is_digest = code_challenge.len() == 43
            && code_challenge.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        if params.get("code_challenge_method") != Some("S256") || !is_digest {
            return invalid("PKCE is required, with `code_challenge_method=S256`");
        }
        if params.get("state").is_some_and(|state| state.len() > MAX_STATE_BYTES) {
            return invalid("`state` is longer than 1024 bytes");
        }
        let resource =
            params.get("resource").map_or(Some(Resource::AllAgents), |url| Resource::at(base, url));
        let resource = resource.filter(
            |it| !matches!(it, Resource::Agent(name) if check_name("agent", Some(name)).is_err()),
        );
        let resource = resource.ok_or(SignInError::InvalidTarget)?;
        let (client_kind, metadata) = service.clients.find(client_id, base, &settings).await?;
        let redirect_uri = match (params.get("redirect_uri"), &metadata.redirect_uris[..]) {
            (None, [only]) => only,
            // No consent is asked for the dashboard, so not even a port may differ.
            (Some(asked), [own]) if client_kind == ClientKind::Dashboard && asked != own => {
                return invalid("`redirect_uri` is not the dashboard's");
            }
            (Some(asked), all) if all.iter().any(|own| redirect::is_same(own, asked)) => asked,
            _ => return invalid("`redirect_uri` is not one that the client has registered"),
        };
        if client_kind != ClientKind::Dashboard {
            redirect::parse(redirect_uri, &settings.redirect_schemes)
                .map_err(SignInError::InvalidRedirectUri)?;
        }
        Ok(Self {
            client: hex::encode(digest_of(client_id)),
            client_name: metadata.name(),
            client_kind,
            redirect_uri: redirect_uri.to_owned(),
            state: params.get("state").map(str::to_owned),
            code_challenge: code_challenge.to_owned(),
            resource,
        })
    }

    /// Where the answer goes, in words for the person, and whether that is on their own computer.
    pub fn destination(&self) -> (String, bool) {
        match Url::parse(&self.redirect_uri) {
            Ok(url) if url.scheme().starts_with("http") => {
                (url.authority().to_owned(), redirect::is_loopback(&url))
            }
            _ => (self.redirect_uri.clone(), true),
        }
    }

    /// The URL that takes this parameter back to the client, from the gateway at `base`.
    pub fn answer(&self, base: &str, name: &str, value: &str) -> String {
        let pairs = [(name, value), ("iss", base)]
            .into_iter()
            .chain(self.state.as_deref().map(|it| ("state", it)));
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        format!(
            "{}{}{query}",
            self.redirect_uri,
            if self.redirect_uri.contains('?') { '&' } else { '?' }
        )
    }
}

/// Why a person is signing in.
#[derive(Serialize, Deserialize)]
pub(crate) enum Purpose {
    Authorize(AuthorizationRequest),
    /// To show that the login link with this ticket is theirs.
    FollowLink(String),
}

/// A sign-in that waits for the provider's answer.
#[derive(Serialize, Deserialize)]
pub(crate) struct Flow {
    purpose: Purpose,
    handshake: Handshake,
}

/// What a finished sign-in leads to.
pub(crate) enum Outcome {
    /// The browser goes back to the client, at this URL.
    Redirect(String),
    Identified {
        user: String,
        ticket: String,
    },
}

impl Flow {
    /// Begins a sign-in, and gives the provider's URL for it.
    pub async fn begin(
        service: &SignInService,
        base: &str,
        purpose: Purpose,
    ) -> Result<(Self, String), SignInError> {
        let (url, handshake) = service.provider()?.begin(format!("{base}{CALLBACK_PATH}")).await?;
        Ok((Self { purpose, handshake }, url))
    }

    /// The `state` with which the provider's answer comes.
    pub fn state(&self) -> &str {
        &self.handshake.state
    }

    /// Takes the provider's answer.
    pub async fn finish(
        self,
        service: &SignInService,
        base: &str,
        answer: &Params,
        address: ClientAddress,
    ) -> Result<Outcome, SignInError> {
        if let Some(code) = answer.get("error") {
            let code: String =
                code.chars().filter(|it| it.is_ascii_lowercase() || *it == '_').take(40).collect();
            return Err(SignInError::denied(format!(
                "your organisation's provider answered `{code}`"
            )));
        }
        let (provider, auth) = (service.provider()?, &service.auth);
        let identity =
            provider.finish(self.handshake, answer.require("code")?, answer.get("iss")).await?;
        let user = user_name(&identity, &provider.settings)?;
        let denied = |reason: &str| SignInError::AccessDenied {
            reason: reason.to_owned(),
            user: Some(user.clone()),
        };
        let person = identity.person(&user, &provider.settings, auth.default_agent());
        let person = person.map_err(|_| denied("this gateway is not open to your account"))?;
        auth.follower.catch_up().await?;
        if auth.follower.is_suspended(&user) {
            return Err(denied("your account is suspended"));
        }
        let request = match self.purpose {
            Purpose::Authorize(request) => request,
            Purpose::FollowLink(ticket) => return Ok(Outcome::Identified { user, ticket }),
        };
        let agents = request
            .resource
            .narrow(auth.settings().agents_of(person.claimed_agents.clone(), &person.context()));
        if agents.is_empty() && request.resource != Resource::Api {
            return Err(denied("your account may not use this agent"));
        }
        let code = Secret::new(random_id()?)?;
        let record = SignInRecord {
            client: request.client.clone(),
            client_name: request.client_name.clone(),
            resource: request.resource.clone(),
            redirect_uri: request.redirect_uri.clone(),
            code_challenge: request.code_challenge.clone(),
            identity,
            last_refresh: None,
        };
        let now = now_ms();
        let stored = StoredSignIn {
            id: code.sign_in_id(),
            user: user.clone(),
            secret_hash: code.hash_as_code(),
            record: record.to_json(),
            created_at: now,
            expires_at: now + CODE_TTL_MS,
        };
        if !service.store.sign_ins().add(&stored).await? {
            return Err(denied("your account is suspended"));
        }
        service.audit.record_event(AuditEvent {
            event: "auth",
            principal: Some(&person.principal),
            user: Some(&user),
            agent: agents.first().map(String::as_str).filter(|_| request.resource != Resource::Api),
            action: "signIn",
            target: Some(&format!("{} at {}", request.client_name, request.destination().0)),
            outcome: "ok",
            address: address.ip,
            ..AuditEvent::default()
        });
        Ok(Outcome::Redirect(request.answer(base, "code", &code.text())))
    }
}

/// The claim that names the user.
fn user_name(identity: &ProviderIdentity, settings: &LoginSettings) -> Result<String, SignInError> {
    let (claims, claim) = (&identity.claims, &settings.user_claim);
    if is_unverified(claim, claims.get("email_verified")) {
        return Err(SignInError::denied("the provider has not verified your email address"));
    }
    let name = claims
        .get(claim)
        .and_then(Value::as_str)
        .filter(|name| check_name("user", Some(name)).is_ok());
    name.map(str::to_owned).ok_or_else(|| {
        SignInError::denied(format!("the provider gave no usable `{claim}`; check `user_claim` and `scopes` under `auth.login`"))
    })
}
