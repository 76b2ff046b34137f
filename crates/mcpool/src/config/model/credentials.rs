//! The settings for authenticating to a server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderName;

use super::endpoint::CommandSpec;

/// A server's `auth`, `oauth`, `identity_header`, `client_cert` and related keys.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct CredentialSettings {
    pub auth: Auth,
    /// The name of the header that identifies the caller, and the source of its value.
    pub identity: Option<(String, IdentitySource)>,
    pub certificate: Option<ClientCertificate>,
    pub allow_private_addresses: bool,
}

/// How mcpool gets the token for a server.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Auth {
    #[default]
    None,
    #[expect(clippy::enum_variant_names, reason = "it is the protocol's name")]
    OAuth(Box<OAuth>),
    /// A program prints a token or headers.
    Command {
        launch: Box<CommandSpec>,
        ttl: Duration,
        timeout: Duration,
        placement: TokenPlacement,
    },
    /// A person enters a secret, which is stored.
    Secret(TokenPlacement),
    /// The identity provider exchanges the signed-in person's token for one that the server takes.
    Exchange(Box<ExchangeTarget>),
}

impl Auth {
    /// Whether logging in takes a person.
    pub fn is_interactive(&self) -> bool {
        match self {
            Self::OAuth(oauth) => oauth.flow != OAuthFlow::ClientCredentials,
            Self::Secret(_) => true,
            Self::None | Self::Command { .. } | Self::Exchange(_) => false,
        }
    }
}

/// The token to ask for in a token exchange (RFC 8693).
#[derive(Clone, PartialEq)]
pub struct ExchangeTarget {
    /// The provider's name for the server.
    pub audience: Option<String>,
    /// The server's URL.
    pub resource: Option<String>,
    /// The scopes, with spaces between them.
    pub scope: Option<String>,
}

/// How a token is passed to the server: in a header, or in an environment variable.
#[derive(Clone, PartialEq)]
pub(crate) enum TokenPlacement {
    Header { name: HeaderName, prefix: String },
    Variable(String),
}

impl TokenPlacement {
    pub fn bearer() -> Self {
        Self::Header { name: http::header::AUTHORIZATION, prefix: "Bearer ".to_owned() }
    }
}

/// The `oauth` map: the settings of the OAuth client.
#[derive(Clone, PartialEq)]
pub(crate) struct OAuth {
    /// False if the entry does not say `auth: oauth`. OAuth is then used only after a login.
    pub is_required: bool,
    pub flow: OAuthFlow,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub private_key: Option<PathBuf>,
    /// The certificate of that key, by whose thumbprint Entra finds it.
    pub certificate: Option<PathBuf>,
    pub key_id: Option<String>,
    pub method: Option<ClientAuth>,
    pub client_name: String,
    pub client_metadata_url: Option<String>,
    pub scope: Option<String>,
    /// Whether `offline_access` is added to the scopes where the provider lists it.
    pub adds_offline_access: bool,
    /// Empty if no `resource` is to be sent.
    pub resource: Option<String>,
    pub issuer: Option<String>,
    pub metadata_url: Option<String>,
    /// More parameters for the authorization request. An empty value removes one.
    pub authorization_params: BTreeMap<String, String>,
    pub authorization_url: Option<String>,
    pub token_url: Option<String>,
    pub redirect_uri: Option<String>,
    pub redirect_host: String,
    pub redirect_port: u16,
    pub user_agent: Option<String>,
    pub timeout: Duration,
}

/// The OAuth grant by which a token is obtained.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OAuthFlow {
    Browser,
    Device,
    ClientCredentials,
}

/// How the OAuth client authenticates at the token endpoint.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ClientAuth {
    None,
    ClientSecretBasic,
    ClientSecretPost,
    PrivateKeyJwt,
}

/// What the identity header holds: a fixed value, the agent's name or the user's.
#[derive(Clone, PartialEq)]
pub(crate) enum IdentitySource {
    Fixed(String),
    Agent,
    User,
}

/// The PEM files for mutual TLS.
#[derive(Clone, PartialEq)]
pub(crate) struct ClientCertificate {
    pub chain: PathBuf,
    pub key: PathBuf,
    pub passphrase: Option<String>,
}
