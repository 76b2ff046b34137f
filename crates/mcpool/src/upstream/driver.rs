//! The task that carries out the supervisor's decisions.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mcpool_wire::json::Object;
use mcpool_wire::{Era, Method};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::Core;
use super::connection::Connection;
use super::handshake::Handshake;
use super::supervisor::Phase;
use crate::net::{Cause, Delivery};

/// How long new calls are held back for a child that is past its lifetime, and how often.
const RECYCLE_HOLD: Duration = Duration::from_secs(1);
const RECYCLE_RETRY: Duration = Duration::from_secs(5);

impl Core {
    pub(super) async fn drive(self: Arc<Self>) {
        self.credential.as_ref().inspect(|it| it.add_listener(Arc::<Self>::downgrade(&self)));
        let working = async {
            tokio::select! { () = self.supervise() => {}, () = self.follow_pins() => {} }
        };
        self.stopped.run_until_cancelled(working).await;
        self.release_claim().await;
    }

    async fn supervise(self: &Arc<Self>) {
        let is_cached = match &self.cache_key {
            Some(key) => tokio::select! {
                is_cached = self.load_cached(key) => is_cached,
                () = self.kick.notified() => false,
            },
            None => false,
        };
        // It may replace an upstream that had subscribers.
        match is_cached && self.subscribed_uris().is_empty() {
            true => self.stop_awaiting(),
            false => self.state.lock().supervisor.wake(Instant::now()),
        }
        loop {
            let (phase, next_attempt) = {
                let supervisor = &mut self.state.lock().supervisor;
                supervisor.tick(Instant::now());
                (supervisor.phase(), supervisor.next_attempt())
            };
            self.state_changed();
            match (phase, next_attempt) {
                (Phase::Stopped, _) => return,
                // Boxed, so that a sleeping server holds no room for a connection's work.
                (Phase::Connecting, _) => Box::pin(self.run_connection()).await,
                (_, Some(at)) => drop(timeout_at(at, self.kick.notified()).await),
                (_, None) => self.kick.notified().await,
            }
        }
    }

    /// Connects, and looks after the connection until it is retired.
    async fn run_connection(self: &Arc<Self>) {
        let (remembered, is_retry) = {
            let state = self.state.lock();
            (state.dialect, state.supervisor.failures() > 0)
        };
        if let Err(cause) = self.clear_for_start().await {
            return self.attempt_failed(&cause).await;
        }
        let deadline = Instant::now() + self.config.connect_timeout;
        let handshake = Handshake::new(self, remembered, is_retry);
        let connection = match self.within(deadline, &handshake, handshake.run()).await {
            Ok(connection) => connection,
            Err(cause) => return self.attempt_failed(&cause).await,
        };
        // Subscribing comes before listing, so that no change falls between the two.
        let mut subscribing = pin!(self.follow_subscriptions(&connection));
        let listing = self.within(deadline, &handshake, async {
            connection.subscriptions.served(self.config.retry.check_timeout).await;
            self.fetch_listing(&connection).await
        });
        let listed = tokio::select! { listed = listing => listed, () = &mut subscribing => Err(Cause::Closed) };
        drop(handshake);
        if let Err(cause) = async { self.go_live(&connection, listed?).await }.await {
            connection.close(&cause);
            return self.attempt_failed(&cause).await;
        }
        tokio::select! {
            biased;
            () = connection.retired.cancelled() => {}
            () = self.watch_health(&connection) => {}
            () = self.follow_lists(&connection) => {}
            () = subscribing => {}
            () = self.recycle_when_idle(&connection) => {}
            () = self.recycle_when_old(&connection) => {}
        }
    }

    async fn within<T>(
        &self,
        deadline: Instant,
        handshake: &Handshake<'_>,
        work: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Cause> {
        match timeout_at(deadline, work).await {
            Ok(outcome) => outcome,
            Err(_) => {
                let (limit, words) =
                    (self.config.connect_timeout.as_secs_f64(), handshake.last_words().await);
                Err(Cause::Protocol(format!(
                    "it timed out: no answer within connect_timeout ({limit} s){words}"
                )))
            }
        }
    }

    /// Checks a suspect connection at once, and a quiet one now and then. Returns when one fails.
    async fn watch_health(&self, connection: &Connection) {
        let mut answers_ping = true;
        loop {
            let limit = tokio::select! {
                () = connection.check_due.notified() => self.config.retry.check_timeout,
                () = after(self.config.keepalive_interval) => match self.state.lock().in_flight {
                    0 => self.config.retry.keepalive_timeout,
                    _ => continue,
                },
            };
            match self.check(connection, limit, &mut answers_ping).await {
                Ok(()) => self.check_passed(connection),
                Err(cause) => return self.check_failed(connection, &cause),
            }
        }
    }

    /// Any answer is a sign of life, an error too. Silence is confirmed with a second method.
    async fn check(
        &self,
        connection: &Connection,
        limit: Duration,
        answers_ping: &mut bool,
    ) -> Result<(), Cause> {
        connection.heard.store(false, Ordering::Relaxed);
        let probe =
            async |method| match timeout(limit, connection.request(method, Object::new())).await {
                Ok(Ok(_)) => Ok(()),
                Ok(Err(fault))
                    if matches!(fault.cause, Cause::RateLimited(_) | Cause::Malformed(_)) =>
                {
                    Ok(())
                }
                Ok(Err(fault)) => Err(fault),
                Err(_) if connection.heard.load(Ordering::Relaxed) => Ok(()),
                Err(_) => Err(Cause::Timeout(limit).unknown()),
            };
        if *answers_ping {
            match probe(if connection.era() == Era::Legacy {
                Method::Ping
            } else {
                Method::Discover
            })
            .await
            {
                Err(fault)
                    if fault.delivery == Delivery::Unknown
                        || matches!(fault.cause, Cause::Status { .. }) => {}
                outcome => return outcome.map_err(|fault| fault.cause),
            }
        }
        probe(Method::ListTools).await.map_err(|fault| fault.cause)?;
        *answers_ping = false;
        Ok(())
    }

    async fn recycle_when_idle(&self, connection: &Connection) {
        let Some(limit) = self.idle_timeout.filter(|_| connection.link.pipe().is_some()) else {
            return pending().await;
        };
        loop {
            let due = self.state.lock().last_used + limit;
            if Instant::now() < due {
                sleep_until(due).await;
            } else if self.subscribed_uris().is_empty()
                && self.recycle(connection, |state| state.in_flight == 0)
            {
                return;
            } else {
                sleep(limit).await;
            }
        }
    }

    async fn recycle_when_old(&self, connection: &Connection) {
        after(self.config.max_lifetime.filter(|_| connection.link.pipe().is_some())).await;
        loop {
            // Taking every turn finds a gap between calls even under constant load.
            if let Ok(_alone) =
                timeout(RECYCLE_HOLD, self.turns.acquire_many(self.config.max_concurrent_calls))
                    .await
            {
                self.recycle(connection, |_| true);
                if !self.subscribed_uris().is_empty() {
                    self.wake();
                }
                return;
            }
            sleep(RECYCLE_RETRY).await;
        }
    }
}

async fn after(delay: Option<Duration>) {
    match delay {
        Some(delay) => sleep(delay).await,
        None => pending().await,
    }
}
