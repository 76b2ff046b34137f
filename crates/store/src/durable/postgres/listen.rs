//! Hearing of other nodes' writes as they commit.

use std::sync::Arc;
use std::time::Duration;

use sqlx::Executor;
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::sync::broadcast::Sender;
use tokio::time::{sleep, timeout};

use super::pool::{LIMIT, Pool};

pub(super) const CHANNEL: &str = "mcpool";
/// A connection that was cut without a word is only found out by using it.
const QUIET: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(1);

/// Passes on each notification, for ever. Those who wait also poll, so a failure is only noted.
pub(in crate::durable) async fn listen(pool: Arc<Pool>, hints: Sender<Arc<str>>) {
    loop {
        if let Err(error) = relay(&pool, &hints).await {
            tracing::debug!("not listening to the store: {error}");
        }
        sleep(RETRY).await;
    }
}

async fn relay(
    pool: &Pool,
    hints: &Sender<Arc<str>>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let single = PgPoolOptions::new()
        .max_connections(1)
        .max_lifetime(None)
        .idle_timeout(None)
        .acquire_timeout(LIMIT)
        .connect_lazy_with(pool.address.0.clone());
    let mut listener = PgListener::connect_with(&single).await?;
    listener.eager_reconnect(false);
    timeout(LIMIT, listener.listen(CHANNEL)).await??;
    loop {
        match timeout(QUIET, listener.try_recv()).await {
            Ok(heard) => {
                let Some(heard) = heard? else { return Ok(()) };
                let _ = hints.send(heard.payload().into());
            }
            Err(_) => _ = timeout(LIMIT, listener.execute("SELECT 1")).await??,
        }
    }
}
