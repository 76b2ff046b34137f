//! Subscriptions: a modern client's `subscriptions/listen`, and the part both eras share.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use mcpool::internal::{Answer, Caller, Client, ListKind, Listener, Question, Watch};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Frame, Key, Message, Method, RpcError, code};
use parking_lot::Mutex;

use super::outlet::Outlet;
use super::{Exchange, Outcome, Refusal};

const FLAGS: [(&str, Method); 3] = [
    ("toolsListChanged", Method::ToolsChanged),
    ("promptsListChanged", Method::PromptsChanged),
    ("resourcesListChanged", Method::ResourcesChanged),
];
const MAX_URIS: usize = 1024;

struct Stream {
    client: Client,
    id: Vec<u8>,
    wanted: Vec<Method>,
    outlet: Arc<Outlet>,
    /// What came before the acknowledgement, which must be first.
    early: Mutex<Option<Vec<Frame>>>,
}

impl Stream {
    fn tagged(&self, members: Object) -> Object {
        members.raw("_meta", Object::new().raw(Key::SubscriptionId.name(), &self.id).finish())
    }

    fn emit(&self, frame: Frame) {
        match &mut *self.early.lock() {
            Some(early) => early.extend((early.len() < MAX_URIS).then_some(frame)),
            None => self.outlet.offer(frame),
        }
    }

    fn acknowledge(&self, honoured: Object) {
        let params = self.tagged(Object::new().raw("notifications", honoured.finish())).finish();
        let mut early = self.early.lock();
        self.outlet.send(mcpool_wire::notification(Method::Acknowledged, Some(&params)));
        early.take().into_iter().flatten().for_each(|frame| self.outlet.offer(frame));
    }
}

impl Caller for Stream {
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

impl Listener for Stream {
    fn list_changed(&self, kind: ListKind) {
        if self.wanted.contains(&kind.notification()) {
            self.emit(mcpool_wire::notification(
                kind.notification(),
                Some(&self.tagged(Object::new()).finish()),
            ));
        }
    }
}

impl Exchange<'_> {
    /// Runs until the client cancels it or the gateway stops.
    pub(super) async fn listen(self) -> Outcome {
        let filter =
            json::get(self.request.body(), "notifications").filter(|raw| json::is_object(raw));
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
        let _place = self
            .shared
            .sessions
            .place(self.shared.pool.limits())
            .map_err(|full| RpcError::new(code::INTERNAL_ERROR, full.to_string()))?;
        let flags: Vec<_> =
            FLAGS.into_iter().filter(|(flag, _)| json::is_true(filter, &[flag])).collect();
        let stream = Arc::new(Stream {
            client: self.client.clone(),
            id: self.request.id().to_vec(),
            wanted: flags.iter().map(|(_, method)| *method).collect(),
            outlet: self.outlet.clone(),
            early: Mutex::new(Some(Vec::new())),
        });
        let watch = Watch::new(&self.access.agent, stream.clone());
        watch.start_from(&*self.catalog_for_greeting().await?);
        let outcomes = join_all(uris.iter().map(|uri| self.subscribe(&watch, uri))).await;
        let subscribed: Vec<_> = uris
            .iter()
            .zip(outcomes)
            .filter(|(_, outcome)| outcome.is_ok())
            .map(|(uri, _)| json::quote(uri))
            .collect();
        let honoured =
            flags.iter().fold(Object::new(), |object, (flag, _)| object.raw(flag, "true"));
        stream.acknowledge(honoured.maybe(
            "resourceSubscriptions",
            (!subscribed.is_empty()).then(|| json::array(subscribed)),
        ));
        let draining = self.shared.draining.child_token();
        match self.session {
            Some(session) => drop(session.hung_up.run_until_cancelled(draining.cancelled()).await),
            None => draining.cancelled().await,
        }
        Ok(self.result(stream.tagged(Object::new())))
    }

    pub(super) async fn subscribe(self, watch: &Watch, uri: &str) -> Result<(), Refusal> {
        let mut refusal = self.no_such_resource(uri);
        for route in self.access.agent.routes_to_resource(uri).await? {
            match watch.subscribe(uri, &route).await? {
                None => return Ok(()),
                Some(error) => refusal = error,
            }
        }
        Err(refusal.into())
    }
}
