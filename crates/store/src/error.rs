//! The failures of a database.

use std::io;

/// Why a database could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A later release has changed the schema. The data is left as it is.
    #[error(
        "a newer mcpool wrote it (schema {found}; this one knows {known}); \
         upgrade mcpool, or set MCPOOL_HOME to another folder"
    )]
    Newer {
        /// The version of the schema in the database.
        found: i64,
        /// The newest version that this release knows.
        known: i64,
    },
    /// The file is not a sound database.
    #[error("it is damaged: {0}")]
    Damaged(String),
    /// The file or its folder cannot be used.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Any other failure of the database.
    #[error(transparent)]
    Database(Box<dyn std::error::Error + Send + Sync>),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        if crate::sqlite::is_damage(&error) {
            Self::Damaged(error.to_string())
        } else {
            Self::Database(error.into())
        }
    }
}
