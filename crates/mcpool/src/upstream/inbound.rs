//! Giving each message from a server to whom it belongs, or to nobody.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use mcpool_wire::framing::{Invalid, Parsed};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Key, Kind, LogLevel, Message, Method, RpcError, code};
use tokio::time::{Instant, timeout};

use super::connection::Connection;
use super::listing::ListKind;
use super::table::{Unclaimed, Users};
use super::{Core, Recipients};
use crate::caller::{Answer, ClientId, Question};
use crate::config::Share;
use crate::net::Cause;
use crate::transport::Receiver;

const LOGGED_CHARS: usize = 2000;
const REMEMBERED_ELICITATIONS: usize = 256;
/// How long a session's client has to name its roots when no call is waiting.
const ROOTS_WAIT: Duration = Duration::from_secs(30);

const AMBIGUOUS: &str = "mcpool cannot tell which client this question is for, as several share this server. \
    List the tool under `interactive` in mcpool's config, or call it again.";

impl Receiver for Connection {
    fn receive(&self, parsed: Parsed, stream_of: Option<u64>) {
        let message = match parsed {
            Ok(message) => message,
            Err(invalid) => return self.on_invalid(invalid),
        };
        self.heard.store(true, Ordering::Relaxed);
        if message.is_reply() {
            let mut table = self.table.lock();
            let is_anonymous_error = message.kind() == Kind::Error && message.id() == b"null";
            if let Some(id) = json::number(message.id())
                .or_else(|| table.only_request().filter(|_| is_anonymous_error))
            {
                table.finish(id, Ok(message));
            }
        } else if let Some(host) = self.host.upgrade() {
            match message.kind() {
                Kind::Request => self.on_request(&host, &message, stream_of),
                _ => self.on_notification(&host, &message, stream_of),
            }
        }
    }

    fn disturbed(&self, cause: Cause) {
        if let Some(host) = self.host.upgrade() {
            host.disturbed(self, &cause);
        }
    }

    fn missed(&self) {
        if let Some(host) = self.host.upgrade() {
            ListKind::ALL.into_iter().for_each(|kind| host.mark_stale(self, kind));
        }
    }

    fn closed(&self, cause: Cause) {
        // The host hears first, so that no woken call picks this connection again.
        if let Some(host) = self.host.upgrade() {
            host.lose(self, &cause);
        }
        self.close(&cause);
    }
}

impl Connection {
    fn on_invalid(&self, invalid: Invalid) {
        match (&invalid.id, invalid.is_request) {
            (Some(id), true) => self.answer(id, &Err(invalid.error.into())),
            (Some(id), false) => {
                if let Some(id) = json::number(id) {
                    self.table.lock().finish(id, Err(Cause::Malformed(invalid.error)));
                }
            }
            (None, _) if invalid.start.is_empty() => {
                self.log(None, &format!("skipped: {}", invalid.error))
            }
            (None, _) => {
                self.host.upgrade().inspect(|host| host.counts.lock().stray_lines += 1);
                self.log(
                    None,
                    &format!("not a message: {}", String::from_utf8_lossy(&invalid.start)),
                );
            }
        }
    }

    fn on_notification(&self, host: &Core, message: &Message, stream_of: Option<u64>) {
        let deliver = |id: Option<u64>| id.is_some_and(|id| self.table.lock().deliver(id, message));
        match message.method() {
            Method::Progress => _ = deliver(message.get(Key::ReportedToken).and_then(json::number)),
            Method::Acknowledged => {
                _ = deliver(stream_of.or(message.get(Key::SubscriptionId).and_then(json::number)))
            }
            Method::ToolsChanged => host.mark_stale(self, ListKind::Tools),
            Method::PromptsChanged => host.mark_stale(self, ListKind::Prompts),
            Method::ResourcesChanged => host.mark_stale(self, ListKind::Resources),
            Method::ResourceUpdated => host.forward_notification(message, &Recipients::Subscribers),
            Method::Cancelled => self.table.lock().offer_to_calls(message),
            Method::ElicitationComplete => {
                let id = json::get_text(message.body(), "elicitationId").unwrap_or_default();
                let sent_to = self
                    .elicitations
                    .lock()
                    .iter()
                    .find(|(known, _)| *known == id)
                    .map(|(_, client)| *client);
                if !deliver(stream_of)
                    && let Some(client) = sent_to
                {
                    host.forward_notification(message, &Recipients::Client(client));
                }
            }
            Method::Log => self.on_log(host, message, stream_of),
            _ => _ = deliver(stream_of),
        }
    }

    fn on_log(&self, host: &Core, message: &Message, stream_of: Option<u64>) {
        let logger = json::get_text(message.body(), "logger").map(|logger| format!("{logger}: "));
        let data = json::get(message.body(), "data").unwrap_or_default();
        let text = json::text(data).unwrap_or_else(|| String::from_utf8_lossy(data));
        self.log(LogLevel::of(message), &(logger.unwrap_or_default() + &text));

        let mut table = self.table.lock();
        let recipients = match (stream_of, table.users().clone()) {
            (Some(id), _) => {
                table.deliver(id, message);
                return;
            }
            (None, Users::Several) => return,
            (None, users) => match (table.claimant(Instant::now()), users) {
                (Ok((id, _)), _) => {
                    table.deliver(id, message);
                    return;
                }
                (Err(Unclaimed::NoCall), Users::One(user)) => Recipients::User(user),
                _ => return,
            },
        };
        drop(table);
        host.forward_notification(message, &recipients);
    }

    /// Tells the operator, in the server's own log where it has one.
    fn log(&self, level: Option<LogLevel>, text: &str) {
        let Some(host) = self.host.upgrade() else { return };
        let text = host.redactor().redact(&text.chars().take(LOGGED_CHARS).collect::<String>());
        if let Some(pipe) = self.link.pipe() {
            pipe.note(&format!("[{}] {text}", level.map_or("stdout", LogLevel::name)));
        }
        let (server, text) = (&host.label, crate::base::redact::printable(&text));
        match level.unwrap_or(LogLevel::Info) {
            LogLevel::Debug => tracing::debug!(target: "mcpool::server", server, "{text}"),
            LogLevel::Info | LogLevel::Notice => {
                tracing::info!(target: "mcpool::server", server, "{text}")
            }
            LogLevel::Warning => tracing::warn!(target: "mcpool::server", server, "{text}"),
            _ => tracing::error!(target: "mcpool::server", server, "{text}"),
        }
    }

    fn on_request(&self, host: &Arc<Core>, request: &Message, stream_of: Option<u64>) {
        let answer = match request.method() {
            Method::Ping => Ok(Bytes::from_static(b"{}")),
            Method::ListRoots if !host.config.roots.is_empty() => Ok(host.configured_roots()),
            Method::ListRoots if host.config.share != Share::Session => Err(RpcError::new(
                code::METHOD_NOT_FOUND,
                "This server is shared, so it gets no client's roots. Set `roots` or `share: session` in mcpool's config.",
            )),
            method if method.is_question() => match self.route_question(host, request, stream_of) {
                Ok(()) => return,
                Err(refusal) => Err(refusal),
            },
            _ => Err(RpcError::new(code::METHOD_NOT_FOUND, "Method not found")),
        };
        self.answer(request.id(), &answer);
    }

    fn route_question(
        &self,
        host: &Arc<Core>,
        question: &Message,
        stream_of: Option<u64>,
    ) -> Result<(), RpcError> {
        let mut table = self.table.lock();
        let task = question.get(Key::RelatedTask).and_then(|task| json::get_text(task, "taskId"));
        let call = match (stream_of.filter(|id| table.is_call(*id)), task) {
            (Some(id), _) => Ok(id),
            (None, Some(task)) => table.waiting_on(&task).ok_or(Unclaimed::NoCall),
            (None, None) => table.claimant(Instant::now()).map(|(id, _)| id),
        };
        let call = call.map(|id| table.deliver(id, question));
        drop(table);
        match call {
            Ok(true) => Ok(()),
            _ if question.method() == Method::ListRoots => {
                self.ask_session_for_roots(host, question)
            }
            Ok(false) | Err(Unclaimed::NoCall) => Err(no_call()),
            Err(Unclaimed::Ambiguous(tools)) => {
                tracing::warn!(
                    server = host.label,
                    "refused a question that could be for several clients; set `interactive`"
                );
                host.learn_interactive(&tools);
                Err(RpcError::new(code::REFUSED, AMBIGUOUS))
            }
        }
    }

    fn ask_session_for_roots(&self, host: &Core, request: &Message) -> Result<(), RpcError> {
        let session = host
            .session_client()
            .filter(|session| session.client().declares(&["roots"]))
            .ok_or_else(no_call)?;
        let turn = host.roots_turns.clone().try_acquire_owned().map_err(|_| no_call())?;
        let (this, id) = (self.this.clone(), request.id().to_vec());
        tokio::spawn(async move {
            let question =
                Question { method: Method::ListRoots, params: Bytes::from_static(b"{}") };
            let answer: Answer =
                timeout(ROOTS_WAIT, session.ask(question)).await.unwrap_or_else(|_| Err(no_call()));
            this.upgrade().inspect(|this| this.answer(&id, &answer));
            drop(turn);
        });
        Ok(())
    }

    /// The call that took a question has ended. Another call of that client may have caused it.
    pub(super) fn hand_over(&self, question: &Message, client: Option<ClientId>) {
        let mut table = self.table.lock();
        let heir = table.claimant(Instant::now()).ok().filter(|(_, heir)| Some(*heir) == client);
        if !heir.is_some_and(|(id, _)| table.deliver(id, question)) {
            drop(table);
            self.answer(question.id(), &Err(no_call()));
        }
    }

    /// Notes who is sent to a URL, so that word of its completion reaches only them.
    pub(super) fn remember_elicitation(&self, params: &[u8], client: ClientId) {
        if let Some(id) = json::get_text(params, "elicitationId") {
            let mut known = self.elicitations.lock();
            if known.len() >= REMEMBERED_ELICITATIONS {
                known.pop_front();
            }
            known.push_back((id.chars().take(LOGGED_CHARS).collect(), client));
        }
    }
}

fn no_call() -> RpcError {
    RpcError::new(code::REFUSED, "No client is waiting that could answer this question.")
}

impl Core {
    pub(super) fn configured_roots(&self) -> Bytes {
        let roots = self.config.roots.iter().map(|root| {
            Object::new()
                .text("uri", &root.uri)
                .maybe("name", root.name.as_deref().map(json::quote))
                .finish()
        });
        Object::new().raw("roots", json::array(roots)).finish().into()
    }
}
