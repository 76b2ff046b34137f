//! Redacting what a server says during a call.

use futures_util::future::BoxFuture;
use mcpool::internal::{Answer, Caller, Client, Question};
use mcpool::{Failure, FailureKind};
use mcpool_wire::{Key, Message, Method};

use super::rules::{Candidates, Redaction, redact};

/// A copy of `message` with one field changed.
pub(super) fn with(message: &Message, key: Key, value: &[u8]) -> Result<Message, Failure> {
    Message::from_frame(message.edit().set(key, value).finish()).map_err(|error| {
        Failure::new(FailureKind::TooLarge, format!("A rule's change could not be made: {error}."))
    })
}

/// The caller of a call whose result is under rules. What the server says on the way is redacted
/// too, by every pattern whatever its condition, since there is no result yet to test.
pub(super) struct Screen<'a> {
    caller: &'a dyn Caller,
    pub redactions: Vec<&'a Redaction>,
}

impl<'a> Screen<'a> {
    pub fn new(caller: &'a dyn Caller, candidates: &Candidates<'a>) -> Self {
        Self {
            caller,
            redactions: candidates
                .all()
                .iter()
                .filter_map(|it| it.rule.redaction.as_ref())
                .collect(),
        }
    }
}

impl Caller for Screen<'_> {
    fn client(&self) -> &Client {
        self.caller.client()
    }

    fn notify(&self, notification: &Message) {
        // It carries the task's result, which the client can fetch under the rules.
        if notification.method() == Method::TaskChanged {
            return;
        }
        match redact(notification.body(), &self.redactions)
            .map(|params| with(notification, Key::Params, &params))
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
