//! A child's stdin and stdout, whose pipes are enlarged once they carry large messages.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::platform::{self, PipeEnd};

/// The size of an enlarged pipe: the most that Linux grants without privilege.
const LARGE_PIPE_BYTES: usize = 1024 * 1024;
/// The most enlarged pipes in a pool. Linux allows a user 64 MiB of pipes and then shrinks every
/// new pipe, so a pool takes a quarter of that.
const LARGE_PIPES: usize = 16;
/// The smallest transfer that counts towards enlarging a pipe. It is part of a large message, or
/// holds many small ones.
const BULK_BYTES: usize = 8 * 1024;

pub(crate) type Stdin = Pipe<ChildStdin>;
pub(crate) type Stdout = Pipe<ChildStdout>;

/// The permits for a pool's enlarged pipes.
#[derive(Clone)]
pub(super) struct PipeBudget(Arc<Semaphore>);

impl PipeBudget {
    pub(super) fn new() -> Self {
        Self(Arc::new(Semaphore::new(LARGE_PIPES)))
    }

    pub(super) fn wrap<T>(&self, end: T) -> Pipe<T> {
        Pipe { end, size: PipeSize::Ordinary { bulk_bytes: 0, budget: self.clone() } }
    }
}

/// This process's end of a pipe to a child.
pub(crate) struct Pipe<T> {
    pub(super) end: T,
    size: PipeSize,
}

enum PipeSize {
    Ordinary { bulk_bytes: usize, budget: PipeBudget },
    Large { _permit: OwnedSemaphorePermit },
}

impl<T> Pipe<T> {
    /// Counts one read or write, and enlarges the pipe after enough large ones.
    fn record_transfer(&mut self, bytes: usize)
    where
        T: PipeEnd,
    {
        if bytes >= BULK_BYTES
            && let PipeSize::Ordinary { bulk_bytes, budget } = &mut self.size
        {
            *bulk_bytes += bytes;
            if *bulk_bytes >= LARGE_PIPE_BYTES / 2 {
                *bulk_bytes = 0;
                if let Ok(permit) = budget.0.clone().try_acquire_owned()
                    && platform::resize_pipe(&self.end, LARGE_PIPE_BYTES)
                {
                    self.size = PipeSize::Large { _permit: permit };
                }
            }
        }
    }
}

impl AsyncRead for Stdout {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.end).poll_read(cx, buffer))?;
        self.record_transfer(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stdin {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.end).poll_write_vectored(cx, slices))?;
        self.record_transfer(written);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.end.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_shutdown(cx)
    }
}
