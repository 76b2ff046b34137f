//! The model APIs, by name.

use std::fmt;
use std::str::FromStr;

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
