//! The time and random bytes, from the operating system.

use std::io;
use std::time::{Duration, SystemTime};

/// The current time as the store keeps it: milliseconds since 1970.
pub fn now_ms() -> i64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// The time at which `duration` will have passed, in the form of [`now_ms`].
pub(crate) fn ms_after(duration: Duration) -> i64 {
    now_ms().saturating_add(millis(duration))
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Random bytes that are fit for a key.
pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}
