//! Tools that give a model a server's resources and prompts.

use mcpool_wire::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::catalog::Source;
use crate::error::Error;
use crate::pool::Agent;
use crate::tool::to_value;
use crate::upstream::ListKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Utility {
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

impl Utility {
    /// Those that the server has the capability for, and no tool of its own in place of.
    pub fn offered_by(source: &Source) -> impl Iterator<Item = Self> {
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

    fn kind(self) -> ListKind {
        match self {
            Self::ListResources | Self::ReadResource => ListKind::Resources,
            Self::ListPrompts | Self::GetPrompt => ListKind::Prompts,
        }
    }

    /// Its description and its input schema.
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

    /// Gives what a tool would: an object with `content`.
    pub async fn run(
        self,
        agent: &Agent,
        server: &str,
        arguments: &Value,
        call_id: Option<&str>,
    ) -> Result<Value, Error> {
        let text = |key: &str| arguments[key].as_str().unwrap_or_default();
        let is_list = matches!(self, Self::ListResources | Self::ListPrompts);
        let catalog = agent.catalog(is_list.then(|| self.kind())).await?;
        // The conversation may be older than the config.
        let source = catalog.sources().iter().position(|source| source.config.name == server);
        let at = source.filter(|at| catalog.sources()[*at].config.exposes(self.kind(), ""));
        let at = at.ok_or_else(|| Error::UnknownTool(self.name().to_owned()))?;
        let list = |kind: ListKind| -> Value {
            let entries = catalog.entries(kind).iter().filter(|entry| entry.source == at);
            entries.map(|entry| outline(to_value(&entry.item.raw))).collect()
        };
        let report = match self {
            _ if is_list && catalog.sources()[at].listing.is_none() => {
                return Err(agent.route_to(server, "")?.unavailable().into());
            }
            Self::ListResources => {
                json!({ "resources": list(ListKind::Resources), "templates": list(ListKind::Templates) })
            }
            Self::ListPrompts => json!({ "prompts": list(ListKind::Prompts) }),
            Self::ReadResource => {
                // A link in a result carries an alias where another server has the same URI.
                let own = catalog.behind_alias(text("uri")).filter(|(owner, _)| *owner == at);
                let route =
                    agent.route_to(server, own.as_ref().map_or(text("uri"), |(_, uri)| uri))?;
                let params = json!({ "uri": route.name() });
                let read = agent.request_handled(
                    &route,
                    Method::ReadResource,
                    self.name(),
                    &params,
                    call_id,
                );
                let contents = read.await?.to_value()["contents"].take();
                let embed = |resource| json!({ "type": "resource", "resource": resource });
                let content: Value = contents.as_array().into_iter().flatten().map(embed).collect();
                return Ok(json!({ "content": content }));
            }
            Self::GetPrompt => {
                let route = agent.route_within(server, ListKind::Prompts, text("name")).await;
                let route = route.map_err(|error| match error {
                    Error::UnknownTool(name) => Error::InvalidRequest(format!(
                        "there is no prompt {name:?}; list the prompts"
                    )),
                    other => other,
                })?;
                let given = arguments["arguments"].as_object().cloned().unwrap_or_default();
                let params = json!({ "name": route.name(), "arguments": given });
                let got =
                    agent.request_handled(&route, Method::GetPrompt, self.name(), &params, call_id);
                return Ok(json!({ "content": transcript(&got.await?.to_value()) }));
            }
        };
        Ok(json!({ "structuredContent": report }))
    }
}

/// What a model needs of a resource, a template or a prompt. Icons alone can be megabytes.
fn outline(item: Value) -> Map<String, Value> {
    const KEPT: [&str; 6] = ["uri", "uriTemplate", "name", "description", "mimeType", "arguments"];
    let Value::Object(mut item) = item else { return Map::new() };
    item.retain(|key, _| KEPT.contains(&key.as_str()));
    item
}

/// A prompt as blocks, so that its images and resources are rendered like a tool's.
fn transcript(prompt: &Value) -> Vec<Value> {
    let say = |text: &str| json!({ "type": "text", "text": text });
    let mut blocks = Vec::from_iter(prompt["description"].as_str().map(say));
    for message in prompt["messages"].as_array().into_iter().flatten() {
        blocks.push(say(if message["role"] == "assistant" { "[assistant]" } else { "[user]" }));
        blocks.push(message["content"].clone());
    }
    blocks
}
