//! Rule state: the labels and counters that rules keep for a session, or else for a principal.

mod cache;
mod cell;
mod owner;
mod state;

pub(crate) use self::cache::RuleStateCache;
pub(crate) use self::cell::RuleStateCell;
pub use self::owner::StateOwner;
pub(crate) use self::state::RuleState;
