//! Answering with the config's `sampler` for a caller that cannot sample.

use futures_util::future::BoxFuture;
use mcpool_wire::{Key, Message, Method, json};

use super::local_caller::{sample, to_answer};
use crate::caller::{Answer, CallContext, Caller, Client, Question};
use crate::llm::OpenAiSampler;
use crate::pool::Route;

/// A caller whose sampling requests go to the config's `sampler`. All else goes to the caller.
pub(crate) struct WithFallbackSampler<'a> {
    caller: &'a dyn Caller,
    client: Client,
    sampler: &'a OpenAiSampler,
    agent: &'a str,
    route: &'a Route,
    request: &'a Message,
}

impl<'a> WithFallbackSampler<'a> {
    /// Wraps `caller`, unless it can sample by itself.
    pub(crate) fn new(
        caller: &'a dyn Caller,
        sampler: &'a OpenAiSampler,
        agent: &'a str,
        route: &'a Route,
        request: &'a Message,
    ) -> Option<Self> {
        let own = Some(caller.client()).filter(|client| !client.declares(&["sampling"]))?;
        let capabilities =
            json::with(&own.capabilities, "sampling", Some(br#"{"tools":{}}"#)).into();
        let client = Client { capabilities, samples_in_process: true, ..own.clone() };
        Some(Self { caller, client, sampler, agent, route, request })
    }
}

impl Caller for WithFallbackSampler<'_> {
    fn client(&self) -> &Client {
        &self.client
    }

    fn notify(&self, notification: &Message) {
        self.caller.notify(notification);
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        if question.method != Method::Sample {
            return self.caller.ask(question);
        }
        let arguments = self.request.get(Key::Arguments).unwrap_or(b"{}");
        let call = CallContext::new(self.agent, self.route, self.route.name(), arguments, None);
        Box::pin(async move { to_answer(sample(self.sampler, &call, &question).await) })
    }
}
