//! Reviewing and accepting the changed definitions that pins withhold.

use futures_util::future::join_all;

use super::Pool;
use crate::base::error::BoxError;
use crate::screening::PinChange;

impl Pool {
    /// The changed definitions that wait for a person to accept them, in every pool that shares
    /// this pool's [`PinStore`](crate::PinStore). Asking starts no server.
    pub async fn pin_changes(&self) -> Result<Vec<PinChange>, BoxError> {
        self.0.registry.deps.pins.changes().await
    }

    /// Accepts the changes with these [ids](PinChange::id), and returns those that were still
    /// pending. This pool serves them once the call returns, and other pools within a second.
    pub async fn accept_pins(&self, ids: &[&str]) -> Result<Vec<PinChange>, BoxError> {
        let accepted = self.0.registry.deps.pins.accept(ids).await?;
        join_all(self.0.registry.all().iter().map(|upstream| upstream.recheck_pins())).await;
        Ok(accepted)
    }
}
