//! What the commands that run a gateway share: its settings, and running it until a signal.

use std::future::pending;
use std::pin::pin;

use mcpool::Pool;
use mcpool_gateway::{Gateway, GatewayBuilder, Otlp};

use crate::context::{Context, close_audit};
use crate::error::{CliError, Outcome};
use crate::reload::Reloader;
use crate::system::Signals;

/// Begins a gateway that serves the admin API, with the home's admin token and store.
pub fn gateway_with_admin_api(context: &Context, pool: &Pool) -> Outcome<GatewayBuilder> {
    Ok(Gateway::builder(pool.clone())
        .admin_token(context.home.admin_token()?)
        .traces(traces())
        .store(context.store()?))
}

/// Where traces go. The `OTEL_*` variables of a shell are often meant for other programs, so ones
/// that cannot be used only turn traces off.
pub fn traces() -> Option<Otlp> {
    Otlp::from_env().inspect_err(|error| tracing::warn!("traces are off: {error}")).ok()?
}

/// Runs `serving`, and reloads the config meanwhile, until `serving` ends or a stop signal comes.
/// The first signal lets calls in flight finish; a second one does not.
pub async fn run_until_stopped(
    gateway: &Gateway,
    pool: &Pool,
    mut signals: Signals,
    reloader: Option<Reloader<'_>>,
    serving: impl Future<Output = Outcome>,
) -> Outcome {
    let mut serving = pin!(async {
        let outcome = serving.await;
        // The gateway has drained, so any call that still runs is cut off.
        pool.shutdown_now().await;
        outcome.and(close_audit(pool).await)
    });
    let reloading = async {
        match reloader {
            Some(reloader) => reloader.run(pool).await,
            None => pending().await,
        }
    };
    tokio::select! {
        outcome = &mut serving => return outcome,
        () = reloading => {}
        () = signals.next() => tracing::info!("stopping, after the calls in flight"),
    }
    gateway.shutdown();
    tokio::select! {
        outcome = serving => outcome,
        () = signals.next() => Err(CliError::Failed("stopped without waiting for the calls in flight".to_owned())),
    }
}
