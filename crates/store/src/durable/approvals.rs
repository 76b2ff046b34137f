//! Calls that wait for an operator.

use super::secrets::Sealed;
use super::{Page, Result, Row, Store, Watch, now_ms, sql};

const IS_PENDING: &str = "is_approved IS NULL AND expires_at > $1 AND alive_until > $1";

/// A call that waits.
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
pub struct Ruling {
    /// Whether the call may go on.
    pub is_approved: bool,
    /// Who decided.
    pub approver: String,
    /// What the caller is told.
    pub note: Option<String>,
}

pub(super) const SEALED: Sealed = Sealed {
    table: "approvals",
    key: &["id"],
    column: "sealed_request",
    place: |key| place(&key[0]),
};

fn place(id: &str) -> String {
    format!("approval/{id}")
}

#[doc(hidden)]
impl Store {
    /// Adds an approval, which is listed for as long as `owner` shows that it is alive.
    pub async fn add_approval(
        &self,
        approval: &StoredApproval,
        owner: &str,
        alive_until: i64,
    ) -> Result<()> {
        let insert = sql("INSERT INTO approvals VALUES ($1, $2, $3, $4, $5, NULL, NULL, NULL, $6)")
            .bind(&*approval.id)
            .bind(owner)
            .bind(&*approval.agent)
            .bind(approval.expires_at)
            .bind(alive_until)
            .bind_sealed(place(&approval.id), Some(&approval.request));
        let prune = sql("DELETE FROM approvals WHERE expires_at < $1").bind(now_ms());
        self.write([prune, insert]).await.map(drop)
    }

    /// Says that the calls of `owner` are still waiting.
    pub async fn renew_approvals(&self, owner: &str, alive_until: i64) -> Result<()> {
        let renew = sql("UPDATE approvals SET alive_until = $2 WHERE owner = $1");
        self.write([renew.bind(owner).bind(alive_until)]).await.map(drop)
    }

    /// A page of those that can still be decided, of one agent or of all.
    pub async fn pending_approvals(
        &self,
        agent: Option<&str>,
        page: Page<'_>,
    ) -> Result<Vec<StoredApproval>> {
        let filter = if agent.is_some() { "agent = $4" } else { "$4 IS NULL" };
        let query = sql(format!(
            "SELECT id, agent, expires_at, sealed_request FROM approvals
             WHERE {IS_PENDING} AND id > $2 AND {filter} ORDER BY id LIMIT $3"
        ));
        let query = query.bind(now_ms()).bind(page.after).bind(i64::from(page.limit)).bind(agent);
        let read = |mut row: Row| {
            let (id, agent, expires_at) = (row.text()?, row.text()?, row.number()?);
            let request = self.unseal(&place(&id), &row.text()?)?;
            Ok(StoredApproval { id, agent, expires_at, request })
        };
        self.read(query).await?.into_iter().map(read).collect()
    }

    /// Decides an approval, and says whether it was pending. Only the first ruling counts.
    pub async fn decide_approval(&self, id: &str, ruling: &Ruling) -> Result<bool> {
        let update = sql(format!(
            "UPDATE approvals SET is_approved = $3, approver = $4, note = $5
             WHERE {IS_PENDING} AND id = $2"
        ));
        let update = update.bind(now_ms()).bind(id).bind(i64::from(ruling.is_approved));
        let update = update.bind(&*ruling.approver).bind(ruling.note.as_deref());
        Ok(self.exists() && self.write([update.required().hinting(&place(id))]).await?.is_some())
    }

    /// Watches for the ruling on an approval.
    pub fn watch_ruling(&self, id: &str) -> Watch {
        self.watch_for(place(id))
    }

    /// The ruling on an approval, once there is one.
    pub async fn ruling(&self, id: &str) -> Result<Option<Ruling>> {
        let query = sql("SELECT is_approved, approver, note FROM approvals
             WHERE id = $1 AND is_approved IS NOT NULL");
        let read = |mut row: Row| {
            Ok(Ruling {
                is_approved: row.number()? == 1,
                approver: row.text()?,
                note: row.optional_text()?,
            })
        };
        self.read_one(query.bind(id)).await?.map(read).transpose()
    }

    /// Removes an approval, and says whether it was there: true at most once.
    pub async fn remove_approval(&self, id: &str) -> Result<bool> {
        let delete = sql("DELETE FROM approvals WHERE id = $1").bind(id).required();
        Ok(self.write([delete]).await?.is_some())
    }
}
