//! The errors of the store and of the catalog cache.

use std::io;

use sqlx::sqlite::SqliteError;

use crate::home::HomeError;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// Why a database could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A later release has changed the schema. The data is left as it is.
    #[error(
        "a newer mcpool wrote it (schema {found}; this one knows {known}); \
         upgrade mcpool, or use another home or database"
    )]
    #[non_exhaustive]
    Newer {
        /// The version of the schema in the database.
        found: i64,
        /// The newest version that this release knows.
        known: i64,
    },
    /// The file is not a sound database.
    #[error("it is damaged: {0}")]
    Damaged(String),
    /// A secret was encrypted with another key than the one in use.
    #[error(
        "its secrets were sealed with the key {found:?}, but the key in use is {given:?}; \
         set MCPOOL_SECRET_KEY to the old key (with a new one, write NEW,OLD), \
         or for SQLite restore the file `secret-key` of the home"
    )]
    #[non_exhaustive]
    OtherKey {
        /// The id of the key that encrypted the secret.
        found: String,
        /// The id of the key in use.
        given: String,
    },
    /// `MCPOOL_STORE` names no database that this release can use. The URL may hold a password, so
    /// the message does not repeat it.
    #[error("MCPOOL_STORE names no database that mcpool can use; {0}")]
    Url(String),
    /// A store in Postgres was given no secret key, or a malformed one.
    #[error(
        "a store in Postgres needs MCPOOL_SECRET_KEY, the same on every node: 64 hex digits, \
         as `openssl rand -hex 32` makes them, or several such keys with commas between"
    )]
    NoSharedKey,
    /// The database is not suitable for the operation. The text says what is needed.
    #[error("{0}")]
    Unfit(&'static str),
    /// The database is frozen, cut off or overloaded.
    #[error("it does not answer in time; check the database and the network to it")]
    Silent,
    /// The database failed while it was committing a write.
    #[error("a write may or may not have been kept, so check before repeating it: {0}")]
    Uncertain(Box<StoreError>),
    /// Another error, together with the location of the store in which it happened.
    #[error("cannot use the store {store}: {cause}{}", cause.advice())]
    #[non_exhaustive]
    Unusable {
        /// Where the store is.
        store: String,
        /// What went wrong.
        cause: Box<StoreError>,
    },
    /// The secret key cannot be read.
    #[error(transparent)]
    Home(#[from] HomeError),
    /// The file or its folder cannot be used.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Any other failure of the database.
    #[error("{}", database_message(.0.as_ref()))]
    Database(Box<dyn std::error::Error + Send + Sync>),
}

impl StoreError {
    /// What the user can do about this error, as a suffix for its message.
    fn advice(&self) -> &'static str {
        match self {
            Self::Damaged(_) => "; restore it from a backup, or move it away to start afresh",
            _ => "",
        }
    }
}

/// The database's own message. sqlx would add a line number of the server's source code, which
/// users would take for a line of their own files.
fn database_message(error: &(dyn std::error::Error + 'static)) -> String {
    let reported = error.downcast_ref().and_then(sqlx::Error::as_database_error);
    reported.map_or_else(|| error.to_string(), |error| error.message().to_owned())
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        if is_sqlite_corruption(&error) {
            Self::Damaged(error.to_string())
        } else {
            Self::Database(error.into())
        }
    }
}

fn is_sqlite_corruption(error: &sqlx::Error) -> bool {
    const CORRUPT: i32 = 11;
    const NOT_A_DATABASE: i32 = 26;
    let error = error.as_database_error().filter(|e| e.try_downcast_ref::<SqliteError>().is_some());
    let code = error.and_then(|error| error.code()?.parse::<i32>().ok());
    // The low byte of an extended result code is its primary code.
    code.is_some_and(|code| matches!(code & 0xff, CORRUPT | NOT_A_DATABASE))
}
