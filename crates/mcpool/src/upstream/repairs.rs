//! The repaired input schemas of listed tools: a cache in each tool, and a budget for each server.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use mcpool_wire::json;
use parking_lot::Mutex;

use super::listing::ListedItem;
use crate::base::tool_result::to_value;
use crate::base::workers::Job;
use crate::llm::{
    EXTRA_WORK, MAX_SCHEMA_BYTES, SchemaDialect, Undo, UnrepairableSchema, Work, repair_within,
};

/// The most bytes of one server's schemas that are repaired: millions of tokens.
const SERVER_SCHEMA_BYTES: usize = 16 << 20;
/// The work that one server's schemas may take beyond their allowances: under a second.
const SERVER_EXTRA_WORK: usize = 32 << 20;
/// The longest definition whose repair a call attempts in place. That takes about a millisecond.
const INLINE_BYTES: usize = 8 * 1024;

/// A repaired schema. It is kept as text, which takes a tenth of the memory.
pub(crate) struct ToolRepair {
    pub schema: String,
    pub strict: bool,
    pub undo: Option<Arc<Undo>>,
}

/// A tool's repaired schema, or why the tool is withheld.
pub(crate) type RepairOutcome = Result<Arc<ToolRepair>, UnrepairableSchema>;

/// The repairs of one tool. The lock is never held during a repair.
#[derive(Default)]
pub(crate) struct RepairCache(Mutex<KnownRepairs>);

#[derive(Clone, Default)]
struct KnownRepairs {
    /// For each dialect, the work of the latest attempt and its outcome.
    attempts: Vec<(SchemaDialect, usize, RepairOutcome)>,
    /// Why the tool was left out of the latest list that it was repaired for.
    withheld: Option<UnrepairableSchema>,
}

impl RepairCache {
    pub(super) fn copy_from(&self, other: &Self) {
        let known = other.0.lock().clone();
        *self.0.lock() = known;
    }
}

/// The lock is held only to copy or replace a whole outcome, so a panic leaves none half written.
impl RefUnwindSafe for RepairCache {}

/// A cache has no part in what an item is.
impl PartialEq for RepairCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for RepairCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RepairCache").finish_non_exhaustive()
    }
}

impl ListedItem {
    /// A warning for the status, if the tool is withheld because its schema cannot be repaired.
    pub(super) fn repair_warning(&self) -> Option<String> {
        let reason = self.repairs.0.lock().withheld.clone()?;
        Some(format!("the tool {:?} is withheld from model APIs: {reason}", self.short_key()))
    }

    /// How to convert the arguments of a call to this tool of `server`. It waits for no list.
    pub(crate) async fn undo(
        self: Arc<Self>,
        server: &str,
        dialect: SchemaDialect,
    ) -> Option<Arc<Undo>> {
        let quick = self.known_repair(dialect, usize::MAX).or_else(|| {
            let is_small = self.raw.len() <= INLINE_BYTES;
            is_small.then(|| self.repair(dialect, 0))
        });
        let outcome = match quick {
            None | Some((_, Err(UnrepairableSchema::TooCostly))) => {
                Job::Call.run_for(server, move || self.repair(dialect, EXTRA_WORK).1).await
            }
            Some((_, outcome)) => outcome,
        };
        outcome.ok()?.undo.clone()
    }

    fn input_schema(&self) -> &[u8] {
        json::get(&self.raw, "inputSchema").unwrap_or(b"null")
    }

    /// What a repair within `limit` would give, with its work, if an earlier attempt tells.
    fn known_repair(&self, dialect: SchemaDialect, limit: usize) -> Option<(usize, RepairOutcome)> {
        let known = self.repairs.0.lock();
        match known.attempts.iter().find(|attempt| attempt.0 == dialect)? {
            (_, spent, _) if *spent > limit => Some((*spent, Err(UnrepairableSchema::TooCostly))),
            (_, _, Err(UnrepairableSchema::TooCostly)) => None,
            (_, spent, outcome) => Some((*spent, outcome.clone())),
        }
    }

    /// Repairs the schema with at most `extra` work beyond its allowance, and says how much of
    /// `extra` that took. Neither depends on what is cached.
    fn repair(&self, dialect: SchemaDialect, extra: usize) -> (usize, RepairOutcome) {
        let schema = self.input_schema();
        if schema.len() > MAX_SCHEMA_BYTES {
            return (0, Err(UnrepairableSchema::TooLong));
        }
        let allowance = Work::allowance(schema.len());
        let (spent, outcome) = self.known_repair(dialect, allowance + extra).unwrap_or_else(|| {
            let mut work = Work::new(allowance + extra);
            let outcome = repair_within(&to_value(schema), dialect, &mut work).map(|repaired| {
                let (schema, undo) = (repaired.schema.to_string(), repaired.undo.map(Arc::new));
                Arc::new(ToolRepair { schema, strict: repaired.strict, undo })
            });
            let mut known = self.repairs.0.lock();
            known.attempts.retain(|attempt| attempt.0 != dialect);
            known.attempts.push((dialect, work.spent(), outcome.clone()));
            (work.spent(), outcome)
        });
        (spent.saturating_sub(allowance).min(extra), outcome)
    }
}

/// What is left for repairing one server's tools. Costly tools use up only the extra work, so the
/// server's ordinary tools are still repaired after them.
pub(crate) struct RepairBudget {
    schema_bytes: usize,
    extra_work: usize,
}

impl Default for RepairBudget {
    fn default() -> Self {
        Self { schema_bytes: SERVER_SCHEMA_BYTES, extra_work: SERVER_EXTRA_WORK }
    }
}

impl RepairBudget {
    /// Repairs the server's next tool. The same tools in the same order give the same outcomes.
    pub fn repair(&mut self, tool: &ListedItem, dialect: SchemaDialect) -> RepairOutcome {
        let outcome = self.charge(tool, dialect);
        tool.repairs.0.lock().withheld = outcome.as_ref().err().cloned();
        outcome
    }

    fn charge(&mut self, tool: &ListedItem, dialect: SchemaDialect) -> RepairOutcome {
        let bytes = tool.input_schema().len();
        if bytes <= MAX_SCHEMA_BYTES {
            let left = self.schema_bytes.checked_sub(bytes);
            self.schema_bytes = left.ok_or(UnrepairableSchema::ServerTooCostly)?;
        }
        let extra = self.extra_work.min(EXTRA_WORK);
        let (spent, outcome) = tool.repair(dialect, extra);
        self.extra_work -= spent;
        match outcome {
            Err(UnrepairableSchema::TooCostly) if extra < EXTRA_WORK => {
                Err(UnrepairableSchema::ServerTooCostly)
            }
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Limits;
    use crate::upstream::listing::{List, ListKind};

    #[test]
    fn costly_tools_use_up_their_servers_budget_and_spare_its_plain_ones() {
        let copies = vec![json!({ "$ref": "#/$defs/a" }); 300];
        let costly = json!({ "allOf": copies, "$defs": { "a": { "title": "x".repeat(5000) } } });
        let tools = [("a", &costly), ("b", &costly), ("c", &json!({}))].map(|(name, schema)| {
            json!({ "name": name, "inputSchema": schema }).to_string().into()
        });
        let list = List::new(ListKind::Tools, tools, false, &Limits::default());
        let repair_all = || {
            let mut budget = RepairBudget { extra_work: EXTRA_WORK + 1, ..Default::default() };
            Vec::from_iter(list.items.iter().map(|it| budget.repair(it, SchemaDialect::Gemini)))
        };
        let (first, cached) = (repair_all(), repair_all());
        for outcomes in [&first, &cached] {
            use UnrepairableSchema::*;
            let reasons = Vec::from_iter(outcomes.iter().map(|it| it.as_ref().err().cloned()));
            assert_eq!(reasons, [Some(TooCostly), Some(ServerTooCostly), None]);
        }
        assert!(Arc::ptr_eq(first[2].as_ref().unwrap(), cached[2].as_ref().unwrap()));
    }
}
