//! The HTTP client: connections, TLS, proxies and redirects.
//!
//! There are three ways in. [`HttpEndpoint`] sends to a configured server, with its headers and
//! credentials. [`HttpClient`] makes small requests to any URL. [`PeerClient`] reaches another node
//! of a cluster. Each uses one `OriginClient` for each origin, which pools the connections that a
//! `Dialer` opens. `quirks` has the ways in which deployed servers depart from HTTP.

mod address_class;
mod auth;
mod compression;
mod cookies;
mod dialer;
mod endpoint;
mod fault;
mod http_client;
mod inline_driver;
mod json_api;
mod keys;
mod network;
mod origin_client;
mod peer;
mod proxy;
mod quirks;
#[cfg(test)]
mod tests;
mod tls;
mod verifiers;
mod webhook;
mod writes;

pub(crate) use self::address_class::AddressClass;
pub(crate) use self::auth::{AuthHeaders, AuthRejection, AuthSource, CachedAuth, RejectionOutcome};
pub(crate) use self::endpoint::{HttpEndpoint, probe_auth_challenge};
pub(crate) use self::fault::{Cause, Delivery, Fault};
pub use self::http_client::{HttpClient, HttpError};
pub(crate) use self::json_api::JsonApi;
pub(crate) use self::keys::read_key;
pub(crate) use self::network::{Network, is_loopback};
pub(crate) use self::origin_client::Response;
pub use self::peer::{PeerClient, PeerError, PeerResponse};
pub(crate) use self::quirks::{asks_for_login, challenges, says_session_is_lost};
pub(crate) use self::tls::{TlsSettings, read_certificates};
pub use self::webhook::Webhook;
pub use self::writes::{CoalescingWriter, yield_before_write};
