//! What a script may use, and the ways in which it can fail.

use std::time::Duration;

/// The bounds on one script.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long it may compute. Waiting for a call does not count.
    pub compute: Duration,
    /// The size of its heap. The arguments of its open calls, and the results that it has yet to
    /// read, may each take as much again.
    pub memory_bytes: usize,
    /// How much it may print and return.
    pub output_bytes: usize,
    /// How many calls it may make.
    pub calls: usize,
}

/// Why a script gave no result. Each displays as a sentence that a model can act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ScriptError {
    /// It threw, or is not JavaScript.
    #[error("The code failed: {0}")]
    Thrown(String),
    /// It computed for too long.
    #[error(
        "The code was stopped after computing for {} s (limits.code_compute). Look for an endless loop.",
        .0.as_secs_f64()
    )]
    Compute(Duration),
    /// It took too much memory.
    #[error(
        "The code was stopped at {0} bytes of memory (limits.code_memory_bytes). Hold less at once."
    )]
    Memory(usize),
    /// It printed or returned too much.
    #[error(
        "The code's output was cut at {0} bytes (limits.code_output_bytes). Print and return only what you need."
    )]
    Output(usize),
    /// It made too many calls.
    #[error("The code was stopped for making more than {0} calls (limits.code_calls).")]
    Calls(usize),
    /// It awaits a promise that nothing can settle.
    #[error(
        "The code awaits a promise that will never settle. Only calls of tools can be awaited."
    )]
    Stalled,
    /// The engine could not start, or broke.
    #[error("The code could not be run: {0}.")]
    Engine(String),
}
