//! The change log, from which each process learns what the others have changed.

use crate::backend::sql::{Row, Sql, sql};
use crate::database::{Database, WriteWatcher};
use crate::error::Result;

/// How many entries the log keeps. A reader that is further behind must reload everything.
pub(crate) const KEPT_ENTRIES: i64 = 4096;
/// The topic of a rotation of the secret key.
pub(crate) const KEY_ROTATION_TOPIC: &str = "secret_key";
/// The subject under which watchers are notified of new entries.
const SUBJECT: &str = "changes";

/// An entry of the log: something was made, changed or removed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Its kind, such as [`StoredAgent::TOPIC`](super::agents::StoredAgent::TOPIC).
    pub topic: String,
    /// The id of the thing that changed.
    pub id: String,
}

/// What has changed since a point in the log.
#[derive(Debug)]
#[non_exhaustive]
pub struct Changes {
    /// The point to ask from next time.
    pub latest: i64,
    /// Oldest first. `None` if the log no longer goes back that far: anything may have changed.
    pub list: Option<Vec<Change>>,
}

/// The statements that log a change, to run in the transaction that makes it.
pub(crate) fn log_change(topic: &str, id: &str) -> [Sql; 3] {
    [
        sql("UPDATE change_counter SET latest = latest + 1").notifying(SUBJECT),
        sql("INSERT INTO changes SELECT latest, $1, $2 FROM change_counter").bind(topic).bind(id),
        sql("DELETE FROM changes WHERE number <= (SELECT latest FROM change_counter) - $1")
            .bind(KEPT_ENTRIES),
    ]
}

/// The statements that leave a gap in the log, which makes each reader reload everything.
pub(crate) fn log_gap() -> impl Iterator<Item = Sql> {
    [sql("UPDATE change_counter SET latest = latest + 1")].into_iter().chain(log_change("", ""))
}

/// The `changes` table, with its `change_counter`.
#[derive(Clone, Copy)]
pub struct ChangeLog<'a>(pub(crate) &'a Database);

impl ChangeLog<'_> {
    /// Watches for entries in the log.
    pub fn watch(self) -> WriteWatcher {
        self.0.watch(SUBJECT.to_owned())
    }

    /// The number of the newest entry.
    pub async fn latest(self) -> Result<i64> {
        let row = self.0.read_one(sql("SELECT latest FROM change_counter")).await?;
        row.map_or(Ok(0), |mut row| row.number())
    }

    /// The changes after the point `seen`.
    pub async fn since(self, seen: i64) -> Result<Changes> {
        // The log can end before `seen`, if the database was restored from a backup.
        let query = sql("SELECT number, topic, id FROM changes WHERE number > $1
             UNION ALL SELECT latest, '', '' FROM change_counter WHERE latest < $1 ORDER BY 1");
        let read =
            |mut row: Row| Ok((row.number()?, Change { topic: row.text()?, id: row.text()? }));
        let rows = self.0.read(query.bind(seen)).await?.into_iter().map(read);
        let (numbers, list): (Vec<i64>, Vec<Change>) = rows.collect::<Result<_>>()?;
        let is_complete = (seen + 1..).zip(&numbers).all(|(next, number)| next == *number);
        if !is_complete || list.iter().any(|change| change.topic == KEY_ROTATION_TOPIC) {
            self.0.sync_active_key().await?;
        }
        Ok(Changes { latest: *numbers.last().unwrap_or(&seen), list: is_complete.then_some(list) })
    }
}
