//! Forwards a client's request to another node, and that node's response to the client.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::stream;
use http::request::Parts;
use http::{HeaderMap, HeaderName, Request, StatusCode, header};
use mcpool::internal::calls::Budget;
use mcpool::internal::net::{PeerError, PeerResponse};
use mcpool::internal::time::timeout;
use mcpool::{Failure, FailureKind};
use mcpool_wire::framing;

use crate::cluster::{Cluster, Node};
use crate::http::body::{HEARTBEAT, ResponseBody};
use crate::http::request::accepts_sse;
use crate::http::response::HttpResponse;
use crate::mcp::PendingRequest;

/// The header that marks a request as forwarded, and carries the proof.
pub(super) const HOP: HeaderName = HeaderName::from_static("mcpool-hop");
/// How long another node may be silent. A live node sends heartbeats in a stream, and starts a
/// stream sooner than this if the client accepts one.
const SILENCE_TIMEOUT: Duration = HEARTBEAT.saturating_mul(3);

/// The headers that describe one connection, and so are not forwarded.
const HOP_BY_HOP: [HeaderName; 7] = [
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::EXPECT,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    HeaderName::from_static("keep-alive"),
];

/// A request on its way to one other node.
pub(super) struct ForwardedRequest {
    budget: Arc<Budget>,
    node: Arc<Node>,
    /// The request to answer with `outcome_unknown` if the stream breaks.
    pending: Option<PendingRequest>,
}

impl ForwardedRequest {
    pub fn new(budget: &Arc<Budget>, node: &Arc<Node>, pending: Option<&PendingRequest>) -> Self {
        Self { budget: budget.clone(), node: node.clone(), pending: pending.cloned() }
    }

    /// Sends the request. Dropping the response closes the connection, so the other node sees that
    /// the client has gone.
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
        *headers = end_to_end(&head.headers);
        let host = head.uri.authority().and_then(|host| host.as_str().parse().ok());
        headers.extend(host.map(|host| (header::HOST, host)));
        let no_proof = || PeerError::NotSent("the secret key cannot be used".to_owned());
        headers.insert(HOP, cluster.hop_proof(&self.node).ok_or_else(no_proof)?);

        let accepts_sse = accepts_sse(&head.headers);
        let limit = if accepts_sse { SILENCE_TIMEOUT } else { Duration::MAX };
        let upstream = self.unless_lost(limit, self.node.client.send(request)).await?;
        if upstream.status() == StatusCode::MISDIRECTED_REQUEST {
            return Err(PeerError::NotSent("another node answers there".to_owned()));
        }
        let mut response = HttpResponse::new(ResponseBody::Whole(None));
        *response.status_mut() = upstream.status();
        *response.headers_mut() = end_to_end(upstream.headers());
        // This node's own origin check sets the CORS headers.
        response.headers_mut().remove(header::VARY);
        *response.body_mut() = match upstream.headers().get(header::CONTENT_TYPE) {
            Some(found) if found == "text/event-stream" => self.stream(upstream),
            _ => self.whole(upstream).await?,
        };
        Ok(response)
    }

    /// Reads a response that is not a stream.
    async fn whole(self, mut upstream: PeerResponse) -> Result<ResponseBody, PeerError> {
        let text = self.read_until(&mut upstream, |_| false).await?;
        upstream.finish();
        let held = self.budget.hold(text.into()).ok_or_else(over_budget)?;
        Ok(ResponseBody::Whole(Some(held)))
    }

    /// Relays an event stream. Only whole events are passed on, so that this node can append an
    /// error event if the stream breaks.
    fn stream(self, upstream: PeerResponse) -> ResponseBody {
        let next = async |state: Option<(Self, PeerResponse)>| {
            let (request, mut upstream) = state?;
            match request.read_until(&mut upstream, |text| text.ends_with(b"\n\n")).await {
                Ok(events) if events.is_empty() => {
                    upstream.finish();
                    None
                }
                Ok(events) => Some((Ok::<_, axum::Error>(events), Some((request, upstream)))),
                Err(error) => {
                    let reply = request.pending?.failed(&lost(&request.node, &error)).frame;
                    Some((Ok(framing::event(None, &reply).into_bytes()), None))
                }
            }
        };
        ResponseBody::Other(axum::body::Body::from_stream(stream::unfold(
            Some((self, upstream)),
            next,
        )))
    }

    /// Reads until `is_enough` holds for the bytes so far, or to the end of the response.
    async fn read_until(
        &self,
        upstream: &mut PeerResponse,
        is_enough: fn(&[u8]) -> bool,
    ) -> Result<Bytes, PeerError> {
        let (mut text, mut reservation) = (BytesMut::new(), self.budget.reserve());
        while !is_enough(&text)
            && let Some(chunk) = self.unless_lost(SILENCE_TIMEOUT, upstream.chunk()).await?
        {
            if !reservation.resize(text.len() + chunk.len()) {
                return Err(over_budget());
            }
            text.extend_from_slice(&chunk);
        }
        Ok(text.freeze())
    }

    /// Runs `step`, and fails if it exceeds `limit` or the node is declared dead.
    async fn unless_lost<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T, PeerError>>,
    ) -> Result<T, PeerError> {
        tokio::select! {
            biased;
            outcome = timeout(limit, step) => outcome.unwrap_or_else(|_| Err(silent())),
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

/// The headers without the hop-by-hop ones.
fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    HOP_BY_HOP.iter().for_each(|name| drop(headers.remove(name)));
    headers
}

/// Logs which node lost the request, and returns the failure to report to the caller.
pub(super) fn lost(node: &Node, error: &PeerError) -> Failure {
    tracing::warn!(target: "mcpool_gateway::http::hop", "lost a request to the node {} at {}: {error}", node.id, node.address);
    owner_gone()
}

pub(super) fn owner_gone() -> Failure {
    Failure::new(
        FailureKind::OutcomeUnknown,
        "The gateway node that held this call is gone. The call may have run; check before repeating it.",
    )
}
