//! The driver: an instance's background task, which carries out the supervisor's decisions.

use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use mcpool_wire::Era;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::Instance;
use crate::base::deadline::Deadline;
use crate::config::DEFAULT_STARTUP_WAIT;
use crate::net::Cause;
use crate::upstream::client_roots::{ROOTS_SETTLE, RootsUse};
use crate::upstream::connection::{
    Connection, Handshake, HealthCheck, InboundTargets, Lifecycle, PendingLists, SubscriptionSync,
};
use crate::upstream::listing::{ListKind, Listing};
use crate::upstream::lists::Start;
use crate::upstream::state::Phase;

/// How long new calls are held back so that a child past its lifetime can finish its calls.
const RECYCLE_HOLD: Duration = Duration::from_secs(1);
/// The pause before calls are held back again, if the child did not finish in that time.
const RECYCLE_RETRY: Duration = Duration::from_secs(5);

impl Instance {
    /// Runs until the instance is stopped.
    pub(super) async fn drive(self: Arc<Self>) {
        if let Some(credential) = &self.server.credential {
            credential.add_listener(Arc::<Lifecycle>::downgrade(&self.lifecycle));
        }
        let working = async {
            tokio::select! {
                () = self.supervise() => {}
                () = self.lists.screener().poll_pins() => {}
                () = self.note_hang_when_late() => {}
            }
        };
        self.lifecycle.until_stopped(working).await;
        self.lists.release_cache_claim().await;
    }

    /// Connects whenever the supervisor says so, and sleeps in between.
    async fn supervise(&self) {
        let lifecycle = &self.lifecycle;
        let is_cached = self.lists.start() != Start::AtOnce
            && tokio::select! {
                is_cached = self.lists.load_cached() => is_cached,
                () = lifecycle.driver_woken() => false,
            };
        // A new upstream has subscribers if it replaces one that had, and they need the server.
        match (is_cached && !self.has_subscribers()) || self.lists.start() == Start::Never {
            true => lifecycle.clear_pending_lists(),
            false => lifecycle.request_attempt(),
        }
        loop {
            let (phase, next_attempt) = lifecycle.tick();
            self.watchers.state_changed();
            match (phase, next_attempt) {
                (Phase::Stopped, _) => return,
                // Boxed, so that a sleeping server holds no memory for a connection's work.
                (Phase::Connecting, _) => Box::pin(self.run_connection()).await,
                (_, Some(at)) => drop(timeout_at(at, lifecycle.driver_woken()).await),
                (_, None) => lifecycle.driver_woken().await,
            }
        }
    }

    /// Connects, and runs the connection's background work until the connection is retired.
    async fn run_connection(&self) {
        let (config, lifecycle, io) = (&self.server.config, &self.lifecycle, &self.deps.io);
        let (remembered, is_retry) = (lifecycle.protocol(), lifecycle.is_retrying());
        if let Err(cause) = self.start_check.run(&self.server, &self.deps.osv, &io.spawner).await {
            return self.attempt_failed(&cause).await;
        }
        let roots = self.server.roots.as_ref().filter(|_| !self.is_replica);
        roots.inspect(|roots| roots.forget_told());
        let mut deadline = pin!(Deadline::after(config.connect_timeout));
        let handshake = Handshake::new(io, self.inbound_targets(), remembered, is_retry);
        let connection = match self.before(deadline.as_mut(), &handshake, handshake.run()).await {
            Ok(connection) => connection,
            Err(cause) => return self.attempt_failed(&cause).await,
        };
        // Subscribing comes before listing, so that no change falls between the two.
        let check_timeout = config.retry.check_timeout;
        let mut subscribing =
            pin!(SubscriptionSync::new(&connection, &self.watchers, check_timeout).run());
        let listing = self.before(deadline, &handshake, async {
            connection.subscriptions.synced(check_timeout).await;
            self.lists.fetch_all(&connection).await
        });
        let listed = tokio::select! {
            listed = listing => listed,
            () = &mut subscribing => Err(Cause::Closed),
        };
        drop(handshake);
        if let (Some(roots), Ok(listing)) = (roots, &listed) {
            // A modern server gets each call's roots with that call.
            if roots.is_offered() || listing.era == Era::Modern {
                roots.learn(RootsUse::Ignores);
            }
            if roots.was_told() {
                sleep(ROOTS_SETTLE).await;
            }
        }
        if let Err(cause) = async { self.activate(&connection, listed?).await }.await {
            connection.close(&cause);
            return self.attempt_failed(&cause).await;
        }
        tokio::select! {
            biased;
            () = connection.retired.cancelled() => {}
            () = HealthCheck::new(config, lifecycle, &connection).run() => {}
            () = self.lists.run(&connection) => {}
            () = self.lists.cache_roots_use() => {}
            () = subscribing => {}
            () = self.recycle_when_unused(&connection) => {}
            () = self.recycle_when_idle(&connection) => {}
            () = self.recycle_when_old(&connection) => {}
        }
    }

    fn inbound_targets(&self) -> InboundTargets {
        InboundTargets {
            server: self.server.clone(),
            lifecycle: Arc::downgrade(&self.lifecycle),
            watchers: self.watchers.clone(),
            questions: self.questions.clone(),
            interactive: self.interactive.clone(),
        }
    }

    /// Runs one step of connecting, which fails if it is not done by `deadline`, or if the login
    /// changes.
    async fn before<T>(
        &self,
        deadline: Pin<&mut Deadline>,
        handshake: &Handshake<'_>,
        step: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Cause> {
        tokio::select! {
            biased;
            () = self.lifecycle.attempt_outdated() => Err(Cause::Closed),
            outcome = step => outcome,
            () = deadline => {
                let limit = self.server.config.connect_timeout.as_secs_f64();
                let clause = handshake.timeout_clause().await;
                self.lists.note_hang();
                Err(Cause::Protocol(format!(
                    "it timed out: no answer within connect_timeout ({limit} s){clause}"
                )))
            }
        }
    }

    /// Publishes a new connection's listing, and then lets calls use the connection.
    async fn activate(&self, connection: &Arc<Connection>, listing: Listing) -> Result<(), Cause> {
        let tools = listing.list(ListKind::Tools).items.len();
        self.lists.publish(listing).await;
        self.lifecycle.connected(connection, tools)
    }

    async fn attempt_failed(&self, cause: &Cause) {
        self.lifecycle.attempt_failed(cause);
        self.lists.release_cache_claim().await;
    }

    /// Records a first attempt that outlasts the usual wait, since its client may leave before any
    /// timeout. Never returns.
    async fn note_hang_when_late(&self) {
        if self.lists.start() == Start::Lazily {
            sleep(DEFAULT_STARTUP_WAIT).await;
            if matches!(self.lifecycle.pending_lists(), PendingLists::FirstAttempt { .. }) {
                self.lists.note_hang();
            }
        }
        pending().await
    }

    /// Stops a child that was started only to be listed, and so has no state to lose.
    async fn recycle_when_unused(&self, connection: &Connection) {
        if let Some(limit) = connection.transport.stdio().and(self.server.config.unused_timeout) {
            sleep(limit).await;
            if !self.lifecycle.was_called()
                && !self.has_subscribers()
                && self.lifecycle.recycle(connection, true)
            {
                return;
            }
        }
        pending().await
    }

    /// Stops a child that has had no calls for the idle timeout, unless it has subscribers or
    /// open tasks.
    async fn recycle_when_idle(&self, connection: &Connection) {
        let Some(limit) = connection.transport.stdio().and(self.idle_timeout) else {
            return pending().await;
        };
        loop {
            let due = self.lifecycle.last_used() + limit;
            if Instant::now() < due {
                sleep_until(due).await;
            } else if !self.has_subscribers()
                && !connection.has_open_tasks().await
                && self.lifecycle.recycle(connection, true)
            {
                return;
            } else {
                sleep(limit).await;
            }
        }
    }

    /// Stops a child that has reached its `max_lifetime`, between two calls and with no task open.
    async fn recycle_when_old(&self, connection: &Connection) {
        let Some(limit) = connection.transport.stdio().and(self.server.config.max_lifetime) else {
            return pending().await;
        };
        sleep(limit).await;
        loop {
            // Queueing as an exclusive call finds a gap between calls even under constant load.
            if !connection.has_open_tasks().await
                && let Ok(_all_slots) = timeout(RECYCLE_HOLD, self.queue.acquire(true)).await
                && connection.tasks.is_empty()
            {
                self.lifecycle.recycle(connection, false);
                if self.has_subscribers() {
                    self.lifecycle.wake();
                }
                return;
            }
            sleep(RECYCLE_RETRY.min(limit)).await;
        }
    }

    fn has_subscribers(&self) -> bool {
        !self.watchers.subscribed_uris().is_empty()
    }
}
