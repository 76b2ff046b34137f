//! Rotation of the secret key.

use crate::backend::sql::{Row, Sql, sql};
use crate::database::{Database, EncryptedColumn};
use crate::error::Result;
use crate::tables::ENCRYPTED_COLUMNS;
use crate::tables::changes::{KEY_ROTATION_TOPIC, log_change};

/// How many values one transaction encrypts again: few, so that no writer waits long for a row.
const BATCH_ROWS: u32 = 100;

/// Makes this process's first key the active one for all processes, and encrypts every stored
/// secret again with it. Gives the number of those secrets.
pub(super) async fn rotate_key(db: &Database) -> Result<u64> {
    if !db.exists() {
        return Ok(0);
    }
    db.sync_active_key().await?;
    let (keyring, mut count) = (db.keyring()?, 0);
    let switch = sql("UPDATE secret_key SET id = $1").bind(keyring.first().id());
    db.write([switch].into_iter().chain(log_change(KEY_ROTATION_TOPIC, ""))).await?;
    db.sync_active_key().await?;
    for column in ENCRYPTED_COLUMNS {
        while let found @ 1.. = reencrypt_batch(db, column).await? {
            count += found;
        }
    }
    Ok(count)
}

/// Encrypts again some of the column's values that have an old key, and gives their number.
async fn reencrypt_batch(db: &Database, encrypted: &EncryptedColumn) -> Result<u64> {
    let &EncryptedColumn { table, primary_key, column, aad } = encrypted;
    let query = sql(format!(
        "SELECT {column}, {} FROM {table}
             WHERE {column} NOT LIKE (SELECT id FROM secret_key) || ':%' LIMIT {BATCH_ROWS}",
        primary_key.join(", ")
    ));
    // A row that has changed meanwhile has the new key already, so the update skips it.
    let is_same = (3..).zip(primary_key).map(|(number, name)| format!(" AND {name} = ${number}"));
    let update = format!("UPDATE {table} SET {column} = $1 WHERE {column} = $2");
    let update = update + &is_same.collect::<String>();
    let reencrypt = |mut row: Row| {
        let old = row.text()?;
        let key = primary_key.iter().map(|_| row.text()).collect::<Result<Vec<_>>>()?;
        let plain = db.decrypt(&aad(&key), &old)?;
        let update = sql(update.clone()).bind_secret(aad(&key), Some(&plain)).bind(old);
        Ok(key.into_iter().fold(update, Sql::bind))
    };
    let updates = db.read(query).await?.into_iter().map(reencrypt).collect::<Result<Vec<_>>>()?;
    let count = updates.len() as u64;
    if count > 0 {
        db.write(updates).await?;
    }
    Ok(count)
}
