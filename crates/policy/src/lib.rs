//! Policy for an mcpool pool: rules on calls and results, approvals, and the audit trail.
//!
//! Once a [`Policy`] is attached to a pool, every request to a server goes through it, whether the
//! call comes from a gateway, a toolset or `call_tool`. No gateway is needed:
//!
//! ```
//! use mcpool::{Config, Pool};
//! use mcpool_policy::Policy;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = Pool::new(Config::parse(
//!     r#"
//! policies:
//!   - name: no-system-files
//!     tools: files__write_file
//!     when: args.path.startsWith("/etc/")
//!     action: deny
//! "#,
//! )?);
//! let policy = Policy::builder().attach(&pool)?;
//!
//! // Calls through `pool` are now held to the rule, and recorded in the audit trail.
//!
//! pool.shutdown().await;
//! policy.close().await?;
//! # Ok(()) }
//! ```
//!
//! A rule can also be written in Rust, as a [`Check`]:
//!
//! ```no_run
//! use mcpool::{BoxError, async_trait};
//! use mcpool_policy::{Call, Check, Decision, Policy};
//!
//! struct NoProduction;
//!
//! #[async_trait]
//! impl Check for NoProduction {
//!     async fn before(&self, call: &Call<'_>) -> Result<Decision, BoxError> {
//!         Ok(match call.arguments().contains("production") {
//!             true => Decision::Deny("Production is off limits.".into()),
//!             false => Decision::Allow,
//!         })
//!     }
//! }
//!
//! # fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = mcpool::Pool::new(mcpool::Config::load("mcpool.yaml")?);
//! Policy::builder().check("no-production", NoProduction).attach(&pool)?;
//! # Ok(()) }
//! ```
//!
//! The gateway exports this crate as `mcpool_gateway::policy`.

mod approvals;
mod audit;
mod budget;
mod caller;
mod checks;
mod digest;
mod evaluation;
mod explain;
mod expression;
mod input;
mod interceptor;
mod level;
mod log_target;
mod pattern;
mod policy;
mod redaction;
mod rule_state;
mod rules;
mod settings;
#[cfg(test)]
mod tests;

pub use crate::approvals::{Approval, Approvals};
pub use crate::audit::{Audit, AuditPage, AuditQuery};
pub use crate::checks::{Call, Check, Decision};
pub use crate::policy::{Policy, PolicyBuilder};
pub use crate::rule_state::StateOwner;
/// Another name for [`StateOwner`].
pub use crate::rule_state::StateOwner as Holder;

/// What the gateway and the `mcpool` command need. Not part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::approvals::{Decider, Delivery};
    pub use crate::audit::{AuditEvent, AuditHealth, LiveCall};
    pub use crate::digest::CallDigest;
    pub use crate::explain::{Explainer, Explanation, RuleSummary, Sample, split_rule_name};
    pub use crate::policy::set_base_url;
    pub use crate::rules::{PrincipalCondition, Rules, SessionPolicy};
}
