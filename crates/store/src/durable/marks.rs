//! The labels and counters that rules have set.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use tokio::sync::{Mutex, MutexGuard};

use super::postgres::{Lane, Transaction};
use super::{Database, Result, Sql, Store, sql};
use crate::StoreError;

/// An index in Postgres takes no long key, and a JWT's subject can be of any length.
const HOLDER_BYTES: usize = 512;
const TURNS: usize = 32;
/// Some thousand changes to one holder's marks fit in it.
const TURN_WAIT: Duration = Duration::from_secs(10);

/// Those who would wait for one row wait here instead, where they tie up no connection.
#[derive(Default)]
pub(super) struct Turns(RandomState, [Mutex<()>; TURNS]);

/// One holder's marks, which no other node can change until they are saved or released. The
/// database takes them back after a few seconds.
pub struct HeldMarks<'a> {
    store: &'a Store,
    agent: &'a str,
    holder: &'a str,
    marks: Option<String>,
    transaction: Transaction,
    _turn: MutexGuard<'a, ()>,
}

#[doc(hidden)]
impl Store {
    /// The marks of one of an agent's sessions or principals, as they were saved.
    pub async fn marks(&self, agent: &str, holder: &str) -> Result<Option<String>> {
        self.admit().await?;
        let query =
            about(agent, holder, "SELECT marks FROM marks WHERE agent = $1 AND holder = $2");
        self.fetch(Lane::Calls, query).await?.pop().map(|mut row| row.text()).transpose()
    }

    /// Replaces them.
    pub async fn save_marks(&self, agent: &str, holder: &str, marks: &str) -> Result<()> {
        self.write([upsert(agent, holder, marks)]).await.map(drop)
    }

    /// Reads them in order to change them, in a [shared](Self::is_shared) store.
    pub async fn hold_marks<'a>(
        &'a self,
        agent: &'a str,
        holder: &'a str,
    ) -> Result<HeldMarks<'a>> {
        self.admit().await?;
        let holding = async {
            let Database::Postgres(pool) = &self.0.database else {
                return Err(StoreError::Unfit("only a shared store holds marks"));
            };
            let Turns(hasher, turns) = &**self.0.turns.get_or_init(Box::default);
            let turn = turns[hasher.hash_one((agent, holder)) as usize % TURNS].lock();
            let turn = tokio::time::timeout(TURN_WAIT, turn).await;
            let _turn = turn.map_err(|_| StoreError::Silent)?;
            let mut transaction = pool.begin(Lane::Calls).await?;
            // A row that is not there could not be locked.
            let lock = "INSERT INTO marks VALUES ($1, $2, '') ON CONFLICT (agent, holder)
                DO UPDATE SET marks = marks.marks RETURNING NULLIF(marks, '')";
            let row =
                transaction.run(&about(agent, holder, lock)).await?.and_then(|mut it| it.pop());
            let marks = row.map(|mut row| row.optional_text()).transpose()?.flatten();
            Ok(HeldMarks { store: self, agent, holder, marks, transaction, _turn })
        };
        holding.await.map_err(|cause| self.failed(cause))
    }

    /// Removes those of one holder, or of all the agent's.
    pub async fn remove_marks(&self, agent: &str, holder: Option<&str>) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        let delete = match holder {
            Some(holder) => {
                about(agent, holder, "DELETE FROM marks WHERE agent = $1 AND holder = $2")
            }
            None => sql("DELETE FROM marks WHERE agent = $1").bind(agent),
        };
        self.write([delete]).await.map(drop)
    }
}

impl HeldMarks<'_> {
    /// As they were saved.
    pub fn marks(&self) -> Option<&str> {
        self.marks.as_deref()
    }

    /// Replaces them.
    pub async fn save(mut self, marks: &str) -> Result<()> {
        let saving = async {
            self.transaction.run(&upsert(self.agent, self.holder, marks)).await?;
            self.transaction.commit().await
        };
        saving.await.map_err(|cause| self.store.failed(cause))
    }

    /// Leaves them as they are. Dropping them does so too, but costs a connection.
    pub async fn release(self) {
        self.transaction.undo().await;
    }
}

fn upsert(agent: &str, holder: &str, marks: &str) -> Sql {
    let text = "INSERT INTO marks VALUES ($1, $2, $3) ON CONFLICT (agent, holder) DO UPDATE SET marks = $3";
    about(agent, holder, text).bind(marks)
}

fn about(agent: &str, holder: &str, text: &'static str) -> Sql {
    let holder = match holder.len() > HOLDER_BYTES {
        true => format!("sha256/{}", hex::encode(digest(&SHA256, holder.as_bytes()))).into(),
        false => Cow::Borrowed(holder),
    };
    sql(text).bind(agent).bind(&*holder)
}
