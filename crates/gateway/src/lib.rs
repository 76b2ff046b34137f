//! The mcpool gateway: many MCP servers behind one endpoint.
