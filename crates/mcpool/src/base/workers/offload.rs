//! Moves the rest of a request to blocking threads, once the request turns out to be costly.
//!
//! Many steps of a request read its message or its reply. Moving the whole future covers them all,
//! and they need not own what they read.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::Job;

thread_local! {
    /// The owner named by a call of [`offload`] during the poll that this thread is making.
    static REQUESTED: Cell<Option<String>> = const { Cell::new(None) };
}

/// Moves the enclosing [`Offloadable`] to blocking threads, where it takes turns as a job of
/// `owner`. Without one, this only yields.
pub fn offload(owner: &str) -> impl Future<Output = ()> {
    let mut owner = Some(owner);
    poll_fn(move |context| {
        let Some(owner) = owner.take() else { return Poll::Ready(()) };
        REQUESTED.set(Some(owner.to_owned()));
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

/// A future that is polled in place until it calls [`offload`], and on blocking threads from then
/// on. It must not contain another.
#[must_use]
pub struct Offloadable<T> {
    future: BoxFuture<'static, T>,
    has_moved: bool,
}

impl<T> Offloadable<T> {
    /// Wraps a future. That allocates nothing.
    pub fn new(future: BoxFuture<'static, T>) -> Self {
        Self { future, has_moved: false }
    }
}

impl<T: Send + 'static> Future for Offloadable<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        REQUESTED.set(None);
        let polled = self.future.as_mut().poll(context);
        if polled.is_pending()
            && !self.has_moved
            && let Some(owner) = REQUESTED.take()
        {
            // `offload` has woken the task, so this future is polled again.
            let future = std::mem::replace(&mut self.future, Box::pin(std::future::pending()));
            *self = Self { future: Box::pin(poll_in_jobs(future, owner)), has_moved: true };
        }
        polled
    }
}

/// Drives `future`, with one job for each poll. Between polls it holds no thread and no turn.
async fn poll_in_jobs<T: Send + 'static>(mut future: BoxFuture<'static, T>, owner: String) -> T {
    let signal = Arc::new(WakeSignal(Notify::new()));
    loop {
        let waker = Waker::from(signal.clone());
        let poll = move || (future.as_mut().poll(&mut Context::from_waker(&waker)), future);
        future = match Job::Poll.run_for(&owner, poll).await {
            (Poll::Ready(output), _) => return output,
            (Poll::Pending, future) => future,
        };
        signal.0.notified().await;
    }
}

/// A waker that remembers a wake which comes during a poll.
struct WakeSignal(Notify);

impl Wake for WakeSignal {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
