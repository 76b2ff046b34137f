//! What has been used of each quota. One statement both checks and charges, so nodes that race
//! cannot overspend.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};

use super::Page;
use crate::backend::sql::{Row, Sql, sql};
use crate::database::Database;
use crate::error::Result;
use crate::system::{ms_after, now_ms};

const SELECT: &str =
    "SELECT id, rule_level, rule_name, agent, owner, used, allowed, resets_at FROM quotas";
/// Selects the current periods that fit a [`QuotaFilter`].
const FILTER: &str = "resets_at > $1 AND rule_name = COALESCE($2, rule_name)
                      AND agent = COALESCE($3, agent) AND owner = COALESCE($4, owner)";
const NEVER: i64 = i64::MAX;

/// Names one total.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QuotaKey {
    /// Where the rule is written: `gateway`, `agent` or `session`.
    pub level: String,
    /// The rule's name.
    pub rule: String,
    /// The agent, or empty if all agents count together.
    pub agent: String,
    /// `user/NAME`, `principal/ID`, `session/ID`, or empty if all callers count together.
    pub owner: String,
}

impl QuotaKey {
    fn id(&self) -> String {
        let parts = [&self.level, &self.rule, &self.agent, &self.owner];
        let text: String = parts.iter().map(|part| format!("{}:{part}", part.len())).collect();
        hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..16])
    }
}

/// An amount to add to a total.
#[derive(Clone, Debug)]
pub struct QuotaCharge {
    /// The total.
    pub key: QuotaKey,
    /// What is added.
    pub amount: i64,
    /// The most that the total may reach.
    pub limit: i64,
    /// How long a period lasts, from its first charge. `None` is for ever.
    pub per: Option<Duration>,
    /// Identifies the period that was charged. [`Quotas::charge`] sets it.
    pub period: i64,
}

/// A total in its current period.
#[derive(Clone, Debug)]
pub struct QuotaUsage {
    /// Its id, by which lists are ordered.
    pub id: String,
    /// Whose total it is.
    pub key: QuotaKey,
    /// What has been used.
    pub used: i64,
    /// The limit at the latest charge.
    pub limit: i64,
    /// When the period ends, if it does.
    pub resets_at: Option<i64>,
}

/// Selects totals. What is `None` selects all.
#[derive(Clone, Copy, Debug, Default)]
pub struct QuotaFilter<'a> {
    /// The rule's name.
    pub rule: Option<&'a str>,
    /// The agent.
    pub agent: Option<&'a str>,
    /// The owner, as in [`QuotaKey`].
    pub owner: Option<&'a str>,
}

impl QuotaFilter<'_> {
    fn bind(self, statement: Sql) -> Sql {
        statement.bind(now_ms()).bind(self.rule).bind(self.agent).bind(self.owner)
    }
}

/// The `quotas` table.
#[derive(Clone, Copy)]
pub struct Quotas<'a>(pub(crate) &'a Database);

impl Quotas<'_> {
    /// Makes all the charges, or none if one would pass its limit. Says whether it made them.
    pub async fn charge(self, charges: &mut [QuotaCharge]) -> Result<bool> {
        if charges.iter().any(|charge| charge.amount > charge.limit) {
            return Ok(false);
        }
        // Every transaction locks its rows in one order.
        charges.sort_by(|a, b| a.key.cmp(&b.key));
        let now = now_ms();
        let upsert = |QuotaCharge { key, amount, limit, per, .. }: &QuotaCharge| {
            // A period also ends sooner if the rule's `per` has been shortened.
            sql("INSERT INTO quotas VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET
                 used = CASE WHEN quotas.resets_at <= $9 THEN $6 ELSE quotas.used + $6 END, allowed = $7,
                 resets_at = CASE WHEN quotas.resets_at <= $9 OR quotas.resets_at > $8 THEN $8 ELSE quotas.resets_at END
                 WHERE quotas.resets_at <= $9 OR quotas.used + $6 <= $7 RETURNING resets_at")
            .bind(key.id()).bind(&*key.level).bind(&*key.rule).bind(&*key.agent).bind(&*key.owner)
            .bind(*amount).bind(*limit).bind(per.map_or(NEVER, ms_after)).bind(now).required()
        };
        let statements: Vec<_> = charges.iter().map(upsert).collect();
        let Some(rows) = self.0.write(statements).await? else { return Ok(false) };
        for (charge, mut row) in charges.iter_mut().zip(rows) {
            charge.period = row.number()?;
        }
        Ok(true)
    }

    /// Takes charges back, unless their periods have ended or were reset.
    pub async fn refund(self, charges: &[QuotaCharge]) -> Result<()> {
        let update = |charge: &QuotaCharge| {
            sql("UPDATE quotas SET used = used - $2 WHERE id = $1 AND resets_at = $3 AND used >= $2")
                .bind(charge.key.id()).bind(charge.amount).bind(charge.period)
        };
        self.0.write(Vec::from_iter(charges.iter().map(update))).await.map(drop)
    }

    /// One total, unless nothing has been charged in its current period.
    pub async fn get(self, key: &QuotaKey) -> Result<Option<QuotaUsage>> {
        let query =
            sql(format!("{SELECT} WHERE id = $1 AND resets_at > $2")).bind(key.id()).bind(now_ms());
        self.0.read_one(query).await?.map(decode).transpose()
    }

    /// A page of the totals.
    pub async fn list(self, filter: QuotaFilter<'_>, page: Page<'_>) -> Result<Vec<QuotaUsage>> {
        let query =
            filter.bind(sql(format!("{SELECT} WHERE {FILTER} AND id > $5 ORDER BY id LIMIT $6")));
        let rows = self.0.read(query.bind(page.after).bind(i64::from(page.limit))).await?;
        rows.into_iter().map(decode).collect()
    }

    /// Sets totals back to nothing, and gives their number.
    pub async fn reset(self, filter: QuotaFilter<'_>) -> Result<usize> {
        let delete = filter.bind(sql(format!("DELETE FROM quotas WHERE {FILTER} RETURNING id")));
        Ok(self.0.write([delete]).await?.map_or(0, |rows| rows.len()))
    }

    /// Deletes the totals whose periods have ended.
    pub async fn prune(self) -> Result<()> {
        self.0
            .write([sql("DELETE FROM quotas WHERE resets_at <= $1").bind(now_ms())])
            .await
            .map(drop)
    }
}

fn decode(mut row: Row) -> Result<QuotaUsage> {
    Ok(QuotaUsage {
        id: row.text()?,
        key: QuotaKey {
            level: row.text()?,
            rule: row.text()?,
            agent: row.text()?,
            owner: row.text()?,
        },
        used: row.number()?,
        limit: row.number()?,
        resets_at: Some(row.number()?).filter(|time| *time != NEVER),
    })
}
