//! The time and memory that rules may use on one input.
//!
//! Work whose cost depends on its input reports that cost here as it goes, and stops at the first
//! error. The budget belongs to the thread, since the `cel` crate hands its functions no state.
//! Outside [`within`] there is no limit.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

/// The steps between two readings of the clock. A small call takes fewer, and never reads it.
const STEPS_PER_CHECK: usize = 8192;

/// The size of a budget. A step is about the work of reading one byte.
pub(crate) struct Limits {
    time: Duration,
    /// The most steps of one operation that cannot be interrupted.
    operation_steps: usize,
    pub bytes: usize,
}

impl Limits {
    /// For a thread that relays other calls.
    pub const INLINE: Self =
        Self { time: Duration::from_micros(500), operation_steps: 64 << 10, bytes: 1 << 20 };
    /// For work that is soon done, and so must not wait behind long work.
    pub const SHORT: Self =
        Self { time: Duration::from_millis(25), operation_steps: 2 << 20, bytes: 8 << 20 };
    /// The most that any work gets. The largest message takes some seconds on a busy machine.
    pub const FULL: Self = Self {
        time: Duration::from_secs(10),
        operation_steps: u32::MAX as usize,
        bytes: 128 << 20,
    };
}

/// The limit that some work has reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exceeded {
    Time,
    Memory,
}

impl fmt::Display for Exceeded {
    /// Names the full limits, since work that exceeds smaller ones is tried again.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, mebibytes) = (Limits::FULL.time.as_secs(), Limits::FULL.bytes >> 20);
        write!(out, "the input is too large: it needs more than the limit of ")?;
        match self {
            Self::Time => write!(out, "{seconds} s"),
            Self::Memory => write!(out, "{mebibytes} MiB of memory"),
        }
    }
}

impl From<Exceeded> for String {
    fn from(exceeded: Exceeded) -> Self {
        exceeded.to_string()
    }
}

/// What the current work has used.
#[derive(Clone, Copy)]
struct Meter {
    limits: &'static Limits,
    unchecked_steps: usize,
    /// Set at the first reading of the clock.
    deadline: Option<Instant>,
    bytes: usize,
    /// Once set, every later charge fails, so that no operator of CEL can absorb the error.
    exceeded: Option<Exceeded>,
}

thread_local! {
    static METER: RefCell<Option<Meter>> = const { RefCell::new(None) };
    static CANCELLATION: Cell<Option<CancellationToken>> = const { Cell::new(None) };
}

/// Runs an action when dropped, also after a panic.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `work` under `limits`. Returns its result, and the limit that it reached, if any.
pub(crate) fn within<T>(
    limits: &'static Limits,
    work: impl FnOnce() -> T,
) -> (T, Option<Exceeded>) {
    let meter = Meter { limits, unchecked_steps: 0, deadline: None, bytes: 0, exceeded: None };
    let outer = METER.replace(Some(meter));
    let _restore = OnDrop(|| METER.set(outer));
    (work(), check().err())
}

/// Runs `work` on this thread if it is small. `None` means that it needs a worker.
pub(crate) fn inline<T>(work: impl FnOnce() -> T) -> Option<T> {
    let (result, exceeded) = within(&Limits::INLINE, work);
    exceeded.is_none().then_some(result)
}

/// Runs `work` on this thread with the full budget, for a caller that cannot wait for a worker.
pub(crate) fn in_full<T>(work: impl FnOnce() -> T) -> T {
    within(&Limits::FULL, work).0
}

/// Runs `work` under the current budget, on a thread with this much stack. `None` if that fails.
pub(crate) fn with_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    let meter = METER.with_borrow(|meter| *meter);
    let (result, meter) = std::thread::scope(|scope| {
        let running =
            std::thread::Builder::new().stack_size(bytes).spawn_scoped(scope, move || {
                METER.set(meter);
                (work(), METER.take())
            });
        running.ok()?.join().ok()
    })?;
    METER.set(meter);
    Some(result)
}

/// Runs `work`, whose time is up as soon as `token` is cancelled.
pub(crate) fn until_cancelled<T>(token: CancellationToken, work: impl FnOnce() -> T) -> T {
    CANCELLATION.set(Some(token));
    let _clear = OnDrop(|| CANCELLATION.set(None));
    work()
}

fn is_cancelled() -> bool {
    let token = CANCELLATION.take();
    let is_cancelled = token.as_ref().is_some_and(CancellationToken::is_cancelled);
    CANCELLATION.set(token);
    is_cancelled
}

fn charge(update: impl FnOnce(&mut Meter) -> Option<Exceeded>) -> Result<(), Exceeded> {
    METER.with_borrow_mut(|meter| {
        let Some(meter) = meter else { return Ok(()) };
        meter.exceeded = meter.exceeded.or_else(|| update(meter));
        meter.exceeded.map_or(Ok(()), Err)
    })
}

/// Fails if a limit has been reached.
pub(crate) fn check() -> Result<(), Exceeded> {
    charge(|_| None)
}

/// Whether the work has reached a limit below the full one, so that it will be run again.
pub(crate) fn will_retry() -> bool {
    METER.with_borrow(|meter| {
        meter.is_some_and(|it| it.exceeded.is_some() && it.limits.time < Limits::FULL.time)
    })
}

/// Charges the steps of an operation that is about to run.
pub(crate) fn spend(steps: usize) -> Result<(), Exceeded> {
    charge(|meter| {
        if steps > meter.limits.operation_steps {
            return Some(Exceeded::Time);
        }
        meter.unchecked_steps = meter.unchecked_steps.saturating_add(steps);
        if meter.unchecked_steps < STEPS_PER_CHECK {
            return None;
        }
        meter.unchecked_steps = 0;
        let now = Instant::now();
        let deadline = *meter.deadline.get_or_insert(now + meter.limits.time);
        (now > deadline || is_cancelled()).then_some(Exceeded::Time)
    })
}

/// Charges memory that is about to be used.
pub(crate) fn allocate(bytes: usize) -> Result<(), Exceeded> {
    charge(|meter| {
        meter.bytes = meter.bytes.saturating_add(bytes);
        (meter.bytes > meter.limits.bytes).then_some(Exceeded::Memory)
    })
}

/// Runs `work`, and then refunds the memory that it charged, which it must have freed.
pub(crate) fn temporarily<T>(work: impl FnOnce() -> T) -> T {
    let before = METER.with_borrow(|meter| meter.map_or(0, |it| it.bytes));
    let result = work();
    METER.with_borrow_mut(|meter| meter.iter_mut().for_each(|it| it.bytes = before));
    result
}
