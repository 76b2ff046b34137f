//! How many file descriptors are left for connections, beside servers, the store and logs.

use std::io;
use std::time::Duration;

/// The descriptors that connections leave free, unless that is more than a quarter of all. Starting
/// a server takes about ten for a moment, and several servers may start at once.
const RESERVE: usize = 128;
/// The bounds on the time between two counts.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
/// The wait that each free descriptor allows: servers take them no faster than this.
const WAIT_PER_FREE: Duration = Duration::from_micros(200);
/// The wait that each open descriptor adds: about a hundred times what counting it takes.
const WAIT_PER_OPEN: Duration = Duration::from_micros(100);
/// How many descriptors are counted on the spot. The rest are counted on another thread.
const SMALL_COUNT: usize = 256;

/// The process's use of file descriptors at one moment.
#[derive(Clone, Copy)]
pub(super) struct DescriptorUsage {
    limit: usize,
    open: usize,
}

impl DescriptorUsage {
    /// Counts the open descriptors. `None` where the system sets no limit. If it does not list
    /// them, none is counted.
    pub async fn count() -> Option<Self> {
        let limit = limit()?;
        let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
        let open = match std::fs::read_dir(folder) {
            Ok(mut entries) => match entries.by_ref().take(SMALL_COUNT).count() {
                SMALL_COUNT => {
                    let rest = tokio::task::spawn_blocking(move || entries.count()).await;
                    SMALL_COUNT + rest.unwrap_or_default()
                }
                all => all,
            },
            Err(error) if is_exhaustion(&error) => limit,
            Err(_) => 0,
        };
        Some(Self { limit, open })
    }

    /// The usage that a lack of descriptors shows: all that can be had are open.
    pub fn exhausted() -> Option<Self> {
        limit().map(|limit| Self { limit, open: limit })
    }

    /// The most connections that fit, if `connections` of the open descriptors are theirs. Where
    /// little is left, connections and the reserve get half of it each.
    pub fn room(self, connections: usize) -> usize {
        let left = self.limit.saturating_sub(self.open.saturating_sub(connections));
        let reserve = RESERVE.min(self.limit / 4).min(left / 2);
        (left - reserve).clamp(1, (self.limit - self.limit / 4).max(1))
    }

    /// How long the count stays useful.
    pub fn lifetime(self) -> Duration {
        let times = |wait: Duration, count: usize| wait * count.try_into().unwrap_or(u32::MAX);
        let wait = times(WAIT_PER_FREE, self.limit.saturating_sub(self.open))
            + times(WAIT_PER_OPEN, self.open);
        wait.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
    }
}

#[cfg(unix)]
fn limit() -> Option<usize> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current?.try_into().ok()
}

#[cfg(not(unix))]
fn limit() -> Option<usize> {
    None
}

/// Whether the process, or the whole system, has no descriptor left.
#[cfg(unix)]
pub(super) fn is_exhaustion(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

#[cfg(not(unix))]
pub(super) fn is_exhaustion(_: &io::Error) -> bool {
    false
}
