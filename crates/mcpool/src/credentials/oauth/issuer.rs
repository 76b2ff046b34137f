//! What is stored about an authorization server. The field names are part of the stored format.

use serde::{Deserialize, Serialize};

use crate::config::ClientAuth;
use crate::net::AddressClass;

/// An authorization server and mcpool's client there: all that a token request needs.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::credentials) struct Issuer {
    /// The `issuer` in the metadata, or else the token endpoint.
    pub(super) name: String,
    pub(super) token_url: String,
    pub(super) revocation_url: Option<String>,
    /// The MCP server's resource identifier (RFC 8707), spelled as its metadata spells it. Empty if
    /// none is sent.
    pub(super) resource: String,
    /// The address class of the MCP server when it named this issuer, which limits the addresses
    /// that requests may go to. `None` sets no limit.
    #[serde(rename = "named_from")]
    pub(super) referrer_class: Option<AddressClass>,
    pub(super) client: ClientIdentity,
}

/// The OAuth client that mcpool acts as, and how the client authenticates.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ClientIdentity {
    pub id: String,
    /// The secret from a dynamic registration. A configured secret is not stored: it is read from
    /// the config for each request.
    pub secret: Option<String>,
    pub method: ClientAuth,
    /// The store key of the dynamic registration, if the client came from one.
    #[serde(rename = "registration")]
    pub registration_key: Option<String>,
}
