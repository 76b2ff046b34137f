//! Opening and removing a SQLite file that several processes share.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use mcpool::internal::system::{create_private_dir, open_private};
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, SqliteConnection};

use crate::backend::migrate::{Migratable, Migrations, migrate};
use crate::error::StoreError;

/// Writes take milliseconds, so a process that holds a lock for this long is frozen.
const LOCK_WAIT: Duration = Duration::from_secs(5);
const LOCK_POLL: Duration = Duration::from_millis(2);
/// Small, since the system caches the file anyway.
const CACHE_KIB: u32 = 256;

/// A file lock that lets one process at a time open, create or remove a database. SQLite's own
/// locks cover neither the switch to WAL nor the replacement of a file.
pub(crate) struct DbFileLock<'a> {
    path: &'a Path,
    lock: File,
}

impl<'a> DbFileLock<'a> {
    pub(crate) async fn acquire(path: &'a Path) -> Result<Self, StoreError> {
        if let Some(dir) = path.parent() {
            create_private_dir(dir)?;
        }
        let lock = open_private(&with_suffix(path, "-lock"), File::options().write(true))?;
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path, lock }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    tokio::time::sleep(LOCK_POLL).await;
                }
                Err(error) => return Err(io::Error::from(error).into()),
            }
        }
    }

    /// Opens the database, creating and migrating it as needed.
    pub(crate) async fn open(
        &self,
        migrations: Migrations,
        synchronous: SqliteSynchronous,
    ) -> Result<SqliteConnection, StoreError> {
        // Only a missing file is touched: closing a descriptor drops this process's SQLite locks.
        if !self.path.exists() {
            open_private(self.path, File::options().write(true))?;
        }
        let mut connection = SqliteConnectOptions::new()
            .filename(self.path)
            .busy_timeout(LOCK_WAIT)
            .disable_statement_logging()
            .connect()
            .await?;
        // These read the file, so they are not among the options: a connection that fails there is
        // closed in the background, and Windows cannot remove a damaged file until it is.
        let prepare = async {
            let settings = format!(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous:?};
                 PRAGMA cache_size = -{CACHE_KIB};"
            );
            connection.run_script(&settings).await?;
            migrate(&mut connection, migrations).await
        };
        match prepare.await {
            Ok(()) => Ok(connection),
            Err(error) => {
                let _ = connection.close().await;
                Err(error)
            }
        }
    }

    /// Deletes the database, with its write-ahead log.
    pub(crate) fn remove(&self) -> io::Result<()> {
        for suffix in ["-wal", "-shm", ""] {
            match fs::remove_file(with_suffix(self.path, suffix)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for DbFileLock<'_> {
    fn drop(&mut self) {
        // Closing is not enough while a child, between `fork` and `exec`, shares the descriptor.
        let _ = self.lock.unlock();
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

#[async_trait]
impl Migratable for SqliteConnection {
    const BEGIN_EXCLUSIVE: &'static str = "BEGIN IMMEDIATE";

    async fn run_script(&mut self, script: &str) -> Result<(), StoreError> {
        self.execute(AssertSqlSafe(script.to_owned())).await?;
        Ok(())
    }

    async fn query_number(&mut self, query: &'static str) -> Result<i64, StoreError> {
        Ok(sqlx::query_scalar(query).fetch_one(self).await?)
    }
}
