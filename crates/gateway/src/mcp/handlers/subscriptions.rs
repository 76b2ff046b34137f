//! Subscriptions: a modern client's `subscriptions/listen`, and the part both eras share.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use mcpool::internal::calls::{
    Answer, Caller, Client, ListKind, Listener, ListenerRegistration, Question,
};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Frame, Key, Message, Method, RpcError, code};
use parking_lot::Mutex;

use crate::mcp::context::RequestContext;
use crate::mcp::outbound::OutboundQueue;
use crate::mcp::response::{Outcome, RequestError};

const FLAGS: [(&str, Method); 3] = [
    ("toolsListChanged", Method::ToolsChanged),
    ("promptsListChanged", Method::PromptsChanged),
    ("resourcesListChanged", Method::ResourcesChanged),
];
const MAX_URIS: usize = 1024;

/// One `subscriptions/listen` request. It passes on the notifications that the client asked for.
struct Subscription {
    client: Client,
    id: Vec<u8>,
    wanted: Vec<Method>,
    queue: Arc<OutboundQueue>,
    /// Notifications held back until the acknowledgement, which must come first. `None` once that
    /// is sent.
    early: Mutex<Option<Vec<Frame>>>,
}

impl Subscription {
    /// Adds the subscription's id to a notification's or result's members.
    fn tagged(&self, members: Object) -> Object {
        members.raw("_meta", Object::new().raw(Key::SubscriptionId.name(), &self.id).finish())
    }

    fn emit(&self, frame: Frame) {
        match &mut *self.early.lock() {
            Some(early) => early.extend((early.len() < MAX_URIS).then_some(frame)),
            None => self.queue.offer(frame),
        }
    }

    fn acknowledge(&self, honoured: Object) {
        let params = self.tagged(Object::new().raw("notifications", honoured.finish())).finish();
        let mut early = self.early.lock();
        self.queue.send(mcpool_wire::notification(Method::Acknowledged, Some(&params)));
        early.take().into_iter().flatten().for_each(|frame| self.queue.offer(frame));
    }
}

impl Caller for Subscription {
    fn client(&self) -> &Client {
        &self.client
    }

    fn notify(&self, notification: &Message) {
        if notification.method() == Method::ResourceUpdated {
            self.emit(notification.edit().set(Key::SubscriptionId, &self.id).finish());
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        self.client.ask(question)
    }
}

impl Listener for Subscription {
    fn list_changed(&self, kind: ListKind) {
        if self.wanted.contains(&kind.notification()) {
            self.emit(mcpool_wire::notification(
                kind.notification(),
                Some(&self.tagged(Object::new()).finish()),
            ));
        }
    }
}

/// Handles `subscriptions/listen`, which runs until the client cancels it, its JWT expires or the
/// gateway stops.
pub(super) async fn listen(context: RequestContext<'_>) -> Outcome {
    let filter =
        json::get(context.request.body(), "notifications").filter(|raw| json::is_object(raw));
    let filter = filter.ok_or_else(|| {
        RpcError::invalid_params("The request needs an object in params.notifications.")
    })?;
    let uris = json::elements(json::get(filter, "resourceSubscriptions").unwrap_or_default());
    let uris: Vec<_> = uris.filter_map(json::text).take(MAX_URIS + 1).collect();
    if uris.len() > MAX_URIS {
        return Err(RpcError::invalid_params(format!(
            "One stream takes at most {MAX_URIS} resources."
        ))
        .into());
    }
    let _permit = context
        .mcp
        .sessions
        .acquire_permit()
        .map_err(|full| RpcError::new(code::INTERNAL_ERROR, full.to_string()))?;
    let flags: Vec<_> =
        FLAGS.into_iter().filter(|(flag, _)| json::is_true(filter, &[flag])).collect();
    let subscription = Arc::new(Subscription {
        client: context.client.clone(),
        id: context.request.id().to_vec(),
        wanted: flags.iter().map(|(_, method)| *method).collect(),
        queue: context.queue.clone(),
        early: Mutex::new(Some(Vec::new())),
    });
    let watch = ListenerRegistration::new(&context.access.agent, subscription.clone());
    watch.start_from(&*context.access.agent.catalog_for_handshake().await?);
    let outcomes = join_all(uris.iter().map(|uri| subscribe(context, &watch, uri))).await;
    let subscribed: Vec<_> = uris
        .iter()
        .zip(outcomes)
        .filter(|(_, outcome)| outcome.is_ok())
        .map(|(uri, _)| json::quote(uri))
        .collect();
    let honoured = flags.iter().fold(Object::new(), |object, (flag, _)| object.raw(flag, "true"));
    subscription.acknowledge(
        honoured.maybe(
            "resourceSubscriptions",
            (!subscribed.is_empty()).then(|| json::array(subscribed)),
        ),
    );
    let draining = context.mcp.draining.child_token();
    let serving = draining.run_until_cancelled(context.access.jwt_expiry());
    match context.session {
        Some(session) => drop(session.input_closed.run_until_cancelled(serving).await),
        None => drop(serving.await),
    }
    Ok(context.result(subscription.tagged(Object::new())))
}

/// Subscribes to a resource at the first server that accepts.
pub(super) async fn subscribe(
    context: RequestContext<'_>,
    watch: &ListenerRegistration,
    uri: &str,
) -> Result<(), RequestError> {
    let mut last_error = context.no_such_resource(uri);
    for route in context.access.agent.routes_to_resource(uri).await? {
        match watch.subscribe(uri, &route).await? {
            None => return Ok(()),
            Some(error) => last_error = error,
        }
    }
    Err(last_error.into())
}
