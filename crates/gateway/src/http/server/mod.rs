//! The HTTP server: accepts connections, caps their number and applies their timeouts.

mod activity;
mod connection;
mod descriptors;
mod limiter;
mod listener;
mod socket;
mod stall;
mod workers;

#[cfg(test)]
pub(crate) use self::listener::Accept;
pub(crate) use self::listener::serve;
pub(crate) use self::workers::Workers;

const LOG_TARGET: &str = "mcpool_gateway::http::listener";
