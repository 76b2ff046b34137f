//! The rules and labels of a session.

use mcpool::internal::{ConfigNode, StrictMapReader};
use mcpool::{AgentSpec, ConfigError};
use serde_json::{Value, json};

use crate::rules::Rules;

/// What a session that was made through the API brings with it.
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
            labels => StrictMapReader::new(
                &ConfigNode::from_json(&json!({ "labels": labels }))?,
                "a session",
                &["labels"],
            )?
            .texts("labels")?,
        };
        Ok(Self { rules: Rules::of_agent(&spec)?, labels: labels.unwrap_or_default() })
    }
}
