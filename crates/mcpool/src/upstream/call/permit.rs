//! The permit that a call needs before it is sent.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use mcpool_wire::Era;

use super::replicas::Replicas;
use crate::base::deadline::timeout;
use crate::base::error::{Failure, FailureKind};
use crate::upstream::instance::{HeldSlots, Instance};

/// A call's right to run on one instance. The call counts as in flight there from the moment that
/// it queues until the permit is dropped.
pub(super) struct CallPermit {
    instance: Arc<Instance>,
    is_exclusive: bool,
    /// `None` while the call is still queued.
    slots: Option<HeldSlots>,
}

impl CallPermit {
    /// Gets a permit on `primary` if it has room, and otherwise on whichever of it and `replicas`
    /// has room first. Fails after `queue_timeout`. `server` is the name for messages.
    pub async fn acquire(
        primary: &Arc<Instance>,
        replicas: Option<&Replicas>,
        server: &str,
        is_interactive: bool,
    ) -> Result<Self, Failure> {
        let mut permit = Self::queued_at(primary, is_interactive);
        if permit.try_grant() {
            return Ok(permit);
        }
        Box::pin(permit.wait_at_any(replicas, server, is_interactive)).await
    }

    /// Queues at the replicas too, and returns the first permit that is granted.
    async fn wait_at_any(
        self,
        replicas: Option<&Replicas>,
        server: &str,
        is_interactive: bool,
    ) -> Result<Self, Failure> {
        let (primary, mut queued) = (&self.instance.clone(), vec![self]);
        for replica in replicas.map(|it| it.for_overflow(primary)).unwrap_or_default() {
            let mut permit = Self::queued_at(&replica, is_interactive);
            if permit.try_grant() {
                return Ok(permit);
            }
            queued.push(permit);
        }
        let limit = primary.server.config.queue_timeout;
        let first = select_all(queued.into_iter().map(|permit| Box::pin(permit.granted())));
        timeout(limit, first).await.map(|(permit, ..)| permit).map_err(|_| {
            let message = format!(
                "The server {server:?} was busy with other calls for {} s (see max_concurrent_calls and interactive). The call was not sent.",
                limit.as_secs_f64()
            );
            Failure::new(FailureKind::Unavailable, message).with_retry_after(Duration::from_secs(1))
        })
    }

    pub fn instance(&self) -> &Arc<Instance> {
        &self.instance
    }

    /// Whether the call has the instance to itself, so that any question there is the call's.
    pub fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    fn queued_at(instance: &Arc<Instance>, is_interactive: bool) -> Self {
        instance.lifecycle.call_started();
        // A modern server's questions come back as results, so they need no exclusion.
        let is_exclusive = is_interactive && instance.lifecycle.era() != Some(Era::Modern);
        Self { instance: instance.clone(), is_exclusive, slots: None }
    }

    fn try_grant(&mut self) -> bool {
        let queue = &self.instance.queue;
        self.slots = queue.try_acquire(self.is_exclusive).map(|permit| queue.hold(permit));
        self.slots.is_some()
    }

    async fn granted(mut self) -> Self {
        let queue = &self.instance.queue;
        self.slots = queue.acquire(self.is_exclusive).await.map(|permit| queue.hold(permit));
        self
    }
}

impl Drop for CallPermit {
    fn drop(&mut self) {
        if let Some(slots) = self.slots.take() {
            self.instance.queue.release(slots);
        }
        self.instance.lifecycle.call_ended();
    }
}
