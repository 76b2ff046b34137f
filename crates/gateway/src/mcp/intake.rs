//! Turning what a session's client sent into work. It never waits, so messages take effect in the
//! order in which they came.

use std::sync::Arc;

use futures_util::future::{Abortable, BoxFuture, join_all};
use mcpool_wire::framing::{Invalid, Packet, Parsed};
use mcpool_wire::{FrameBuilder, Kind, Method, RpcError, code};

use super::outlet::Outlet;
use super::session::Session;
use super::{Exchange, Response, modern};
use crate::Shared;

/// The work that a request starts. A cancelled request has no response.
pub(crate) type Work = BoxFuture<'static, Option<Response>>;

pub(crate) fn refusal(invalid: Invalid) -> Response {
    Response::error(&invalid.error.into(), invalid.id.as_deref().unwrap_or(b"null"))
}

fn done(response: Response) -> Option<Work> {
    Some(Box::pin(std::future::ready(Some(response))))
}

impl Session {
    /// `outlet` takes what comes before the response.
    pub fn accept(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        packet: Packet,
        outlet: &Arc<Outlet>,
    ) -> Option<Work> {
        let items = match packet {
            Packet::Single(parsed) => return self.accept_one(shared, parsed, outlet),
            Packet::Batch(items) => items,
        };
        let accept = |parsed| match &parsed {
            Ok(request) if modern::is_modern(request) || request.method() == Method::Initialize => {
                done(Response::error(
                    &RpcError::new(
                        code::INVALID_REQUEST,
                        "This request cannot be part of a batch; send it alone.",
                    ),
                    request.id(),
                ))
            }
            _ => self.accept_one(shared, parsed, outlet),
        };
        let works: Vec<_> = items.into_iter().filter_map(accept).collect();
        (!works.is_empty()).then(|| -> Work {
            Box::pin(async {
                let responses: Vec<_> = join_all(works).await.into_iter().flatten().collect();
                let mut array = FrameBuilder::default();
                for (at, response) in responses.iter().enumerate() {
                    array.push(if at == 0 { b"[" } else { b"," }).append(&response.frame);
                }
                array.push(b"]");
                (!responses.is_empty()).then(|| array.finish().into())
            })
        })
    }

    /// For a transport on which everything goes to the standing stream.
    pub fn accept_piped(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        packet: Packet,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let (work, outlet) = (self.accept(shared, packet, &self.outlet)?, self.outlet.clone());
        Some(async move {
            if let Some(response) = work.await {
                outlet.send(response.frame);
            }
        })
    }

    fn accept_one(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        parsed: Parsed,
        outlet: &Arc<Outlet>,
    ) -> Option<Work> {
        let request = match parsed {
            Ok(request) if request.kind() == Kind::Request => request,
            Ok(other) => {
                self.take(&other);
                return None;
            }
            Err(invalid) => {
                // If it was meant as an answer, the server is told rather than left waiting.
                if let (Some(id), false, Some(greeted)) =
                    (&invalid.id, invalid.is_request, &*self.greeted.load())
                {
                    greeted.peer.settle(id, Err(invalid.error.clone().into()));
                }
                return done(refusal(invalid));
            }
        };
        if request.method() == Method::Initialize && !modern::is_modern(&request) {
            self.greet(request.body());
        }
        let greeted = self.greeted.load_full().filter(|_| !modern::is_modern(&request));
        let client = match &greeted {
            Some(greeted) => Ok(mcpool::internal::Client {
                log_level: *greeted.peer.log_level.lock(),
                ..greeted.peer.client.clone()
            }),
            None if request.method() == Method::Ping && !modern::is_modern(&request) => {
                Ok(self.client.clone())
            }
            None => modern::client_of(&request, self.client.clone())
                .and_then(|client| modern::check_version(&request).map(|()| client)),
        };
        let client = match client {
            Ok(client) => client,
            Err(error) => return done(Response::error(&error, request.id())),
        };
        let (tracked, cancellation) = self.track(request.id());
        let (shared, session, outlet) = (shared.clone(), self.clone(), outlet.clone());
        Some(Box::pin(async move {
            let exchange = Exchange {
                shared: &shared,
                access: &session.access,
                session: Some(&session),
                greeted: greeted.as_deref(),
                request: &request,
                client: &client,
                outlet: &outlet,
                headers: None,
            };
            let response = Abortable::new(exchange.respond(), cancellation).await.ok();
            drop(tracked);
            response
        }))
    }
}
