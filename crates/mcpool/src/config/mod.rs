//! Configuration: from the text of config files to the settings that the rest of mcpool uses.
//!
//! Each folder imports only those above it, and `crate::base`:
//!
//! | Folder | Job |
//! |---|---|
//! | `syntax` | Parses YAML, JSON, TOML, `.env`, globs and `${VARIABLES}`; reports errors |
//! | `model` | The types that hold settings, and the list of all keys |
//! | `foreign` | Translates other programs' config files to mcpool's keys |
//! | `read` | Fills the model from a parsed file, and expands a server's variables |
//! | `write` | Turns the model back into JSON: listings, exports, the schema, digests |
//!
//! Variables stay as written until a server is about to start (`read/resolve.rs`), so a missing
//! variable fails only that server, and listings hold no secrets.
//!
//! # Adding a config key
//!
//! 1. List the key in `model/keys.rs`. That makes it known to the typo check and the JSON schema.
//! 2. Add a field in `model/`: `server.rs` for a key of a server (`endpoint.rs` if it is only for
//!    stdio or only for HTTP), `agent.rs` for an agent's, `settings.rs` for the whole pool's,
//!    `credentials.rs` for a login's.
//! 3. Read the field, with its default, in `read/server.rs`, `read/agent.rs`, `read/settings.rs` or
//!    `read/credentials.rs`. If its value may hold variables, expand them in `read/resolve.rs`.
//! 4. Show the field in `write/show.rs`. A change of a server's key then restarts that server,
//!    unless the key is in `CATALOG_ONLY` in `write/digest.rs`.
//! 5. Use the field. For a server's key, that is mostly in `crate::upstream`.
//! 6. Test it in `tests/settings.rs`, and describe it in `docs/reference/config.md`.
//!
//! The keys inside the top-level `auth`, and inside `audit` and `policies`, are read by the gateway
//! and policy crates, through [`Config::section`] and [`StrictMapReader`].

mod foreign;
mod model;
mod read;
mod syntax;
#[cfg(test)]
mod tests;
mod write;

pub use foreign::Program;
pub use model::agent::AgentSpec;
pub(crate) use model::agent::ServerEntry;
pub use model::config::Config;
pub(crate) use model::config::DEFAULT_AGENT;
pub use model::credentials::ExchangeTarget;
pub(crate) use model::credentials::{
    Auth, ClientAuth, ClientCertificate, OAuth, OAuthFlow, TokenPlacement,
};
pub(crate) use model::endpoint::{
    CommandSpec, RemoteEndpoint, RemoteTransport, Sandbox, ServerEndpoint, TlsVerification,
    is_reserved_header,
};
pub(crate) use model::exposure::{Expose, Exposure};
pub use model::inherit_env::process_variables;
pub(crate) use model::osv::{OsvFailureMode, OsvSettings};
pub(crate) use model::search::SearchSettings;
pub use model::secrets::{
    in_arguments as secrets_in_arguments, in_url as secrets_in_url, is_secret_setting,
};
pub use model::server::ServerConfig;
pub(crate) use model::server::{
    BreakerSettings, Protocol, RetrySettings, SamplingSettings, Share, Trust,
};
pub use model::settings::Limits;
pub(crate) use model::settings::{DEFAULT_STARTUP_WAIT, DaemonSettings};
pub use read::files_at as config_files_at;
pub(crate) use read::resolve::ResolveError;
pub use read::resolve::WORKSPACE_VARIABLE;
pub use read::section::DeferredText;
pub(crate) use read::shell_scan::{is_shell, program_name};
pub use syntax::diagnostic::{ConfigError, Diagnostic};
pub use syntax::document::{ConfigNode, FileFormat, SourceText, parse as parse_document};
#[cfg(any(test, fuzzing))]
pub(crate) use syntax::dotenv::parse as parse_dotenv;
pub use syntax::globs::Globs;
pub use syntax::strict_map_reader::StrictMapReader;
#[cfg(feature = "openapi")]
pub(crate) use syntax::urls::is_web_url;
pub use write::export::export_file;
pub use write::export::{Export, ExportedServer, export};
pub use write::show::MASK;
