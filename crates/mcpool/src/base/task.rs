//! Running work that would hold up other tasks.

use super::error::Error;

/// Runs `work` on a blocking thread. It is for work that grows with a catalog or a result.
pub(crate) async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::InvalidRequest(error.to_string()))
}
