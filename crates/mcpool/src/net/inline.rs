//! Driving a connection from the task that uses it.
//!
//! hyper's connection and its request wake each other through channels. With both in one task,
//! each of those wakes would send the whole call round the scheduler once more, so they are caught
//! here and served on the spot.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

const WAITING: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;
/// After this many wakes in a row, other tasks get their turn.
const ROUNDS: usize = 16;

#[derive(Default)]
struct Alarm {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::AcqRel) == WAITING {
            self.task.wake();
        }
    }
}

pub(super) struct Inline<C> {
    /// `None` once it has ended.
    connection: Option<Pin<Box<C>>>,
    alarm: Arc<Alarm>,
    waker: Waker,
}

impl<C: Future> Inline<C> {
    pub fn new(connection: C) -> Self {
        let alarm = Arc::<Alarm>::default();
        Self { connection: Some(Box::pin(connection)), waker: alarm.clone().into(), alarm }
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_some()
    }

    /// Runs the connection for as long as `work` is waiting.
    pub async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, state) = (pin!(work), &self.alarm.state);
        state.store(WOKEN, Ordering::Release);
        poll_fn(|task| {
            let mut context = Context::from_waker(&self.waker);
            for _ in 0..ROUNDS {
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
                self.alarm.task.register(task.waker());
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
