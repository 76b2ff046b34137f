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
mod log_out;
mod login_settings;
mod permits;
mod person;
mod refusals;
mod roles;
mod settings;
pub(crate) mod sign_in_token;
pub(crate) mod tokens;

pub(crate) use self::access::{Access, CredentialKind};
pub(crate) use self::authenticator::{ApiCaller, Authenticator, EndpointScope};
pub(crate) use self::error::AuthError;
pub use self::follow::LEASE;
pub(crate) use self::follow::StoreFollower;
pub(crate) use self::jwks::Issuer;
pub(crate) use self::jwt::{Jwt, is_unverified, strings};
pub(crate) use self::live_settings::LiveSettings;
pub(crate) use self::login_settings::LoginSettings;
pub(crate) use self::permits::{Permit, PermitCounter};
pub(crate) use self::person::Resource;
pub(crate) use self::refusals::{ClientAddress, Refusal, Refusals};
pub use self::roles::Role;
pub(crate) use self::settings::{AuthSettings, is_safe_source};
pub use self::settings::{check_auth, public_url};
