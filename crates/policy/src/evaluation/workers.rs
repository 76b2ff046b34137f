//! Runs rules and redaction that exceed the inline [budget] on worker threads.
//!
//! A job first gets a short budget, and is run again with the full budget if that is not enough.
//! Each budget has its own queue, so a job of milliseconds never waits for one of seconds.

use std::sync::Arc;
use std::time::Duration;

use mcpool::internal::calls::JobQueue;
use tokio_util::sync::CancellationToken;

use crate::budget::{self, Limits};
use crate::caller::principal_id;
use crate::input::{OwnedInput, RuleInput};

/// How long a job waits for its turn: several jobs that use all their time.
const MAX_WAIT: Duration = Duration::from_secs(60);
/// The most jobs of one principal that run at once in one queue. Each may use its budget's memory.
const JOBS_PER_PRINCIPAL: usize = 3;

/// A job did not get its turn in time, or the runtime is shutting down.
#[derive(Debug, PartialEq)]
pub(super) struct Busy;

impl Busy {
    pub const WHY: &str = "the rules are busy with other large inputs";
}

impl From<Busy> for String {
    fn from(_: Busy) -> Self {
        Busy::WHY.to_owned()
    }
}

/// The queues of one policy. A caller has one job for each server in each queue at a time, so a
/// flood delays only itself.
pub(super) struct Workers {
    short: JobQueue,
    full: JobQueue,
}

impl Default for Workers {
    fn default() -> Self {
        Self { short: JobQueue::new(JOBS_PER_PRINCIPAL), full: JobQueue::new(JOBS_PER_PRINCIPAL) }
    }
}

impl Workers {
    /// Runs a job on `input`, without its rule state. `make_job` is called when the job's turn has
    /// come, so that it can copy the current state. The job must fail once its budget is exceeded.
    pub async fn run<T, Work>(
        &self,
        input: &RuleInput<'_>,
        make_job: impl Fn() -> Work,
    ) -> Result<T, Busy>
    where
        T: Send + 'static,
        Work: FnOnce(RuleInput) -> T + Send + 'static,
    {
        let context = input.context;
        let [user, session] =
            [&context.user, &context.session].map(|it| it.as_deref().unwrap_or(""));
        let source = [principal_id(context), user, session, input.subject.server];
        let (input, token) = (Arc::new(OwnedInput::new(input)), CancellationToken::new());
        let _cancel_on_drop = token.clone().drop_guard();
        let mut last = None;
        for (queue, limits) in [(&self.short, &Limits::SHORT), (&self.full, &Limits::FULL)] {
            let turn =
                tokio::time::timeout(MAX_WAIT, queue.enter(&source)).await.map_err(|_| Busy)?;
            let (job, input, token) = (make_job(), input.clone(), token.clone());
            let running = turn.run(move || {
                budget::until_cancelled(token, || budget::within(limits, || input.with(job)))
            });
            let (result, exceeded) = running.await.map_err(|_| Busy)?;
            last = Some(result);
            if exceeded.is_none() {
                break;
            }
        }
        last.ok_or(Busy)
    }

    /// Runs `read` on `input`: in place if that is cheap, and else on a worker.
    pub async fn read<T: Send + 'static>(
        &self,
        input: &RuleInput<'_>,
        read: impl Fn(RuleInput) -> Result<T, String> + Clone + Send + Sync + 'static,
    ) -> Result<T, String> {
        if let Some(result) = budget::inline(|| read(*input)) {
            return result;
        }
        self.run(input, || read.clone()).await?
    }
}

#[cfg(test)]
mod tests {
    use mcpool::internal::intercept::CallerContext;

    use super::*;
    use crate::input::{Subject, SubjectKind};

    /// A job that needs the full budget, and then runs until `is_done`, or its budget ends.
    fn long_job(is_done: impl Fn() -> bool) -> bool {
        if budget::allocate(Limits::SHORT.bytes + 1).is_ok() {
            while budget::spend(1 << 20).is_ok() {
                if is_done() {
                    return true;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        false
    }

    #[tokio::test]
    async fn a_flood_of_long_jobs_holds_up_neither_short_jobs_nor_other_servers() {
        let (workers, context) = (Workers::default(), CallerContext::default());
        let subjects = ["a", "b"].map(|it| Subject::new(SubjectKind::Tool, it, true, "t", None));
        let [flooded, other] = subjects.each_ref().map(|it| RuleInput::new(it, "agent", &context));
        let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
        let endless = || {
            let started = started.clone();
            move |_: RuleInput| long_job(|| started.send(()).is_err())
        };
        let flood = futures_util::future::select_all(
            (0..16).map(|_| Box::pin(workers.run(&flooded, endless))),
        );
        let others = async {
            starts.recv().await;
            let short = workers.run(&flooded, || |_: RuleInput| true).await;
            (short, workers.run(&other, || |_: RuleInput| long_job(|| true)).await)
        };
        tokio::select! {
            _ = flood => panic!("a job of the flood ended first"),
            results = others => assert_eq!(results, (Ok(true), Ok(true))),
        }
    }
}
