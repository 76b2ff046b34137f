//! Two ways to make many small writes cheaper: batching them in time, and joining their pieces.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::runtime::{Handle, RuntimeFlavor};

/// The largest write that is copied into one buffer. Up to this size a copy costs less than
/// `writev`, which goes through the kernel's file layer.
const MAX_COALESCED_BYTES: usize = 1024;

/// Yields once, so that the other ready tasks reach their own writes first. Writes in a row wake
/// their reader once, and keep the kernel's code in the cache. On a multi-threaded runtime it does
/// nothing, since yielding there would only wake another thread.
pub async fn yield_before_write() {
    let is_single_threaded =
        |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::CurrentThread;
    let mut must_wait = Handle::try_current().is_ok_and(is_single_threaded);
    // Not `yield_now`, which would also poll for I/O.
    poll_fn(|context| {
        if !std::mem::take(&mut must_wait) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// A stream that turns a small vectored write into one plain write.
pub struct CoalescingWriter<S>(pub S);

impl<S: AsyncRead + Unpin> AsyncRead for CoalescingWriter<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for CoalescingWriter<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if slices.iter().map(|slice| slice.len()).sum::<usize>() > MAX_COALESCED_BYTES {
            return Pin::new(&mut self.0).poll_write_vectored(context, slices);
        }
        let mut coalesced = SmallVec::<[u8; MAX_COALESCED_BYTES]>::new();
        slices.iter().for_each(|slice| coalesced.extend_from_slice(slice));
        self.poll_write(context, &coalesced)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
