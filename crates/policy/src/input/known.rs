//! The values of expressions that a worker has evaluated for one call.

use cel::Value;
use parking_lot::Mutex;

use crate::budget;

/// Names one evaluation: the expression's address, and the labels and counters that it read.
type EvaluationKey = (usize, String);

/// The values of conditions and amounts, for one phase of one call.
///
/// A decision is made under the lock of the rule state, which no worker may hold. So a worker
/// evaluates on a copy of the state, and the decision takes each value whose state is still current.
#[derive(Default)]
pub(crate) struct KnownValues(Mutex<Vec<(EvaluationKey, Result<Value, String>)>>);

impl KnownValues {
    pub fn get_or_evaluate(
        &self,
        key: EvaluationKey,
        evaluate: impl FnOnce() -> Result<Value, String>,
    ) -> Result<Value, String> {
        if let Some((_, value)) = self.0.lock().iter().find(|(known, _)| *known == key) {
            return value.clone();
        }
        // Any other type is an error in a condition and in an amount, and may be large.
        let value = evaluate()
            .map(|it| if matches!(it, Value::Bool(_) | Value::Int(_)) { it } else { Value::Null });
        if !budget::will_retry() {
            self.0.lock().push((key, value.clone()));
        }
        value
    }
}
