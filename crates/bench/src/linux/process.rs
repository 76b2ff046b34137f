//! Pins processes to cores, starts and stops them, and reads their CPU time and memory.

use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// How long anything may take before it counts as hung.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The two CPU cores that the benchmark uses.
#[derive(Clone, Copy)]
pub struct Cores {
    /// For the driver and the echo server.
    pub load: usize,
    /// For the proxy alone.
    pub proxy: usize,
    /// Whether the proxy may use the load's core too, as it does where nobody pins it.
    pub is_shared: bool,
}

impl Cores {
    /// The first and the last core that this process may use.
    pub fn pick() -> Result<Self> {
        let allowed = sched_getaffinity(Pid::from_raw(0))?;
        let mut cores = (0..CpuSet::count()).filter(|core| allowed.is_set(*core) == Ok(true));
        match (cores.next(), cores.next_back()) {
            (Some(load), Some(proxy)) => Ok(Self { load, proxy, is_shared: false }),
            _ => bail!("the benchmark needs two cores"),
        }
    }

    /// The proxy's cores, as `taskset` takes them.
    pub fn of_proxy(self) -> String {
        if self.is_shared {
            format!("{},{}", self.load, self.proxy)
        } else {
            self.proxy.to_string()
        }
    }
}

/// Pins this thread, and whatever it starts from now on.
pub fn pin(core: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(core)?;
    Ok(sched_setaffinity(Pid::from_raw(0), &set)?)
}

/// The memory of a process at one moment.
#[derive(Clone, Copy)]
pub struct Memory {
    /// All of its pages in RAM (`VmRSS`), including mapped code, which processes share.
    pub resident_mib: f64,
    /// Its heap and stacks (`RssAnon`), which the kernel cannot drop and read again from a file.
    pub private_mib: f64,
}

impl Memory {
    pub fn of(pid: u32) -> Result<Self> {
        Ok(Self {
            resident_mib: status_mib(pid, "VmRSS:")?,
            private_mib: status_mib(pid, "RssAnon:")?,
        })
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} MiB ({:.1} private)", self.resident_mib, self.private_mib)
    }
}

/// A size from `/proc/PID/status`, such as `VmRSS:`.
fn status_mib(pid: u32, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kib = line.and_then(|line| line.split_whitespace().next()).context("it has ended")?;
    Ok(kib.parse::<f64>()? / 1024.0)
}

/// The user and system time of a process: of all its threads, and none of its children.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(nix::time::clock_getcpuclockid(Pid::from_raw(pid.cast_signed()))?.now()?.into())
}

/// How many file descriptors a process has open.
pub fn descriptors(pid: Pid) -> Result<usize> {
    Ok(std::fs::read_dir(format!("/proc/{pid}/fd"))?.count())
}

/// Raises the limit on open files, since the usual 1,024 is too few for the larger workloads.
pub fn raise_descriptor_limit() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most.min(65_536), most)?)
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// Repeats `attempt` until it succeeds, or gives its last error after [`PATIENCE`].
pub async fn until_ok<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        match tokio::time::timeout_at(deadline + PATIENCE, attempt()).await? {
            Err(_) if tokio::time::Instant::now() < deadline => {}
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// A child process that listens on a loopback port, and is stopped on drop.
pub struct Service {
    child: Child,
    log: PathBuf,
    pub port: u16,
}

impl Service {
    /// Starts the command with its output in `log`, and waits until the port accepts.
    pub async fn start(mut command: Command, port: u16, log: &Path) -> Result<Self> {
        let file = File::create(log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
        let mut service = Self { child, log: log.to_owned(), port };
        let exit = until_ok(async || match service.child.try_wait()? {
            Some(status) => Ok(Some(status)),
            None => Ok(std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).map(|_| None)?),
        })
        .await?;
        match exit {
            Some(status) => bail!("{command:?} ended with {status}:\n{}", service.log()),
            None => Ok(service),
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        cpu_time(self.child.id())
    }

    pub fn memory(&self) -> Result<Memory> {
        Memory::of(self.child.id())
    }

    /// The most resident memory that the process has had.
    pub fn peak_mib(&self) -> Result<f64> {
        status_mib(self.child.id(), "VmHWM:")
    }

    /// The last lines that the process printed.
    pub fn log(&self) -> String {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // A child that was waited for has given up its id, so it must get no signal.
        if !matches!(self.child.try_wait(), Ok(None)) {
            return;
        }
        let _ = kill(self.pid(), Signal::SIGTERM);
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed().as_secs() < 5 {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
