//! Child processes: starting them, capturing their stderr, and leaving none behind.

mod child;
mod command;
mod launcher_folders;
mod log;
pub(crate) mod packages;
mod pipe;
mod platform;
mod sandbox;
mod stderr;
#[cfg(all(test, unix))]
mod tests;

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

pub(crate) use self::child::Child;
pub(crate) use self::command::program_of;
pub use self::log::server_log_path;
use self::log::{LogFolder, ServerLog};
use self::pipe::PipeBudget;
pub(crate) use self::pipe::{Stdin, Stdout};
#[cfg(unix)]
pub use self::platform::TAG_VARIABLE;
use self::platform::{Descendants, ProcessGroups};
#[cfg(windows)]
pub use self::platform::{OwnerOnly, is_owned_by_user};
pub use self::platform::{
    create_private_dir, create_private_file, detach_process, open_private, process_exists,
    run_as_init,
};
use self::sandbox::SandboxError;
pub(crate) use self::sandbox::SandboxPaths;
use self::stderr::StderrCapture;
use crate::base::redact::Redactor;
use crate::config::CommandSpec;

/// The most children that start at once. Each start holds a thread until the program is loaded, so
/// more would only add threads.
const MAX_CONCURRENT_STARTS: usize = 4;

/// Why a program did not start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SpawnError {
    #[error("the program {0:?} was not found; install it, or give its full path as `command`")]
    NoProgram(String),
    #[error("the program {0:?} was not found; `command` is the program alone, the rest is `args`")]
    ArgumentsInCommand(String),
    #[error("the working directory {0:?} does not exist; create it, or change `cwd`")]
    NoDirectory(PathBuf),
    #[error("{0:?} may not be run; make it an executable file (`chmod +x`), or change `command`")]
    NotExecutable(PathBuf),
    #[error("the interpreter of {0:?} was not found; install what its `#!` line names")]
    NoInterpreter(PathBuf),
    #[error("{0:?} cannot be started ({1}); check `command`, `args` and `env`")]
    Invalid(PathBuf, io::Error),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error("the system could not start a process: {0}")]
    System(#[from] io::Error),
}

impl SpawnError {
    /// Whether a retry is useless until someone changes the config or the system.
    pub(crate) fn is_permanent(&self) -> bool {
        !matches!(self, Self::System(_) | Self::Sandbox(SandboxError::Fetch(_)))
    }

    fn of_program(program: PathBuf, error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            NotFound => Self::NoInterpreter(program),
            PermissionDenied => Self::NotExecutable(program),
            InvalidInput | ArgumentListTooLong => Self::Invalid(program, error),
            _ => Self::System(error),
        }
    }
}

/// Starts the children of one pool.
#[derive(Clone)]
pub(crate) struct Spawner {
    groups: ProcessGroups,
    descendants: Descendants,
    pub sandbox_paths: SandboxPaths,
    logs: Option<LogFolder>,
    pipes: PipeBudget,
    start_permits: Arc<Semaphore>,
    tasks: TaskTracker,
}

impl Spawner {
    pub(crate) fn new(log_dir: Option<PathBuf>) -> Self {
        let tasks = TaskTracker::new();
        // A closed tracker still takes tasks; waiting on it then means "until there are none".
        tasks.close();
        Self {
            groups: ProcessGroups::new(tasks.clone()),
            descendants: Descendants::All,
            sandbox_paths: SandboxPaths::default(),
            logs: log_dir.map(|dir| LogFolder::new(dir, tasks.clone())),
            pipes: PipeBudget::new(),
            start_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_STARTS)),
            tasks,
        }
    }

    #[cfg(unix)]
    pub(crate) fn release_in_forked_child(&self) {
        self.groups.release_in_forked_child();
    }

    /// Starts a server. If this future is dropped, whatever it started is stopped.
    pub(crate) async fn spawn(
        &self,
        log_name: &str,
        launch: &CommandSpec,
        redactor: Arc<Redactor>,
    ) -> Result<(Child, Stdin, Stdout), SpawnError> {
        let cache = launch.sandbox.as_ref().map(|_| self.sandbox_paths.cache(log_name, launch));
        let cache = cache.transpose().map_err(SandboxError::Folders)?;
        self.spawn_with(log_name, launch, cache, redactor).await
    }

    /// Like [`spawn`](Self::spawn), with the cache folder of a sandboxed child given.
    async fn spawn_with(
        &self,
        log_name: &str,
        launch: &CommandSpec,
        cache: Option<PathBuf>,
        redactor: Arc<Redactor>,
    ) -> Result<(Child, Stdin, Stdout), SpawnError> {
        let permit = self.start_permits.clone().acquire_owned().await;
        let log = self.logs.as_ref().map(|logs| logs.open(log_name, redactor.clone()));
        let (spawner, launch) = (self.clone(), launch.clone());
        let start = self.tasks.spawn_blocking(move || {
            let _permit = permit;
            let started = spawner.start(&launch, cache, log.clone(), redactor);
            if let (Err(error), Some(log)) = (&started, log) {
                log.append(&format!("--- not started: {error}"));
            }
            started
        });
        start.await.map_err(io::Error::other)?
    }

    /// Starts a program that is not a server, and so has no log and may leave a daemon running.
    pub(crate) async fn spawn_unlogged(
        &self,
        launch: &CommandSpec,
        redactor: Arc<Redactor>,
    ) -> Result<(Child, Stdin, Stdout), SpawnError> {
        let spawner = Self { logs: None, descendants: Descendants::InGroup, ..self.clone() };
        spawner.spawn("", launch, redactor).await
    }

    /// Resolves when every child has been reaped and its log written.
    pub(crate) async fn wait_until_idle(&self) {
        self.tasks.wait().await;
    }

    /// Starts a child on the current thread, which it blocks on the file system and on `exec`.
    fn start(
        &self,
        launch: &CommandSpec,
        cache: Option<PathBuf>,
        log: Option<Arc<ServerLog>>,
        redactor: Arc<Redactor>,
    ) -> Result<(Child, Stdin, Stdout), SpawnError> {
        let mut command = command::prepare(launch, std::env::vars_os())?;
        let confine = |sandbox| self.sandbox_paths.confine(&mut command, launch, sandbox, cache);
        let scratch = launch.sandbox.as_ref().map(confine).transpose()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = PathBuf::from(command.get_program());
        let (mut process, tree) = self
            .groups
            .spawn(command.into(), self.descendants)
            .map_err(|error| SpawnError::of_program(program.clone(), error))?;
        let (Some(pid), Some(stdin), Some(stdout), Some(stderr)) =
            (process.id(), process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            return Err(io::Error::other("the new process has no pipes").into());
        };
        let capture = StderrCapture::new(log, redactor);
        capture.log_line(&format!("--- started {} as process {pid}", program.display()));
        let child = Child::supervise(&self.tasks, pid, process, tree, stderr, capture, scratch);
        Ok((child, self.pipes.wrap(stdin), self.pipes.wrap(stdout)))
    }
}
