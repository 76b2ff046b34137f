//! The URL of a Postgres database, whose password is never shown.

use std::fmt;

use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use url::Url;

use crate::backend::is_postgres_url;
use crate::error::StoreError;

/// The query parameters that a URL may have. Any other is refused, since a
/// misspelt `sslmode` must not turn TLS off.
const PARAMETERS: &[&str] = &[
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

/// A parsed `postgres://` URL. It is displayed without its password.
pub(crate) struct Address(pub(super) PgConnectOptions);

impl Address {
    /// Parses a URL. No error repeats any part of the URL.
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let malformed = || {
            StoreError::Url(
                "write it like postgres://USER:PASSWORD@HOST:5432/DATABASE, \
                 with any of `@ / ? # %` in a part percent-encoded"
                    .to_owned(),
            )
        };
        let url = Url::parse(url).ok().filter(|_| is_postgres_url(url)).ok_or_else(malformed)?;
        // An unescaped `/`, `?` or `#` splits a password, and its halves would then be shown as
        // the port and the database's name.
        let is_password_split =
            url.path().contains('@') || url.query().is_some_and(|it| it.contains('@'));
        if is_password_split || url.fragment().is_some() {
            return Err(malformed());
        }
        if url.query_pairs().any(|(name, _)| !PARAMETERS.contains(&&*name)) {
            let known = PARAMETERS.join(", ");
            return Err(StoreError::Url(format!("use no other parameters than {known}")));
        }
        let options = PgConnectOptions::from_url(&url).map_err(|_| {
            StoreError::Url(
                "`sslmode` is disable, allow, prefer, require, verify-ca or verify-full, \
                 `port` a number, `hostaddr` an IP address, and all text UTF-8"
                    .to_owned(),
            )
        })?;
        let name = options.get_application_name().unwrap_or("mcpool").to_owned();
        Ok(Self(options.application_name(&name).disable_statement_logging()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (options, user) = (&self.0, self.0.get_username());
        let socket = options.get_socket().map(|folder| folder.to_string_lossy());
        let host = socket.as_deref().unwrap_or(options.get_host());
        let (port, database) = (options.get_port(), options.get_database().unwrap_or(user));
        let shown = format!("postgres://{user}@{host}:{port}/{database}");
        f.write_str(&mcpool::internal::text::printable(&shown))
    }
}
