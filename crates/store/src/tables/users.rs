//! People: when they last signed in, and whether they are suspended.

use super::Page;
use super::changes::log_change;
use crate::backend::sql::{Row, sql};
use crate::database::Database;
use crate::error::Result;

const COLUMNS: &str = "signed_in_at, suspended_at, suspended_by, reason, COALESCE(must_log_out, 0)";

/// What the store knows of a user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredUser {
    /// The user's name.
    pub name: String,
    /// When the user last signed in.
    pub signed_in_at: Option<i64>,
    /// Set while the user is suspended.
    pub suspension: Option<Suspension>,
    /// Whether a suspension has yet to end the user's logins to servers.
    pub must_log_out: bool,
}

impl StoredUser {
    /// The change log's topic for a user who was suspended or resumed.
    pub const TOPIC: &str = "user";
}

/// Who shut a user out, when and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suspension {
    /// When it began.
    pub at: i64,
    /// Who did it.
    pub by: String,
    /// Their reason.
    pub reason: Option<String>,
}

/// The `users` table.
#[derive(Clone, Copy)]
pub struct Users<'a>(pub(crate) &'a Database);

impl Users<'_> {
    /// The user of this name, if they have signed in or have been suspended.
    pub async fn get(self, name: &str) -> Result<Option<StoredUser>> {
        let query = sql(format!("SELECT name, {COLUMNS} FROM users WHERE name = $1")).bind(name);
        self.0.read_one(query).await?.map(decode).transpose()
    }

    /// A page of the users that a sign-in, a suspension, a key, a session or a quota names.
    pub async fn list(self, page: Page<'_>) -> Result<Vec<StoredUser>> {
        let query = sql(format!(
            "SELECT known.name, {COLUMNS} FROM (SELECT name FROM users
               UNION SELECT user_name FROM api_keys WHERE revoked_at IS NULL
               UNION SELECT user_name FROM sessions
               UNION SELECT SUBSTR(owner, 6) FROM quotas WHERE owner LIKE 'user/%') AS known
             LEFT JOIN users ON users.name = known.name
             WHERE known.name > $1 ORDER BY known.name LIMIT $2"
        ));
        let rows = self.0.read(query.bind(page.after).bind(i64::from(page.limit))).await?;
        rows.into_iter().map(decode).collect()
    }

    /// The users who are suspended, or whom a suspension has yet to log out.
    pub async fn suspended(self) -> Result<Vec<StoredUser>> {
        let query = sql(format!(
            "SELECT name, {COLUMNS} FROM users WHERE suspended_at IS NOT NULL OR must_log_out = 1"
        ));
        self.0.read(query).await?.into_iter().map(decode).collect()
    }

    /// Suspends a user, and ends their sign-ins.
    pub async fn suspend(self, name: &str, suspension: &Suspension) -> Result<()> {
        let upsert =
            sql("INSERT INTO users VALUES ($1, NULL, $2, $3, $4, 1) ON CONFLICT (name) DO UPDATE
                          SET suspended_at = $2, suspended_by = $3, reason = $4, must_log_out = 1");
        let statements = [
            upsert
                .bind(name)
                .bind(suspension.at)
                .bind(&*suspension.by)
                .bind(suspension.reason.as_deref()),
            sql("DELETE FROM sign_ins WHERE user_name = $1").bind(name),
        ];
        self.0
            .write(statements.into_iter().chain(log_change(StoredUser::TOPIC, name)))
            .await
            .map(drop)
    }

    /// Ends a suspension, and says whether there was one.
    pub async fn resume(self, name: &str) -> Result<bool> {
        let update = sql("UPDATE users SET suspended_at = NULL, suspended_by = NULL, reason = NULL
                          WHERE name = $1 AND suspended_at IS NOT NULL");
        let statements =
            [update.bind(name).required()].into_iter().chain(log_change(StoredUser::TOPIC, name));
        Ok(self.0.exists() && self.0.write(statements).await?.is_some())
    }

    /// Records that the user's logins to servers have been ended.
    pub async fn mark_logged_out(self, name: &str) -> Result<()> {
        self.0
            .write([sql("UPDATE users SET must_log_out = 0 WHERE name = $1").bind(name)])
            .await
            .map(drop)
    }
}

fn decode(mut row: Row) -> Result<StoredUser> {
    let (name, signed_in_at) = (row.text()?, row.optional_number()?);
    let (at, by, reason) = (row.optional_number()?, row.optional_text()?, row.optional_text()?);
    let suspension = at.zip(by).map(|(at, by)| Suspension { at, by, reason });
    Ok(StoredUser { name, signed_in_at, suspension, must_log_out: row.number()? == 1 })
}
