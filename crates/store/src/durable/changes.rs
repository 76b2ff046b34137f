//! The log by which each process learns what the others have changed.

use super::{Result, Row, Sql, Store, Watch, secrets, sql};

/// A reader that is further behind than this starts afresh.
pub(super) const KEPT: i64 = 4096;
const HINT: &str = "changes";

/// Something that was made, changed or removed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Its kind, such as [`StoredAgent::TOPIC`](super::StoredAgent::TOPIC).
    pub topic: String,
    /// Which one it is.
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
pub(super) fn announce(topic: &str, id: &str) -> [Sql; 3] {
    [
        sql("UPDATE change_counter SET latest = latest + 1").hinting(HINT),
        sql("INSERT INTO changes SELECT latest, $1, $2 FROM change_counter").bind(topic).bind(id),
        sql("DELETE FROM changes WHERE number <= (SELECT latest FROM change_counter) - $1")
            .bind(KEPT),
    ]
}

/// Leaves a gap in the log, so that each reader starts afresh.
pub(super) fn announce_everything() -> impl Iterator<Item = Sql> {
    [sql("UPDATE change_counter SET latest = latest + 1")].into_iter().chain(announce("", ""))
}

#[doc(hidden)]
impl Store {
    /// Watches for entries in the log.
    pub fn watch_changes(&self) -> Watch {
        self.watch_for(HINT.to_owned())
    }

    /// The end of the log.
    pub async fn latest_change(&self) -> Result<i64> {
        let row = self.read_one(sql("SELECT latest FROM change_counter")).await?;
        row.map_or(Ok(0), |mut row| row.number())
    }

    /// The changes after the point `seen`.
    pub async fn changes_since(&self, seen: i64) -> Result<Changes> {
        // The log can end before `seen`, if the database was put back to an earlier state.
        let query = sql("SELECT number, topic, id FROM changes WHERE number > $1
             UNION ALL SELECT latest, '', '' FROM change_counter WHERE latest < $1 ORDER BY 1");
        let read =
            |mut row: Row| Ok((row.number()?, Change { topic: row.text()?, id: row.text()? }));
        let rows = self.read(query.bind(seen)).await?.into_iter().map(read);
        let (numbers, list): (Vec<i64>, Vec<Change>) = rows.collect::<Result<_>>()?;
        let is_whole = (seen + 1..).zip(&numbers).all(|(next, number)| next == *number);
        if !is_whole || list.iter().any(|change| change.topic == secrets::TOPIC) {
            self.follow_key().await?;
        }
        Ok(Changes { latest: *numbers.last().unwrap_or(&seen), list: is_whole.then_some(list) })
    }
}
