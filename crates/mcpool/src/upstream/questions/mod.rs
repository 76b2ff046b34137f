//! What a server may ask of its callers: elicitation, sampling and roots.

mod capabilities;
mod counts;
mod interactive;
mod limits;

pub(super) use self::capabilities::{call_capabilities, configured_roots, pool_capabilities};
pub use self::counts::{ElicitationCounts, SamplingCounts};
pub(super) use self::interactive::InteractiveTools;
pub(super) use self::limits::{QuestionLimits, refused};
