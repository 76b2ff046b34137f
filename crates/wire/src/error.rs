//! The errors of parsing and framing.

use crate::code;

/// Why some bytes are not a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// Not JSON.
    #[error("the message is not valid JSON (at byte {0})")]
    Syntax(usize),
    /// JSON that stops early.
    #[error("the message ends before its JSON does")]
    Truncated,
    /// Not UTF-8.
    #[error("the message is not valid UTF-8")]
    Encoding,
    /// Nested past the limit.
    #[error("the message is nested deeper than {0} levels; flatten it or raise limits.json_depth")]
    TooDeep(usize),
    /// Longer than the limit.
    #[error("the message is larger than {0} bytes; send less or raise limits.message_bytes")]
    TooLarge(usize),
    /// An `initialize` request that is longer than this.
    #[error("`initialize` is larger than {0} bytes; declare less")]
    HandshakeTooLarge(usize),
    /// A field that routing reads is longer than this.
    #[error("the message's \"{0}\" is longer than {1} bytes; use a shorter one")]
    IdentifierTooLong(&'static str, usize),
    /// A key is repeated or has another letter case, so parsers would disagree on its value.
    #[error("the key \"{0}\" appears twice or in another letter case; send it once, spelled so")]
    AmbiguousKey(&'static str),
    /// JSON, but not JSON-RPC.
    #[error("the message is not JSON-RPC: {0}")]
    Shape(&'static str),
}

impl WireError {
    /// The JSON-RPC code that reports this error.
    pub fn code(&self) -> i64 {
        match self {
            Self::Syntax(_) | Self::Truncated | Self::Encoding => code::PARSE_ERROR,
            _ => code::INVALID_REQUEST,
        }
    }

    /// Whether the message exceeds a limit, as opposed to being malformed.
    pub fn is_limit(&self) -> bool {
        matches!(
            self,
            Self::TooDeep(_)
                | Self::TooLarge(_)
                | Self::HandshakeTooLarge(_)
                | Self::IdentifierTooLong(..)
        )
    }
}
