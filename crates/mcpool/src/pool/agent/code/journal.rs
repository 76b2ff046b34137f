//! Records what a script printed and which calls it made, and writes the result for the model.

use std::collections::BTreeMap;

use mcpool_code::ScriptError;
use mcpool_wire::json::{self, Object};

use super::Stop;
use crate::base::error::{Failure, FailureKind};
use crate::base::redact::shorten;
use crate::base::tool_result::ToolResult;

/// How much of a call's name, and of its arguments, is quoted. It is enough to tell calls apart.
const QUOTED_CHARS: usize = 100;
/// How many failed calls are named after a script that ended well.
const FAILURES_NAMED: usize = 5;

/// What became of a call that was sent.
#[derive(Clone, Copy, PartialEq)]
enum CallState {
    Running,
    Succeeded,
    Failed(&'static str),
}

/// The output and the calls of one script.
#[derive(Default)]
pub(super) struct Journal {
    lines: Vec<String>,
    calls: BTreeMap<usize, (String, CallState)>,
}

impl Journal {
    pub fn print(&mut self, line: &str) {
        self.lines.push(line.to_owned());
    }

    pub fn begin(&mut self, id: usize, tool: &str, arguments: &str) {
        let start = &arguments[..arguments.floor_char_boundary(8 * QUOTED_CHARS)];
        let call = format!("{}({})", shorten(tool, QUOTED_CHARS), shorten(start, QUOTED_CHARS));
        self.calls.insert(id, (call, CallState::Running));
    }

    /// `failure` is the kind of the call's error, if it had one.
    pub fn end(&mut self, id: usize, failure: Option<&'static str>) {
        self.calls
            .entry(id)
            .and_modify(|call| call.1 = failure.map_or(CallState::Succeeded, CallState::Failed));
    }

    /// The result of `run_code`.
    pub fn report(mut self, outcome: Result<(), Stop>) -> ToolResult {
        let mut lines = std::mem::take(&mut self.lines);
        match &outcome {
            Ok(()) => {
                if lines.is_empty() {
                    lines.push("The code ran, and returned nothing.".to_owned());
                }
                // The script may have caught these, or never have awaited them.
                let failed: Vec<_> = self.listed(|state| state != CallState::Succeeded).collect();
                if !failed.is_empty() {
                    lines.push(format!(
                        "\n{} of its {} calls failed:",
                        failed.len(),
                        self.calls.len()
                    ));
                    lines.extend(failed.into_iter().take(FAILURES_NAMED));
                }
            }
            Err(stop) if self.calls.is_empty() => lines.push(format!("{stop}\nIt made no calls.")),
            Err(stop) => {
                lines.push(format!("{stop}\nIt made these calls, which are not undone:"));
                lines.extend(self.listed(|_| true));
            }
        }
        let block = Object::new().text("type", "text").text("text", &lines.join("\n")).finish();
        let result = Object::new().raw("content", json::array([block]));
        let result = result.raw("isError", outcome.is_err().to_string());
        ToolResult::own(result.maybe("_meta", outcome.err().and_then(meta)).finish())
    }

    fn listed(&self, is_wanted: fn(CallState) -> bool) -> impl Iterator<Item = String> {
        let calls = self.calls.iter().filter(move |(_, (_, state))| is_wanted(*state));
        calls.map(|(id, (call, state))| match state {
            CallState::Running => {
                format!("{}. {call}: cancelled, and may have taken effect", id + 1)
            }
            CallState::Succeeded => format!("{}. {call}: succeeded", id + 1),
            CallState::Failed(kind) => format!("{}. {call}: failed ({kind})", id + 1),
        })
    }
}

/// The `_meta` of a script that mcpool stopped. One that failed by itself has none.
fn meta(stop: Stop) -> Option<Vec<u8>> {
    let (kind, wait) = match stop {
        Stop::Host(failure) => (failure.kind(), failure.retry_after()),
        Stop::Script(ScriptError::Compute(_)) => (FailureKind::Timeout, None),
        Stop::Script(ScriptError::Memory(_) | ScriptError::Output(_) | ScriptError::Calls(_)) => {
            (FailureKind::TooLarge, None)
        }
        Stop::Script(_) => return None,
    };
    Some(Failure::details(kind, wait).finish())
}
