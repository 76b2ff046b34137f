//! Receiving notifications of other nodes' writes, by `LISTEN`.

use std::sync::Arc;
use std::time::Duration;

use mcpool::internal::time::timeout;
use sqlx::Executor;
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::sync::broadcast::Sender;
use tokio::time::sleep;

use super::connect::is_pooled;
use super::pool::{Pool, TIMEOUT};

pub(super) const CHANNEL: &str = "mcpool";
/// How long the connection may be idle before it is tested. Only using a connection reveals that it
/// was silently cut.
const PING_AFTER: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The target of this file's log lines. Users see it in JSON logs, so it must not change.
const LOG_TARGET: &str = "mcpool_store::durable::postgres::listen";

/// Passes each notification to `watchers`, for ever. They also poll, so a failure is only logged.
pub(crate) async fn listen(pool: Arc<Pool>, watchers: Sender<Arc<str>>) {
    loop {
        if let Err(error) = relay(&pool, &watchers).await {
            tracing::debug!(target: LOG_TARGET, "not listening to the store: {error}");
        }
        sleep(RETRY_AFTER).await;
    }
}

async fn relay(
    pool: &Pool,
    watchers: &Sender<Arc<str>>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let connecting = pool.address().connect_with(|options| async move {
        let single = PgPoolOptions::new()
            .max_connections(1)
            .max_lifetime(None)
            .idle_timeout(None)
            .connect_lazy_with(options);
        PgListener::connect_with(&single).await
    });
    let mut listener = timeout(TIMEOUT, connecting).await??;
    // The options are good for one connection only.
    listener.eager_reconnect(false);
    // A pooler would give the notifications to whichever client has that session next.
    if timeout(TIMEOUT, is_pooled(&mut listener)).await?? {
        drop(listener);
        return std::future::pending().await;
    }
    timeout(TIMEOUT, listener.listen(CHANNEL)).await??;
    loop {
        match timeout(PING_AFTER, listener.try_recv()).await {
            Ok(notification) => {
                let Some(notification) = notification? else { return Ok(()) };
                let _ = watchers.send(notification.payload().into());
            }
            Err(_) => _ = timeout(TIMEOUT, listener.execute("SELECT 1")).await??,
        }
    }
}
