//! Small types and helpers that every other folder uses.

pub(crate) mod budget;
pub(crate) mod deadline;
pub(crate) mod encoding;
pub(crate) mod error;
pub(crate) mod pacer;
pub(crate) mod provider;
pub(crate) mod random;
pub(crate) mod redact;
pub(crate) mod text;
pub(crate) mod thread_safe;
pub(crate) mod tool_result;
pub(crate) mod user_key;
pub(crate) mod values;
pub(crate) mod workers;
