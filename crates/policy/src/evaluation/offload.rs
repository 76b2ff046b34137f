//! The steps of an evaluation as they run on a worker, when they exceed the inline budget.

use std::sync::Arc;

use mcpool::Failure;

use super::reporter::Reporter;
use super::workers::Workers;
use crate::input::{KnownValues, RuleInput};
use crate::rule_state::RuleState;
use crate::rules::{Candidates, Denial};

/// The most times that a worker evaluates one phase of a call. It takes another time only if other
/// calls have changed the labels or counters that a costly expression reads.
const MAX_ATTEMPTS: usize = 32;

/// What workers have done for one phase of a call.
#[derive(Default)]
pub(super) struct Offloaded {
    known: Option<Arc<KnownValues>>,
    attempts: usize,
}

impl Offloaded {
    pub fn known(&self) -> Option<&KnownValues> {
        self.known.as_deref()
    }

    /// Evaluates the conditions and amounts of the current phase, on the copy that `state` makes.
    pub async fn evaluate(
        &mut self,
        workers: &Workers,
        candidates: &Candidates<'_>,
        input: &RuleInput<'_>,
        state: impl Fn() -> Option<RuleState>,
        reporter: &Reporter<'_>,
    ) -> Result<(), Failure> {
        self.attempts += 1;
        if self.attempts > MAX_ATTEMPTS {
            return Err(reporter.busy());
        }
        let (known, phase) = (&*self.known.get_or_insert_default(), reporter.phase);
        let make_job = || {
            let (rules, state, known) = (candidates.detach(), state(), known.clone());
            move |input: RuleInput| {
                let input = RuleInput { state: state.as_ref(), known: Some(&known), ..input };
                let applied = rules.candidates().evaluate(phase, &input).unwrap_or_default();
                applied.iter().for_each(|matched| drop(matched.amounts(&input)));
            }
        };
        workers.run(input, make_job).await.map_err(|_| reporter.busy())
    }
}

/// [`Candidates::rewrite`], on the copy that `state` makes.
pub(super) async fn rewrite(
    workers: &Workers,
    candidates: &mut Candidates<'_>,
    input: &RuleInput<'_>,
    state: impl Fn() -> Option<RuleState>,
    reporter: &mut Reporter<'_>,
) -> Result<Option<Vec<u8>>, Failure> {
    let make_job = || {
        let (rules, state) = (candidates.detach(), state());
        move |input: RuleInput| {
            let mut copy = rules.candidates();
            match copy.rewrite(&RuleInput { state: state.as_ref(), ..input }) {
                Ok(arguments) => Ok((arguments, copy.detach())),
                Err(Denial { rule, error }) => Err((Arc::clone(rule), error)),
            }
        }
    };
    let rewritten = workers.run(input, make_job).await.map_err(|_| reporter.busy())?;
    let (arguments, copy) =
        rewritten.map_err(|(rule, error)| reporter.denial(Denial { rule: &rule, error }))?;
    candidates.adopt_conditions(&copy);
    Ok(arguments)
}
