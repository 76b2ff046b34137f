//! The shapes in which the model APIs take tools, make calls and expect results.

mod calls;
mod results;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

pub(crate) use self::calls::{ModelCall, RawArguments};
use super::schema::{Repaired, SchemaDialect};
use crate::base::provider::Provider;

/// The family of APIs whose message shapes a provider uses.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MessageFormat {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

impl Provider {
    fn message_format(self) -> MessageFormat {
        match self {
            Self::OpenAiResponses | Self::OpenAiResponsesStrict => MessageFormat::Responses,
            Self::Anthropic => MessageFormat::Anthropic,
            Self::Gemini | Self::GeminiOpenApi => MessageFormat::Gemini,
            _ => MessageFormat::Chat,
        }
    }

    /// The rules that this provider puts on a tool's input schema.
    pub(crate) fn dialect(self) -> SchemaDialect {
        match self {
            Self::OpenAi | Self::OpenAiResponses => SchemaDialect::OpenAi,
            Self::OpenAiStrict | Self::OpenAiResponsesStrict => SchemaDialect::OpenAiStrict,
            Self::Anthropic => SchemaDialect::Anthropic,
            Self::Gemini => SchemaDialect::Gemini,
            Self::GeminiOpenApi => SchemaDialect::GeminiOpenApi,
            Self::Moonshot => SchemaDialect::Moonshot,
            Self::LlamaCpp => SchemaDialect::LlamaCpp,
            Self::Xai => SchemaDialect::Xai,
            Self::Fireworks => SchemaDialect::Fireworks,
        }
    }

    /// One tool, as this API defines it.
    pub(crate) fn define(self, name: &str, description: &str, input: &Repaired) -> Value {
        let Repaired { schema, strict, .. } = input;
        let mut tool = json!({ "name": name, "description": description });
        match self.message_format() {
            MessageFormat::Chat => {
                tool["parameters"] = schema.clone();
                if *strict {
                    tool["strict"] = true.into();
                }
                return json!({ "type": "function", "function": tool });
            }
            MessageFormat::Responses => {
                tool["type"] = "function".into();
                tool["parameters"] = schema.clone();
                // The Responses API takes a missing `strict` as true.
                tool["strict"] = (*strict).into();
            }
            MessageFormat::Anthropic => tool["input_schema"] = schema.clone(),
            MessageFormat::Gemini if self == Self::Gemini => {
                tool["parametersJsonSchema"] = schema.clone()
            }
            MessageFormat::Gemini if schema["properties"] == json!({}) => {}
            MessageFormat::Gemini => tool["parameters"] = schema.clone(),
        }
        tool
    }

    /// Wraps tool definitions as the `tools` of a request.
    pub(crate) fn request_tools(self, definitions: Vec<Value>) -> Vec<Value> {
        match self.message_format() {
            MessageFormat::Gemini if !definitions.is_empty() => {
                vec![json!({ "functionDeclarations": definitions })]
            }
            _ => definitions,
        }
    }

    /// The names of the tools in one entry of a request's `tools`.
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
