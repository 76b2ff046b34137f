//! [`Store`]: the public face of the durable database, and the way to each of its tables.

mod copy;
mod library_traits;
mod rotate;
#[cfg(test)]
mod tests;
pub(crate) mod variables;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

use crate::backend::postgres::Pool;
use crate::backend::sqlite::SqliteBackend;
use crate::backend::{Backend, is_postgres_url};
use crate::database::{Database, KeySource};
use crate::error::{Result, StoreError};
use crate::home::{self, Home, KeyMarker};
use crate::tables::ENCRYPTED_COLUMNS;
use crate::tables::agents::Agents;
use crate::tables::api_keys::ApiKeys;
use crate::tables::approvals::Approvals;
use crate::tables::audit::AuditBatches;
use crate::tables::audit_sinks::AuditSinks;
use crate::tables::changes::ChangeLog;
use crate::tables::conversations::Conversations;
use crate::tables::nodes::Nodes;
use crate::tables::quotas::Quotas;
use crate::tables::rule_state::RuleStates;
use crate::tables::sessions::Sessions;
use crate::tables::sign_ins::SignIns;
use crate::tables::tasks::Tasks;
use crate::tables::users::Users;
use mcpool::internal::build::thread_safe;

/// The durable database, which any number of processes may share. Clones share one store.
///
/// It is opened on first use, and created by the first write. A write that has returned is on the
/// disk. A damaged database, or one from a newer release, is reported and left as it is.
#[derive(Clone)]
pub struct Store(Arc<Database>);

thread_safe!(Store: 0);

impl Store {
    /// The database that `MCPOOL_STORE` names, or else the one in the home.
    pub fn locate(home: &Home) -> Result<Self> {
        let Some(url) = env::var_os("MCPOOL_STORE").filter(|url| !url.is_empty()) else {
            return Ok(Self::at(home.store_file(), home));
        };
        let url = url.to_str().unwrap_or_default();
        if is_postgres_url(url) {
            // No key is generated, since the other nodes would not have it.
            let keys = env::var(home::SECRET_KEY).unwrap_or_default();
            return Self::on_postgres(url, &keys, Some(home));
        }
        let advice =
            "write `sqlite://` and the path of a file, or a `postgres://` URL, or unset it";
        Ok(Self::at(sqlite_path(url).ok_or_else(|| StoreError::Url(advice.to_owned()))?, home))
    }

    /// The SQLite file at `path`, whose secrets are encrypted with the key of `home`.
    pub fn at(path: impl Into<PathBuf>, home: &Home) -> Self {
        let backend = Backend::Sqlite(SqliteBackend::at(path.into()).into());
        Self::new(backend, KeySource::Home(home.clone()), Some(home))
    }

    /// The Postgres database at `url`. `secret_keys` is written like `MCPOOL_SECRET_KEY`.
    ///
    /// Without the Cargo feature `postgres`, it fails with [`StoreError::Url`].
    pub fn postgres(url: &str, secret_keys: &str) -> Result<Self> {
        Self::on_postgres(url, secret_keys, None)
    }

    fn on_postgres(url: &str, secret_keys: &str, home: Option<&Home>) -> Result<Self> {
        let pool = Pool::new(url)?;
        let keys = home::parse_keys(secret_keys.as_bytes()).ok_or(StoreError::NoSharedKey)?;
        Ok(Self::new(Backend::Postgres(pool), KeySource::Given(keys), home))
    }

    /// A store that ends with the process.
    pub fn in_memory() -> Self {
        Self::new(Backend::Sqlite(Box::default()), KeySource::Random, None)
    }

    fn new(backend: Backend, keys: KeySource, home: Option<&Home>) -> Self {
        let mut database = Database::new(backend, keys, ENCRYPTED_COLUMNS);
        database.key_marker = home.map(KeyMarker::of);
        Self(Arc::new(database))
    }

    /// Moves every change into a SQLite store's own file, so that none depends on the `-wal` file
    /// beside it. Call it before the program ends. The store stays usable, also by other processes.
    ///
    /// It does nothing on Postgres, or if this process has not used the store.
    pub async fn checkpoint(&self) -> Result<()> {
        match self.0.backend() {
            Backend::Sqlite(sqlite) if sqlite.has_open_file() => {
                sqlite.checkpoint().await.map_err(|cause| self.0.unusable(cause))
            }
            _ => Ok(()),
        }
    }

    /// Sets up a pool that uses this store, and the home's cache, logs and sandbox folders, as the
    /// `mcpool` command does. Sandboxes cannot read the home.
    pub fn pool_builder(&self, home: &Home, config: mcpool::Config) -> mcpool::PoolBuilder {
        let [config_dir, state_dir] = home.folders();
        mcpool::Pool::builder(config)
            .cache(crate::cache::CacheFile::new(home.cache_file()))
            .tokens(self.clone())
            .log_dir(home.log_dir())
            .pins(self.clone())
            .search_dir(home.state_dir().join("search"))
            .sandbox_dir(home.sandbox_dir())
            .hide_from_sandboxes(config_dir)
            .hide_from_sandboxes(state_dir)
    }

    /// Whether gateways on other machines may be using it too, as on Postgres.
    pub fn is_shared(&self) -> bool {
        self.0.is_shared()
    }

    /// Encrypts a value and binds it to `aad`, its associated data, such as `agent/shop`. Every
    /// process that uses this store can decrypt the result, but only with the same `aad`, and only
    /// until the key is withdrawn after a rotation.
    ///
    /// The result is ASCII without spaces. Neither this nor [`decrypt`](Self::decrypt) reads the
    /// database.
    pub fn encrypt(&self, aad: &str, plain: &str) -> Result<String> {
        self.0.keyring()?.active().encrypt(aad, plain)
    }

    /// Decrypts what [`encrypt`](Self::encrypt) made for `aad`, with any of this process's keys.
    pub fn decrypt(&self, aad: &str, encrypted: &str) -> Result<String> {
        self.0.decrypt(aad, encrypted)
    }

    /// Another name for [`encrypt`](Self::encrypt).
    pub fn seal(&self, aad: &str, plain: &str) -> Result<String> {
        self.encrypt(aad, plain)
    }

    /// Another name for [`decrypt`](Self::decrypt).
    pub fn unseal(&self, aad: &str, encrypted: &str) -> Result<String> {
        self.decrypt(aad, encrypted)
    }

    /// Makes this process's first key the one that all processes encrypt with, and encrypts every
    /// stored secret again with it. Gives the number of those secrets. It is safe to run while
    /// gateways run, and to run again.
    pub async fn rotate_key(&self) -> Result<u64> {
        rotate::rotate_key(&self.0).await
    }

    /// Copies the SQLite store in `file` into this store, which must be an empty one in Postgres.
    /// It copies everything or nothing, and gives the number of rows.
    ///
    /// Secrets are decrypted with this store's keys or with those in `home`, and encrypted again.
    pub async fn copy_from(&self, file: &Path, home: &Home) -> Result<u64> {
        copy::copy_from_sqlite(&self.0, file, home).await
    }
}

/// The tables. A handle is only a reference, so it costs nothing to make.
#[doc(hidden)]
impl Store {
    /// Whether anything may have been written, by any process. It opens nothing.
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    pub fn agents(&self) -> Agents<'_> {
        Agents(&self.0)
    }

    pub fn api_keys(&self) -> ApiKeys<'_> {
        ApiKeys(&self.0)
    }

    pub fn approvals(&self) -> Approvals<'_> {
        Approvals(&self.0)
    }

    pub fn audit_batches(&self) -> AuditBatches<'_> {
        AuditBatches(&self.0)
    }

    pub fn audit_sinks(&self) -> AuditSinks<'_> {
        AuditSinks(&self.0)
    }

    pub fn quotas(&self) -> Quotas<'_> {
        Quotas(&self.0)
    }

    pub fn sign_ins(&self) -> SignIns<'_> {
        SignIns(&self.0)
    }

    pub fn users(&self) -> Users<'_> {
        Users(&self.0)
    }

    pub fn change_log(&self) -> ChangeLog<'_> {
        ChangeLog(&self.0)
    }

    pub fn conversations(&self) -> Conversations<'_> {
        Conversations(&self.0)
    }

    pub fn nodes(&self) -> Nodes<'_> {
        Nodes(&self.0)
    }

    pub fn rule_states(&self) -> RuleStates<'_> {
        RuleStates(&self.0)
    }

    pub fn sessions(&self) -> Sessions<'_> {
        Sessions(&self.0)
    }

    pub fn tasks(&self) -> Tasks<'_> {
        Tasks(&self.0)
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.backend().fmt(f)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({self})")
    }
}

/// The file that a `sqlite:` URL names. `None` for any other URL, and for one with options.
fn sqlite_path(url: &str) -> Option<PathBuf> {
    let path = url.strip_prefix("sqlite://").or_else(|| url.strip_prefix("sqlite:"))?;
    let is_plain = !path.starts_with(':') && !path.contains('?');
    std::path::absolute(path).ok().filter(|_| is_plain)
}
