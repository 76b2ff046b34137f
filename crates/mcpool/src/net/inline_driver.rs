//! Driving an HTTP/1 connection from the task that uses it.
//!
//! hyper's connection and its request wake each other through channels. With both in one task, each
//! of those wakes would send the whole call round the scheduler once more. This module's waker
//! catches such wakes, and the futures are polled again at once.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// The task is suspended, so a wake must be passed on to it.
const WAITING: u8 = 0;
/// The futures are being polled, so a wake needs only to be recorded.
const POLLING: u8 = 1;
/// A wake has arrived since the latest poll began.
const WOKEN: u8 = 2;
/// The most polls in a row before the task yields to other tasks.
const MAX_ROUNDS: usize = 16;

/// The waker of the connection and of the work that waits on it.
#[derive(Default)]
struct WakeSignal {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for WakeSignal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::AcqRel) == WAITING {
            self.task.wake();
        }
    }
}

/// A connection future that runs only within [`drive`](Self::drive).
pub(super) struct InlineDriver<C> {
    /// `None` once the connection has ended.
    connection: Option<Pin<Box<C>>>,
    signal: Arc<WakeSignal>,
    waker: Waker,
}

impl<C: Future> InlineDriver<C> {
    pub fn new(connection: C) -> Self {
        let signal = Arc::<WakeSignal>::default();
        Self { connection: Some(Box::pin(connection)), waker: signal.clone().into(), signal }
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_some()
    }

    /// Awaits `work`, and runs the connection meanwhile.
    pub async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, state) = (pin!(work), &self.signal.state);
        state.store(WOKEN, Ordering::Release);
        poll_fn(|task| {
            let mut context = Context::from_waker(&self.waker);
            for _ in 0..MAX_ROUNDS {
                if state.load(Ordering::Acquire) == WOKEN {
                    state.swap(POLLING, Ordering::AcqRel);
                    if let Poll::Ready(done) = work.as_mut().poll(&mut context) {
                        return Poll::Ready(done);
                    }
                    // Dropping an ended connection is what fails the work that waits on it.
                    self.connection.take_if(|open| open.as_mut().poll(&mut context).is_ready());
                    if state.load(Ordering::Acquire) == WOKEN {
                        continue;
                    }
                }
                self.signal.task.register(task.waker());
                if state.compare_exchange(POLLING, WAITING, Ordering::AcqRel, Ordering::Acquire)
                    != Err(WOKEN)
                {
                    return Poll::Pending;
                }
            }
            task.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }
}
