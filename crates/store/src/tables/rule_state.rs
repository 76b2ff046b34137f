//! Rule state: the labels and counters that rules have set, as JSON.
//!
//! The state belongs to an *owner*, which is an agent or one of its sessions, principals or users.
//! In SQL, the state is called `marks` and its owner `holder`.

use std::borrow::Cow;

use aws_lc_rs::digest::{SHA256, digest};
use tokio::sync::MutexGuard;

use crate::backend::Backend;
use crate::backend::postgres::Transaction;
use crate::backend::sql::{Sql, Workload, sql};
use crate::database::Database;
use crate::error::{Result, StoreError};

/// An owner's name that is longer than this is stored as its hash. An index in Postgres takes no
/// long key, and a JWT's subject can be of any length.
const MAX_OWNER_BYTES: usize = 512;

/// The `marks` table.
#[derive(Clone, Copy)]
pub struct RuleStates<'a>(pub(crate) &'a Database);

impl<'a> RuleStates<'a> {
    /// An owner's state, as it was saved.
    pub async fn get(self, agent: &str, owner: &str) -> Result<Option<String>> {
        let query =
            statement(agent, owner, "SELECT marks FROM marks WHERE agent = $1 AND holder = $2");
        let row = self.0.read_for(Workload::RuleState, query).await?.pop();
        row.map(|mut row| row.text()).transpose()
    }

    /// Replaces an owner's state.
    pub async fn save(self, agent: &str, owner: &str, json: &str) -> Result<()> {
        self.0.write([upsert(agent, owner, json)]).await.map(drop)
    }

    /// Reads an owner's state and locks it against other nodes. The store must be a shared one.
    pub async fn lock(self, agent: &'a str, owner: &'a str) -> Result<LockedRuleState<'a>> {
        let db = self.0;
        db.verify_key().await?;
        let locking = async {
            let Backend::Postgres(pool) = db.backend() else {
                return Err(StoreError::Unfit("only a shared store holds marks"));
            };
            let _queue = db.queue_for_row((agent, owner)).await?;
            let mut transaction = pool.begin(Workload::RuleState).await?;
            let json = lock_row(&mut transaction, agent, owner).await?;
            Ok(LockedRuleState { db, agent, owner, json, transaction, _queue })
        };
        locking.await.map_err(|cause| db.unusable(cause))
    }

    /// Removes the state of one owner, or of all the agent's owners.
    pub async fn remove(self, agent: &str, owner: Option<&str>) -> Result<()> {
        if !self.0.exists() {
            return Ok(());
        }
        let delete = match owner {
            Some(owner) => {
                statement(agent, owner, "DELETE FROM marks WHERE agent = $1 AND holder = $2")
            }
            None => sql("DELETE FROM marks WHERE agent = $1").bind(agent),
        };
        self.0.write([delete]).await.map(drop)
    }
}

/// One owner's state, which no other node can change until it is saved or released. The database
/// breaks the lock after a few seconds.
pub struct LockedRuleState<'a> {
    db: &'a Database,
    agent: &'a str,
    owner: &'a str,
    json: Option<String>,
    transaction: Transaction,
    _queue: MutexGuard<'a, ()>,
}

impl LockedRuleState<'_> {
    /// The state as it was saved.
    pub fn json(&self) -> Option<&str> {
        self.json.as_deref()
    }

    /// Reads and locks the state of another of the agent's owners, in the same transaction. All
    /// callers must lock owners in one order, and [replace](Self::save_another) each before saving.
    pub async fn lock_another(&mut self, owner: &str) -> Result<Option<String>> {
        let locked = lock_row(&mut self.transaction, self.agent, owner).await;
        locked.map_err(|cause| self.db.unusable(cause))
    }

    /// Replaces the state of another locked owner. It takes effect with [`save`](Self::save).
    pub async fn save_another(&mut self, owner: &str, json: &str) -> Result<()> {
        let saved = self.transaction.run(&upsert(self.agent, owner, json)).await;
        saved.map(drop).map_err(|cause| self.db.unusable(cause))
    }

    /// Replaces the state, and unlocks it.
    pub async fn save(mut self, json: &str) -> Result<()> {
        let saving = async {
            self.transaction.run(&upsert(self.agent, self.owner, json)).await?;
            self.transaction.commit().await
        };
        saving.await.map_err(|cause| self.db.unusable(cause))
    }

    /// Unlocks the state unchanged. Dropping it does so too, but closes a connection.
    pub async fn release(self) {
        self.transaction.rollback().await;
    }
}

/// Locks an owner's row until the transaction ends, and returns the state in it.
async fn lock_row(
    transaction: &mut Transaction,
    agent: &str,
    owner: &str,
) -> Result<Option<String>> {
    // A missing row is inserted, since it could not be locked otherwise.
    let lock = "INSERT INTO marks VALUES ($1, $2, '') ON CONFLICT (agent, holder)
        DO UPDATE SET marks = marks.marks RETURNING NULLIF(marks, '')";
    let rows = transaction.run(&statement(agent, owner, lock)).await?;
    let row = rows.and_then(|mut rows| rows.pop());
    Ok(row.map(|mut row| row.optional_text()).transpose()?.flatten())
}

fn upsert(agent: &str, owner: &str, json: &str) -> Sql {
    let text = "INSERT INTO marks VALUES ($1, $2, $3) ON CONFLICT (agent, holder) DO UPDATE SET marks = $3";
    statement(agent, owner, text).bind(json)
}

/// A statement whose first two parameters are the agent and the owner.
fn statement(agent: &str, owner: &str, text: &'static str) -> Sql {
    let owner = match owner.len() > MAX_OWNER_BYTES {
        true => format!("sha256/{}", hex::encode(digest(&SHA256, owner.as_bytes()))).into(),
        false => Cow::Borrowed(owner),
    };
    sql(text).bind(agent).bind(&*owner)
}
