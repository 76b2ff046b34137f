//! Calls that wait for an operator's approval.

use super::Page;
use crate::backend::sql::{Row, sql};
use crate::database::{Database, EncryptedColumn, WriteWatcher};
use crate::error::Result;
use crate::system::now_ms;

const IS_UNDECIDED: &str = "is_approved IS NULL AND expires_at > $1";
/// The value of `is_approved`, besides 0 and 1, for [`ApprovalState::WaitsForClient`].
const WAITS_FOR_CLIENT: i64 = 2;

/// A call that waits for approval.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredApproval {
    /// Its id.
    pub id: String,
    /// The agent that made the call.
    pub agent: String,
    /// When the call gives up.
    pub expires_at: i64,
    /// What the operator is shown, as JSON. It is encrypted at rest.
    pub request: String,
}

/// What an operator decided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApprovalDecision {
    /// Whether the call may go on.
    pub is_approved: bool,
    /// Who decided.
    pub approver: String,
    /// The reason for the decision.
    pub note: Option<String>,
}

/// How far an approval has got. Its process removes it on acting on the decision.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApprovalState {
    /// No operator has decided.
    Undecided,
    /// An operator has decided, and the waiting process has yet to act on that.
    Decided(ApprovalDecision),
    /// The process has taken the approval, and runs the call when the call's client comes back.
    WaitsForClient,
}

pub(super) const ENCRYPTED: EncryptedColumn = EncryptedColumn {
    table: "approvals",
    primary_key: &["id"],
    column: "sealed_request",
    aad: |key| aad(&key[0]),
};

/// The associated data of a row's encrypted value.
fn aad(id: &str) -> String {
    format!("approval/{id}")
}

/// The `approvals` table.
#[derive(Clone, Copy)]
pub struct Approvals<'a>(pub(crate) &'a Database);

impl Approvals<'_> {
    /// Adds an approval. It is listed until `alive_until`, which `owner`, the waiting process,
    /// must keep [renewing](Self::renew).
    pub async fn add(self, approval: &StoredApproval, owner: &str, alive_until: i64) -> Result<()> {
        let insert = sql("INSERT INTO approvals VALUES ($1, $2, $3, $4, $5, NULL, NULL, NULL, $6)")
            .bind(&*approval.id)
            .bind(owner)
            .bind(&*approval.agent)
            .bind(approval.expires_at)
            .bind(alive_until)
            .bind_secret(aad(&approval.id), Some(&approval.request));
        let prune = sql("DELETE FROM approvals WHERE expires_at < $1").bind(now_ms());
        self.0.write([prune, insert]).await.map(drop)
    }

    /// Records that the calls of the process `owner` are still waiting.
    pub async fn renew(self, owner: &str, alive_until: i64) -> Result<()> {
        let renew = sql("UPDATE approvals SET alive_until = $2 WHERE owner = $1");
        self.0.write([renew.bind(owner).bind(alive_until)]).await.map(drop)
    }

    /// A page of the undecided approvals whose processes are alive, of one agent or of all.
    pub async fn pending(self, agent: Option<&str>, page: Page<'_>) -> Result<Vec<StoredApproval>> {
        let filter = if agent.is_some() { "agent = $4" } else { "$4 IS NULL" };
        let query = sql(format!(
            "SELECT id, agent, expires_at, sealed_request FROM approvals
             WHERE {IS_UNDECIDED} AND alive_until > $1 AND id > $2 AND {filter}
             ORDER BY id LIMIT $3"
        ));
        let query = query.bind(now_ms()).bind(page.after).bind(i64::from(page.limit)).bind(agent);
        self.0.read(query).await?.into_iter().map(|row| self.read(row)).collect()
    }

    /// The approval of this id, decided or not.
    pub async fn get(self, id: &str) -> Result<Option<StoredApproval>> {
        let query =
            sql("SELECT id, agent, expires_at, sealed_request FROM approvals WHERE id = $1");
        self.0.read_one(query.bind(id)).await?.map(|row| self.read(row)).transpose()
    }

    /// How many approvals are [pending](Self::pending).
    pub async fn count_pending(self, agent: Option<&str>) -> Result<i64> {
        let filter = if agent.is_some() { "agent = $2" } else { "$2 IS NULL" };
        let query = sql(format!(
            "SELECT COUNT(*) FROM approvals WHERE {IS_UNDECIDED} AND alive_until > $1 AND {filter}"
        ));
        self.0
            .read_one(query.bind(now_ms()).bind(agent))
            .await?
            .map_or(Ok(0), |mut row| row.number())
    }

    fn read(self, mut row: Row) -> Result<StoredApproval> {
        let (id, agent, expires_at) = (row.text()?, row.text()?, row.number()?);
        let request = self.0.decrypt(&aad(&id), &row.text()?)?;
        Ok(StoredApproval { id, agent, expires_at, request })
    }

    /// Decides an approval, and says whether it was undecided. Only the first decision counts.
    pub async fn decide(self, id: &str, decision: &ApprovalDecision) -> Result<bool> {
        let update = sql(format!(
            "UPDATE approvals SET is_approved = $3, approver = $4, note = $5
             WHERE {IS_UNDECIDED} AND id = $2"
        ));
        let update = update.bind(now_ms()).bind(id).bind(i64::from(decision.is_approved));
        let update = update.bind(&*decision.approver).bind(decision.note.as_deref());
        Ok(self.0.exists()
            && self.0.write([update.required().notifying(&aad(id))]).await?.is_some())
    }

    /// Watches for the decision on an approval.
    pub fn watch_decision(self, id: &str) -> WriteWatcher {
        self.0.watch(aad(id))
    }

    /// How far an approval has got, or `None` once it is removed.
    pub async fn state(self, id: &str) -> Result<Option<ApprovalState>> {
        let query = sql("SELECT is_approved, approver, note FROM approvals WHERE id = $1");
        let read = |mut row: Row| {
            Ok(match row.optional_number()? {
                None => ApprovalState::Undecided,
                Some(WAITS_FOR_CLIENT) => ApprovalState::WaitsForClient,
                Some(flag) => ApprovalState::Decided(ApprovalDecision {
                    is_approved: flag == 1,
                    approver: row.text()?,
                    note: row.optional_text()?,
                }),
            })
        };
        self.0.read_one(query.bind(id)).await?.map(read).transpose()
    }

    /// Moves an approved call to [`ApprovalState::WaitsForClient`], and says whether it was there.
    pub async fn wait_for_client(self, id: &str) -> Result<bool> {
        let update = sql("UPDATE approvals SET is_approved = $2 WHERE id = $1 AND is_approved = 1");
        Ok(self.0.write([update.bind(id).bind(WAITS_FOR_CLIENT).required()]).await?.is_some())
    }

    /// Removes and returns a decided approval that its process has not acted on, unless that process
    /// is `own_process`. The process can then no longer act on it.
    pub async fn abandon(self, id: &str, own_process: &str) -> Result<Option<StoredApproval>> {
        let Some(approval) = self.get(id).await? else { return Ok(None) };
        let delete =
            sql("DELETE FROM approvals WHERE id = $1 AND owner <> $2 AND is_approved IN (0, 1)");
        let deleted = self.0.write([delete.bind(id).bind(own_process).required()]).await?;
        Ok(deleted.map(|_| approval))
    }

    /// Removes an approval, and says whether it was there: true at most once.
    pub async fn remove(self, id: &str) -> Result<bool> {
        let delete = sql("DELETE FROM approvals WHERE id = $1").bind(id).required();
        Ok(self.0.write([delete]).await?.is_some())
    }
}
