//! Which secret key seals. A process may hold several, and the store says which one all use. So a
//! new key can be handed out first, and put to use afterwards.

use super::changes::announce;
use super::postgres::Lane;
use super::seal::Keyring;
use super::sql::Value;
use super::{Result, Row, Sql, Store, agents, approvals, pins, random, sessions, sql, tokens};
use crate::Home;

pub(super) const TOPIC: &str = "secret_key";
/// Few enough that no writer waits long for their rows.
const RESEALED_AT_ONCE: u32 = 100;

/// Where the keys come from.
pub(super) enum Source {
    /// Read when they are first needed, since that may generate one.
    Home(Home),
    Given(Vec<[u8; 32]>),
    /// One that lasts as long as the process.
    Random,
}

/// A column of sealed values.
pub(super) struct Sealed {
    pub table: &'static str,
    /// The columns of the primary key, which are text.
    pub key: &'static [&'static str],
    pub column: &'static str,
    /// The place of a row's value, from its key.
    pub place: fn(&[String]) -> String,
}

pub(super) const SEALED: &[Sealed] =
    &[agents::SEALED, sessions::SEALED, tokens::SEALED, pins::SEALED, approvals::SEALED];

impl Store {
    /// Encrypts a value for one `place`, such as `agent/shop`. It opens nowhere else, but in every
    /// process that uses this store, until its key is withdrawn after a rotation.
    ///
    /// The result is ASCII without spaces. Neither this nor [`unseal`](Self::unseal) reads the
    /// database.
    pub fn seal(&self, place: &str, plain: &str) -> Result<String> {
        self.keyring()?.in_use().seal(place, plain)
    }

    /// Opens what [`seal`](Self::seal) made for this `place`, with any of this process's keys.
    pub fn unseal(&self, place: &str, sealed: &str) -> Result<String> {
        self.keyring()?.unseal(place, sealed).map_err(|cause| self.failed(cause))
    }

    /// Makes this process's first key the one that all seal with, and seals everything anew with
    /// it. Gives the number of such values. It is safe while gateways run, and to run again.
    pub async fn rotate_key(&self) -> Result<u64> {
        if !self.exists() {
            return Ok(0);
        }
        self.follow_key().await?;
        let (keyring, mut count) = (self.keyring()?, 0);
        let switch = sql("UPDATE secret_key SET id = $1").bind(keyring.first().id());
        self.write([switch].into_iter().chain(announce(TOPIC, ""))).await?;
        self.follow_key().await?;
        for sealed in SEALED {
            while let found @ 1.. = self.reseal_some(sealed).await? {
                count += found;
            }
        }
        Ok(count)
    }

    async fn reseal_some(&self, &Sealed { table, key, column, place }: &Sealed) -> Result<u64> {
        let query = sql(format!(
            "SELECT {column}, {} FROM {table}
             WHERE {column} NOT LIKE (SELECT id FROM secret_key) || ':%' LIMIT {RESEALED_AT_ONCE}",
            key.join(", ")
        ));
        // A row that has changed meanwhile is sealed with the new key already.
        let is_same = (3..).zip(key).map(|(number, name)| format!(" AND {name} = ${number}"));
        let update = format!("UPDATE {table} SET {column} = $1 WHERE {column} = $2");
        let update = update + &is_same.collect::<String>();
        let reseal = |mut row: Row| {
            let old = row.text()?;
            let key = key.iter().map(|_| row.text()).collect::<Result<Vec<_>>>()?;
            let plain = self.unseal(&place(&key), &old)?;
            let update = sql(update.clone()).bind_sealed(place(&key), Some(&plain)).bind(old);
            Ok(key.into_iter().fold(update, Sql::bind))
        };
        let updates =
            self.read(query).await?.into_iter().map(reseal).collect::<Result<Vec<_>>>()?;
        let count = updates.len() as u64;
        if count > 0 {
            self.write(updates).await?;
        }
        Ok(count)
    }

    /// Writes statements that hold secrets. The transaction itself checks their key, so that no
    /// process, however late, writes with one that was rotated out or that the others lack.
    pub(super) async fn write_sealed(&self, statements: &[Sql]) -> Result<Option<Vec<Row>>> {
        loop {
            let sealer = self.keyring()?.in_use();
            let mut sealed = vec![claim(sealer.id()).required()];
            for mut statement in statements.iter().cloned() {
                for (index, place) in std::mem::take(&mut statement.secrets) {
                    if let Some(Value::Text(Some(text))) = statement.values.get_mut(index) {
                        *text = sealer.seal(&place, text)?;
                    }
                }
                sealed.push(statement);
            }
            let outcome = self.commit(sealed).await?;
            if outcome.is_some() || self.key_in_store().await?.is_none_or(|id| id == sealer.id()) {
                return Ok(outcome);
            }
            self.follow_key().await?;
        }
    }

    /// Seals with the store's key from now on. A shared store that has none gets
    /// this process's, so that a node with another is refused at its start.
    pub(super) async fn follow_key(&self) -> Result<()> {
        let mut named = self.key_in_store().await?;
        if named.is_none() && self.is_shared() {
            self.commit(vec![claim(self.keyring()?.first().id())]).await?;
            named = self.key_in_store().await?;
        }
        let Some(id) = named else { return Ok(()) };
        let keyring = self.keyring()?;
        match keyring.put_to_use(&id) {
            Ok(()) => Ok(()),
            Err(_) if !self.is_shared() && self.replace_unused_key().await? => {
                keyring.put_to_use(keyring.first().id())
            }
            Err(cause) => Err(self.failed(cause)),
        }
    }

    async fn key_in_store(&self) -> Result<Option<String>> {
        let row = self.fetch(Lane::Reads, sql("SELECT id FROM secret_key")).await?.pop();
        Ok(row.map(|mut row| row.optional_text()).transpose()?.flatten())
    }

    /// A key that is lost costs nothing while nothing is sealed with it.
    async fn replace_unused_key(&self) -> Result<bool> {
        let is_unused = SEALED.iter().map(|Sealed { table, column, .. }| {
            format!("NOT EXISTS (SELECT 1 FROM {table} WHERE {column} IS NOT NULL)")
        });
        let is_unused = is_unused.collect::<Vec<_>>().join(" AND ");
        let replace = sql(format!("UPDATE secret_key SET id = $1 WHERE {is_unused}"));
        let replace = replace.bind(self.keyring()?.first().id()).required();
        Ok(self.commit(vec![replace]).await?.is_some())
    }

    pub(super) fn keyring(&self) -> Result<&Keyring> {
        if let Some(keyring) = self.0.keyring.get() {
            return Ok(keyring);
        }
        let keyring = match &self.0.source {
            Source::Home(home) => Keyring::new(&home.secret_keys()?),
            Source::Given(secrets) => Keyring::new(secrets),
            Source::Random => Keyring::new(&[random()?]),
        }?;
        Ok(self.0.keyring.get_or_init(|| keyring))
    }
}

/// Changes no row if the store has another key.
pub(super) fn claim(id: &str) -> Sql {
    sql("UPDATE secret_key SET id = $1 WHERE id IS NULL OR id = $1").bind(id)
}
