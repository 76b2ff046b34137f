//! Bridges a legacy server's questions, asked during a live call, to a modern client, which answers
//! them in a later request.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool::internal::calls::{Answer, Caller, Client, Question, Reply};
use mcpool::{Failure, FailureKind};

use mcpool_wire::json::{self, Object};
use mcpool_wire::{Message, Method, RpcError, code};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::auth::Permit;
use crate::mcp::outbound::{OutboundQueue, forward_notification};

type CallResult = Result<Reply, Failure>;

/// The request that is currently waiting for a call, and so receives its notifications.
pub(crate) struct Attachment {
    pub queue: Arc<OutboundQueue>,
    /// That request's progress token.
    pub token: Option<Bytes>,
}

/// The unanswered questions of a call, each with its key in `inputRequests`.
#[derive(Default)]
struct OpenQuestions {
    last_key: u64,
    questions: Vec<(String, Question, oneshot::Sender<Answer>)>,
}

/// The [`Caller`] of a live call. It outlives each of the requests that wait for the call in turn.
pub(crate) struct QuestionBridge {
    client: Client,
    attachment: Mutex<Option<Attachment>>,
    open: Mutex<OpenQuestions>,
    asked: Notify,
    /// The `input_closed` of the client's connection, unless the client uses HTTP.
    input_closed: Option<CancellationToken>,
}

impl QuestionBridge {
    pub fn new(
        client: Client,
        attachment: Attachment,
        input_closed: Option<CancellationToken>,
    ) -> Arc<Self> {
        let attachment = Mutex::new(Some(attachment));
        Arc::new(Self {
            client,
            attachment,
            open: Mutex::default(),
            asked: Notify::new(),
            input_closed,
        })
    }

    /// Sets where the call's notifications go. With `None`, they are dropped.
    pub fn attach(&self, attachment: Option<Attachment>) {
        *self.attachment.lock() = attachment;
    }

    /// Waits until there are unanswered questions, and returns them as `inputRequests`.
    pub async fn questions(&self) -> Vec<u8> {
        loop {
            {
                let questions = &mut self.open.lock().questions;
                questions.retain(|(.., waiting)| !waiting.is_closed());
                if !questions.is_empty() {
                    return input_requests(questions.iter().map(|(key, question, _)| {
                        (key.clone(), question.method, &question.params[..])
                    }));
                }
            }
            self.asked.notified().await;
        }
    }

    /// Whether the call still waits for the answer to a question.
    pub fn is_waiting(&self) -> bool {
        self.open.lock().questions.iter().any(|(.., waiting)| !waiting.is_closed())
    }

    /// Delivers a client's `inputResponses`. Questions without a response stay open.
    pub fn answer(&self, responses: &[u8]) {
        let questions = &mut self.open.lock().questions;
        for (key, question, waiting) in std::mem::take(questions) {
            match json::get(responses, &key).filter(|response| json::is_object(response)) {
                Some(response) => drop(waiting.send(Ok(Bytes::copy_from_slice(response)))),
                None => questions.push((key, question, waiting)),
            }
        }
    }
}

impl Caller for QuestionBridge {
    fn client(&self) -> &Client {
        &self.client
    }

    fn notify(&self, notification: &Message) {
        if let Some(Attachment { queue, token }) = &*self.attachment.lock() {
            forward_notification(notification, &self.client, token.as_deref(), queue);
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        let (waiting, answer) = oneshot::channel();
        let mut open = self.open.lock();
        open.last_key += 1;
        let key = format!("q{}", open.last_key);
        open.questions.push((key, question, waiting));
        self.asked.notify_one();
        Box::pin(async {
            answer
                .await
                .unwrap_or_else(|_| Err(RpcError::new(code::REFUSED, "The client did not answer.")))
        })
    }

    fn gone(&self) -> BoxFuture<'_, ()> {
        match &self.input_closed {
            Some(input_closed) => Box::pin(input_closed.cancelled()),
            None => Box::pin(std::future::pending()),
        }
    }
}

/// Builds `inputRequests` from each question's key, method and parameters.
pub(crate) fn input_requests<'a>(
    questions: impl Iterator<Item = (String, Method, &'a [u8])>,
) -> Vec<u8> {
    let add = |object: Object, (key, method, params): (String, Method, &[u8])| {
        // A legacy `elicitationId` stays: the modern era has no use for it, but Codex insists on it.
        let request = Object::new().text("method", method.name()).raw("params", params);
        object.raw(&key, request.finish())
    };
    questions.fold(Object::new(), add).finish()
}

/// A call in flight. Dropping it cancels the call.
pub(crate) enum RunningCall {
    /// Driven by the request that made it.
    Inline(BoxFuture<'static, CallResult>),
    /// Driven by a task of its own, because it has been paused.
    Spawned(AbortOnDropHandle<CallResult>),
}

impl RunningCall {
    /// Waits for the call's result.
    pub async fn end(&mut self) -> CallResult {
        match self {
            Self::Inline(call) => call.await,
            Self::Spawned(task) => task.await.unwrap_or_else(|_| {
                Err(Failure::new(FailureKind::OutcomeUnknown, "The call was cut short."))
            }),
        }
    }
}

/// A live call that waits for its client to come back with answers.
pub(crate) struct PausedCall {
    pub bridge: Arc<QuestionBridge>,
    pub running: RunningCall,
    pub _permit: Permit,
}
