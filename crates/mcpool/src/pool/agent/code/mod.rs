//! Code mode: runs a model's script, and makes the calls that it asks for.
//!
//! Nothing here reaches a server. Each call goes to a function of the script's caller, which sends
//! it as it sends that caller's other calls.

mod journal;
mod permits;
mod settlement;

use std::collections::VecDeque;
use std::pin::pin;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mcpool_code::{Call, Event, Script};

use self::journal::Journal;
pub(in crate::pool) use self::permits::ScriptPermits;
use super::Agent;
use crate::base::error::{Error, Failure, FailureKind};
use crate::base::tool_result::ToolResult;
use crate::base::workers::{Job, offload};
use crate::pool::local_caller::MAX_TIMEOUT;

/// How many of a script's calls run at once. The others wait their turn.
const CALLS_AT_ONCE: usize = 16;

impl Agent {
    /// Runs `code` once. `call` takes a tool's exposed name and its arguments as JSON. Dropping the
    /// future stops the script and cancels its calls.
    #[doc(hidden)]
    pub async fn run_code<F>(&self, code: String, call: impl Fn(String, Vec<u8>) -> F) -> ToolResult
    where
        F: Future<Output = Result<ToolResult, Error>>,
    {
        let mut journal = Journal::default();
        let outcome = match self.start_script(code) {
            Ok(script) => self.drive(script, call, &mut journal).await,
            Err(stop) => Err(stop),
        };
        journal.report(outcome)
    }

    fn start_script(&self, code: String) -> Result<Script, Stop> {
        let limits = &self.pool.registry.deps.io.limits;
        let caller = self.plain_client().user_key();
        let permit = self.pool.scripts.take(caller, limits.code_scripts)?;
        let limits = mcpool_code::Limits {
            compute: limits.code_compute,
            memory_bytes: limits.code_memory_bytes,
            output_bytes: limits.code_output_bytes,
            calls: limits.code_calls,
        };
        Ok(Script::start(code, limits, permit)?)
    }

    /// Serves the script until it has ended, and then waits for the calls that were already sent,
    /// so that the report can say what became of each.
    async fn drive<F>(
        &self,
        script: Script,
        call: impl Fn(String, Vec<u8>) -> F,
        journal: &mut Journal,
    ) -> Result<(), Stop>
    where
        F: Future<Output = Result<ToolResult, Error>>,
    {
        let limits = &self.pool.registry.deps.io.limits;
        let mut deadline = pin!(tokio::time::sleep(limits.code_timeout.min(MAX_TIMEOUT)));
        let (mut script, mut outcome) = (Some(script), Ok(()));
        let (mut waiting, mut running) = (VecDeque::new(), FuturesUnordered::new());
        while script.is_some() || !running.is_empty() {
            while running.len() < CALLS_AT_ONCE
                && let Some(Call { id, tool, arguments }) = waiting.pop_front()
            {
                if Job::is_large(arguments.len()) {
                    offload(self.name()).await;
                }
                journal.begin(id, &tool, &arguments);
                let sent = call(tool, arguments.into_bytes());
                running.push(async move {
                    (id, settlement::settle(sent.await, limits.json_depth).await)
                });
            }
            tokio::select! {
                biased;
                // This comes first, so that a call is sent before the script's end is seen.
                Some((id, (settlement, failure))) = running.next() => {
                    journal.end(id, failure);
                    script.iter().zip([settlement]).for_each(|(script, it)| script.settle(id, it));
                }
                () = &mut deadline => {
                    let message = format!(
                        "The code was stopped after {} s (limits.code_timeout).",
                        limits.code_timeout.as_secs_f64()
                    );
                    return outcome.and(Err(Failure::new(FailureKind::Timeout, message).into()));
                }
                Some(event) = async { Some(script.as_mut()?.next().await) } => match event {
                    Event::Call(call) => waiting.push_back(call),
                    Event::Printed(line) => journal.print(&line),
                    Event::Ended(ending) => {
                        (script, outcome) = (None, ending.map_err(Stop::from));
                        waiting.clear();
                    }
                },
            }
        }
        outcome
    }
}

/// Why a script gave no result.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error(transparent)]
    Script(#[from] mcpool_code::ScriptError),
    #[error(transparent)]
    Host(#[from] Failure),
}
