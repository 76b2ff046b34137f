//! Authentication of callers, and authorization of the routes that they ask for.
//!
//! [`Authenticator`] is the entry point. It keeps the credentials in use in memory, and its
//! [`StoreFollower`] keeps that cache and the pool's stored agents in step with the store.

mod access;
mod authenticator;
mod cache;
mod error;
mod follow;
mod jwk;
mod jwks;
mod jwt;
mod live_settings;
mod permits;
mod settings;
pub(crate) mod tokens;

pub(crate) use self::access::{Access, CredentialKind};
pub(crate) use self::authenticator::{Authenticator, EndpointScope};
pub(crate) use self::error::AuthError;
pub use self::follow::LEASE;
pub(crate) use self::follow::StoreFollower;
pub(crate) use self::live_settings::LiveSettings;
pub(crate) use self::permits::{Permit, PermitCounter};
pub(crate) use self::settings::AuthSettings;
pub use self::settings::check_auth;
