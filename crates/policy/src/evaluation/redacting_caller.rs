//! Redacts what a server says during a call: its notifications, its questions and its reply.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool::internal::calls::{Answer, Caller, Client, Question};
use mcpool::{Failure, FailureKind};
use mcpool_wire::{Key, Message, Method, RpcError, code};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::workers::Workers;
use crate::budget;
use crate::input::{RuleInput, share};
use crate::redaction::{Redaction, redact};
use crate::rules::Candidates;

/// The most notifications of one call that wait for a worker. Later ones are dropped, as they are
/// for a client that falls behind.
const MAX_BACKLOG: usize = 256;
/// The most bytes of those notifications.
const MAX_BACKLOG_BYTES: usize = 4 << 20;

/// A copy of `message` with one field changed.
pub(super) fn with_field(message: &Message, key: Key, value: &[u8]) -> Result<Message, Failure> {
    Message::from_frame(message.edit().set(key, value).finish()).map_err(|error| {
        Failure::new(FailureKind::TooLarge, format!("A rule's change could not be made: {error}."))
    })
}

/// Wraps the caller of a call that has rules on its result.
///
/// Every matching rule's patterns are applied, whatever its condition, since there is no result yet
/// to evaluate the condition on.
pub(super) struct RedactingCaller<'a> {
    caller: &'a dyn Caller,
    workers: &'a Workers,
    input: &'a RuleInput<'a>,
    redactions: Vec<&'a Arc<Redaction>>,
    /// A notification that needs a worker, and those after it, so that they keep their order.
    backlog: Mutex<VecDeque<Message>>,
    has_backlog: Notify,
}

impl<'a> RedactingCaller<'a> {
    pub fn new(
        caller: &'a dyn Caller,
        workers: &'a Workers,
        candidates: &'a Candidates<'_>,
        input: &'a RuleInput<'a>,
    ) -> Self {
        let redactions = candidates.all().iter().filter_map(|it| it.rule.redaction.as_ref());
        let (backlog, has_backlog) = (Mutex::default(), Notify::new());
        Self { caller, workers, input, redactions: redactions.collect(), backlog, has_backlog }
    }

    pub fn redactions(&self) -> &[&'a Arc<Redaction>] {
        &self.redactions
    }

    /// [`redact`]s `raw`, which lies in `buffer`: in place if that is cheap, and else on a worker.
    pub async fn redact(
        &self,
        raw: &[u8],
        buffer: &Bytes,
        redactions: &[&Arc<Redaction>],
    ) -> Result<Option<Vec<u8>>, String> {
        if let Some(redacted) = budget::inline(|| redact(raw, redactions, Some(self.input.subject)))
        {
            return redacted;
        }
        let make_job = || {
            let raw = share(raw, Some(buffer));
            let owned: Vec<_> = redactions.iter().copied().cloned().collect();
            move |input: RuleInput| redact(&raw, &Vec::from_iter(&owned), Some(input.subject))
        };
        Box::pin(self.workers.run(self.input, make_job)).await?
    }

    /// Waits for the call's reply, and passes on the notifications that came before it.
    pub async fn wait_for<T>(&self, mut reply: Pin<&mut impl Future<Output = T>>) -> T {
        let reply = loop {
            let relay = async {
                self.has_backlog.notified().await;
                Box::pin(self.clear_backlog()).await;
            };
            tokio::select! {
                biased;
                reply = &mut reply => break reply,
                () = relay => {}
            }
        };
        if !self.backlog.lock().is_empty() {
            Box::pin(self.clear_backlog()).await;
        }
        reply
    }

    async fn clear_backlog(&self) {
        loop {
            let Some(next) = self.backlog.lock().front().cloned() else { return };
            let redacted = self.redact(next.body(), next.bytes(), &self.redactions).await;
            self.pass_on(&next, redacted);
            self.backlog.lock().pop_front();
        }
    }

    /// Passes on a notification with its `redacted` parameters, or drops it after an error.
    fn pass_on(&self, notification: &Message, redacted: Result<Option<Vec<u8>>, String>) {
        match redacted.map(|it| it.map(|params| with_field(notification, Key::Params, &params))) {
            Ok(None) => self.caller.notify(notification),
            Ok(Some(Ok(redacted))) => self.caller.notify(&redacted),
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
}

impl Caller for RedactingCaller<'_> {
    fn client(&self) -> &Client {
        self.caller.client()
    }

    fn notify(&self, notification: &Message) {
        // This notification carries a task's result, which the client must fetch under the rules.
        if notification.method() == Method::TaskChanged {
            return;
        }
        let is_next = self.backlog.lock().is_empty();
        let in_place = || budget::inline(|| redact(notification.body(), &self.redactions, None));
        if let Some(redacted) = is_next.then(in_place).flatten() {
            return self.pass_on(notification, redacted);
        }
        let mut backlog = self.backlog.lock();
        let bytes: usize = backlog.iter().chain([notification]).map(|it| it.bytes().len()).sum();
        if backlog.len() < MAX_BACKLOG && bytes <= MAX_BACKLOG_BYTES {
            backlog.push_back(notification.clone());
            self.has_backlog.notify_one();
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        if self.redactions.is_empty() {
            return self.caller.ask(question);
        }
        Box::pin(async move {
            let params = question.params.clone();
            let redacted =
                self.redact(&params, &params, &self.redactions).await.map_err(|error| {
                    RpcError::new(
                        code::REFUSED,
                        format!("The question cannot be redacted: {error}."),
                    )
                })?;
            let params = redacted.map_or(params, Into::into);
            self.caller.ask(Question { params, ..question }).await
        })
    }
}
