//! MCP messages, framing and era translation, without I/O.
