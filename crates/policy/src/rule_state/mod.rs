//! Rule state: the labels and counters that rules keep for a session, a principal, a user or an
//! agent.

mod cache;
mod caller_state;
mod cell;
mod owner;
mod short_sessions;
mod state;

pub(crate) use self::cache::RuleStateCache;
pub(crate) use self::caller_state::CallerState;
pub use self::owner::StateOwner;
pub(crate) use self::owner::StateScope;
pub(crate) use self::short_sessions::ShortSessions;
pub(crate) use self::state::RuleState;
