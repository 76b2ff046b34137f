//! The requests that go to a server.

use mcpool::internal::{ListKind, Presented, Reply, Route};
use mcpool::{Failure, FailureKind};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Kind, Message, RpcError, code};

use super::{Exchange, Outcome, Refusal, Response, modern, observe};
use crate::auth::Counted;

impl Exchange<'_> {
    /// `tools/call` and `prompts/get`.
    pub(super) async fn relay_named(self, kind: ListKind) -> Outcome {
        let _counted = self.count_call()?;
        let name = self.required(Key::Name)?;
        for key in [Key::Arguments, Key::Meta] {
            if self.request.get(key).is_some_and(|value| !json::is_object(value)) {
                let message = format!("params.{} must be an object.", key.name());
                return Err(RpcError::invalid_params(message).into());
            }
        }
        if kind == ListKind::Tools && self.access.agent.presents_tools() {
            return Box::pin(self.relay_presented(&name)).await;
        }
        let route =
            self.access.agent.route(kind, &name).await.map_err(|error| unknown(kind, error))?;
        if let (Some(headers), Some(item)) = (self.headers, route.item()) {
            modern::check_params(self.request, item.mirrored(), headers)?;
        }
        self.relay(&route).await
    }

    /// A call in search mode, or to a repaired schema, goes on as the call that it stands for.
    /// Mirrored headers are not compared: the client saw another schema, and they are rebuilt.
    async fn relay_presented(self, name: &str) -> Outcome {
        let (agent, sent) = (&self.access.agent, self.request.get(Key::Arguments).unwrap_or(b"{}"));
        let (name, arguments) = match agent.unpresent(name, sent).await? {
            Presented::Call { name, arguments } => (name, arguments),
            Presented::Answered { text, is_error } => {
                let content =
                    json::array([Object::new().text("type", "text").text("text", &text).finish()]);
                return Ok(self.result(
                    Object::new().raw("content", content).raw("isError", is_error.to_string()),
                ));
            }
        };
        let route = agent
            .route(ListKind::Tools, &name)
            .await
            .map_err(|error| unknown(ListKind::Tools, error))?;
        let name = json::quote(&name);
        let meant =
            self.request.edit().set(Key::Name, &name).set(Key::Arguments, &arguments).finish();
        let request = &Message::from_frame(meant).map_err(RpcError::from)?;
        Exchange { request, ..self }.relay(&route).await
    }

    /// Where no list says whose a resource is, each server that has resources is asked in turn.
    pub(super) async fn read_resource(self) -> Outcome {
        let _counted = self.count_call()?;
        let uri = self.required(Key::Uri)?;
        let mut routes = self.access.agent.routes_to_resource(&uri).await?;
        if routes.len() > 1
            && self.greeted.is_none()
            && self.request.get(Key::RequestState).is_some()
        {
            routes.retain(|route| self.holds_ticket_for(route));
        }
        let mut first = None;
        for route in &routes {
            match self.relay(route).await {
                Ok(response) if response.error_code.is_none() => return Ok(response),
                outcome => first = first.or(Some(outcome)),
            }
        }
        first.unwrap_or_else(|| Err(self.no_such_resource(&uri).into()))
    }

    pub(super) async fn complete(self) -> Outcome {
        let _counted = self.count_call()?;
        let (agent, reference) =
            (&self.access.agent, self.request.get(Key::Ref).unwrap_or_default());
        let is_prompt = json::get_text(reference, "type").as_deref() == Some("ref/prompt");
        let key = if is_prompt { "name" } else { "uri" };
        let name = json::get_text(reference, key).ok_or_else(|| {
            RpcError::invalid_params("params.ref must name a prompt or a resource.")
        })?;
        let route = match is_prompt {
            true => Some(
                agent
                    .route(ListKind::Prompts, &name)
                    .await
                    .map_err(|error| unknown(ListKind::Prompts, error))?,
            ),
            false => agent.routes_to_resource(&name).await?.into_iter().next(),
        };
        if let Some(route) = route {
            // Written anew, so that it names nothing but what was looked up.
            let own = Object::new()
                .text("type", if is_prompt { "ref/prompt" } else { "ref/resource" })
                .text(key, route.name())
                .finish();
            let request = Message::from_frame(self.request.edit().set(Key::Ref, &own).finish())
                .map_err(RpcError::from)?;
            let reply = route.send(&request, &self).await?;
            if reply.message.error_code() != Some(code::METHOD_NOT_FOUND) {
                return Ok(self.translate(&reply, &[]));
            }
        }
        Ok(self.result(Object::new().raw("completion", r#"{"values":[]}"#)))
    }

    async fn relay(self, route: &Route) -> Outcome {
        let (observation, traced) = self.observe(route);
        let request = traced.as_deref().unwrap_or(self.request);
        let outcome = Exchange { request, ..self }.send(route).await;
        observation.end(observe::ending(&outcome));
        outcome
    }

    async fn send(self, route: &Route) -> Outcome {
        if self.client.era == Era::Modern {
            return self.relay_modern(route).await;
        }
        let reply = route.send(self.request, &self).await?;
        Ok(self.deliver(route, &reply))
    }

    /// A server's last word on a call.
    pub(super) fn deliver(self, route: &Route, reply: &Reply) -> Response {
        let may_be_task = reply.message.kind() == Kind::Result
            && reply.era == self.client.era
            && reply.message.get(Key::Task).or(reply.message.get(Key::TaskId)).is_some();
        match may_be_task {
            true => self.adopt_task(route, reply),
            false => self.translate(reply, &[]),
        }
    }

    pub(super) fn count_call(self) -> Result<Counted, Failure> {
        let limit = self.shared.pool.limits().calls_in_flight;
        self.access.principal.calls.take(limit).ok_or_else(|| {
            let message = format!("This caller already has {limit} calls in flight (limits.calls_in_flight). The call was not sent.");
            Failure::new(FailureKind::RateLimited, message).with_retry_after(std::time::Duration::from_secs(1))
        })
    }

    pub(super) fn no_such_resource(self, uri: &str) -> RpcError {
        let code = if self.client.era == Era::Modern {
            code::INVALID_PARAMS
        } else {
            code::RESOURCE_NOT_FOUND
        };
        RpcError::new(code, "Resource not found; list the resources to see their URIs.")
            .with_data(Object::new().text("uri", uri))
    }
}

fn unknown(kind: ListKind, error: mcpool::Error) -> Refusal {
    match error {
        mcpool::Error::UnknownTool(name) => {
            let noun = if kind == ListKind::Tools { "tool" } else { "prompt" };
            RpcError::invalid_params(format!(
                "Unknown {noun}: {name:?}. List the {noun}s to see their names."
            ))
            .into()
        }
        other => other.into(),
    }
}
