//! A rule's `quota`: a total that the store keeps for all nodes.

use std::time::Duration;

use cel::Value;
use mcpool::Diagnostic;
use mcpool::internal::config::{ConfigNode, StrictMapReader};

use super::read::{RATE_SCOPES, read_expression};
use super::rule::RateScope;
use crate::expression::{Bindings, Expression, Variable};
use crate::input::RuleInput;
use crate::level::Level;

/// The greatest limit, up to which every whole number is exact in JSON.
const MAX_LIMIT: f64 = (1_u64 << 53) as f64;

/// How much a rule's calls may use.
pub(crate) struct Quota {
    pub limit: i64,
    /// How long a period lasts, from its first call. `None` is until the total is reset.
    pub per: Option<Duration>,
    pub by: RateScope,
    /// What a call uses. `None` is 1.
    pub(super) amount: Option<Expression>,
}

impl Quota {
    pub(super) fn read(node: &ConfigNode) -> Result<Self, Diagnostic> {
        let fields = StrictMapReader::new(node, "`quota`", &["limit", "per", "by", "amount"])?;
        let limit = fields.get("limit").and_then(ConfigNode::number);
        let Some(limit) = limit.filter(|it| it.fract() == 0.0 && (0.0..=MAX_LIMIT).contains(it))
        else {
            return Err(node
                .error("`quota` needs a `limit` that is a whole number")
                .help("write `quota: {limit: 100, per: 1d, by: user}`"));
        };
        let amount =
            fields.get("amount").map(|node| read_expression(node, "amount")).transpose()?;
        let reads = amount.as_ref().map(Expression::variables).unwrap_or_default();
        if reads.contains(Variable::Labels) || reads.contains(Variable::Counters) {
            return Err(node
                .error("a quota's `amount` cannot read `labels` or `counters`")
                .help("test them in the rule's `when`"));
        }
        let by = fields.choice("by", RATE_SCOPES)?.unwrap_or(RateScope::Principal);
        Ok(Self { limit: limit as i64, per: fields.duration("per")?, by, amount })
    }

    /// What this call uses. A fraction is rounded up, and nothing below 0 is taken, so that no call
    /// can win anything back.
    pub fn amount(&self, input: &RuleInput, level: Level) -> Result<i64, String> {
        let Some(amount) = &self.amount else { return Ok(1) };
        match amount.evaluate(&mut Bindings::new(input), level)? {
            Value::Int(amount @ 0..) => Ok(amount),
            Value::UInt(amount) => Ok(amount.try_into().unwrap_or(i64::MAX)),
            Value::Float(amount) if amount >= 0.0 => Ok(amount.ceil() as i64),
            _ => Err("the amount of a quota must be a number, not below 0".to_owned()),
        }
    }

    /// The limit in words, such as `100 in 3600 s`.
    pub fn describe(&self) -> String {
        match self.per {
            Some(per) => format!("{} in {} s", self.limit, per.as_secs_f64()),
            None => format!("{} in all", self.limit),
        }
    }
}
