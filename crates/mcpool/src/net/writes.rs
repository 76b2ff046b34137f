//! Making the small writes of a relay cheap.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::runtime::{Handle, RuntimeFlavor};

/// Up to here a copy costs less than `writev`, which goes through the file layer.
const JOINED_BYTES: usize = 1024;

/// Lets the other ready tasks reach their own writes first. Writes in a row wake their reader once,
/// and keep the kernel's code in the cache. Among several threads it would only wake another one.
pub async fn yield_before_write() {
    let is_alone = |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::CurrentThread;
    let mut must_wait = Handle::try_current().is_ok_and(is_alone);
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

/// A stream that sends a small message in several pieces as one.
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
        if slices.iter().map(|slice| slice.len()).sum::<usize>() > JOINED_BYTES {
            return Pin::new(&mut self.0).poll_write_vectored(context, slices);
        }
        let mut joined = SmallVec::<[u8; JOINED_BYTES]>::new();
        slices.iter().for_each(|slice| joined.extend_from_slice(slice));
        self.poll_write(context, &joined)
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
