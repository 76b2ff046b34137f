//! Passing a client's request on to another node, and its response back.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::stream;
use http::request::Parts;
use http::{HeaderMap, HeaderName, Request, StatusCode, header};
use mcpool::internal::{PeerError, PeerResponse};
use mcpool::{Failure, FailureKind};
use mcpool_wire::framing;
use tokio::time::timeout;

use super::body::{Body, HEARTBEAT};
use super::reply::HttpResponse;
use crate::Shared;
use crate::cluster::{Cluster, Node};
use crate::mcp::Awaiting;

pub(super) const HOP: HeaderName = HeaderName::from_static("mcpool-hop");
/// A node is never silent this long in a stream, nor before one that the client would take.
const SILENCE: Duration = HEARTBEAT.saturating_mul(3);

/// What describes one connection, and so does not travel.
const OF_CONNECTION: [HeaderName; 7] = [
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::EXPECT,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    HeaderName::from_static("keep-alive"),
];

/// A request on its way to one other node.
pub(super) struct Hop {
    shared: Arc<Shared>,
    node: Arc<Node>,
    /// Answered with `outcome_unknown` if its stream breaks.
    awaiting: Option<Awaiting>,
}

impl Hop {
    pub fn new(shared: &Arc<Shared>, node: &Arc<Node>, awaiting: Option<&Awaiting>) -> Self {
        Self { shared: shared.clone(), node: node.clone(), awaiting: awaiting.cloned() }
    }

    /// Dropping the response closes the hop, so the other node sees its client go.
    pub async fn send(
        self,
        cluster: &Cluster,
        head: &Parts,
        body: Bytes,
    ) -> Result<HttpResponse, PeerError> {
        let mut request = Request::new(body);
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
        let headers = request.headers_mut();
        *headers = travelling(&head.headers);
        let host = head.uri.authority().and_then(|host| host.as_str().parse().ok());
        headers.extend(host.map(|host| (header::HOST, host)));
        let unsealed = || PeerError::NotSent("the secret key cannot be used".to_owned());
        headers.insert(HOP, cluster.prove_hop(&self.node).ok_or_else(unsealed)?);

        let takes_events = super::streamable::takes_events(&head.headers);
        let patience = if takes_events { SILENCE } else { Duration::MAX };
        let answer = self.unless_lost(patience, self.node.link.send(request)).await?;
        if answer.status() == StatusCode::MISDIRECTED_REQUEST {
            return Err(PeerError::NotSent("another node answers there".to_owned()));
        }
        let mut response = HttpResponse::new(Body::Whole(None));
        *response.status_mut() = answer.status();
        *response.headers_mut() = travelling(answer.headers());
        // This node's own guard says who may read it.
        response.headers_mut().remove(header::VARY);
        *response.body_mut() = match answer.headers().get(header::CONTENT_TYPE) {
            Some(found) if found == "text/event-stream" => self.stream(answer),
            _ => self.whole(answer).await?,
        };
        Ok(response)
    }

    async fn whole(self, mut answer: PeerResponse) -> Result<Body, PeerError> {
        let text = self.gather(&mut answer, |_| false).await?;
        answer.finish();
        let held = self.shared.budget.hold(text.into()).ok_or_else(over_budget)?;
        Ok(Body::Whole(Some(held)))
    }

    /// Only whole events are passed on, so that a last one of this node's own can follow them.
    fn stream(self, answer: PeerResponse) -> Body {
        let next = async |state: Option<(Self, PeerResponse)>| {
            let (hop, mut answer) = state?;
            match hop.gather(&mut answer, |text| text.ends_with(b"\n\n")).await {
                Ok(events) if events.is_empty() => {
                    answer.finish();
                    None
                }
                Ok(events) => Some((Ok::<_, axum::Error>(events), Some((hop, answer)))),
                Err(error) => {
                    let reply = hop.awaiting?.failed(&lost(&hop.node, &error)).frame;
                    Some((Ok(framing::event(None, &reply).into_bytes()), None))
                }
            }
        };
        Body::Other(axum::body::Body::from_stream(stream::unfold(Some((self, answer)), next)))
    }

    /// Reads until `is_enough`, or to the end.
    async fn gather(
        &self,
        answer: &mut PeerResponse,
        is_enough: fn(&[u8]) -> bool,
    ) -> Result<Bytes, PeerError> {
        let (mut text, mut claim) = (BytesMut::new(), self.shared.budget.claim());
        while !is_enough(&text)
            && let Some(chunk) = self.unless_lost(SILENCE, answer.chunk()).await?
        {
            if !claim.cover(text.len() + chunk.len()) {
                return Err(over_budget());
            }
            text.extend_from_slice(&chunk);
        }
        Ok(text.freeze())
    }

    async fn unless_lost<T>(
        &self,
        patience: Duration,
        step: impl Future<Output = Result<T, PeerError>>,
    ) -> Result<T, PeerError> {
        tokio::select! {
            biased;
            outcome = timeout(patience, step) => outcome.unwrap_or_else(|_| Err(silent())),
            () = self.node.gone.cancelled() => Err(silent()),
        }
    }
}

fn silent() -> PeerError {
    PeerError::Unknown("it stopped answering".to_owned())
}

fn over_budget() -> PeerError {
    PeerError::Unknown("large messages have used up limits.buffered_bytes".to_owned())
}

fn travelling(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    OF_CONNECTION.iter().for_each(|name| drop(headers.remove(name)));
    headers
}

/// Tells the operator which node it was, and gives what the caller is told.
pub(super) fn lost(node: &Node, error: &PeerError) -> Failure {
    tracing::warn!("lost a request to the node {} at {}: {error}", node.id, node.address);
    owner_gone()
}

pub(super) fn owner_gone() -> Failure {
    Failure::new(
        FailureKind::OutcomeUnknown,
        "The gateway node that held this call is gone. The call may have run; check before repeating it.",
    )
}
