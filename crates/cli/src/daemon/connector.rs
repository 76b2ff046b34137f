//! The daemon's socket and lock files, and how a client connects to a daemon or starts one.

use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use mcpool::internal::system::create_private_dir;
use mcpool_store::Home;

use super::socket::{self, ClientSocket, Listener};
use super::{DaemonLog, Hello, Welcome};
use crate::context::Context;

/// How long a daemon may take to start, or to answer a [`Hello`], on a busy machine.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(3);

/// The paths of one daemon's socket and lock files.
pub struct DaemonFiles {
    folder: PathBuf,
    name: String,
}

impl DaemonFiles {
    pub fn new(home: &Home, name: &str) -> Self {
        Self { folder: home.state_dir().join("daemons"), name: name.to_owned() }
    }

    pub fn file(&self, kind: &str) -> PathBuf {
        self.folder.join(format!("{}.{kind}", self.name))
    }

    fn lock_file(&self, kind: &str) -> io::Result<File> {
        create_private_dir(&self.folder)?;
        File::options().create(true).truncate(false).write(true).open(self.file(kind))
    }

    fn connect(&self) -> io::Result<ClientSocket> {
        socket::connect(&self.file("sock"))
    }

    /// Takes the lock that makes this process the daemon, for as long as the returned file is open.
    /// Returns `None` if another daemon holds that lock.
    pub fn claim(&self) -> io::Result<Option<File>> {
        let lock = self.lock_file("lock")?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Binds the socket. The caller must hold the lock from [`Self::claim`], so any existing socket
    /// is a dead daemon's.
    pub fn listen(&self) -> io::Result<Listener> {
        let _ = fs::remove_file(self.file("sock"));
        Listener::bind(&self.file("sock"))
    }
}

/// All that a client needs to connect to its daemon, or to start that daemon.
pub struct Connector {
    home: Home,
    files: DaemonFiles,
    /// The paths to try, in order, when a daemon must be started. An upgrade may remove any.
    programs: Vec<PathBuf>,
    configs: Vec<PathBuf>,
    /// The client's directory, if the config has per-project parts. Each project then has its own
    /// daemon.
    project: Option<PathBuf>,
    agent: String,
    server: Option<String>,
    directory: PathBuf,
}

impl Connector {
    /// The connector for this command's config. Returns `None` if a daemon cannot serve the client,
    /// as when the config is a pipe that only this process can read.
    pub fn of(context: &Context, server: Option<String>) -> Option<Self> {
        let configs = context.options.config.iter().map(|path| std::path::absolute(path).ok());
        let configs: Vec<_> = configs.collect::<Option<_>>()?;
        let is_private = |path: &PathBuf| {
            !(path.is_file() || path.is_dir())
                || path.starts_with("/dev/fd")
                || path.starts_with("/proc")
                || path == Path::new("/dev/stdin")
        };
        if configs.iter().any(is_private) || std::env::var_os("MCPOOL_SAFE_MODE").is_some() {
            return None;
        }
        let directory = std::env::current_dir().ok().filter(|path| path.to_str().is_some())?;
        let has_projects = configs.iter().any(|it| it.to_string_lossy().ends_with(".claude.json"));
        let project = has_projects.then(|| directory.clone());
        // Each version of mcpool has its own daemon, since an old daemon would not know new config
        // keys.
        let mut hasher = DefaultHasher::new();
        let files = if configs.is_empty() { &context.config_paths() } else { &configs };
        (
            env!("CARGO_PKG_VERSION"),
            super::PROTOCOL,
            files,
            &project,
            std::env::var_os("MCPOOL_STORE"),
        )
            .hash(&mut hasher);
        Some(Self {
            home: context.home.clone(),
            files: DaemonFiles::new(&context.home, &format!("{:016x}", hasher.finish())),
            programs: programs(),
            configs,
            project,
            agent: context.agent_name().to_owned(),
            server,
            directory,
        })
    }

    /// Connects and shakes hands, starting the daemon if need be.
    pub(super) fn connect(&self) -> io::Result<(BufReader<ClientSocket>, Welcome)> {
        let deadline = Instant::now() + CONNECT_TIMEOUT;
        loop {
            let socket = self.files.connect().or_else(|_| self.start(deadline))?;
            match self.handshake(socket) {
                // The daemon was exiting, so try again with the next one.
                Err(error) if is_hang_up(&error) && Instant::now() < deadline => {
                    std::thread::sleep(POLL);
                }
                outcome => return outcome,
            }
        }
    }

    fn handshake(
        &self,
        mut socket: ClientSocket,
    ) -> io::Result<(BufReader<ClientSocket>, Welcome)> {
        let hello = Hello {
            token: self.home.daemon_token().map_err(io::Error::other)?,
            agent: self.agent.clone(),
            server: self.server.clone(),
            directory: self.directory.clone(),
            variables: super::variables(),
        };
        socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        socket.write_all((serde_json::to_string(&hello)? + "\n").as_bytes())?;
        let (mut reader, mut line) = (BufReader::new(socket), String::new());
        reader.read_line(&mut line)?;
        reader.get_ref().set_read_timeout(None)?;
        Ok((reader, serde_json::from_str(&line)?))
    }

    /// Starts the daemon and connects to it. Of many clients that do so at once, one spawns the
    /// daemon while the others wait.
    ///
    /// After an upgrade, an old client spawns the new program. The client passes the socket's name,
    /// so the two still find each other.
    fn start(&self, deadline: Instant) -> io::Result<ClientSocket> {
        let start_lock = self.files.lock_file("start")?;
        let mut child: Option<Child> = None;
        loop {
            let error = match self.files.connect() {
                Ok(socket) => {
                    child.map(|mut child| std::thread::spawn(move || child.wait()));
                    return Ok(socket);
                }
                Err(error) => error,
            };
            if error.kind() == ErrorKind::InvalidInput || Instant::now() > deadline {
                return Err(error);
            }
            match child.as_mut().map(Child::try_wait).transpose()? {
                Some(None) => {}
                Some(Some(status)) if !status.success() => {
                    let log = DaemonLog::path(&self.home);
                    return Err(io::Error::other(format!(
                        "it did not start; see {}",
                        log.display()
                    )));
                }
                // No child yet, or a child that exited because the previous daemon still held the
                // lock.
                _ if !matches!(start_lock.try_lock(), Err(TryLockError::WouldBlock)) => {
                    child = self.files.connect().is_err().then(|| self.spawn()).transpose()?;
                }
                _ => {}
            }
            std::thread::sleep(POLL);
        }
    }

    fn spawn(&self) -> io::Result<Child> {
        let log = DaemonLog::open_file(&self.home)?;
        let program = self.programs.iter().find(|program| program.is_file());
        let mut command = Command::new(program.ok_or(ErrorKind::NotFound)?);
        command.args(["daemon", "--address", &self.files.name]);
        command.envs(super::variables()).env_remove(super::CLIENT_VARIABLES);
        for config in &self.configs {
            command.arg("--config").arg(config);
        }
        if std::env::var_os("MCPOOL_HOME").is_some_and(|home| !home.is_empty()) {
            command.env("MCPOOL_HOME", self.home.state_dir());
        }
        // The daemon must not keep a project's folder in use, nor an editor's pipes open.
        let directory = self.project.clone().or(std::env::home_dir().filter(|home| home.is_dir()));
        command.current_dir(directory.unwrap_or("/".into()));
        crate::system::spawn_detached(
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log),
        )
    }
}

/// The ways to run mcpool: as this process was started, as the `PATH` has it, and on Linux this
/// process's own file even once it is deleted.
fn programs() -> Vec<PathBuf> {
    let own = [crate::system::lasting_program()].into_iter().chain(std::env::current_exe());
    own.chain(crate::system::programs_on_path()).chain([PathBuf::from("/proc/self/exe")]).collect()
}

fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, NotConnected, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | NotConnected | UnexpectedEof)
}

/// Whether a daemon serves this command's config.
pub fn is_running(context: &Context) -> bool {
    Connector::of(context, None).is_some_and(|connector| connector.files.connect().is_ok())
}
