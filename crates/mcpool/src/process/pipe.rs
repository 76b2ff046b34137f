//! A child's stdin and stdout, which grow once they carry large messages.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::platform::{self, PipeEnd};

/// The most that Linux grants without privilege.
const LARGE_PIPE_BYTES: usize = 1024 * 1024;
/// Linux allows a user 64 MiB of pipes and then shrinks every new one, so a pool takes a quarter.
const LARGE_PIPES: usize = 16;
/// A transfer this large is part of a large message, or of many small ones.
const BULK_BYTES: usize = 8 * 1024;

pub(crate) type Stdin = Pipe<ChildStdin>;
pub(crate) type Stdout = Pipe<ChildStdout>;

#[derive(Clone)]
pub(super) struct PipeBudget(Arc<Semaphore>);

impl PipeBudget {
    pub(super) fn new() -> Self {
        Self(Arc::new(Semaphore::new(LARGE_PIPES)))
    }

    pub(super) fn wrap<T>(&self, end: T) -> Pipe<T> {
        Pipe { end, size: Size::Ordinary { bulk: 0, budget: self.clone() } }
    }
}

pub(crate) struct Pipe<T> {
    pub(super) end: T,
    size: Size,
}

enum Size {
    Ordinary { bulk: usize, budget: PipeBudget },
    Large { _share: OwnedSemaphorePermit },
}

impl<T> Pipe<T> {
    fn carried(&mut self, bytes: usize)
    where
        T: PipeEnd,
    {
        if bytes >= BULK_BYTES
            && let Size::Ordinary { bulk, budget } = &mut self.size
        {
            *bulk += bytes;
            if *bulk >= LARGE_PIPE_BYTES / 2 {
                *bulk = 0;
                if let Ok(share) = budget.0.clone().try_acquire_owned()
                    && platform::resize_pipe(&self.end, LARGE_PIPE_BYTES)
                {
                    self.size = Size::Large { _share: share };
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
        self.carried(buffer.filled().len() - before);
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
        self.carried(written);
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
