//! Which key encrypts new values. A process may hold several keys, and the `secret_key` table names
//! the one that all processes use. So a new key can be handed out first, and activated afterwards.

use std::sync::OnceLock;

use futures_util::future::BoxFuture;

use super::Database;
use crate::backend::sql::{Row, Sql, Value, Workload, sql};
use crate::error::Result;
use crate::home::Home;
use crate::keyring::Keyring;
use crate::system::random;

/// Where this process's secret keys come from.
pub(crate) enum KeySource {
    /// `MCPOOL_SECRET_KEY`, or else the key file in this home.
    Home(Home),
    Given(Vec<[u8; 32]>),
    /// One random key, which lasts as long as the process.
    Random,
}

/// A keyring that is loaded on first use, since loading may generate a key file.
pub(super) struct LazyKeyring {
    source: KeySource,
    loaded: OnceLock<Keyring>,
}

impl LazyKeyring {
    pub fn new(source: KeySource) -> Self {
        Self { source, loaded: OnceLock::new() }
    }

    fn get(&self) -> Result<&Keyring> {
        if let Some(keyring) = self.loaded.get() {
            return Ok(keyring);
        }
        let keyring = match &self.source {
            KeySource::Home(home) => Keyring::new(&home.secret_keys()?),
            KeySource::Given(secrets) => Keyring::new(secrets),
            KeySource::Random => Keyring::new(&[random()?]),
        }?;
        Ok(self.loaded.get_or_init(|| keyring))
    }
}

/// A column of encrypted values, described so that they can be encrypted again with another key.
pub(crate) struct EncryptedColumn {
    pub table: &'static str,
    /// The columns of the table's primary key, which are text.
    pub primary_key: &'static [&'static str],
    pub column: &'static str,
    /// Gives a value's associated data, from the primary key of its row.
    pub aad: fn(&[String]) -> String,
}

impl Database {
    pub(crate) fn keyring(&self) -> Result<&Keyring> {
        self.keyring.get()
    }

    pub(crate) fn decrypt(&self, aad: &str, encrypted: &str) -> Result<String> {
        self.keyring()?.decrypt(aad, encrypted).map_err(|cause| self.unusable(cause))
    }

    /// Activates the key that the database names. A shared database that names none is given this
    /// process's first key, so that a node with another key is refused when it starts.
    pub(crate) fn sync_active_key(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let mut stored_id = self.stored_key_id().await?;
            if stored_id.is_none() && self.is_shared() {
                self.write_raw(vec![claim_key(self.keyring()?.first().id())]).await?;
                stored_id = self.stored_key_id().await?;
            }
            let Some(id) = stored_id else { return Ok(()) };
            let keyring = self.keyring()?;
            match keyring.activate(&id) {
                Ok(()) => Ok(()),
                Err(_) if !self.is_shared() && self.replace_unused_key().await? => {
                    keyring.activate(keyring.first().id())
                }
                Err(cause) => Err(self.unusable(cause)),
            }
        })
    }

    /// Encrypts the statements' secrets and writes them. The transaction itself checks the key, so
    /// no process, however late, writes with a key that was rotated out or that the others lack.
    pub(super) async fn write_encrypted(&self, statements: &[Sql]) -> Result<Option<Vec<Row>>> {
        loop {
            let key = self.keyring()?.active();
            let mut encrypted = vec![claim_key(key.id()).required()];
            for mut statement in statements.iter().cloned() {
                for (index, aad) in std::mem::take(&mut statement.secrets) {
                    if let Some(Value::Text(Some(text))) = statement.values.get_mut(index) {
                        *text = key.encrypt(&aad, text)?;
                    }
                }
                encrypted.push(statement);
            }
            let outcome = self.write_raw(encrypted).await?;
            if outcome.is_some() || self.stored_key_id().await?.is_none_or(|id| id == key.id()) {
                return Ok(outcome);
            }
            self.sync_active_key().await?;
        }
    }

    async fn stored_key_id(&self) -> Result<Option<String>> {
        let row = self.read_raw(Workload::Reads, sql("SELECT id FROM secret_key")).await?.pop();
        Ok(row.map(|mut row| row.optional_text()).transpose()?.flatten())
    }

    /// Switches the database to this process's first key if it holds no encrypted value, and says
    /// whether it did. Until something is encrypted with a key, losing that key costs nothing.
    async fn replace_unused_key(&self) -> Result<bool> {
        let is_unused =
            self.encrypted_columns.iter().map(|EncryptedColumn { table, column, .. }| {
                format!("NOT EXISTS (SELECT 1 FROM {table} WHERE {column} IS NOT NULL)")
            });
        let is_unused = is_unused.collect::<Vec<_>>().join(" AND ");
        let replace = sql(format!("UPDATE secret_key SET id = $1 WHERE {is_unused}"));
        let replace = replace.bind(self.keyring()?.first().id()).required();
        Ok(self.write_raw(vec![replace]).await?.is_some())
    }
}

/// A statement that records `id` as the database's key. It changes no row if another is recorded.
pub(crate) fn claim_key(id: &str) -> Sql {
    sql("UPDATE secret_key SET id = $1 WHERE id IS NULL OR id = $1").bind(id)
}
