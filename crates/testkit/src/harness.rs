//! Runs the real `mcpool` binary in a temporary home.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::client::ClientTransport;
use crate::http::Http;
use crate::process::{self, Signal};
use crate::{Client, ClientOptions, Era, Message, Via, eventually, retry, until, within_observing};

/// The admin token of every gateway that the harness starts.
pub const ADMIN_TOKEN: &str = "admin-token-of-the-test-harness-0123456789";

/// The test's variables that mcpool gets. Windows cannot open a socket without `SYSTEMROOT`.
const INHERITED: [&str; 5] = ["PATH", "LLVM_PROFILE_FILE", "SYSTEMROOT", "COMSPEC", "TEMP"];

/// A temporary `MCPOOL_HOME` with a config file. If the test fails, mcpool's logs are printed.
#[derive(Clone)]
pub struct Home {
    folder: Arc<HomeDir>,
    env: Vec<(String, String)>,
}

/// The directory that the clones of a [`Home`] share.
struct HomeDir {
    dir: TempDir,
    binary: PathBuf,
    launches: AtomicU32,
}

/// What a command printed.
#[derive(Debug)]
pub struct Output {
    /// The exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Output {
    /// Standard output as JSON. Panics unless the command succeeded.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.code, Some(0), "{self:?}");
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

impl Home {
    /// A home whose config is `config`: a JSON value, or the text of a YAML file.
    pub fn new(binary: impl Into<PathBuf>, config: impl ToString) -> Self {
        let dir = tempfile::Builder::new().prefix("mcpool-").tempdir().expect("a folder");
        let folder = Arc::new(HomeDir { dir, binary: binary.into(), launches: AtomicU32::new(0) });
        let home = Self { folder, env: Vec::new() };
        home.configure(config);
        home
    }

    /// Sets a variable in mcpool's environment.
    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// The home's directory.
    pub fn path(&self) -> &Path {
        self.folder.dir.path()
    }

    /// The config file.
    pub fn config_file(&self) -> PathBuf {
        self.path().join("under-test.yaml")
    }

    /// Replaces the config file in one step, as an editor does.
    pub fn configure(&self, config: impl ToString) {
        let draft = self.path().join("draft");
        fs::write(&draft, config.to_string()).expect("a config");
        // Wine cannot replace a file in the moment in which the gateway looks at it.
        let rename = || fs::rename(&draft, self.config_file());
        let rename_later = |_| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            rename()
        };
        rename().or_else(rename_later).expect("a config");
    }

    /// A command that runs `mcpool` in this home with only these arguments. It inherits few
    /// variables.
    pub fn bare_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.folder.binary);
        command.args(args).env_clear().stdin(Stdio::null());
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(["HOME", "USERPROFILE", "MCPOOL_HOME"].map(|name| (name, self.path())));
        command.env("OSV_ENDPOINT", "off");
        command.env("MCPOOL_ADMIN_TOKEN", ADMIN_TOKEN).envs(self.env.iter().cloned());
        command
    }

    /// As [`Self::bare_command`], with `--config` added.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bare_command(args);
        command.arg("--config").arg(self.config_file());
        command
    }

    /// Runs `mcpool` with the config, and waits for it to exit.
    pub async fn run(&self, args: &[&str]) -> Output {
        Self::output(self.command(args)).await
    }

    /// Runs a command, and waits for it to exit.
    pub async fn output(command: Command) -> Output {
        let mut command = tokio::process::Command::from(command);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().expect("mcpool to start");
        let (stdout, stderr) = (Mutex::default(), Mutex::default());
        let exit = async {
            let reading =
                (capture(child.stdout.take(), &stdout), capture(child.stderr.take(), &stderr));
            tokio::join!(child.wait(), reading.0, reading.1).0.expect("an exit status")
        };
        let text = |bytes: &Mutex<Vec<u8>>| String::from_utf8_lossy(&bytes.lock()).into_owned();
        let output = |code| Output { code, stdout: text(&stdout), stderr: text(&stderr) };
        output(within_observing("mcpool to exit", exit, || output(None)).await.code())
    }

    /// Starts `mcpool serve`, and waits until it listens.
    pub async fn serve(&self) -> Gateway {
        self.serve_with(&["--listen", "127.0.0.1:0"]).await
    }

    /// As [`Self::serve`], with these arguments.
    pub async fn serve_with(&self, args: &[&str]) -> Gateway {
        let (log, file) = self.new_log();
        let mut command = self.command(&[&["serve"], args].concat());
        let child = command.stdout(Stdio::null()).stderr(file).spawn().expect("mcpool to start");
        let child = KillOnDrop(Mutex::new(child));
        let address = retry("mcpool to listen", async || {
            assert_eq!(child.status(), None, "mcpool exited");
            let stderr = fs::read_to_string(&log).unwrap_or_default();
            listening_address(&stderr).ok_or(stderr)
        })
        .await;
        Gateway { child, address, log, home: self.clone() }
    }

    /// Starts `mcpool stdio`, and returns an initialized client of it.
    pub async fn stdio(&self, options: ClientOptions) -> Client {
        self.launch(self.command(&["stdio"]), options).await
    }

    /// As [`Self::stdio`], but runs the given command.
    pub async fn launch(&self, command: Command, options: ClientOptions) -> Client {
        let mut command = tokio::process::Command::from(command);
        if let Some(agent) = &options.agent {
            command.args(["--agent", agent]);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(self.new_log().1);
        let child = command.kill_on_drop(true).spawn().expect("mcpool to start");
        Client::new(options, ClientTransport::stdio(child).at(self.clone())).initialize().await
    }

    fn new_log(&self) -> (PathBuf, File) {
        let path = self.folder.log(self.folder.launches.fetch_add(1, Ordering::Relaxed));
        let file = File::create(&path).expect("a log");
        (path, file)
    }
}

/// Reads a pipe to its end into `bytes`, which can be inspected meanwhile.
async fn capture(pipe: Option<impl AsyncRead + Unpin>, bytes: &Mutex<Vec<u8>>) {
    let (mut pipe, mut chunk) = (pipe.expect("a pipe"), vec![0; 1 << 16]);
    while let Ok(count @ 1..) = pipe.read(&mut chunk).await {
        bytes.lock().extend_from_slice(&chunk[..count]);
    }
}

/// The loopback address with the port that a gateway's log announces, once that line is complete.
fn listening_address(log: &str) -> Option<SocketAddr> {
    let (address, _) = log.split_once("listening on ")?.1.split_once('\n')?;
    let port = address.trim().rsplit(':').next()?.parse().expect("a port");
    Some(SocketAddr::from(([127, 0, 0, 1], port)))
}

impl HomeDir {
    fn log(&self, launch: u32) -> PathBuf {
        self.dir.path().join(format!("stderr-{launch}"))
    }
}

impl Drop for HomeDir {
    fn drop(&mut self) {
        if std::thread::panicking() {
            if let Ok(log) = fs::read_to_string(self.dir.path().join("daemon.log")) {
                eprintln!("--- the daemon's log\n{log}");
            }
            for launch in 0..*self.launches.get_mut() {
                let log = fs::read_to_string(self.log(launch)).unwrap_or_default();
                let tail = log.ceil_char_boundary(log.len().saturating_sub(3000));
                eprintln!("--- stderr of mcpool, launch {launch}\n{}", &log[tail..]);
            }
        }
        // Windows cannot remove the folder while a daemon has files open in it.
        if cfg!(windows) && self.dir.path().join("daemon.log").exists() {
            let _ =
                Command::new(&self.binary).arg("stop").env("MCPOOL_HOME", self.dir.path()).output();
        }
    }
}

struct KillOnDrop(Mutex<Child>);

impl KillOnDrop {
    fn status(&self) -> Option<ExitStatus> {
        self.0.lock().try_wait().expect("a child")
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let child = self.0.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// A running `mcpool serve`, which is killed when this value is dropped.
pub struct Gateway {
    child: KillOnDrop,
    address: SocketAddr,
    log: PathBuf,
    home: Home,
}

impl Gateway {
    /// The gateway's home.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The gateway's process id.
    pub fn pid(&self) -> u32 {
        self.child.0.lock().id()
    }

    /// The address that the gateway listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A plain HTTP client for the gateway.
    pub fn http(&self) -> Http {
        Http::new(self.address)
    }

    /// Everything that the gateway has written to stderr.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).expect("a log")).into_owned()
    }

    /// Waits until the gateway's stderr contains `text`.
    pub async fn wait_for_log(&self, text: &str) {
        until(&format!("{text:?} in the log"), || self.stderr(), |log| log.contains(text)).await;
    }

    /// An initialized client. A stdio client gets its own `mcpool stdio` in the same home.
    pub async fn client(&self, options: ClientOptions) -> Client {
        let transport = match options.via {
            Via::Http => ClientTransport::http(self.http(), &options),
            Via::Sse => ClientTransport::sse(self.http(), &options).await,
            Via::Stdio => return self.home.stdio(options).await,
        };
        Client::new(options, transport).initialize().await
    }

    /// A legacy client over HTTP.
    pub async fn legacy(&self) -> Client {
        self.client(ClientOptions::http(Era::Legacy)).await
    }

    /// A modern client over HTTP.
    pub fn modern(&self) -> Client {
        let options = ClientOptions::http(Era::Modern);
        let transport = ClientTransport::http(self.http(), &options);
        Client::new(options, transport)
    }

    /// The body of `GET /v1/status`.
    pub async fn status(&self) -> Message {
        let response = self.http().request("GET", "/v1/status").bearer(ADMIN_TOKEN).send().await;
        assert_eq!(response.status, 200, "GET /v1/status");
        response.reply().await
    }

    /// Sends a request with the admin token, and returns the status and the JSON body. A `null`
    /// body is not sent.
    pub async fn admin(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = self.http().request(method, path).bearer(ADMIN_TOKEN);
        let response = if body.is_null() { request } else { request.json(body) }.send().await;
        (response.status, serde_json::from_str(&response.text().await).unwrap_or_default())
    }

    /// The first status row of the server with this name, or `null`.
    pub async fn server(&self, name: &str) -> Value {
        let status = self.status().await;
        let mut rows = status["servers"].as_array().expect("a list of servers").iter();
        rows.find(|row| row["name"] == name).cloned().unwrap_or_default()
    }

    /// Waits until a field of a server's status has this value, and returns the row.
    pub async fn wait_for_status(&self, name: &str, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let what = format!("the {field} of {name} to be {value}");
        eventually(&what, async || self.server(name).await, |row| row[field] == value).await
    }

    /// Sends the gateway a signal.
    pub fn signal(&self, signal: Signal) {
        assert_eq!(self.child.status(), None, "mcpool has exited");
        process::signal(self.pid(), signal);
    }

    /// Waits for the gateway to exit, and returns the exit code unless a signal ended it.
    pub async fn exit_code(&self) -> Option<i32> {
        retry("mcpool to exit", async || self.child.status().ok_or_else(|| self.stderr()))
            .await
            .code()
    }

    /// Stops the gateway with `SIGTERM`, and checks that it exits with 0.
    pub async fn stop(self) {
        self.signal(Signal::TERM);
        assert_eq!(self.exit_code().await, Some(0));
    }
}
