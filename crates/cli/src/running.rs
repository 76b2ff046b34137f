//! Finding the running gateway through the home, and asking it things.
//!
//! A gateway leaves a note of its address, and holds a lock beside it. A note without a held lock
//! is a dead gateway's, whose port may by now be a stranger's and must not get the admin token.
//! A third file names the edition of the config that the gateway runs.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use http::{Method, Request, header};
use http_body_util::{BodyExt, Full};
use mcpool::internal::{create_private_dir, printable};
use mcpool_store::Home;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::error::{CliError, Outcome};

const ANSWER_WAIT: Duration = Duration::from_secs(30);
/// Starts the name of a daemon's note.
const DAEMON: &str = "daemon-";

fn notes_dir(home: &Home) -> PathBuf {
    home.state_dir().join("gateways")
}

/// This process's note, removed on drop.
pub struct Note {
    path: PathBuf,
    _lock: File,
}

impl Note {
    pub fn leave(home: &Home, address: SocketAddr) -> io::Result<Self> {
        Self::leave_as("", home, address)
    }

    #[cfg(unix)]
    pub fn leave_for_daemon(home: &Home, address: SocketAddr) -> io::Result<Self> {
        Self::leave_as(DAEMON, home, address)
    }

    fn leave_as(kind: &str, home: &Home, address: SocketAddr) -> io::Result<Self> {
        let name = format!("{kind}{}-{}.address", std::process::id(), address.port());
        let path = notes_dir(home).join(name);
        create_private_dir(&notes_dir(home))?;
        let lock = File::create(path.with_extension("lock"))?;
        lock.lock()?;
        fs::write(&path, address.to_string())?;
        Ok(Self { path, _lock: lock })
    }

    /// Where to write the edition.
    pub fn edition_file(&self) -> PathBuf {
        self.path.with_extension("edition")
    }
}

impl Drop for Note {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn remove(note: &Path) {
    for kind in ["address", "edition", "lock"] {
        let _ = fs::remove_file(note.with_extension(kind));
    }
}

fn is_daemons(note: &Path) -> bool {
    note.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DAEMON))
}

fn live_address(note: &Path) -> Option<SocketAddr> {
    match File::open(note.with_extension("lock")).ok()?.try_lock_shared() {
        Err(TryLockError::WouldBlock) => fs::read_to_string(note).ok()?.parse().ok(),
        Err(TryLockError::Error(_)) => None,
        Ok(()) => {
            remove(note);
            None
        }
    }
}

/// A client of the admin API.
pub struct Running {
    address: SocketAddr,
    token: String,
}

impl Running {
    /// The gateway of this home that started last, or else such a daemon.
    pub fn find(home: &Home) -> Outcome<Option<Self>> {
        Self::newest(home, |_| true)
    }

    /// The `mcpool serve` that started last of those that run this edition of the config, or any.
    pub fn serving(home: &Home, edition: Option<&str>) -> Outcome<Option<Self>> {
        Self::newest(home, |note| {
            let runs = |wanted| {
                fs::read_to_string(note.with_extension("edition")).is_ok_and(|own| own == wanted)
            };
            !is_daemons(note) && edition.is_none_or(runs)
        })
    }

    fn newest(home: &Home, fits: impl Fn(&Path) -> bool) -> Outcome<Option<Self>> {
        let notes = fs::read_dir(notes_dir(home)).into_iter().flatten().flatten();
        let notes = notes.map(|note| note.path());
        let notes = notes.filter(|note| note.extension().is_some_and(|kind| kind == "address"));
        let live = notes.filter(|note| fits(note)).filter_map(|note| {
            Some((
                (!is_daemons(&note), note.metadata().ok()?.modified().ok()?),
                live_address(&note)?,
            ))
        });
        live.max().map(|(_, address)| Ok(Self { address, token: home.admin_token()? })).transpose()
    }

    pub fn require(home: &Home) -> Outcome<Self> {
        Self::find(home)?.ok_or_else(|| {
            CliError::Failed("no gateway is running; start one with `mcpool serve`, or open an editor that runs `mcpool stdio`".to_owned())
        })
    }

    /// Where a browser on this machine finds it.
    pub fn origin(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("http://localhost:{}", self.address.port()),
            false => format!("http://{}", self.address),
        }
    }

    /// Its `Authorization` header.
    pub fn authorization(&self) -> String {
        format!("Bearer {}", self.token)
    }

    pub async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Outcome<Value> {
        let answer =
            self.send(Request::builder().method(method).uri(path), body, ANSWER_WAIT).await?;
        Ok(serde_json::from_slice(&answer).unwrap_or_default())
    }

    /// The body of a successful answer.
    pub async fn send(
        &self,
        head: Builder,
        body: Option<&Value>,
        wait: Duration,
    ) -> Outcome<Bytes> {
        let exchanged = tokio::time::timeout(wait, self.exchange(head, body))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let (status, answer) = exchanged.map_err(|error| {
            CliError::Failed(format!("the gateway at {} did not answer: {error}", self.address))
        })?;
        let reason = || {
            let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
            printable(answer["error"].as_str().unwrap_or("no reason given")).into_owned()
        };
        match status {
            200..300 => Ok(answer),
            401 => Err(CliError::Usage("the gateway refused the admin token; give MCPOOL_ADMIN_TOKEN the value that it started with".to_owned())),
            400 | 404 => Err(CliError::Usage(reason())),
            _ => Err(CliError::Failed(reason())),
        }
    }

    async fn exchange(
        &self,
        head: Builder,
        body: Option<&Value>,
    ) -> Result<(u16, Bytes), mcpool::BoxError> {
        let socket = tokio::net::TcpStream::connect(self.address).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let request = head
            .header(header::HOST, "localhost")
            .header(header::AUTHORIZATION, self.authorization())
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(Bytes::from(body.map(Value::to_string).unwrap_or_default())))?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status.as_u16(), body.collect().await?.to_bytes()))
    }
}

/// Text as one segment of a path.
pub fn segment(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}
