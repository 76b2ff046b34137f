//! The pinned definitions of servers. They are encrypted, so that a forged record is refused.

use mcpool::PinKey;

use crate::backend::sql::{Row, Sql, sql};
use crate::database::{Database, EncryptedColumn};
use crate::error::Result;
use crate::system::random;

/// The `pins` table. Its methods are those of [`mcpool::PinStore`].
#[derive(Clone, Copy)]
pub(crate) struct Pins<'a>(pub(crate) &'a Database);

impl Pins<'_> {
    pub async fn keys(self) -> Result<Vec<PinKey>> {
        let rows =
            self.0.read(sql("SELECT agent, server FROM pins ORDER BY agent, server")).await?;
        rows.into_iter().map(|mut row| Ok(PinKey::new(row.text()?, row.text()?))).collect()
    }

    pub async fn load(self, key: &PinKey) -> Result<Option<(i64, String)>> {
        let query = "SELECT revision, sealed_record FROM pins WHERE agent = $1 AND server = $2";
        let read = |mut row: Row| Ok((row.number()?, self.0.decrypt(&aad(key), &row.text()?)?));
        self.0.read_one(statement(key, query)).await?.map(read).transpose()
    }

    pub async fn revision(self, key: &PinKey) -> Result<Option<i64>> {
        let query = statement(key, "SELECT revision FROM pins WHERE agent = $1 AND server = $2");
        self.0.read_one(query).await?.map(|mut row| row.number()).transpose()
    }

    pub async fn save(
        self,
        key: &PinKey,
        replacing: Option<i64>,
        record: &str,
    ) -> Result<Option<i64>> {
        let revision = i64::from_le_bytes(random()?);
        let with_values =
            |text| statement(key, text).bind(revision).bind_secret(aad(key), Some(record));
        let write = match replacing {
            None => with_values("INSERT INTO pins VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"),
            Some(old) => with_values(
                "UPDATE pins SET revision = $3, sealed_record = $4
                 WHERE agent = $1 AND server = $2 AND revision = $5",
            )
            .bind(old),
        };
        Ok(self.0.write([write.required()]).await?.map(|_| revision))
    }
}

/// A statement whose first two parameters are the agent and the server.
fn statement(key: &PinKey, text: &'static str) -> Sql {
    sql(text).bind(key.agent()).bind(key.server())
}

pub(super) const ENCRYPTED: EncryptedColumn = EncryptedColumn {
    table: "pins",
    primary_key: &["agent", "server"],
    column: "sealed_record",
    aad: |key| aad(&PinKey::new(key[0].clone(), key[1].clone())),
};

/// The associated data of a row's encrypted value.
fn aad(key: &PinKey) -> String {
    format!("pins/{}/{}/{}", key.agent().len(), key.agent(), key.server())
}
