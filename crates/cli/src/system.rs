//! The runtime, signals and process limits.

#[cfg(all(test, unix))]
mod tests;

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;

/// Builds the Tokio runtime. Only a gateway has work for several threads, and on one core a single
/// thread is faster.
pub fn runtime(is_gateway: bool) -> io::Result<Runtime> {
    let has_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    let mut builder = if is_gateway && has_cores {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    builder.enable_all().build()
}

pub use platform::raise_descriptor_limit;

/// A stop signal that follows another this closely is a copy of it. `timeout` signals both its child
/// and its process group, and `npx` passes on a Ctrl-C that the terminal has sent too; a person who
/// sees that the first signal did not suffice takes longer.
const COPY_WINDOW: Duration = Duration::from_millis(500);

/// A set of signals, which are caught from the moment that this value is created.
pub struct Signals {
    caught: platform::Signals,
    /// How long after a signal further ones are ignored.
    copy_window: Duration,
    last: Option<Instant>,
}

impl Signals {
    pub fn to_stop() -> io::Result<Self> {
        Ok(Self { caught: platform::Signals::to_stop()?, copy_window: COPY_WINDOW, last: None })
    }

    pub fn to_reload() -> io::Result<Self> {
        let caught = platform::Signals::to_reload()?;
        Ok(Self { caught, copy_window: Duration::ZERO, last: None })
    }

    /// Waits for the next signal. Dropping the future loses none.
    pub async fn next(&mut self) {
        self.caught.next().await;
        while self.last.is_some_and(|last| last.elapsed() < self.copy_window) {
            self.caught.next().await;
        }
        self.last = Some(Instant::now());
    }
}

#[cfg(unix)]
mod platform {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    use tokio::signal::unix::{Signal, SignalKind, signal};

    /// The descriptor limit to ask for. It is no higher because children inherit the limit, and
    /// some close every descriptor up to it when they start.
    const DESCRIPTORS: u64 = 65_536;

    /// Raises the limit on open descriptors. The usual 1,024 is used up by 250 servers or 1,000
    /// clients.
    pub fn raise_descriptor_limit() {
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.map_or(DESCRIPTORS, |maximum| maximum.min(DESCRIPTORS));
        if limit.current.is_some_and(|current| current < wanted) {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
        }
    }

    pub struct Signals(Vec<Signal>);

    impl Signals {
        pub fn to_stop() -> std::io::Result<Self> {
            Ok(Self(vec![signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
        }

        pub fn to_reload() -> std::io::Result<Self> {
            Ok(Self(vec![signal(SignalKind::hangup())?]))
        }

        pub async fn next(&mut self) {
            std::future::poll_fn(|context| {
                match self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
                    true => std::task::Poll::Ready(()),
                    false => std::task::Poll::Pending,
                }
            })
            .await;
        }
    }
}

#[cfg(not(unix))]
mod platform {
    pub fn raise_descriptor_limit() {}

    pub struct Signals {
        is_interrupt: bool,
    }

    impl Signals {
        pub fn to_stop() -> std::io::Result<Self> {
            Ok(Self { is_interrupt: true })
        }

        pub fn to_reload() -> std::io::Result<Self> {
            Ok(Self { is_interrupt: false })
        }

        pub async fn next(&mut self) {
            if !self.is_interrupt || tokio::signal::ctrl_c().await.is_err() {
                std::future::pending().await
            }
        }
    }
}

/// The path by which to run mcpool later. A link on the `PATH`, or the one that this process was
/// started through, survives an upgrade, while the file that it leads to may not.
pub fn lasting_program() -> std::path::PathBuf {
    let own = std::env::current_exe().unwrap_or_else(|_| "mcpool".into());
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).map(|folder| folder.join("mcpool"));
    let started_as = std::env::args_os().next().and_then(|it| std::path::absolute(it).ok());
    let mut links = on_path.filter(|link| link.is_absolute()).chain(started_as);
    links.find(|link| link.canonicalize().is_ok_and(|real| real == own)).unwrap_or(own)
}
