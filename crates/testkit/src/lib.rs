//! Scripted MCP servers, a test client and load drivers.
