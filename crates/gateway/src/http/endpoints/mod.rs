//! The two HTTP transports of MCP.

pub(super) mod legacy_sse;
pub(super) mod streamable;
