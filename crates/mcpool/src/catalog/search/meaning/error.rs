//! Why search by meaning is not available.

/// A failure of the model. Each displays as a clause, and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum MeaningError {
    #[error("`search` cannot be used: {0}")]
    Settings(String),
    #[error("the model's {file} cannot be downloaded: {reason}")]
    Download { file: &'static str, reason: String },
    #[error("the model in {folder} cannot be used: {reason}")]
    Model { folder: String, reason: String },
    #[error("the endpoint in `search.url` failed: {0}")]
    Endpoint(String),
    #[error("the model's vectors have changed their size, so all are made again")]
    Resized,
    #[error("the work on the vectors was cut short")]
    Interrupted,
}
