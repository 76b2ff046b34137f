//! A new database for one test: SQLite, or one on the server that `MCPOOL_TEST_POSTGRES` names.

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;
use url::Url;

use super::*;

pub const KEY: &str = "1111111111111111111111111111111111111111111111111111111111111111";
pub const OTHER_KEY: &str = "2222222222222222222222222222222222222222222222222222222222222222";

pub enum ScratchDb {
    Sqlite(TempDir),
    Postgres(Url),
}

impl ScratchDb {
    pub async fn new() -> Self {
        match env::var_os("MCPOOL_TEST_POSTGRES") {
            Some(_) => Self::postgres().await,
            None => Self::sqlite(),
        }
    }

    pub fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub async fn postgres() -> Self {
        let server = env::var("MCPOOL_TEST_POSTGRES").expect("MCPOOL_TEST_POSTGRES");
        let name = format!("test_{}", hex::encode(random::<8>().unwrap()));
        // A locale whose order is not that of bytes.
        let create = format!(
            "CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'"
        );
        let mut connection = PgConnection::connect(&server).await.unwrap();
        connection.execute(AssertSqlSafe(create)).await.unwrap();
        connection.close().await.unwrap();
        let mut url = Url::parse(&server).unwrap();
        url.set_path(&name);
        Self::Postgres(url)
    }

    /// Opens the database as one more process would.
    pub fn open(&self) -> Store {
        self.open_with(&[KEY])
    }

    pub fn open_with(&self, keys: &[&str]) -> Store {
        match self {
            Self::Sqlite(_) => Store::new(
                Backend::Sqlite(SqliteBackend::at(self.file()).into()),
                KeySource::Given(home::parse_keys(keys.join(",").as_bytes()).unwrap()),
                None,
            ),
            Self::Postgres(url) => Store::postgres(url.as_str(), &keys.join(",")).unwrap(),
        }
    }

    pub fn file(&self) -> PathBuf {
        let Self::Sqlite(dir) = self else { panic!("not a file") };
        dir.path().join("store.db")
    }

    #[cfg(feature = "postgres")]
    pub fn url(&self) -> Url {
        let Self::Postgres(url) = self else { panic!("not on a server") };
        url.clone()
    }
}
