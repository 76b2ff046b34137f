mod cases;
mod generate;
mod properties;

use serde_json::json;

use super::*;

const DIALECTS: [Dialect; 9] = [
    Dialect::OpenAi,
    Dialect::OpenAiStrict,
    Dialect::Anthropic,
    Dialect::Gemini,
    Dialect::GeminiOpenApi,
    Dialect::Moonshot,
    Dialect::LlamaCpp,
    Dialect::Xai,
    Dialect::Fireworks,
];

fn undone(repaired: &Repaired, sent: Value) -> Value {
    repaired.undo.as_ref().unwrap_or(&Undo::Keep).apply(sent)
}
