//! The rules and labels of a session.

use mcpool::internal::config::{ConfigNode, StrictMapReader};
use mcpool::internal::intercept::Identity;
use mcpool::{AgentSpec, ConfigError};
use serde_json::{Value, json};

use super::rule::Rules;

/// The rules and labels that a session was made with, through the API.
#[derive(Default)]
pub struct SessionPolicy {
    pub(crate) rules: Rules,
    pub(crate) labels: Vec<String>,
}

impl SessionPolicy {
    /// Compiles `{policies, labels}`.
    pub fn from_json(settings: &Value) -> Result<Self, ConfigError> {
        let spec = AgentSpec::from_json(&json!({ "policies": settings["policies"] }))?;
        let labels = match &settings["labels"] {
            Value::Null => None,
            labels => {
                let node = ConfigNode::from_json(&json!({ "labels": labels }))?;
                StrictMapReader::new(&node, "a session", &["labels"])?.texts("labels")?
            }
        };
        Ok(Self { rules: Rules::of_agent(&spec)?, labels: labels.unwrap_or_default() })
    }

    /// The policy of the caller's session, which the gateway puts in the caller's identity.
    pub(crate) fn of(identity: Option<&Identity>) -> Option<&Self> {
        identity?.stored_session.as_ref()?.downcast_ref()
    }
}
