//! People's sign-ins. A record is encrypted, since it holds the identity provider's tokens.

use super::changes::log_change;
use crate::backend::sql::{Row, sql};
use crate::database::{Database, EncryptedColumn};
use crate::error::Result;
use crate::system::now_ms;

const SELECT: &str = "SELECT id, user_name, secret_hash, sealed_record, created_at, expires_at
                      FROM sign_ins WHERE expires_at > $1";
/// Beyond this many sign-ins of one user, the oldest end.
const SIGN_INS_PER_USER: usize = 100;

/// One person's sign-in with one client.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredSignIn {
    /// Its id, which is no secret.
    pub id: String,
    /// Who signed in.
    pub user: String,
    /// The hash of the one code or refresh token that works now.
    pub secret_hash: String,
    /// The gateway's record of it, as JSON, decrypted.
    pub record: String,
    /// When the person signed in.
    pub created_at: i64,
    /// When it ends by itself.
    pub expires_at: i64,
}

impl StoredSignIn {
    /// The change log's topic for a sign-in that was ended.
    pub const TOPIC: &str = "sign_in";
}

pub(super) const ENCRYPTED: EncryptedColumn = EncryptedColumn {
    table: "sign_ins",
    primary_key: &["id"],
    column: "sealed_record",
    aad: |key| aad(&key[0]),
};

/// The associated data of a row's encrypted value.
fn aad(id: &str) -> String {
    format!("sign_in/{id}")
}

/// The `sign_ins` table.
#[derive(Clone, Copy)]
pub struct SignIns<'a>(pub(crate) &'a Database);

impl SignIns<'_> {
    /// Adds a sign-in unless its user is suspended, and says whether it did.
    pub async fn add(self, sign_in: &StoredSignIn) -> Result<bool> {
        let StoredSignIn { id, user, secret_hash, record, created_at, expires_at } = sign_in;
        let statements = [
            // This also locks the user's row, so that a suspension cannot miss the sign-in.
            sql("INSERT INTO users VALUES ($1, $2, NULL, NULL, NULL, 0) ON CONFLICT (name)
                 DO UPDATE SET signed_in_at = $2 WHERE users.suspended_at IS NULL")
            .bind(&**user)
            .bind(*created_at)
            .required(),
            sql("INSERT INTO sign_ins VALUES ($1, $2, $3, $4, $5, $6)")
                .bind(&**id)
                .bind(&**user)
                .bind(&**secret_hash)
                .bind_secret(aad(id), Some(record))
                .bind(*created_at)
                .bind(*expires_at),
        ];
        if self.0.write(statements).await?.is_none() {
            return Ok(false);
        }
        for oldest in self.of_user(user).await?.iter().skip(SIGN_INS_PER_USER) {
            self.delete(&oldest.id).await?;
        }
        Ok(true)
    }

    /// The live sign-in of this id.
    pub async fn get(self, id: &str) -> Result<Option<StoredSignIn>> {
        let query = sql(format!("{SELECT} AND id = $2")).bind(now_ms()).bind(id);
        self.0.read_one(query).await?.map(|row| self.decode(row)).transpose()
    }

    /// A user's live sign-ins, newest first.
    pub async fn of_user(self, user: &str) -> Result<Vec<StoredSignIn>> {
        let query = sql(format!("{SELECT} AND user_name = $2 ORDER BY created_at DESC"));
        let rows = self.0.read(query.bind(now_ms()).bind(user)).await?;
        rows.into_iter().map(|row| self.decode(row)).collect()
    }

    /// Writes a sign-in's secret, record and expiry, if its secret still has the hash `replacing`.
    pub async fn update(self, sign_in: &StoredSignIn, replacing: &str) -> Result<bool> {
        let update =
            sql("UPDATE sign_ins SET secret_hash = $3, sealed_record = $4, expires_at = $5
                          WHERE id = $1 AND secret_hash = $2")
            .bind(&*sign_in.id)
            .bind(replacing)
            .bind(&*sign_in.secret_hash)
            .bind_secret(aad(&sign_in.id), Some(&sign_in.record))
            .bind(sign_in.expires_at);
        Ok(self.0.write([update.required()]).await?.is_some())
    }

    /// Ends a sign-in, and says whether it was there.
    pub async fn delete(self, id: &str) -> Result<bool> {
        let delete = sql("DELETE FROM sign_ins WHERE id = $1").bind(id).required();
        let statements = [delete].into_iter().chain(log_change(StoredSignIn::TOPIC, id));
        Ok(self.0.exists() && self.0.write(statements).await?.is_some())
    }

    /// Deletes the sign-ins that have expired.
    pub async fn prune(self) -> Result<()> {
        self.0
            .write([sql("DELETE FROM sign_ins WHERE expires_at <= $1").bind(now_ms())])
            .await
            .map(drop)
    }

    fn decode(self, mut row: Row) -> Result<StoredSignIn> {
        let (id, user, secret_hash) = (row.text()?, row.text()?, row.text()?);
        let record = self.0.decrypt(&aad(&id), &row.text()?)?;
        Ok(StoredSignIn {
            id,
            user,
            secret_hash,
            record,
            created_at: row.number()?,
            expires_at: row.number()?,
        })
    }
}
