//! Why a model cannot be used.

/// Why a model cannot be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// A file is missing, or is not what its name says.
    #[error("its {file} cannot be read: {reason}")]
    File {
        /// The file's name within the model's folder.
        file: &'static str,
        /// What is wrong with it.
        reason: String,
    },
    /// The model is of a kind that this crate does not run.
    #[error(
        "{0}; choose a BERT model such as sentence-transformers/all-MiniLM-L6-v2, or serve this \
         one behind `search.url`"
    )]
    Unsupported(String),
    /// The tokenizer refused a text, or does not belong to the weights.
    #[error("its tokenizer failed: {0}")]
    Tokenizer(String),
}

impl ModelError {
    pub(crate) fn file(file: &'static str, reason: impl ToString) -> Self {
        Self::File { file, reason: reason.to_string() }
    }
}
