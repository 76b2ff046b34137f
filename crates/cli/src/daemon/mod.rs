//! One daemon for all of a user's editors, and the `mcpool stdio` that attaches to it.
//!
//! On the socket, a client sends a [`Hello`] and gets a [`Welcome`], each a line of JSON. After
//! that the socket carries MCP in the stdio framing.

mod connector;
mod proxy_config;
mod relay;
mod replay;
mod server;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::connector::is_running;
pub use self::proxy_config::proxy_config;
pub use self::relay::attach;
pub use self::server::serve;

/// A daemon of a later version must still read this: see `Rendezvous::start`.
#[derive(Serialize, Deserialize)]
struct Hello {
    token: String,
    agent: String,
    directory: PathBuf,
    variables: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Welcome {
    Accepted {
        message_bytes: usize,
        json_depth: usize,
        /// What is wrong with the config, for the client's stderr.
        notes: Vec<String>,
    },
    Refused(String),
}

/// Holds, as JSON, the environment of a command that attaches through a child of its own.
const CLIENT_VARIABLES: &str = "MCPOOL_CLIENT_VARIABLES";

/// The client's environment, but for the few variables that are not text.
pub fn variables() -> BTreeMap<String, String> {
    if let Ok(Ok(given)) = std::env::var(CLIENT_VARIABLES).map(|it| serde_json::from_str(&it)) {
        return given;
    }
    let pairs = std::env::vars_os();
    pairs
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect()
}
