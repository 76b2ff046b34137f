//! Routes each message from a server to the call or client that it belongs to, or to nobody.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use mcpool_wire::framing::{Invalid, Parsed};
use mcpool_wire::{Era, Key, Kind, LogLevel, Message, Method, RpcError, code, json};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::attribution::no_call;
use super::{Connection, Lifecycle};
use crate::base::deadline::timeout;
use crate::base::redact::printable;
use crate::base::workers::Job;
use crate::caller::{Answer, ClientId, Question};
use crate::config::Share;
use crate::net::Cause;
use crate::transport::MessageHandler;
use crate::upstream::listing::ListKind;
use crate::upstream::questions::{InteractiveTools, QuestionLimits, configured_roots};
use crate::upstream::server_info::ServerInfo;
use crate::upstream::state::{NotificationRate, Unattributed, UsersSeen};
use crate::upstream::watchers::{Recipients, Watchers};

const LOGGED_CHARS: usize = 2000;
const REMEMBERED_ELICITATIONS: usize = 256;
/// How long a session's client has to name its roots when no call is waiting.
const ROOTS_WAIT: Duration = Duration::from_secs(30);

/// The parts of an instance that act on what a server sends outside its replies.
#[derive(Clone)]
pub(crate) struct InboundTargets {
    pub server: Arc<ServerInfo>,
    /// Weak, because the lifecycle owns the current connection.
    pub lifecycle: Weak<Lifecycle>,
    pub watchers: Arc<Watchers>,
    pub questions: Arc<QuestionLimits>,
    pub interactive: Arc<InteractiveTools>,
}

impl MessageHandler for Connection {
    fn on_message(&self, parsed: Parsed, stream_id: Option<u64>) {
        let message = match parsed {
            Ok(message) => message,
            Err(invalid) => return self.on_invalid(invalid),
        };
        self.has_received.store(true, Ordering::Relaxed);
        if message.is_reply() {
            match json::number(message.id()) {
                Some(id) => self.in_flight.lock().finish(id, Ok(message), Instant::now()),
                None if message.kind() == Kind::Error => self.on_error_without_id(message),
                None => {}
            }
        } else if message.kind() == Kind::Request {
            self.on_request(&message, stream_id);
        } else {
            self.on_notification(&message, stream_id);
        }
    }

    fn on_failure(&self, cause: Cause) {
        if let Some(lifecycle) = self.targets.lifecycle.upgrade() {
            lifecycle.request_failed(self, &cause);
        }
    }

    fn on_gap(&self) {
        ListKind::ALL.into_iter().for_each(|kind| self.mark_stale(kind));
    }

    fn on_close(&self, cause: Cause) {
        // The lifecycle hears first, so that no woken call picks this connection again.
        if let Some(lifecycle) = self.targets.lifecycle.upgrade() {
            lifecycle.connection_lost(self, &cause);
        }
        self.close(&cause);
    }
}

impl Connection {
    fn mark_stale(&self, kind: ListKind) {
        if let Some(lifecycle) = self.targets.lifecycle.upgrade() {
            lifecycle.mark_stale(self, kind);
        }
    }

    /// Handles an error that names no request. After the handshake it may answer a notification, as
    /// it does with hand-written servers, so it is only logged.
    fn on_error_without_id(&self, error: Message) {
        let mut in_flight = self.in_flight.lock();
        if let Some(id) = in_flight.only_request().filter(|_| self.negotiated.get().is_none()) {
            return in_flight.finish(id, Ok(error), Instant::now());
        }
        drop(in_flight);
        if self.admits(&self.log_rate, &error) {
            let text = format!("an error that names no request: {}", error.error_text());
            self.log(Some(LogLevel::Warning), &text);
        }
    }

    /// Ends the `subscriptions/listen` that a modern server has cancelled. Such a server sends no
    /// requests, so the id is one of mcpool's.
    fn on_cancelled_by_modern(&self, cancellation: &Message) {
        let mut in_flight = self.in_flight.lock();
        let id = cancellation.get(Key::RequestId).and_then(json::number);
        if let Some(id) = id.filter(|id| in_flight.is_own_request(*id)) {
            let cause = Cause::Protocol("it cancelled the request".to_owned());
            in_flight.finish(id, Err(cause), Instant::now());
        }
    }

    /// Handles text that is no valid message: fails the request that it names, or else logs it.
    fn on_invalid(&self, invalid: Invalid) {
        match (&invalid.id, invalid.is_request) {
            (Some(id), true) => self.answer(id, &Err(invalid.error.into())),
            (Some(id), false) => {
                if let Some(id) = json::number(id) {
                    let end = Err(Cause::Malformed(invalid.error));
                    self.in_flight.lock().finish(id, end, Instant::now());
                }
            }
            (None, _) if invalid.start.is_empty() => {
                self.log(None, &format!("skipped: {}", invalid.error))
            }
            (None, _) => {
                self.targets.lifecycle.upgrade().inspect(|it| it.count_stray_line());
                self.log(
                    None,
                    &format!("not a message: {}", String::from_utf8_lossy(&invalid.start)),
                );
            }
        }
    }

    fn on_notification(&self, message: &Message, stream_id: Option<u64>) {
        let deliver =
            |id: Option<u64>| id.is_some_and(|id| self.in_flight.lock().deliver(id, message));
        match message.method() {
            Method::Progress => _ = deliver(message.get(Key::ReportedToken).and_then(json::number)),
            Method::Acknowledged => {
                _ = deliver(stream_id.or(message.get(Key::SubscriptionId).and_then(json::number)))
            }
            Method::ToolsChanged => self.mark_stale(ListKind::Tools),
            Method::PromptsChanged => self.mark_stale(ListKind::Prompts),
            Method::ResourcesChanged => self.mark_stale(ListKind::Resources),
            Method::ResourceUpdated if !self.admits(&self.update_rate, message) => {
                self.targets.watchers.report_missed_updates()
            }
            Method::ResourceUpdated => {
                self.targets.watchers.forward_notification(message, &Recipients::Subscribers)
            }
            Method::Cancelled if self.era() == Era::Modern => self.on_cancelled_by_modern(message),
            Method::Cancelled => self.in_flight.lock().deliver_to_all_calls(message),
            Method::ElicitationComplete if !Job::is_large(message.bytes().len()) => {
                let id = json::get_text(message.body(), "elicitationId").unwrap_or_default();
                let sent_to = self
                    .elicitations
                    .lock()
                    .iter()
                    .rfind(|(known, _)| *known == id)
                    .map(|(_, client)| *client);
                if !deliver(stream_id)
                    && let Some(client) = sent_to
                {
                    self.targets
                        .watchers
                        .forward_notification(message, &Recipients::Client(client));
                }
            }
            Method::TaskStatus | Method::TaskChanged => self.deliver_to_task(message),
            Method::Log => self.on_log(message, stream_id),
            _ => _ = deliver(stream_id),
        }
    }

    /// Whether a notification is within its rate. Warns, ever more rarely, of those that are not.
    fn admits(&self, rate: &Mutex<NotificationRate>, message: &Message) -> bool {
        let outcome = rate.lock().admit(message.bytes().len(), Instant::now());
        if let Err(dropped) = outcome
            && dropped == 10_u64.pow(dropped.ilog10())
        {
            let (server, method) = (&self.targets.server.label, message.method().name());
            tracing::warn!(
                server,
                "{method} comes too fast or too large; dropped {dropped} so far"
            );
        }
        outcome.is_ok()
    }

    /// Logs a server's log message, and passes it on if it can belong to only one call or user.
    /// Past the server's rate, a message reaches only its own call.
    fn on_log(&self, message: &Message, stream_id: Option<u64>) {
        let is_admitted = self.admits(&self.log_rate, message);
        if is_admitted {
            let logger =
                json::get_text(message.body(), "logger").map(|logger| format!("{logger}: "));
            let data = json::get(message.body(), "data").unwrap_or_default();
            let text = json::text(data).unwrap_or_else(|| String::from_utf8_lossy(data));
            self.log(LogLevel::of(message), &(logger.unwrap_or_default() + &text));
        }

        let mut in_flight = self.in_flight.lock();
        let recipients = match (stream_id, in_flight.users().clone()) {
            (Some(id), _) => {
                in_flight.deliver(id, message);
                return;
            }
            (None, UsersSeen::Several) => return,
            (None, users) => match (in_flight.attribute(Instant::now()), users) {
                (Ok((id, _)), _) => {
                    in_flight.deliver(id, message);
                    return;
                }
                (Err(Unattributed::NoCall), UsersSeen::One(user)) if is_admitted => {
                    Recipients::User(user)
                }
                _ => return,
            },
        };
        drop(in_flight);
        self.targets.watchers.forward_notification(message, &recipients);
    }

    /// Writes a server's text to mcpool's log, and to the server's own log file if it has one.
    fn log(&self, level: Option<LogLevel>, text: &str) {
        let server = &self.targets.server;
        let text = server.redactor().redact(&text.chars().take(LOGGED_CHARS).collect::<String>());
        if let Some(stdio) = self.transport.stdio() {
            stdio.append_to_log(&format!("[{}] {text}", level.map_or("stdout", LogLevel::name)));
        }
        let (server, text) = (&server.label, printable(&text));
        match level.unwrap_or(LogLevel::Info) {
            LogLevel::Debug => tracing::debug!(target: "mcpool::server", server, "{text}"),
            LogLevel::Info | LogLevel::Notice => {
                tracing::info!(target: "mcpool::server", server, "{text}")
            }
            LogLevel::Warning => tracing::warn!(target: "mcpool::server", server, "{text}"),
            _ => tracing::error!(target: "mcpool::server", server, "{text}"),
        }
    }

    /// Answers a server's request here, or routes it to a call if it is a question.
    fn on_request(&self, request: &Message, stream_id: Option<u64>) {
        let config = &self.targets.server.config;
        let answer = match request.method() {
            Method::Ping => Ok(Bytes::from_static(b"{}")),
            Method::ListRoots if !config.roots.is_empty() => Ok(configured_roots(config)),
            Method::ListRoots if let Some(shared) = &self.targets.server.roots => {
                match shared.agreed_answer() {
                    Some(roots) => Ok(roots),
                    // In a call, the caller knows best.
                    None if self.deliver_question(request, stream_id).is_ok() => return,
                    None => match self.ask_editors_for_roots(request) {
                        Ok(()) => return,
                        Err(refusal) => Err(refusal),
                    },
                }
            }
            Method::ListRoots if config.share != Share::Session => Err(RpcError::new(
                code::METHOD_NOT_FOUND,
                "This server is shared, so it gets no client's roots. Set `roots` or `share: session` in mcpool's config.",
            )),
            method if method.is_question() => match self.route_question(request, stream_id) {
                Ok(()) => return,
                Err(refusal) => Err(refusal),
            },
            _ => Err(RpcError::new(code::METHOD_NOT_FOUND, "Method not found")),
        };
        self.answer(request.id(), &answer);
    }

    /// Gives a question to its call. The error is the refusal to send back.
    fn route_question(&self, question: &Message, stream_id: Option<u64>) -> Result<(), RpcError> {
        match self.deliver_question(question, stream_id) {
            Ok(()) => Ok(()),
            _ if question.method() == Method::ListRoots => self.ask_session_for_roots(question),
            Err(reason) => Err(self.refuse_question(reason)),
        }
    }

    /// Answers a request for roots that no call can take from those of the local clients, in the
    /// background.
    fn ask_editors_for_roots(&self, request: &Message) -> Result<(), RpcError> {
        let permit = self.targets.questions.try_roots_permit().ok_or_else(no_call)?;
        let (this, id) = (self.this.clone(), request.id().to_vec());
        let server = self.targets.server.clone();
        tokio::spawn(async move {
            let Some(shared) = &server.roots else { return };
            let answer = shared.best_answer().await.ok_or_else(|| {
                RpcError::new(
                    code::METHOD_NOT_FOUND,
                    "This server's clients have no roots in common.",
                )
            });
            this.upgrade().inspect(|this| this.answer(&id, &answer));
            drop(permit);
        });
        Ok(())
    }

    /// Asks the session's client for its roots, in the background, when no call can take the
    /// question.
    fn ask_session_for_roots(&self, request: &Message) -> Result<(), RpcError> {
        let session = self
            .targets
            .watchers
            .session_client()
            .filter(|session| session.client().declares(&["roots"]))
            .ok_or_else(no_call)?;
        let permit = self.targets.questions.try_roots_permit().ok_or_else(no_call)?;
        let (this, id) = (self.this.clone(), request.id().to_vec());
        tokio::spawn(async move {
            let question = Question::new(Method::ListRoots, Bytes::from_static(b"{}"));
            let answer: Answer =
                timeout(ROOTS_WAIT, session.ask(question)).await.unwrap_or_else(|_| Err(no_call()));
            this.upgrade().inspect(|this| this.answer(&id, &answer));
            drop(permit);
        });
        Ok(())
    }

    /// Records which client was sent to a URL, so that only that client is notified of the
    /// completion.
    pub fn remember_elicitation(&self, params: &[u8], client: ClientId) {
        if let Some(id) = json::get_text(params, "elicitationId") {
            let mut known = self.elicitations.lock();
            if known.len() >= REMEMBERED_ELICITATIONS {
                known.pop_front();
            }
            known.push_back((id.chars().take(LOGGED_CHARS).collect(), client));
        }
    }
}
