//! Sends a call once, in the server's era, and handles what arrives until the call ends.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures_util::future::BoxFuture;
use mcpool_wire::{Era, Frame, Key, Kind, Message, Method, Version, code, json};
use tokio::time::Instant;

use super::Call;
use super::rounds::Continuation;
use crate::base::deadline::Deadline;
use crate::base::workers::{Job, offload};
use crate::caller::{Answer, ClientId, Holds, Question};
use crate::config::{ServerConfig, Share};
use crate::net::{Cause, Fault};
use crate::transport::HeaderFields;
use crate::upstream::connection::{Connection, IMPLEMENTATION, RequestStep};
use crate::upstream::questions::{QuestionLimits, call_capabilities, refused};
use crate::upstream::state::CallOwner;

const MAX_OPEN_QUESTIONS: usize = 64;
const SEARCHED_ERROR_BYTES: usize = 2048;

/// One sending of a call on one connection.
pub(super) struct Attempt<'a> {
    pub config: &'a ServerConfig,
    pub limits: &'a QuestionLimits,
    pub connection: &'a Connection,
    pub call: Call<'a>,
    pub continuation: Option<&'a Continuation>,
    pub is_exclusive: bool,
}

impl<'a> Attempt<'a> {
    /// Sends the request and waits for the reply. Fails if the server is silent for `timeout`, or
    /// takes longer than `max_timeout` in all.
    pub async fn run(&self, started: Instant) -> Result<Message, Fault> {
        let Self { config, connection, call, .. } = *self;
        let (client, method) = (call.caller.client(), call.request.method());
        let task = call.name.filter(|_| method.name_key() == Some(Key::TaskId)).map(str::to_owned);
        let user = client.user_key();
        let owner = CallOwner {
            client: client.id,
            user: user.clone(),
            is_session: client.is_session,
            tool: call.tool.cloned(),
            exclusive: self.is_exclusive,
            may_ask: call.may_ask()
                && connection.era() == Era::Legacy
                && config.share != Share::Session,
            task,
        };
        // Declared first so that it is dropped last, when the call is no longer in flight.
        let mut questions = OpenQuestions { connection, client: client.id, open: Vec::new() };
        let mut pending = connection.register(Some(owner))?;
        let fields = HeaderFields {
            name: call.name,
            mirrored: call.tool.map_or(&[], |tool| &tool.mirrored),
            arguments: call.request.get(Key::Arguments).unwrap_or(b"{}"),
            user: Some(&user),
            ..HeaderFields::new(connection.version(), method)
        };
        let mut sending =
            pin!(connection.transport.request(pending.id, self.frame(pending.id), fields));
        let mut is_sending = true;
        let timeout = client.timeout.unwrap_or(config.timeout);
        let max_timeout = config.max_timeout.max(timeout);
        let hard_limit = started + max_timeout;
        let mut deadline = pin!(Deadline::between(started, hard_limit.min(started + timeout)));
        let outcome = loop {
            tokio::select! {
                biased;
                step = pending.next() => match step {
                    RequestStep::End(outcome) => break outcome,
                    RequestStep::Message(message) => {
                        if Job::is_large(message.bytes().len()) {
                            offload(call.server).await;
                        }
                        if !self.on_message(pending.id, message, &mut questions) {
                            continue;
                        }
                    }
                },
                sent = &mut sending, if is_sending => match sent.transpose() {
                    Some(outcome) => break outcome,
                    None => {
                        is_sending = false;
                        continue;
                    }
                },
                () = questions.answer_next() => {}
                () = &mut deadline => {
                    let is_hard = deadline.end() == hard_limit;
                    let limit = if is_hard { max_timeout } else { timeout };
                    break Err(pending.fault(Cause::Timeout(limit)));
                }
            }
            // Renew the timeout. The time that a person takes to answer is not the server's
            // silence.
            let now = Instant::now();
            let renewed =
                if questions.open.is_empty() { hard_limit.min(now + timeout) } else { hard_limit };
            if renewed != deadline.end() {
                deadline.as_mut().reset(renewed);
            }
            // A steady stream of messages would keep the deadline from being polled.
            if renewed == hard_limit && deadline.as_mut().has_passed() {
                break Err(pending.fault(Cause::Timeout(max_timeout)));
            }
        };
        let unread = pending.settle(&outcome);
        if Job::is_large(unread.iter().chain(&outcome).map(|it| it.bytes().len()).sum()) {
            offload(call.server).await;
        }
        for notification in unread {
            self.on_message(pending.id, notification, &mut questions);
        }
        if let Ok(reply) = &outcome
            && reply.kind() == Kind::Error
        {
            self.advise_on_progress_token(reply);
        }
        if let Ok(reply) = &outcome
            && reply.error_code() == Some(code::URL_ELICITATION_REQUIRED)
        {
            let required = reply.get(Key::Data).and_then(|data| json::get(data, "elicitations"));
            json::elements(required.unwrap_or_default())
                .for_each(|params| connection.remember_elicitation(params, client.id));
        }
        outcome
    }

    /// Names the setting in the log, if an error is about the token that mcpool added to a call.
    fn advise_on_progress_token(&self, error: &Message) {
        let start = &error.bytes()[..error.bytes().len().min(SEARCHED_ERROR_BYTES)];
        if self.config.requests_progress
            && self.call.request.get(Key::ProgressToken).is_none()
            && memchr::memmem::find(start, b"progressToken").is_some()
        {
            let server = self.call.server;
            tracing::warn!(server, "it refused a progress token; set `request_progress: false`");
        }
    }

    /// Handles a notification or a question that came before the reply. Returns whether it renews
    /// the timeout.
    fn on_message(&self, id: u64, message: Message, questions: &mut OpenQuestions<'a>) -> bool {
        match (message.kind(), message.method()) {
            (Kind::Request, _) if questions.open.len() >= MAX_OPEN_QUESTIONS => {
                let refusal = refused("Too many questions are open at once.");
                self.connection.answer(message.id(), &Err(refusal));
                false
            }
            (Kind::Request, method) => {
                let Self { connection, limits, call, is_exclusive, .. } = *self;
                let params = bytes::Bytes::copy_from_slice(message.body());
                let answer = async move {
                    connection.delay_question(id, is_exclusive).await;
                    connection.remember_elicitation(&params, call.caller.client().id);
                    let holds = if is_exclusive { Holds::Process } else { Holds::Call };
                    limits.ask(Question { method, params, holds }, call.caller).await
                };
                questions.open.push((message, Box::pin(answer)));
                true
            }
            (_, Method::Cancelled) => {
                let before = questions.open.len();
                questions
                    .open
                    .retain(|(question, _)| Some(question.id()) != message.get(Key::RequestId));
                questions.open.len() < before
            }
            (_, method) => {
                self.call.caller.notify(&message);
                method == Method::Progress
            }
        }
    }

    /// Rewrites the client's request for the server: with mcpool's id and the server's own name, in
    /// the server's era.
    fn frame(&self, id: u64) -> Frame {
        let (request, client) = (self.call.request, self.call.caller.client());
        let mut digits = itoa::Buffer::new();
        let id = digits.format(id).as_bytes();
        let name = request.method().name_key().zip(self.call.name.map(json::quote));
        let (capabilities, level, quoted_id);
        let mut edit = request.edit();
        edit.set(Key::Id, id);
        if let Some((key, name)) = &name {
            edit.set(*key, name);
        }
        let token = match request.get(Key::ProgressToken) {
            // Some servers take tokens of only the type that their usual client sends.
            Some([b'"', ..]) => {
                quoted_id = [b"\"", id, b"\""].concat();
                Some(&quoted_id[..])
            }
            Some(_) => Some(id),
            // A tool call gets a token even so, since progress renews the timeout.
            None => (request.method() == Method::CallTool && self.config.requests_progress)
                .then_some(id),
        };
        edit.change(Key::ProgressToken, token);
        let era = self.connection.era();
        if (client.era, era) != (Era::Legacy, Era::Legacy) {
            edit.remove(Key::Task);
        }
        if (client.era, era) != (Era::Modern, Era::Modern) || self.continuation.is_some() {
            edit.change(
                Key::RequestState,
                self.continuation.and_then(|next| next.state.as_deref()),
            );
            edit.change(
                Key::InputResponses,
                self.continuation.and_then(|next| next.responses.as_deref()),
            );
        }
        match era {
            Era::Legacy => {
                edit.remove(Key::ProtocolVersion)
                    .remove(Key::ClientCapabilities)
                    .remove(Key::ClientInfo)
                    .remove(Key::LogLevel);
            }
            Era::Modern => {
                capabilities = call_capabilities(self.config, client);
                level = client.log_level.map(|level| json::quote(level.name()));
                edit.set(Key::ProtocolVersion, Version::MODERN_JSON)
                    .set(Key::ClientCapabilities, &capabilities);
                edit.default(
                    Key::ClientInfo,
                    client.info.as_deref().unwrap_or(IMPLEMENTATION.as_bytes()),
                );
                edit.change(Key::LogLevel, level.as_deref());
            }
        }
        edit.finish()
    }
}

/// The questions of a legacy server that the caller has not answered yet.
struct OpenQuestions<'a> {
    connection: &'a Connection,
    client: ClientId,
    open: Vec<(Message, BoxFuture<'a, Answer>)>,
}

impl OpenQuestions<'_> {
    /// Waits for the caller to answer any open question, and sends that answer to the server.
    async fn answer_next(&mut self) {
        poll_fn(|context| {
            for at in 0..self.open.len() {
                if let Poll::Ready(answer) = self.open[at].1.as_mut().poll(context) {
                    self.connection.answer(self.open.remove(at).0.id(), &answer);
                    return Poll::Ready(());
                }
            }
            Poll::Pending
        })
        .await;
    }
}

impl Drop for OpenQuestions<'_> {
    fn drop(&mut self) {
        for (question, _) in self.open.drain(..) {
            self.connection.reassign_question(&question, Some(self.client));
        }
    }
}
