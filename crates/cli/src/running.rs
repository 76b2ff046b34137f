//! Finding the running gateway through the home, and asking it things.
//!
//! A gateway leaves a note of its address, and holds a lock beside it. A note without a held lock
//! is a dead gateway's, whose port may by now be a stranger's and must not get the admin token.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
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
}

impl Drop for Note {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn remove(note: &Path) {
    let _ = (fs::remove_file(note), fs::remove_file(note.with_extension("lock")));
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
        let notes = fs::read_dir(notes_dir(home)).into_iter().flatten().flatten();
        let notes =
            notes.filter(|note| note.path().extension().is_some_and(|kind| kind == "address"));
        let live = notes.filter_map(|note| {
            let is_chosen = !note.file_name().to_string_lossy().starts_with(DAEMON);
            Some(((is_chosen, note.metadata().ok()?.modified().ok()?), live_address(&note.path())?))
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

    pub async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Outcome<Value> {
        let exchanged = tokio::time::timeout(ANSWER_WAIT, self.exchange(method, path, body))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let (status, answer) = exchanged.map_err(|error| {
            CliError::Failed(format!("the gateway at {} did not answer: {error}", self.address))
        })?;
        let reason = printable(answer["error"].as_str().unwrap_or("no reason given")).into_owned();
        match status {
            200..300 => Ok(answer),
            401 => Err(CliError::Usage("the gateway refused the admin token; give MCPOOL_ADMIN_TOKEN the value that it started with".to_owned())),
            400 | 404 => Err(CliError::Usage(reason)),
            _ => Err(CliError::Failed(reason)),
        }
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<(u16, Value), Box<dyn std::error::Error>> {
        let socket = tokio::net::TcpStream::connect(self.address).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, "localhost")
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token))
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(Bytes::from(body.map(Value::to_string).unwrap_or_default())))?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((
            head.status.as_u16(),
            serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default(),
        ))
    }
}

/// Text as one segment of a path.
pub fn segment(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}
