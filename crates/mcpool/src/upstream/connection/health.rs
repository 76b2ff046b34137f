//! Checks that a connected server still answers.

use std::future::pending;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mcpool_wire::json::Object;
use mcpool_wire::{Era, Method};
use tokio::time::sleep;

use super::{Connection, Lifecycle};
use crate::base::deadline::timeout;
use crate::config::ServerConfig;
use crate::net::{Cause, Delivery};

/// The health checks of one connection.
pub(crate) struct HealthCheck<'a> {
    config: &'a ServerConfig,
    lifecycle: &'a Lifecycle,
    connection: &'a Connection,
    /// Cleared once the server has ignored a ping and yet answered `tools/list`.
    answers_ping: bool,
}

impl<'a> HealthCheck<'a> {
    pub fn new(
        config: &'a ServerConfig,
        lifecycle: &'a Lifecycle,
        connection: &'a Connection,
    ) -> Self {
        Self { config, lifecycle, connection, answers_ping: true }
    }

    /// Checks a suspect connection at once, and an idle connection at each keepalive interval.
    /// Returns when a check fails.
    pub async fn run(mut self) {
        let Self { config, lifecycle, connection, .. } = self;
        loop {
            let limit = tokio::select! {
                () = connection.check_due.notified() => config.retry.check_timeout,
                () = sleep_or_forever(config.keepalive_interval) => {
                    if lifecycle.calls_in_flight() > 0 {
                        continue;
                    }
                    config.retry.keepalive_timeout
                }
            };
            match self.check(limit).await {
                Ok(()) => lifecycle.check_passed(connection),
                Err(cause) => return lifecycle.check_failed(connection, &cause),
            }
        }
    }

    /// Pings the server. Any answer passes, an error too. Since some servers ignore pings, silence
    /// is confirmed with `tools/list`.
    async fn check(&mut self, limit: Duration) -> Result<(), Cause> {
        let connection = self.connection;
        connection.has_received.store(false, Ordering::Relaxed);
        let probe =
            async |method| match timeout(limit, connection.request(method, Object::new())).await {
                Ok(Ok(_)) => Ok(()),
                Ok(Err(fault))
                    if matches!(fault.cause, Cause::RateLimited(_) | Cause::Malformed(_)) =>
                {
                    Ok(())
                }
                Ok(Err(fault)) => Err(fault),
                Err(_) if connection.has_received.load(Ordering::Relaxed) => Ok(()),
                Err(_) => Err(Cause::Timeout(limit).unknown()),
            };
        if self.answers_ping {
            let ping =
                if connection.era() == Era::Legacy { Method::Ping } else { Method::Discover };
            match probe(ping).await {
                Err(fault)
                    if fault.delivery == Delivery::Unknown
                        || matches!(fault.cause, Cause::Status { .. }) => {}
                outcome => return outcome.map_err(|fault| fault.cause),
            }
        }
        probe(Method::ListTools).await.map_err(|fault| fault.cause)?;
        self.answers_ping = false;
        Ok(())
    }
}

async fn sleep_or_forever(delay: Option<Duration>) {
    match delay {
        Some(delay) => sleep(delay).await,
        None => pending().await,
    }
}
