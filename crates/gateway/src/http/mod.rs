//! The HTTP transport. The MCP routes are served directly on hyper, for speed; the rest go to axum.
//!
//! [`server`] accepts connections and applies their timeouts. [`service`] checks and routes each
//! request, and [`endpoints`] serves MCP, after [`cluster`] has decided that this node should.

mod body;
mod cluster;
mod embed;
mod endpoints;
mod event_id;
mod origin;
mod request;
mod response;
mod server;
mod service;

pub(crate) use self::embed::router;
#[cfg(test)]
pub(crate) use self::server::Accept;
pub(crate) use self::server::{Workers, serve};
pub(crate) use self::service::HttpService;
