//! Redacts the notifications and questions that a server sends during a call.

use futures_util::future::BoxFuture;
use mcpool::internal::calls::{Answer, Caller, Client, Question};
use mcpool::{Failure, FailureKind};
use mcpool_wire::{Key, Message, Method};

use crate::rules::{Candidates, Redaction, redact};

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
    redactions: Vec<&'a Redaction>,
}

impl<'a> RedactingCaller<'a> {
    pub fn new(caller: &'a dyn Caller, candidates: &Candidates<'a>) -> Self {
        let redactions = candidates.all().iter().filter_map(|it| it.rule.redaction.as_ref());
        Self { caller, redactions: redactions.collect() }
    }

    pub fn redactions(&self) -> &[&'a Redaction] {
        &self.redactions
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
        match redact(notification.body(), &self.redactions)
            .map(|params| with_field(notification, Key::Params, &params))
        {
            None => self.caller.notify(notification),
            Some(Ok(redacted)) => self.caller.notify(&redacted),
            Some(Err(_)) => {}
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        let params = redact(&question.params, &self.redactions).map_or(question.params, Into::into);
        self.caller.ask(Question { params, ..question })
    }
}
