//! JSON-RPC and MCP error codes.

/// Not JSON.
pub const PARSE_ERROR: i64 = -32700;
/// Not a request.
pub const INVALID_REQUEST: i64 = -32600;
/// No such method.
pub const METHOD_NOT_FOUND: i64 = -32601;
/// Wrong parameters; in the modern era also an unknown resource.
pub const INVALID_PARAMS: i64 = -32602;
/// The receiver failed.
pub const INTERNAL_ERROR: i64 = -32603;
/// Legacy: no such resource.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
/// Legacy: the user must visit a URL first.
pub const URL_ELICITATION_REQUIRED: i64 = -32042;
/// Modern: headers and body disagree.
pub const HEADER_MISMATCH: i64 = -32020;
/// Modern: the client lacks a capability.
pub const MISSING_CAPABILITY: i64 = -32021;
/// Modern: the revision is not supported.
pub const UNSUPPORTED_VERSION: i64 = -32022;
/// A question was refused.
pub const REFUSED: i64 = -1;
