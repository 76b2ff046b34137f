//! The model APIs, and the shapes in which they take tools, make calls and expect results.

mod calls;
mod results;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};

pub(crate) use self::calls::{ModelCall, Sent};
use super::schema::{Dialect, Repaired};

/// A model API, with the rules that it puts on tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Provider {
    /// OpenAI Chat Completions, and compatible servers with no stricter rules.
    OpenAi,
    /// Chat Completions, in strict mode for every tool that it can express.
    OpenAiStrict,
    /// OpenAI Responses.
    OpenAiResponses,
    /// Responses, in strict mode for every tool that it can express.
    OpenAiResponsesStrict,
    /// Anthropic Messages.
    Anthropic,
    /// Gemini `generateContent`, with `parametersJsonSchema`.
    Gemini,
    /// Gemini with the older `parameters` field, and images placed as models before Gemini 3 need.
    GeminiOpenApi,
    /// Moonshot (Kimi).
    Moonshot,
    /// llama.cpp, and servers built on it.
    LlamaCpp,
    /// xAI.
    Xai,
    /// Fireworks.
    Fireworks,
}

/// The shape of the messages.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

impl Provider {
    /// Every provider.
    pub const ALL: &[Provider] = &[
        Self::OpenAi,
        Self::OpenAiStrict,
        Self::OpenAiResponses,
        Self::OpenAiResponsesStrict,
        Self::Anthropic,
        Self::Gemini,
        Self::GeminiOpenApi,
        Self::Moonshot,
        Self::LlamaCpp,
        Self::Xai,
        Self::Fireworks,
    ];

    /// Its name in configs and on the command line, which [`FromStr`] reads.
    pub const fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::OpenAiStrict => "openai-strict",
            Self::OpenAiResponses => "openai-responses",
            Self::OpenAiResponsesStrict => "openai-responses-strict",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::GeminiOpenApi => "gemini-openapi",
            Self::Moonshot => "moonshot",
            Self::LlamaCpp => "llama-cpp",
            Self::Xai => "xai",
            Self::Fireworks => "fireworks",
        }
    }

    /// The most tools that one request may have, where a limit is known.
    pub fn max_tools(self) -> Option<usize> {
        match self {
            Self::OpenAi | Self::OpenAiStrict | Self::Moonshot => Some(128),
            Self::Gemini | Self::GeminiOpenApi => Some(512),
            _ => None,
        }
    }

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
    pub(super) fn request_tools(self, definitions: Vec<Value>) -> Vec<Value> {
        match self.api() {
            Api::Gemini if !definitions.is_empty() => {
                vec![json!({ "functionDeclarations": definitions })]
            }
            _ => definitions,
        }
    }

    /// The names in one entry of a request's `tools`.
    pub(super) fn names_in(definition: &Value) -> Vec<&str> {
        match definition["functionDeclarations"].as_array() {
            Some(declarations) => declarations.iter().flat_map(Self::names_in).collect(),
            None => [&definition["name"], &definition["function"]["name"]]
                .into_iter()
                .filter_map(Value::as_str)
                .collect(),
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Provider {
    type Err = UnknownProvider;

    fn from_str(name: &str) -> Result<Self, UnknownProvider> {
        let known = Self::ALL.iter().find(|provider| provider.name() == name);
        known.copied().ok_or_else(|| UnknownProvider(name.to_owned()))
    }
}

/// A name that is not that of a [`Provider`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "there is no provider {0:?}; use one of {names}",
    names = Provider::ALL.iter().map(|provider| provider.name()).collect::<Vec<_>>().join(", ")
)]
pub struct UnknownProvider(String);
