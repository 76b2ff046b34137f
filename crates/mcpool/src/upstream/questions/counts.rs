//! Counts of how a server's questions were answered, for its status.

use mcpool_wire::{Method, json};
use serde::{Deserialize, Serialize};

use crate::caller::{Answer, TOKENS_KEY};

/// Counts of the sampling requests of a server that mcpool passed to a caller or a sampler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SamplingCounts {
    /// The total.
    pub requests: u64,
    /// The requests that were refused or failed.
    pub errors: u64,
    /// The tokens that samplers reported.
    pub tokens_used: u64,
    /// The answers in which the model used tools.
    pub tool_use_count: u64,
}

/// Counts of the questions of a server that mcpool passed to a user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ElicitationCounts {
    /// The total.
    pub requests: u64,
    /// The requests that were accepted.
    pub accepted: u64,
    /// The requests that were declined.
    pub declined: u64,
    /// The requests that were refused, cancelled or left unanswered.
    pub errors: u64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct QuestionCounts {
    pub sampling: SamplingCounts,
    pub elicitation: ElicitationCounts,
}

impl QuestionCounts {
    pub fn record(&mut self, method: Method, answer: &Answer) {
        let result = answer.as_deref().unwrap_or_default();
        let Self { sampling, elicitation } = self;
        match method {
            Method::Sample => {
                let tokens = json::path(result, &["_meta", TOKENS_KEY]).and_then(json::number);
                let reason = json::get_text(result, "stopReason");
                sampling.requests += 1;
                sampling.errors += u64::from(answer.is_err());
                sampling.tokens_used = sampling.tokens_used.saturating_add(tokens.unwrap_or(0));
                sampling.tool_use_count += u64::from(reason.as_deref() == Some("toolUse"));
            }
            Method::Elicit => {
                elicitation.requests += 1;
                match json::get_text(result, "action").as_deref() {
                    Some("accept") => elicitation.accepted += 1,
                    Some("decline") => elicitation.declined += 1,
                    _ => elicitation.errors += 1,
                }
            }
            _ => {}
        }
    }
}
