//! The HTTP server: accepts connections, caps their number and applies their timeouts.

mod activity;
mod connection;
mod limiter;
mod listener;
mod stall;

pub(crate) use self::listener::serve;

const LOG_TARGET: &str = "mcpool_gateway::http::listener";
