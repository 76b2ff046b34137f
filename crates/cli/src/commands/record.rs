//! The audit records of the commands that change the store themselves.

use mcpool_policy::Audit;
use mcpool_policy::internal::AuditEvent;

use crate::context::Context;
use crate::error::Outcome;

/// The account that runs this command. Nothing verifies it: whoever can open the store is an operator.
pub fn account() -> Option<String> {
    std::env::var("USER").or_else(|_| std::env::var("USERNAME")).ok()
}

/// The operator's name in the audit trail.
pub fn operator() -> String {
    account().map_or("operator".to_owned(), |name| format!("operator:{name}"))
}

/// Records a change that this command has made. `action` is that of the same change in the admin API.
pub async fn record(
    context: &Context,
    action: &str,
    target: &str,
    agent: Option<&str>,
    reason: Option<&str>,
) -> Outcome {
    let audit = Audit::new(context.store()?);
    // With a config that cannot be read, the record is kept as long as by default.
    let _ = context.read_config().map(|config| audit.configure(&config));
    let (principal, target) = (operator(), Some(target));
    audit.record_event(AuditEvent {
        event: "admin",
        principal: Some(&principal),
        agent,
        action,
        target,
        outcome: "ok",
        reason,
        ..AuditEvent::default()
    });
    Ok(audit.flush().await?)
}
