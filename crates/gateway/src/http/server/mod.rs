//! The HTTP server: accepts connections, caps their number and applies their timeouts.

mod activity;
mod connection;
mod descriptors;
mod limiter;
mod listener;
mod stall;

#[cfg(test)]
pub(crate) use self::listener::Accept;
pub(crate) use self::listener::serve;

const LOG_TARGET: &str = "mcpool_gateway::http::listener";
