//! The types that hold a config once it is read, and the list of its keys. `read` fills them.

pub(super) mod agent;
pub(super) mod config;
pub(super) mod credentials;
pub(super) mod endpoint;
pub(super) mod exposure;
pub(super) mod inherit_env;
pub(super) mod keys;
pub(super) mod osv;
mod project;
pub(super) mod scope;
pub(super) mod search;
pub(super) mod secrets;
pub(super) mod server;
pub(super) mod settings;
pub(super) mod tool_filter;
