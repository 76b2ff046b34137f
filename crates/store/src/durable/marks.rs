//! The labels and counters that rules have set.

use super::{Result, Store, sql};

impl Store {
    /// The marks of one of an agent's sessions or principals, as they were saved.
    pub async fn marks(&self, agent: &str, holder: &str) -> Result<Option<String>> {
        let query = sql("SELECT marks FROM marks WHERE agent = $1 AND holder = $2");
        self.read_one(query.bind(agent).bind(holder)).await?.map(|mut row| row.text()).transpose()
    }

    /// Replaces them.
    pub async fn save_marks(&self, agent: &str, holder: &str, marks: &str) -> Result<()> {
        let upsert = sql("INSERT INTO marks VALUES ($1, $2, $3)
             ON CONFLICT (agent, holder) DO UPDATE SET marks = $3");
        self.write([upsert.bind(agent).bind(holder).bind(marks)]).await.map(drop)
    }

    /// Removes those of one holder, or of all the agent's.
    pub async fn remove_marks(&self, agent: &str, holder: Option<&str>) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        let filter = if holder.is_some() { "holder = $2" } else { "$2 IS NULL" };
        let delete = sql(format!("DELETE FROM marks WHERE agent = $1 AND {filter}"));
        self.write([delete.bind(agent).bind(holder)]).await.map(drop)
    }
}
