//! One live connection: a link, its requests in flight and the terms agreed on it.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Frame, Kind, LogLevel, Message, Method, Version};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Core;
use super::subscriptions::Subscriptions;
use super::table::{Event, Owner, Table};
use crate::caller::{Answer, ClientId};
use crate::net::{Cause, Delivery, Fault};
use crate::transport::{Labels, Link, Receiver};

/// mcpool's name and version, as MCP states them.
pub const IMPLEMENTATION: &str =
    concat!(r#"{"name":"mcpool","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// What a server said of itself.
pub(crate) struct Terms {
    pub version: Version,
    pub capabilities: Bytes,
    pub instructions: Option<String>,
}

/// Dropping the last handle closes it, so a replaced connection lives until its calls end.
pub(crate) struct Connection {
    pub link: Link,
    pub table: Mutex<Table>,
    pub terms: OnceLock<Terms>,
    pub host: Weak<Core>,
    pub this: Weak<Self>,
    /// Cancelled once new calls no longer come here.
    pub retired: CancellationToken,
    /// Whether anything has arrived since the flag was last cleared.
    pub heard: AtomicBool,
    pub check_due: Notify,
    /// One bit for each kind of list to fetch again.
    pub stale: AtomicU8,
    pub relist_due: Notify,
    pub subscriptions: Subscriptions,
    /// What a legacy server was last told to log.
    pub log_level: Mutex<Option<LogLevel>>,
    /// Who was sent to which URL elicitation, newest last.
    pub elicitations: Mutex<VecDeque<(String, ClientId)>>,
}

impl Connection {
    pub fn new(link: Link, host: Weak<Core>) -> Arc<Self> {
        let connection = Arc::new_cyclic(|this| Self {
            link,
            table: Mutex::default(),
            terms: OnceLock::new(),
            host,
            this: this.clone(),
            retired: CancellationToken::new(),
            heard: AtomicBool::new(false),
            check_due: Notify::new(),
            stale: AtomicU8::new(0),
            relist_due: Notify::new(),
            subscriptions: Subscriptions::default(),
            log_level: Mutex::default(),
            elicitations: Mutex::default(),
        });
        connection.link.start(connection.this.clone() as Weak<dyn Receiver>);
        connection
    }

    pub fn version(&self) -> Option<Version> {
        self.terms.get().map(|terms| terms.version)
    }

    pub fn era(&self) -> Era {
        self.version().map_or(Era::Legacy, Version::era)
    }

    /// The server's capability at the end of this chain of keys.
    pub fn offers(&self, path: &[&str]) -> bool {
        self.terms
            .get()
            .and_then(|terms| json::path(&terms.capabilities, path))
            .is_some_and(|value| value != b"false")
    }

    pub fn open(&self, owner: Option<(Owner, &Option<Arc<str>>)>) -> Result<Pending<'_>, Fault> {
        let client = owner.as_ref().map(|(owner, _)| owner.client);
        let id = self.table.lock().open(owner).map_err(Cause::not_sent)?;
        Ok(Pending { connection: self, id, client, stage: Stage::Waiting })
    }

    /// Makes a request of mcpool's own.
    pub async fn request(&self, method: Method, params: Object) -> Result<Message, Fault> {
        self.request_in(self.version(), method, params, |_| {}).await
    }

    pub async fn request_in(
        &self,
        version: Option<Version>,
        method: Method,
        mut params: Object,
        mut on_notification: impl FnMut(Message),
    ) -> Result<Message, Fault> {
        if version.is_some_and(|version| version.era() == Era::Modern) {
            use mcpool_wire::Key::{ClientCapabilities, ClientInfo, ProtocolVersion};
            let capabilities = self
                .host
                .upgrade()
                .map_or_else(|| b"{}".to_vec(), |host| host.declared_capabilities());
            let meta = Object::new().raw(ProtocolVersion.name(), Version::MODERN_JSON);
            let meta = meta
                .raw(ClientInfo.name(), IMPLEMENTATION)
                .raw(ClientCapabilities.name(), capabilities);
            params = params.raw("_meta", meta.finish());
        }
        let mut pending = self.open(None)?;
        let frame =
            mcpool_wire::request(pending.id.to_string().as_bytes(), method, &params.finish());
        let mut sending = pin!(self.link.request(pending.id, frame, Labels::new(version, method)));
        let mut is_sending = true;
        let outcome = loop {
            tokio::select! {
                biased;
                event = pending.next() => match event {
                    Step::Message(message) => on_notification(message),
                    Step::End(outcome) => break outcome,
                },
                sent = &mut sending, if is_sending => match sent.transpose() {
                    Some(outcome) => break outcome,
                    None => is_sending = false,
                },
            }
        };
        pending.settle(&outcome);
        outcome
    }

    /// Answers a request of the server's.
    pub fn answer(&self, id: &[u8], answer: &Answer) {
        let frame = match answer {
            Ok(result) => mcpool_wire::result(id, result),
            Err(error) => error.reply(id),
        };
        self.post(frame, Method::Other);
    }

    pub fn post(&self, frame: Frame, method: Method) {
        self.link.post(frame, Labels::new(self.version(), method));
    }

    /// Fails the calls in flight and closes the link.
    pub fn close(&self, cause: &Cause) {
        // The link goes first: what it has not written by now, it never will.
        self.link.close();
        self.table.lock().close(cause);
        self.retired.cancel();
    }
}

pub(crate) enum Step {
    Message(Message),
    End(Result<Message, Fault>),
}

#[derive(PartialEq)]
enum Stage {
    /// The server may be working on it.
    Waiting,
    /// The server is not working on it, and it may still be in the table.
    Settled,
    /// The table has let go of it.
    Gone,
}

/// A request in flight. Dropping it before its end cancels it.
pub(crate) struct Pending<'a> {
    connection: &'a Connection,
    pub id: u64,
    client: Option<ClientId>,
    stage: Stage,
}

impl Pending<'_> {
    pub async fn next(&mut self) -> Step {
        match poll_fn(|context| self.connection.table.lock().poll(self.id, context.waker())).await {
            Event::Message(message) => Step::Message(message),
            Event::End(end) => {
                self.stage = Stage::Gone;
                Step::End(end.map_err(|cause| self.fault(cause)))
            }
        }
    }

    /// Labels a failure, taking the request back if it has not left.
    pub fn fault(&mut self, cause: Cause) -> Fault {
        if self.connection.link.retract(self.id) { cause.not_sent() } else { cause.unknown() }
    }

    /// Records the outcome, and gives the notifications that came before it and are still unread.
    pub fn settle(&mut self, outcome: &Result<Message, Fault>) -> VecDeque<Message> {
        if self.stage == Stage::Waiting
            && !matches!(outcome, Err(Fault { delivery: Delivery::Unknown, .. }))
        {
            self.stage = Stage::Settled;
        }
        self.leave()
    }

    fn leave(&mut self) -> VecDeque<Message> {
        let connection = self.connection;
        let is_running = match std::mem::replace(&mut self.stage, Stage::Gone) {
            Stage::Gone => return VecDeque::new(),
            Stage::Settled => false,
            Stage::Waiting => !connection.link.retract(self.id),
        };
        let mut unread = connection.table.lock().remove(self.id, is_running.then(Instant::now));
        // Closing the stream is the signal in modern HTTP, and a handshake cannot be cancelled.
        let needs_word = connection.version().is_some_and(|version| {
            version.era() == Era::Legacy || connection.link.pipe().is_some()
        });
        if is_running && needs_word {
            let params = Object::new().integer("requestId", self.id).finish();
            connection.post(
                mcpool_wire::notification(Method::Cancelled, Some(&params)),
                Method::Cancelled,
            );
        }
        unread.retain(|message| {
            if message.kind() == Kind::Request {
                connection.hand_over(message, self.client);
            }
            message.kind() != Kind::Request
        });
        unread
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}
