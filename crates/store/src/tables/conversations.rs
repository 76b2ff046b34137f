//! What the nodes of a cluster must agree on about a session: whether it is still active, and which
//! node owns it.

use crate::backend::sql::{Row, Sql, sql};
use crate::database::Database;
use crate::error::Result;
use crate::system::now_ms;

/// How long a row is kept after it expires, so that its labels are not deleted while a node still
/// serves the conversation.
const KEPT_AFTER_EXPIRY_MS: i64 = 24 * 3600 * 1000;
const BATCH_ROWS: usize = 256;

/// Identifies a session across nodes. A principal that has no session counts as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Conversation {
    agent: String,
    id: String,
}

impl Conversation {
    /// The conversation `id` of an agent.
    pub fn new(agent: impl Into<String>, id: impl Into<String>) -> Self {
        Self { agent: agent.into(), id: id.into() }
    }

    /// A statement whose first two parameters are the agent and the id.
    fn statement(&self, text: &'static str) -> Sql {
        sql(text).bind(&*self.agent).bind(&*self.id)
    }
}

/// The `conversations` table.
#[derive(Clone, Copy)]
pub struct Conversations<'a>(pub(crate) &'a Database);

impl Conversations<'_> {
    /// Whether a conversation has neither ended nor expired. `None` if nothing is known of it.
    pub async fn is_active(self, conversation: &Conversation) -> Result<Option<bool>> {
        let query = "SELECT is_ended, expires_at FROM conversations WHERE agent = $1 AND id = $2";
        let read = |mut row: Row| Ok(row.number()? == 0 && row.number()? > now_ms());
        self.0.read_one(conversation.statement(query)).await?.map(read).transpose()
    }

    /// Makes the node whose term is `term` the owner of a conversation, unless a listed node owns
    /// it already. Gives the owner's term, and moves the expiry to `until`.
    pub async fn claim(self, conversation: &Conversation, term: i64, until: i64) -> Result<i64> {
        let upsert = conversation.statement(
            "INSERT INTO conversations VALUES ($1, $2, $3, 0, $4) ON CONFLICT (agent, id) DO UPDATE
             SET owner = COALESCE((SELECT term FROM nodes WHERE term = conversations.owner), $3),
                 expires_at = $4
             RETURNING owner",
        );
        let rows = self.0.write([upsert.bind(term).bind(until)]).await?;
        rows.and_then(|mut rows| rows.pop()).map_or(Ok(term), |mut row| row.number())
    }

    /// Ends a conversation for every node. The end is remembered at least until `until`.
    pub async fn end(self, conversation: &Conversation, until: i64) -> Result<()> {
        let upsert = conversation.statement(
            "INSERT INTO conversations VALUES ($1, $2, NULL, 1, $3) ON CONFLICT (agent, id) DO UPDATE
             SET is_ended = 1, expires_at = $3",
        );
        self.0.write([upsert.bind(until)]).await.map(drop)
    }

    /// Moves the expiry of conversations to `until`, and gives those of them that have ended.
    pub async fn renew(
        self,
        mut conversations: Vec<Conversation>,
        until: i64,
    ) -> Result<Vec<Conversation>> {
        // All nodes lock rows in one order, and a statement may name a row only once.
        conversations.sort();
        conversations.dedup();
        let mut ended = Vec::new();
        for batch in conversations.chunks(BATCH_ROWS) {
            let rows =
                (1..=batch.len()).map(|n| format!("(${}, ${}, NULL, 0, $1)", 2 * n, 2 * n + 1));
            let upsert = sql(format!(
                "INSERT INTO conversations VALUES {} ON CONFLICT (agent, id) DO UPDATE
                 SET expires_at = $1 RETURNING is_ended, agent, id",
                rows.collect::<Vec<_>>().join(", ")
            ));
            let upsert =
                batch.iter().fold(upsert.bind(until), |sql, it| sql.bind(&*it.agent).bind(&*it.id));
            for mut row in self.0.write([upsert]).await?.unwrap_or_default() {
                if row.number()? != 0 {
                    ended.push(Conversation::new(row.text()?, row.text()?));
                }
            }
        }
        Ok(ended)
    }

    /// Deletes the conversations that expired long ago, with the rule state of those that are
    /// legacy sessions.
    pub async fn prune(self) -> Result<()> {
        let statements = [
            "DELETE FROM marks WHERE (agent, holder) IN
             (SELECT agent, 'connection/' || id FROM conversations WHERE expires_at <= $1)",
            "DELETE FROM conversations WHERE expires_at <= $1",
        ];
        let long_ago = now_ms() - KEPT_AFTER_EXPIRY_MS;
        self.0.write(statements.map(|text| sql(text).bind(long_ago))).await.map(drop)
    }
}
