//! What every table runs its statements on: a backend, plus the encryption of secrets and the
//! notification of writes.

mod encryption;
mod notify;
mod row_queues;

use std::hash::Hash;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use mcpool::internal::build::thread_safe;
use tokio::sync::MutexGuard;

use self::encryption::LazyKeyring;
pub(crate) use self::encryption::{EncryptedColumn, KeySource, claim_key};
use self::notify::Notifier;
pub use self::notify::WriteWatcher;
use self::row_queues::RowQueues;
use crate::backend::Backend;
use crate::backend::sql::{Row, Sql, Workload};
use crate::error::{Result, StoreError};
use crate::home::KeyMarker;

/// This process's access to a store's database.
pub(crate) struct Database {
    /// Shared with the tasks that run statements.
    backend: Arc<Backend>,
    notifier: Notifier,
    keyring: LazyKeyring,
    encrypted_columns: &'static [EncryptedColumn],
    /// Whether a shared store's key has been found among this process's keys.
    is_key_verified: AtomicBool,
    row_queues: OnceLock<Box<RowQueues>>,
    /// Set if the database is used from a home.
    pub(crate) key_marker: Option<KeyMarker>,
}

thread_safe!(
    Database: backend notifier keyring encrypted_columns is_key_verified row_queues key_marker
);

impl Database {
    /// `encrypted_columns` must name every column that holds encrypted values.
    pub(crate) fn new(
        backend: Backend,
        keys: KeySource,
        encrypted_columns: &'static [EncryptedColumn],
    ) -> Self {
        Self {
            backend: Arc::new(backend),
            notifier: Notifier::default(),
            keyring: LazyKeyring::new(keys),
            encrypted_columns,
            is_key_verified: AtomicBool::new(false),
            row_queues: OnceLock::new(),
            key_marker: None,
        }
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Whether gateways on other machines may be using the database too.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(*self.backend, Backend::Postgres(_))
    }

    /// Whether anything may have been written. A deletion asks first, so as not to create the file.
    pub(crate) fn exists(&self) -> bool {
        self.backend.exists()
    }

    /// Runs a query. A database that does not exist gives no rows, not even for a `COUNT`.
    pub(crate) async fn read(&self, query: Sql) -> Result<Vec<Row>> {
        self.read_for(Workload::Reads, query).await
    }

    pub(crate) async fn read_one(&self, query: Sql) -> Result<Option<Row>> {
        Ok(self.read(query).await?.into_iter().next())
    }

    /// Like [`read`](Self::read), on the connections that are reserved for `workload`.
    pub(crate) async fn read_for(&self, workload: Workload, query: Sql) -> Result<Vec<Row>> {
        self.verify_key().await?;
        self.read_raw(workload, query).await
    }

    /// Runs statements as one transaction, and gives the rows of their `RETURNING` clauses.
    /// `None` means that a [`required`](Sql::required) one changed no row, so nothing was done.
    pub(crate) async fn write(
        &self,
        statements: impl IntoIterator<Item = Sql>,
    ) -> Result<Option<Vec<Row>>> {
        let statements = Vec::from_iter(statements);
        self.verify_key().await?;
        match statements.iter().any(|statement| !statement.secrets.is_empty()) {
            true => Box::pin(self.write_encrypted(&statements)).await,
            false => self.write_raw(statements).await,
        }
    }

    /// Fails unless this process holds a shared store's key. Every read and write checks this
    /// first, so a node that lacks the other nodes' key can do nothing at all.
    pub(crate) async fn verify_key(&self) -> Result<()> {
        if self.is_shared() && !self.is_key_verified.load(Relaxed) {
            self.sync_active_key().await?;
            self.is_key_verified.store(true, Relaxed);
        }
        Ok(())
    }

    /// Watches for commits of statements that [notify](Sql::notifying) `subject`. It needs a Tokio
    /// runtime.
    pub(crate) fn watch(&self, subject: String) -> WriteWatcher {
        self.notifier.watch(&self.backend, subject)
    }

    /// Waits until no other task of this process is locking the row that has this key.
    pub(crate) async fn queue_for_row(&self, key: impl Hash) -> Result<MutexGuard<'_, ()>> {
        self.row_queues.get_or_init(Box::default).acquire(key).await
    }

    /// Wraps an error in one that says which store failed.
    pub(crate) fn unusable(&self, cause: StoreError) -> StoreError {
        StoreError::Unusable { store: self.backend.to_string(), cause: Box::new(cause) }
    }

    /// Reads without checking the key.
    fn read_raw(&self, workload: Workload, query: Sql) -> BoxFuture<'_, Result<Vec<Row>>> {
        Box::pin(async move {
            let backend = self.backend.clone();
            self.run_to_completion(async move { backend.read(workload, query).await }).await
        })
    }

    /// Writes without checking the key or encrypting anything, and then wakes the watchers.
    fn write_raw(&self, statements: Vec<Sql>) -> BoxFuture<'_, Result<Option<Vec<Row>>>> {
        Box::pin(async move {
            let backend = self.backend.clone();
            let subject = statements.iter().find_map(|statement| statement.notifies.clone());
            let notification = subject.map(|subject| (self.notifier.sender(), subject));
            self.run_to_completion(async move {
                let outcome = backend.write(statements).await;
                if let (Ok(Some(_)), Some((watchers, subject))) = (&outcome, notification) {
                    let _ = watchers.send(subject);
                }
                outcome
            })
            .await
        })
    }

    /// Runs `work` to its end, even if the caller stops waiting.
    async fn run_to_completion<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let outcome = tokio::spawn(work).await.unwrap_or_else(|e| Err(io::Error::other(e).into()));
        outcome.map_err(|cause| self.unusable(cause))
    }
}
