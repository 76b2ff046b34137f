//! The daemon's named pipe. Its name is random, and is in the file where Unix has the socket.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use mcpool::internal::system::{OwnerOnly, is_owned_by_user, random_id};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, Interest, ReadBuf, ReadHalf, WriteHalf};
pub use tokio::net::windows::named_pipe::NamedPipeServer as DaemonSocket;
use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient, ServerOptions};
use tokio::runtime::{Builder, Runtime};
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;

/// What a client sends when it will send nothing more, since a pipe cannot be closed in one
/// direction. No JSON text has this byte.
const END_OF_INPUT: u8 = 4;
/// How long a client tries again while the daemon is between two connections.
const BUSY_WAIT: Duration = Duration::from_secs(5);

/// Drives the clients' pipes. A plain handle would make a write wait for another thread's read.
static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

/// A client's end, with the blocking methods of a Unix socket.
#[derive(Clone)]
pub struct ClientSocket {
    pipe: Arc<NamedPipeClient>,
    runtime: &'static Runtime,
    read_timeout: Arc<Mutex<Option<Duration>>>,
}

pub fn connect(path: &Path) -> io::Result<ClientSocket> {
    let runtime = RUNTIME.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
    let (name, started, _context) =
        (std::fs::read_to_string(path)?, Instant::now(), runtime.enter());
    let is_busy = |error: &io::Error| error.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed());
    let pipe = loop {
        match ClientOptions::new().open(&name) {
            Err(error) if is_busy(&error) && started.elapsed() < BUSY_WAIT => {
                std::thread::sleep(Duration::from_millis(2));
            }
            opened => break opened?,
        }
    };
    // Once a daemon is dead, another user can make a pipe of its name.
    match is_owned_by_user(&pipe)? {
        true => Ok(ClientSocket { pipe: pipe.into(), runtime, read_timeout: Arc::default() }),
        false => Err(ErrorKind::NotFound.into()),
    }
}

impl ClientSocket {
    #[expect(clippy::unnecessary_wraps, reason = "it is as on Unix")]
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    #[expect(clippy::unnecessary_wraps, reason = "it is as on Unix")]
    pub fn set_read_timeout(&self, limit: Option<Duration>) -> io::Result<()> {
        *self.read_timeout.lock() = limit;
        Ok(())
    }

    /// Ends the input of the daemon. A pipe that the daemon has closed needs no more than dropping.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        if how == Shutdown::Write { self.clone().write_all(&[END_OF_INPUT]) } else { Ok(()) }
    }
}

impl Read for ClientSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let limit = self.read_timeout.lock().unwrap_or(Duration::MAX);
        let reading = async {
            loop {
                self.pipe.ready(Interest::READABLE).await?;
                match self.pipe.try_read(buffer) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    outcome => return outcome,
                }
            }
        };
        self.runtime.block_on(async { tokio::time::timeout(limit, reading).await? })
    }
}

impl Write for ClientSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.runtime.block_on(async {
            loop {
                self.pipe.ready(Interest::WRITABLE).await?;
                match self.pipe.try_write(bytes) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    outcome => return outcome,
                }
            }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Listener {
    name: String,
    /// The instance of the pipe that the next client gets.
    next: DaemonSocket,
}

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let name = format!(r"\\.\pipe\mcpool-{}", random_id()?);
        let next = Self::instance(&name, true)?;
        crate::config_edit::write_atomically(path, name.as_bytes()).map_err(io::Error::other)?;
        Ok(Self { name, next })
    }

    #[expect(unsafe_code)]
    fn instance(name: &str, is_first: bool) -> io::Result<DaemonSocket> {
        let (mut options, security) = (ServerOptions::new(), OwnerOnly::new()?);
        options.first_pipe_instance(is_first).reject_remote_clients(true);
        // SAFETY: the attributes are valid until the call returns.
        unsafe {
            options.create_with_security_attributes_raw(name, security.as_ptr().cast_mut().cast())
        }
    }

    /// Cancel-safe.
    pub async fn accept(&mut self) -> io::Result<DaemonSocket> {
        let connected = self.next.connect().await;
        let socket = std::mem::replace(&mut self.next, Self::instance(&self.name, false)?);
        connected.map(|()| socket)
    }
}

/// The two directions of a client's connection.
pub fn split(socket: DaemonSocket) -> (ClientInput, WriteHalf<DaemonSocket>) {
    let (pipe, output) = tokio::io::split(socket);
    (ClientInput { pipe, has_ended: false }, output)
}

/// What a client sends, up to its [`END_OF_INPUT`].
pub struct ClientInput {
    pipe: ReadHalf<DaemonSocket>,
    has_ended: bool,
}

impl AsyncRead for ClientInput {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        if !self.has_ended {
            ready!(Pin::new(&mut self.pipe).poll_read(context, buffer))?;
        }
        if let Some(end) = buffer.filled()[start..].iter().position(|it| *it == END_OF_INPUT) {
            buffer.set_filled(start + end);
            self.has_ended = true;
        }
        Poll::Ready(Ok(()))
    }
}
