//! The settings of a whole pool.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub startup_wait: Duration,
    pub max_agents: usize,
    pub limits: Limits,
}

/// The bounds on what clients and servers may ask of mcpool.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest message, in either direction.
    pub message_bytes: usize,
    /// The deepest nesting of a message.
    pub json_depth: usize,
    /// The most pages read of one list.
    pub list_pages: usize,
    /// The longest exposed name.
    pub name_length: usize,
    /// The most legacy client sessions at once.
    pub client_sessions: usize,
    /// How long an unused client session lives.
    pub session_idle: Duration,
    /// The most calls that one principal has in flight.
    pub calls_in_flight: usize,
    /// The most calls that one principal has waiting for answers.
    pub parked_calls: usize,
    /// The most bytes held in large, partly read messages, from each side.
    pub buffered_bytes: usize,
    /// How long shutdown waits for calls in flight.
    pub drain: Duration,
}
