//! The state machines of an upstream. They do no I/O and read no clock: callers pass the time in.

mod breaker;
mod history;
mod in_flight;
mod notification_rate;
mod refresh_rate;
mod supervisor;

#[cfg(test)]
mod tests;

pub(super) use self::breaker::{Admission, Breaker};
pub(super) use self::history::{CallOwner, UsersSeen};
pub(super) use self::in_flight::{InFlight, RequestEvent, Unattributed};
pub(super) use self::notification_rate::NotificationRate;
pub(super) use self::refresh_rate::{REFRESH_INTERVAL, RefreshRate};
pub(super) use self::supervisor::{FailureClass, Phase, Supervisor};
