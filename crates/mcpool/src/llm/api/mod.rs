//! The shapes in which the model APIs take tools, make calls and expect results.

mod calls;
mod results;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

pub(crate) use self::calls::{ModelCall, Sent};
use super::schema::{Dialect, Repaired};
use crate::base::provider::Provider;

/// The shape of the messages.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

impl Provider {
    fn api(self) -> Api {
        match self {
            Self::OpenAiResponses | Self::OpenAiResponsesStrict => Api::Responses,
            Self::Anthropic => Api::Anthropic,
            Self::Gemini | Self::GeminiOpenApi => Api::Gemini,
            _ => Api::Chat,
        }
    }

    pub(crate) fn dialect(self) -> Dialect {
        match self {
            Self::OpenAi | Self::OpenAiResponses => Dialect::OpenAi,
            Self::OpenAiStrict | Self::OpenAiResponsesStrict => Dialect::OpenAiStrict,
            Self::Anthropic => Dialect::Anthropic,
            Self::Gemini => Dialect::Gemini,
            Self::GeminiOpenApi => Dialect::GeminiOpenApi,
            Self::Moonshot => Dialect::Moonshot,
            Self::LlamaCpp => Dialect::LlamaCpp,
            Self::Xai => Dialect::Xai,
            Self::Fireworks => Dialect::Fireworks,
        }
    }

    /// One tool, as this API defines it.
    pub(crate) fn define(self, name: &str, description: &str, input: &Repaired) -> Value {
        let Repaired { schema, strict, .. } = input;
        let mut tool = json!({ "name": name, "description": description });
        match self.api() {
            Api::Chat => {
                tool["parameters"] = schema.clone();
                if *strict {
                    tool["strict"] = true.into();
                }
                return json!({ "type": "function", "function": tool });
            }
            Api::Responses => {
                tool["type"] = "function".into();
                tool["parameters"] = schema.clone();
                // Left out, it means true.
                tool["strict"] = (*strict).into();
            }
            Api::Anthropic => tool["input_schema"] = schema.clone(),
            Api::Gemini if self == Self::Gemini => tool["parametersJsonSchema"] = schema.clone(),
            Api::Gemini if schema["properties"] == json!({}) => {}
            Api::Gemini => tool["parameters"] = schema.clone(),
        }
        tool
    }

    /// The `tools` of a request.
    pub(crate) fn request_tools(self, definitions: Vec<Value>) -> Vec<Value> {
        match self.api() {
            Api::Gemini if !definitions.is_empty() => {
                vec![json!({ "functionDeclarations": definitions })]
            }
            _ => definitions,
        }
    }

    /// The names in one entry of a request's `tools`.
    pub(crate) fn names_in(definition: &Value) -> Vec<&str> {
        match definition["functionDeclarations"].as_array() {
            Some(declarations) => declarations.iter().flat_map(Self::names_in).collect(),
            None => [&definition["name"], &definition["function"]["name"]]
                .into_iter()
                .filter_map(Value::as_str)
                .collect(),
        }
    }
}
