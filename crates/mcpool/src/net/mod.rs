//! An HTTP client that knows nothing of MCP: connections, TLS, proxies and redirects.

mod api;
mod client;
mod dial;
mod endpoint;
mod fault;
mod fetch;
mod inline;
mod keys;
mod network;
mod peer;
#[cfg(test)]
mod tests;
mod tls;
mod webhook;
mod writes;
mod zone;

pub(crate) use self::api::JsonApi;
pub(crate) use self::client::Response;
pub(crate) use self::endpoint::{HttpEndpoint, knock};
pub(crate) use self::fault::{Cause, Delivery, Fault};
pub use self::fetch::{HttpClient, HttpError};
pub(crate) use self::keys::read_key;
pub(crate) use self::network::{Network, is_loopback};
pub use self::peer::{PeerClient, PeerError, PeerResponse};
pub(crate) use self::tls::TlsSettings;
pub use self::webhook::Webhook;
pub use self::writes::{CoalescingWriter, yield_before_write};
pub(crate) use self::zone::AddressClass;
