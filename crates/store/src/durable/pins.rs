//! The pinned definitions of servers. They are sealed, so that a forged record is refused.

use async_trait::async_trait;
use mcpool::{BoxError, PinKey, PinStore};

use super::secrets::Sealed;
use super::{Row, Sql, Store, random, sql};

#[async_trait]
impl PinStore for Store {
    async fn keys(&self) -> Result<Vec<PinKey>, BoxError> {
        let rows = self.read(sql("SELECT agent, server FROM pins ORDER BY agent, server")).await?;
        rows.into_iter().map(|mut row| Ok(PinKey::new(row.text()?, row.text()?))).collect()
    }

    async fn load(&self, key: &PinKey) -> Result<Option<(i64, String)>, BoxError> {
        let query = "SELECT revision, sealed_record FROM pins WHERE agent = $1 AND server = $2";
        let read = |mut row: Row| Ok((row.number()?, self.unseal(&place(key), &row.text()?)?));
        self.read_one(about(key, query)).await?.map(read).transpose()
    }

    async fn revision(&self, key: &PinKey) -> Result<Option<i64>, BoxError> {
        let query = about(key, "SELECT revision FROM pins WHERE agent = $1 AND server = $2");
        Ok(self.read_one(query).await?.map(|mut row| row.number()).transpose()?)
    }

    async fn save(
        &self,
        key: &PinKey,
        replacing: Option<i64>,
        record: &str,
    ) -> Result<Option<i64>, BoxError> {
        let revision = i64::from_le_bytes(random()?);
        let with_values =
            |text| about(key, text).bind(revision).bind_sealed(place(key), Some(record));
        let write = match replacing {
            None => with_values("INSERT INTO pins VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"),
            Some(old) => with_values(
                "UPDATE pins SET revision = $3, sealed_record = $4
                 WHERE agent = $1 AND server = $2 AND revision = $5",
            )
            .bind(old),
        };
        Ok(self.write([write.required()]).await?.map(|_| revision))
    }
}

fn about(key: &PinKey, text: &'static str) -> Sql {
    sql(text).bind(key.agent()).bind(key.server())
}

pub(super) const SEALED: Sealed = Sealed {
    table: "pins",
    key: &["agent", "server"],
    column: "sealed_record",
    place: |key| place(&PinKey::new(key[0].clone(), key[1].clone())),
};

fn place(key: &PinKey) -> String {
    format!("pins/{}/{}/{}", key.agent().len(), key.agent(), key.server())
}
