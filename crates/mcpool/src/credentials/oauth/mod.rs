//! The client side of OAuth 2.1, as MCP uses it.
//!
//! A login has three steps: `discovery` finds the authorization server, `registration` decides
//! which client mcpool is there, and `authorization_code` or `device` gets the first token.
//! `renewal` gets the later tokens from the stored [`Issuer`] alone, so the MCP server is never
//! asked where to send a refresh token. `quirks` has the ways in which providers depart from that.

mod assertion;
mod authorization_code;
mod challenge;
mod context;
mod device;
mod discovery;
mod issuer;
mod quirks;
mod registration;
mod renewal;
mod token;

pub(super) use self::authorization_code::{PendingAuthorization, RedirectParams};
pub(super) use self::challenge::Challenge;
pub(super) use self::context::OAuthContext;
pub(super) use self::device::DeviceAuthorization;
pub(super) use self::discovery::discover;
pub(super) use self::issuer::Issuer;
pub(super) use self::registration::{RedirectKind, Registration};
pub(super) use self::renewal::{renew, revoke};
