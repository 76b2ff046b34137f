//! The URL of a Postgres database, whose password is never shown.

use std::{env, fmt};

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use super::tls::TlsSettings;
use super::tunnel::Tunnel;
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
pub(crate) struct Address {
    options: PgConnectOptions,
    /// Set if only the authorities in `sslrootcert` may be trusted, which sqlx cannot do.
    tunnel: Option<Tunnel>,
}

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
        let bad_value = || {
            StoreError::Url(
                "`sslmode` is disable, allow, prefer, require, verify-ca or verify-full, \
                 `port` a number, `hostaddr` an IP address, and all text UTF-8"
                    .to_owned(),
            )
        };
        let options = PgConnectOptions::from_url(&url).map_err(|_| bad_value())?;
        let name = options.get_application_name().unwrap_or("mcpool").to_owned();
        // PgBouncer refuses `extra_float_digits`, and no column holds a float.
        let options =
            options.application_name(&name).extra_float_digits(None).disable_statement_logging();
        // sqlx would take a misspelt `PGSSLMODE` for `prefer`.
        let mode = parameter(&url, "sslmode").map(|mode| mode.parse().map_err(|_| bad_value()));
        Self::with_roots(options, &url, mode.transpose()?)
    }

    /// Applies `sslrootcert` as libpq does. `mode` is the `sslmode` that was given, if any.
    fn with_roots(
        options: PgConnectOptions,
        url: &Url,
        mode: Option<PgSslMode>,
    ) -> Result<Self, StoreError> {
        use PgSslMode::{Require, VerifyCa, VerifyFull};
        let refuse = |advice: &str| Err(StoreError::Url(advice.to_owned()));
        // sqlx is given no authority of its own, so it trusts the system's alone.
        let options = options.ssl_root_cert_from_pem(Vec::new());
        let roots = match (parameter(url, "sslrootcert"), mode) {
            (Some(roots), None | Some(VerifyFull)) if roots == "system" => {
                return Ok(Self { options: options.ssl_mode(VerifyFull), tunnel: None });
            }
            (Some(roots), _) if roots == "system" => {
                return refuse("with `sslrootcert=system`, use `sslmode=verify-full`");
            }
            (Some(roots), Some(Require | VerifyCa | VerifyFull)) => roots,
            _ => return Ok(Self { options, tunnel: None }),
        };
        if options.get_socket().is_some() || options.get_host().starts_with('/') {
            return refuse("a socket has no TLS; name a host, or use `sslmode=disable`");
        }
        let identity = match (parameter(url, "sslcert"), parameter(url, "sslkey")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return refuse("give `sslcert` and `sslkey` together"),
        };
        let tls = TlsSettings { roots, identity, checks_name: matches!(mode, Some(VerifyFull)) };
        let hostaddr = parameter(url, "hostaddr").and_then(|address| address.parse().ok());
        Ok(Self { options, tunnel: Some(Tunnel { tls, hostaddr }) })
    }

    /// Calls `open` with the options for one connection to the database.
    pub(super) async fn connect_with<T, F: Future<Output = sqlx::Result<T>>>(
        &self,
        open: impl FnOnce(PgConnectOptions) -> F,
    ) -> Result<T, StoreError> {
        match &self.tunnel {
            Some(tunnel) => tunnel.connect_with(&self.options, open).await,
            None => Ok(open(self.options.clone()).await?),
        }
    }
}

/// A parameter's value in the URL, or else in its variable, such as `PGSSLMODE` for `sslmode`.
/// `None` if it is empty.
fn parameter(url: &Url, name: &str) -> Option<String> {
    let given = url.query_pairs().filter(|(key, _)| key == name).last();
    let variable = || env::var_os(format!("PG{}", name.to_ascii_uppercase()));
    let value = given.map(|(_, value)| value.into_owned());
    let value = value.or_else(|| Some(variable()?.to_string_lossy().into_owned()));
    value.filter(|value| !value.is_empty())
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (options, user) = (&self.options, self.options.get_username());
        let socket = options.get_socket().map(|folder| folder.to_string_lossy());
        let host = socket.as_deref().unwrap_or(options.get_host());
        let (port, database) = (options.get_port(), options.get_database().unwrap_or(user));
        let shown = format!("postgres://{user}@{host}:{port}/{database}");
        f.write_str(&mcpool::internal::text::printable(&shown))
    }
}
