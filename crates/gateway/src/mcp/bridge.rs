//! A modern client's call, which may stop for questions and go on in a later request.
//!
//! A modern server's questions are results, and only their state needs guarding. A legacy server
//! asks in the middle of a live call, which is parked until the client comes back with answers.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool::internal::{Answer, Caller, Client, Question, Reply, Route};
use mcpool::{Failure, FailureKind};
use mcpool_policy::internal::CallDigest;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Key, Message, Method, RpcError, code};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::line::{Attachment, forward};
use super::tickets::Ticket;
use super::{Exchange, Outcome, Response};
use crate::auth::Counted;
use crate::cluster::Cluster;

type Ending = Result<Reply, Failure>;

#[derive(Default)]
struct Open {
    last_key: u64,
    questions: Vec<(String, Question, oneshot::Sender<Answer>)>,
}

/// The caller of a live call, whichever request is waiting for it.
struct Bridge {
    client: Client,
    attachment: Mutex<Option<Attachment>>,
    open: Mutex<Open>,
    asked: Notify,
}

impl Bridge {
    /// The questions that still need answers, as `inputRequests`, once there are any.
    async fn questions(&self) -> Vec<u8> {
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

    fn answer(&self, responses: &[u8]) {
        let questions = &mut self.open.lock().questions;
        for (key, question, waiting) in std::mem::take(questions) {
            match json::get(responses, &key).filter(|response| json::is_object(response)) {
                Some(response) => drop(waiting.send(Ok(Bytes::copy_from_slice(response)))),
                None => questions.push((key, question, waiting)),
            }
        }
    }
}

impl Caller for Bridge {
    fn client(&self) -> &Client {
        &self.client
    }

    fn notify(&self, notification: &Message) {
        if let Some(Attachment { outlet, token }) = &*self.attachment.lock() {
            forward(notification, &self.client, token.as_deref(), outlet);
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
}

fn input_requests<'a>(questions: impl Iterator<Item = (String, Method, &'a [u8])>) -> Vec<u8> {
    let add = |object: Object, (key, method, params): (String, Method, &[u8])| {
        let request = Object::new()
            .text("method", method.name())
            .raw("params", json::with(params, "elicitationId", None));
        object.raw(&key, request.finish())
    };
    questions.fold(Object::new(), add).finish()
}

/// Dropping it cancels the call.
enum Running {
    /// Driven by the request that made it.
    Inline(BoxFuture<'static, Ending>),
    /// Driven by a task, since it has been parked.
    Spawned(AbortOnDropHandle<Ending>),
}

impl Running {
    async fn end(&mut self) -> Ending {
        match self {
            Self::Inline(call) => call.await,
            Self::Spawned(task) => task.await.unwrap_or_else(|_| {
                Err(Failure::new(FailureKind::OutcomeUnknown, "The call was cut short."))
            }),
        }
    }
}

/// A live call that waits for its client to come back.
pub(super) struct Parked {
    bridge: Arc<Bridge>,
    running: Running,
    _counted: Counted,
}

impl Exchange<'_> {
    pub(super) async fn relay_modern(self, route: &Route) -> Outcome {
        let mut rewritten = None;
        if self.request.get(Key::RequestState).is_some() {
            match self
                .shared
                .tickets
                .redeem(&self.required(Key::RequestState)?, &self.binding(route))?
            {
                Ticket::Parked(Parked { bridge, running, .. }) => {
                    *bridge.attachment.lock() = Some(self.attachment());
                    bridge.answer(self.request.get(Key::InputResponses).unwrap_or(b"{}"));
                    return self.attend(route, bridge, running).await;
                }
                Ticket::Relayed(state) => {
                    let request = self.request.edit().set(Key::RequestState, &state).finish();
                    rewritten = Some(Message::from_frame(request).map_err(RpcError::from)?);
                }
            }
        }
        let request = rewritten.as_ref().unwrap_or(self.request);
        // A client that takes no questions is never asked one, so its call is never parked.
        if self.client.capabilities.as_ref() == b"{}" {
            return self.conclude(route, &route.send(request, &self).await?);
        }
        let bridge = Arc::new(Bridge {
            client: self.client.clone(),
            attachment: Mutex::new(Some(self.attachment())),
            open: Mutex::default(),
            asked: Notify::new(),
        });
        let (own_route, request, caller) = (route.clone(), request.clone(), bridge.clone());
        self.attend(
            route,
            bridge,
            Running::Inline(Box::pin(async move { own_route.send(&request, &*caller).await })),
        )
        .await
    }

    async fn attend(self, route: &Route, bridge: Arc<Bridge>, mut running: Running) -> Outcome {
        let questions = tokio::select! {
            biased;
            ending = running.end() => return self.conclude(route, &ending?),
            questions = bridge.questions() => questions,
        };
        let limit = self.shared.pool.limits().parked_calls;
        let counted = self.access.principal.parked.take(limit).ok_or_else(|| {
            let message = format!("The call asked a question and was cancelled, as {limit} calls already await this caller's answers (limits.parked_calls).");
            Failure::new(FailureKind::RateLimited, message)
        })?;
        *bridge.attachment.lock() = None;
        let running = match running {
            Running::Inline(call) => {
                let access = self.access.clone();
                let call = async move { access.while_alive(call).await? };
                Running::Spawned(AbortOnDropHandle::new(tokio::spawn(call)))
            }
            spawned => spawned,
        };
        let parked = Ticket::Parked(Parked { bridge, running, _counted: counted });
        let state = self.issue(parked, route)?;
        Ok(self.input_required(&questions, Some(&state)))
    }

    fn conclude(self, route: &Route, reply: &Reply) -> Outcome {
        if reply.message.error_code() == Some(code::URL_ELICITATION_REQUIRED) {
            return self.visit_first(reply);
        }
        let state = reply
            .message
            .get(Key::RequestState)
            .filter(|_| reply.message.has_result_type("input_required"));
        let Some(state) = state else { return Ok(self.deliver(route, reply)) };
        let sealed = self.issue(Ticket::Relayed(state.to_vec()), route)?;
        Ok(self.translate(reply, &[(Key::RequestState, &json::quote(&sealed))]))
    }

    /// A legacy server ended the call because the user must visit a URL. The retry is a new call.
    fn visit_first(self, reply: &Reply) -> Outcome {
        let required = reply
            .message
            .get(Key::Data)
            .and_then(|data| json::get(data, "elicitations"))
            .unwrap_or_default();
        let was_declined = json::members(self.request.get(Key::InputResponses).unwrap_or_default())
            .any(|(_, response)| json::get_text(response, "action").as_deref() != Some("accept"));
        if was_declined || json::elements(required).next().is_none() {
            return Ok(self.translate(reply, &[]));
        }
        if !self.client.declares(&["elicitation", "url"]) {
            let missing = RpcError::new(
                code::MISSING_CAPABILITY,
                "The server needs the user to visit a URL, which this client did not declare.",
            );
            return Err(missing
                .with_data(
                    Object::new().raw("requiredCapabilities", r#"{"elicitation":{"url":{}}}"#),
                )
                .into());
        }
        let visits = json::elements(required)
            .zip(1..)
            .map(|(params, number)| (format!("url{number}"), Method::Elicit, params));
        Ok(self.input_required(&input_requests(visits), None))
    }

    fn input_required(self, requests: &[u8], state: Option<&str>) -> Response {
        let result =
            Object::new().text("resultType", "input_required").raw("inputRequests", requests);
        mcpool_wire::result(
            self.request.id(),
            &result.maybe("requestState", state.map(json::quote)).finish(),
        )
        .into()
    }

    pub(super) fn holds_ticket_for(self, route: &Route) -> bool {
        self.request
            .text(Key::RequestState)
            .is_some_and(|state| self.shared.tickets.is_for(&state, &self.binding(route)))
    }

    fn issue(self, ticket: Ticket, route: &Route) -> Result<String, RpcError> {
        let badge = self.shared.cluster.get().and_then(Cluster::badge);
        self.shared.tickets.issue(
            ticket,
            &self.binding(route),
            route.question_life(),
            badge.as_deref(),
        )
    }

    fn attachment(self) -> Attachment {
        Attachment { outlet: self.outlet.clone(), token: self.request.share(Key::ProgressToken) }
    }

    fn binding(self, route: &Route) -> CallDigest {
        let (agent, session) =
            (&self.access.agent, self.access.agent.session().unwrap_or_default());
        let names = [
            &*self.access.principal.id,
            agent.name(),
            session,
            self.request.method().name(),
            route.server(),
            route.name(),
        ];
        CallDigest::new(&names, self.request.get(Key::Arguments).unwrap_or(b"{}"))
    }
}
