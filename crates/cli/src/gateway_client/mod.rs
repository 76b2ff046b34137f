//! How a command finds and uses a gateway or a daemon that is already running.

mod admin;
pub mod proxy_config;
mod registry;
mod remote_agent;

pub use self::admin::{AdminClient, path_segment};
pub use self::registry::{Registration, daemon_pids, gateway_urls};
pub use self::remote_agent::RemoteAgent;
