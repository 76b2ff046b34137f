//! One daemon for all of a user's editors, and the `mcpool stdio` that attaches to it.
//!
//! On the socket, a client sends a [`Hello`] and gets a [`Welcome`], each a line of JSON. After
//! that the socket carries MCP in the stdio framing.

mod connector;
mod log;
mod proxy_config;
mod relay;
mod replay;
mod server;
mod socket;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::connector::is_running;
pub use self::log::DaemonLog;
pub use self::proxy_config::proxy_config;
pub use self::relay::attach;
pub use self::server::serve;

/// Goes up when a [`Hello`] gains a field that an older daemon must not ignore.
const PROTOCOL: u32 = 2;

/// A client's first message. Later versions of the daemon must still be able to read it: see
/// `Connector::start`.
#[derive(Serialize, Deserialize)]
struct Hello {
    token: String,
    agent: String,
    /// The one server that the client wants, as that server is.
    #[serde(default)]
    server: Option<String>,
    directory: PathBuf,
    variables: BTreeMap<String, String>,
}

/// The daemon's reply to a [`Hello`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Welcome {
    Accepted {
        message_bytes: usize,
        json_depth: usize,
        /// The config's warnings and errors, for the client to print on stderr.
        notes: Vec<String>,
    },
    Refused(String),
}

/// The variable in which `mcpool call` passes its environment, as JSON, to its child `mcpool
/// stdio`.
const CLIENT_VARIABLES: &str = "MCPOOL_CLIENT_VARIABLES";

/// The client's environment variables, without any that are not valid Unicode.
pub fn variables() -> BTreeMap<String, String> {
    if let Ok(Ok(given)) = std::env::var(CLIENT_VARIABLES).map(|it| serde_json::from_str(&it)) {
        return given;
    }
    mcpool::internal::system::process_variables()
}
