//! What nodes must agree on about a session: whether it goes on, and which of them owns it.

use super::{Result, Row, Sql, Store, now_ms, sql};

/// A row outlasts its expiry, so that its labels cannot go while a node still serves it.
const KEPT_MS: i64 = 24 * 3600 * 1000;
const ROWS_AT_ONCE: usize = 256;

/// A session, or a principal that stands in for one.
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

    fn about(&self, text: &'static str) -> Sql {
        sql(text).bind(&*self.agent).bind(&*self.id)
    }
}

#[doc(hidden)]
impl Store {
    /// Whether a conversation has neither ended nor expired. `None` if nothing is known of it.
    pub async fn goes_on(&self, conversation: &Conversation) -> Result<Option<bool>> {
        let query = "SELECT is_ended, expires_at FROM conversations WHERE agent = $1 AND id = $2";
        let read = |mut row: Row| Ok(row.number()? == 0 && row.number()? > now_ms());
        self.read_one(conversation.about(query)).await?.map(read).transpose()
    }

    /// Gives the term of the node that owns a conversation: `term`, unless a listed node does.
    pub async fn claim(&self, conversation: &Conversation, term: i64, until: i64) -> Result<i64> {
        let upsert = conversation.about(
            "INSERT INTO conversations VALUES ($1, $2, $3, 0, $4) ON CONFLICT (agent, id) DO UPDATE
             SET owner = COALESCE((SELECT term FROM nodes WHERE term = conversations.owner), $3),
                 expires_at = $4
             RETURNING owner",
        );
        let rows = self.write([upsert.bind(term).bind(until)]).await?;
        rows.and_then(|mut rows| rows.pop()).map_or(Ok(term), |mut row| row.number())
    }

    /// Ends a conversation for every node. That is remembered at least `until`.
    pub async fn end_conversation(&self, conversation: &Conversation, until: i64) -> Result<()> {
        let upsert = conversation.about(
            "INSERT INTO conversations VALUES ($1, $2, NULL, 1, $3) ON CONFLICT (agent, id) DO UPDATE
             SET is_ended = 1, expires_at = $3",
        );
        self.write([upsert.bind(until)]).await.map(drop)
    }

    /// Lets conversations go on `until`, and gives those of them that have ended.
    pub async fn renew_conversations(
        &self,
        mut conversations: Vec<Conversation>,
        until: i64,
    ) -> Result<Vec<Conversation>> {
        // All nodes lock rows in one order, and a statement may name a row only once.
        conversations.sort();
        conversations.dedup();
        let mut ended = Vec::new();
        for some in conversations.chunks(ROWS_AT_ONCE) {
            let rows =
                (1..=some.len()).map(|n| format!("(${}, ${}, NULL, 0, $1)", 2 * n, 2 * n + 1));
            let upsert = sql(format!(
                "INSERT INTO conversations VALUES {} ON CONFLICT (agent, id) DO UPDATE
                 SET expires_at = $1 RETURNING is_ended, agent, id",
                rows.collect::<Vec<_>>().join(", ")
            ));
            let upsert =
                some.iter().fold(upsert.bind(until), |sql, it| sql.bind(&*it.agent).bind(&*it.id));
            for mut row in self.write([upsert]).await?.unwrap_or_default() {
                if row.number()? != 0 {
                    ended.push(Conversation::new(row.text()?, row.text()?));
                }
            }
        }
        Ok(ended)
    }

    /// Forgets the conversations that expired long ago, and the labels of legacy sessions among them.
    pub async fn prune_conversations(&self) -> Result<()> {
        let statements = [
            "DELETE FROM marks WHERE (agent, holder) IN
             (SELECT agent, 'connection/' || id FROM conversations WHERE expires_at <= $1)",
            "DELETE FROM conversations WHERE expires_at <= $1",
        ];
        let long_ago = now_ms() - KEPT_MS;
        self.write(statements.map(|text| sql(text).bind(long_ago))).await.map(drop)
    }
}
