//! The ledger: an append-only file in which a scripted server records what it saw and did. The file
//! outlives the server's processes.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Message, process};

/// A message is truncated to this many bytes in the ledger.
const LONGEST_RECORD: usize = 64 * 1024;

/// One line of a ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A server process started.
    Started(Launch),
    /// A launcher process started, with this pid.
    Launcher(u32),
    /// A TCP connection was accepted.
    Connected,
    /// A message or an HTTP request arrived, whether or not it was then accepted.
    Received(Received),
    /// The call with this text began to run.
    Ran(String),
    /// The call with this text reached its last step.
    Finished(String),
    /// The call with this text was cancelled.
    Cancelled(String),
    /// A legacy question was answered or refused with this message.
    Answered(String),
    /// The gateway subscribed to this resource, in either era.
    Subscribed(String),
    /// The gateway unsubscribed from this resource.
    Unsubscribed(String),
    /// The gateway opened a stream for the server's notifications.
    Listening,
    /// Standard input ended.
    InputClosed,
    /// `SIGTERM` arrived.
    Terminated,
}

/// How a server process was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The process id.
    pub pid: u32,
    /// The arguments, without the command.
    pub args: Vec<String>,
    /// The whole environment.
    pub env: BTreeMap<String, String>,
    /// The working directory.
    pub cwd: PathBuf,
}

/// A message or an HTTP request that a server received.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Received {
    /// The line or the body.
    pub raw: String,
    /// The HTTP request line, such as `POST /mcp HTTP/1.1`.
    pub line: String,
    /// The HTTP headers, by lower-case name.
    pub headers: BTreeMap<String, String>,
}

impl Received {
    pub(crate) fn new(raw: &str) -> Self {
        Self { raw: raw[..raw.floor_char_boundary(LONGEST_RECORD)].to_owned(), ..Self::default() }
    }

    /// The message.
    pub fn message(&self) -> Message {
        Message::new(&self.raw)
    }

    /// One header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// Appends events to a ledger.
pub(crate) struct Writer(File);

impl Writer {
    pub fn open(dir: &Path) -> Self {
        let file = OpenOptions::new().create(true).append(true).open(dir.join("ledger"));
        Self(file.expect("a ledger"))
    }

    /// Appends an event, in one write so that processes do not interleave. A newline precedes the
    /// event too, so that a line cut short by `SIGKILL` does not spoil the next.
    pub fn record(&self, event: Event) {
        let line = format!("\n{}\n", serde_json::to_string(&event).expect("JSON"));
        (&self.0).write_all(line.as_bytes()).expect("room for the ledger");
    }
}

/// A snapshot of a server's ledger.
#[derive(Debug)]
pub struct Ledger(Vec<Event>);

impl Ledger {
    pub(crate) fn read(dir: &Path) -> Self {
        let bytes = fs::read(dir.join("ledger")).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().filter(|line| !line.is_empty());
        Self(lines.filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    /// All events, in order.
    pub fn events(&self) -> &[Event] {
        &self.0
    }

    /// How often `event` happened.
    pub fn count(&self, event: &Event) -> usize {
        self.0.iter().filter(|seen| *seen == event).count()
    }

    /// How often the call with this text ran.
    pub fn runs(&self, text: &str) -> usize {
        self.count(&Event::Ran(text.to_owned()))
    }

    /// How many calls ran.
    pub fn total_runs(&self) -> usize {
        self.0.iter().filter(|event| matches!(event, Event::Ran(_))).count()
    }

    /// Every message and HTTP request that arrived.
    pub fn arrivals(&self) -> impl Iterator<Item = &Received> {
        self.0.iter().filter_map(|event| match event {
            Event::Received(received) => Some(received),
            _ => None,
        })
    }

    /// The messages with this method.
    pub fn received(&self, method: &str) -> Vec<&Received> {
        self.arrivals().filter(|received| received.message().method() == method).collect()
    }

    /// The last message with this method.
    #[track_caller]
    pub fn last(&self, method: &str) -> &Received {
        match self.received(method).pop() {
            Some(received) => received,
            None => panic!("the server never received {method}"),
        }
    }

    /// The responses to the server's legacy questions.
    pub fn answers(&self) -> Vec<Message> {
        let answers = self.0.iter().filter_map(|event| match event {
            Event::Answered(raw) => Some(Message::new(raw)),
            _ => None,
        });
        answers.collect()
    }

    /// The server processes that were started.
    pub fn launches(&self) -> Vec<&Launch> {
        let launches = self.0.iter().filter_map(|event| match event {
            Event::Started(launch) => Some(launch),
            _ => None,
        });
        launches.collect()
    }

    /// The server and launcher processes that still run.
    pub fn alive(&self) -> Vec<u32> {
        let pids = self.0.iter().filter_map(|event| match event {
            Event::Started(Launch { pid, .. }) | Event::Launcher(pid) => Some(*pid),
            _ => None,
        });
        pids.filter(|&pid| process::is_alive(pid)).collect()
    }
}
