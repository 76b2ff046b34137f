//! One live connection: its transport, its requests in flight and what was negotiated on it.
//!
//! `handshake` opens a connection, with the `offers` that the server takes. `inbound` routes what the server sends, `attribution` finds the
//! call behind a question, `health` checks that the server is alive, and `lifecycle` records which
//! connection is the current one.

mod attribution;
mod handshake;
mod health;
mod inbound;
mod lifecycle;
mod offers;
mod open_tasks;
mod pending;
mod stale_lists;
mod subscriptions;

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Frame, Key, Kind, LogLevel, Message, Method, TASKS_EXTENSION, Version};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(super) use self::handshake::{Handshake, into_result};
pub(super) use self::health::HealthCheck;
pub(super) use self::inbound::InboundTargets;
pub(super) use self::lifecycle::Lifecycle;
pub(crate) use self::lifecycle::PendingLists;
use self::open_tasks::OpenTasks;
use self::pending::PendingRequest;
pub(super) use self::pending::RequestStep;
use self::stale_lists::StaleLists;
pub(super) use self::subscriptions::SubscriptionSync;
use self::subscriptions::Subscriptions;
use super::listing::ListKind;
use super::questions::pool_capabilities;
use super::state::{CallOwner, InFlight, NotificationRate};
use crate::base::deadline::timeout;
use crate::caller::{Answer, ClientId};
use crate::net::{Cause, Fault, says_session_is_lost};
use crate::transport::{HeaderFields, MessageHandler, Transport};

/// mcpool's name and version, as MCP states them.
pub const IMPLEMENTATION: &str =
    concat!(r#"{"name":"mcpool","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// How long a call is delayed by a server that ignores `logging/setLevel`.
const SET_LEVEL_WAIT: Duration = Duration::from_secs(1);

/// What the handshake established about the server.
pub(crate) struct Negotiated {
    pub version: Version,
    pub capabilities: Bytes,
    pub instructions: Option<String>,
    /// The server's name and version, as JSON.
    pub server_info: Option<Bytes>,
}

/// What era and transport a server turned out to speak. The next handshake tries them first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DetectedProtocol {
    era: Era,
    is_legacy_sse: bool,
}

/// One open connection to a server. Dropping the last handle closes it, so a connection that was
/// replaced lives until its calls end.
pub(crate) struct Connection {
    pub transport: Transport,
    /// Set when the handshake ends.
    pub negotiated: OnceLock<Negotiated>,
    /// Cancelled once new calls no longer come here.
    pub retired: CancellationToken,
    pub stale_lists: StaleLists,
    pub subscriptions: Subscriptions,
    pub tasks: OpenTasks,
    in_flight: Mutex<InFlight>,
    /// Whether an exclusive call has lost a question because of a cancelled call.
    has_refused_after_cancellation: AtomicBool,
    targets: InboundTargets,
    this: Weak<Self>,
    /// Whether a message has arrived since the current health check began.
    has_received: AtomicBool,
    /// Starts a health check at once.
    check_due: Notify,
    /// Limit the log messages, and the resource updates, that go further than one call.
    log_rate: Mutex<NotificationRate>,
    update_rate: Mutex<NotificationRate>,
    /// The log level that a legacy server was last asked for.
    log_level: Mutex<Option<LogLevel>>,
    /// The ids of the latest URL elicitations, each with the client that got it, newest last.
    elicitations: Mutex<VecDeque<(String, ClientId)>>,
}

impl Connection {
    /// Wraps a transport, and starts reading from it.
    fn new(transport: Transport, targets: InboundTargets) -> Arc<Self> {
        let connection = Arc::new_cyclic(|this| Self {
            transport,
            negotiated: OnceLock::new(),
            retired: CancellationToken::new(),
            stale_lists: StaleLists::default(),
            subscriptions: Subscriptions::default(),
            tasks: OpenTasks::default(),
            in_flight: Mutex::default(),
            has_refused_after_cancellation: AtomicBool::new(false),
            targets,
            this: this.clone(),
            has_received: AtomicBool::new(false),
            check_due: Notify::new(),
            log_rate: Mutex::default(),
            update_rate: Mutex::default(),
            log_level: Mutex::default(),
            elicitations: Mutex::default(),
        });
        connection.transport.start(connection.this.clone() as Weak<dyn MessageHandler>);
        connection
    }

    /// The protocol revision, once the handshake has ended.
    pub fn version(&self) -> Option<Version> {
        self.negotiated.get().map(|negotiated| negotiated.version)
    }

    pub fn era(&self) -> Era {
        self.version().map_or(Era::Legacy, Version::era)
    }

    /// Whether requests carry their method, name and some arguments in HTTP headers too.
    pub fn mirrors_headers(&self) -> bool {
        self.era() == Era::Modern && self.transport.stdio().is_none()
    }

    fn protocol(&self) -> DetectedProtocol {
        DetectedProtocol { era: self.era(), is_legacy_sse: self.transport.name() == "sse" }
    }

    /// Whether the server declared the capability at the end of this chain of keys.
    pub fn declares(&self, path: &[&str]) -> bool {
        self.negotiated
            .get()
            .and_then(|negotiated| json::path(&negotiated.capabilities, path))
            .is_some_and(|value| value != b"false")
    }

    /// Gives a new request its id and mailbox. A client's call comes with its owner.
    pub fn register(&self, owner: Option<CallOwner>) -> Result<PendingRequest<'_>, Fault> {
        let client = owner.as_ref().map(|owner| owner.client);
        let id = self.in_flight.lock().insert(owner).map_err(Cause::not_sent)?;
        Ok(PendingRequest::new(self, id, client))
    }

    /// Sends a request of mcpool's own, and waits for the reply.
    pub fn request(&self, method: Method, params: Object) -> BoxFuture<'_, Result<Message, Fault>> {
        Box::pin(async move {
            let reply = self.request_in(self.version(), method, params, |_| {}).await?;
            // An error about one resource or task may be the server's own text.
            match method.name_key().is_none() && self.may_report_lost_session(&reply) {
                true => Err(Cause::SessionExpired.rejected()),
                false => Ok(reply),
            }
        })
    }

    /// Whether a reply is an error that speaks of a lost session.
    pub fn may_report_lost_session(&self, reply: &Message) -> bool {
        reply.kind() == Kind::Error
            && self.era() == Era::Legacy
            && says_session_is_lost(&reply.error_text())
    }

    /// Asks the server whether it has lost the session. SDKs answer a ping even without one.
    pub async fn has_lost_session(&self) -> bool {
        let declared = ListKind::ALL.into_iter().find(|kind| self.declares(&[kind.capability()]));
        let list = self.request(declared.unwrap_or(ListKind::Tools).method(), Object::new());
        let outcome = timeout(self.targets.server.config.retry.check_timeout, list).await;
        matches!(outcome, Ok(Err(Fault { cause: Cause::SessionExpired, .. })))
    }

    /// Like [`Self::request`], in a given revision and with a callback for notifications.
    async fn request_in(
        &self,
        version: Option<Version>,
        method: Method,
        mut params: Object,
        mut on_notification: impl FnMut(Message),
    ) -> Result<Message, Fault> {
        if version.is_some_and(|version| version.era() == Era::Modern) {
            let mut capabilities = self.pool_capabilities(Era::Modern);
            if method == Method::GetTask {
                let path = ["extensions", TASKS_EXTENSION];
                capabilities = json::with_path(&capabilities, &path, Some(b"{}"));
            }
            let meta = Object::new()
                .raw(Key::ProtocolVersion.name(), Version::MODERN_JSON)
                .raw(Key::ClientInfo.name(), IMPLEMENTATION)
                .raw(Key::ClientCapabilities.name(), capabilities);
            params = params.raw("_meta", meta.finish());
        }
        let mut pending = self.register(None)?;
        let (id, params) = (pending.id.to_string(), params.finish());
        let frame = match &params[..] {
            // The official SDKs leave empty `params` out, and some servers refuse them.
            b"{}" => {
                let head = Object::new().text("jsonrpc", "2.0").raw("id", &id);
                head.text("method", method.name()).finish().into()
            }
            _ => mcpool_wire::request(id.as_bytes(), method, &params),
        };
        let mut sending =
            pin!(self.transport.request(pending.id, frame, HeaderFields::new(version, method)));
        let mut is_sending = true;
        let outcome = loop {
            tokio::select! {
                biased;
                event = pending.next() => match event {
                    RequestStep::Message(message) => on_notification(message),
                    RequestStep::End(outcome) => break outcome,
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
        self.send_detached(frame, Method::Other);
    }

    /// Sends a notification or an answer without waiting, and ignores a failure.
    pub fn send_detached(&self, frame: Frame, method: Method) {
        self.transport.send_detached(frame, HeaderFields::new(self.version(), method));
    }

    /// Lowers a legacy server's log level to `level`. Such a server has one level for all its
    /// callers, so it gets the lowest that any caller asked for.
    pub async fn lower_log_level(&self, level: LogLevel) {
        if self.era() == Era::Modern
            || self.log_level.lock().is_some_and(|current| current <= level)
        {
            return;
        }
        *self.log_level.lock() = Some(level);
        if self.declares(&["logging"]) {
            let _ = timeout(
                SET_LEVEL_WAIT,
                self.request(Method::SetLevel, Object::new().text("level", level.name())),
            )
            .await;
        }
    }

    /// Fails the calls in flight and closes the transport.
    pub fn close(&self, cause: &Cause) {
        // The transport closes first, so that a request which is not yet written never will be.
        self.transport.close();
        self.in_flight.lock().close(cause);
        self.retired.cancel();
    }

    fn pool_capabilities(&self, era: Era) -> Vec<u8> {
        pool_capabilities(&self.targets.server, &self.targets.watchers, era)
    }
}
