//! Tools that give a model a server's resources and prompts.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::catalog::CatalogServer;
use crate::upstream::ListKind;

/// A tool that mcpool adds for a server, so that a model can use its resources or prompts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Utility {
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

impl Utility {
    /// The utility tools of a server: those that it has the capability for, and no tool of the same
    /// name.
    pub fn offered_by(source: &CatalogServer) -> impl Iterator<Item = Self> {
        let all = [Self::ListResources, Self::ReadResource, Self::ListPrompts, Self::GetPrompt];
        all.into_iter().filter(|utility| {
            source.listing.as_ref().is_some_and(|listing| {
                source.config.exposes(utility.kind(), "")
                    && mcpool_wire::json::get(&listing.capabilities, utility.kind().capability())
                        .is_some()
                    && listing.list(ListKind::Tools).find(utility.name()).is_none()
            })
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ListResources => "list_resources",
            Self::ReadResource => "read_resource",
            Self::ListPrompts => "list_prompts",
            Self::GetPrompt => "get_prompt",
        }
    }

    pub fn kind(self) -> ListKind {
        match self {
            Self::ListResources | Self::ReadResource => ListKind::Resources,
            Self::ListPrompts | Self::GetPrompt => ListKind::Prompts,
        }
    }

    /// The tool's description and input schema.
    pub fn definition(self, server: &str) -> (String, Value) {
        let text = json!({ "type": "string" });
        let (does, mut schema) = match self {
            Self::ListResources => ("Lists the resources and URI templates of", json!({})),
            Self::ListPrompts => ("Lists the prompts of", json!({})),
            Self::ReadResource => (
                "Reads a resource of",
                json!({ "properties": { "uri": text }, "required": ["uri"] }),
            ),
            Self::GetPrompt => {
                let arguments = json!({ "type": "object", "additionalProperties": text });
                let properties = json!({ "name": text, "arguments": arguments });
                ("Gets a prompt of", json!({ "properties": properties, "required": ["name"] }))
            }
        };
        schema["type"] = "object".into();
        (format!("{does} the server {server}."), schema)
    }
}
