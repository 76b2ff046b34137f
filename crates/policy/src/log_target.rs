//! The targets of this crate's log lines.
//!
//! Operators name targets in `MCPOOL_LOG` and read them in JSON logs, so they are fixed here and do
//! not follow the module paths. All lie under the path by which the gateway exports this crate.

pub(crate) const APPROVALS: &str = "mcpool_gateway::policy::approvals";
pub(crate) const APPROVAL_WAITS: &str = "mcpool_gateway::policy::waiting";
pub(crate) const AUDIT: &str = "mcpool_gateway::policy::audit";
pub(crate) const CHECKS: &str = "mcpool_gateway::policy::checks";
pub(crate) const REFUSALS: &str = "mcpool_gateway::policy::refusals";
pub(crate) const RULE_FAULTS: &str = "mcpool_gateway::policy::gate";
