mod cases;
mod generate;
mod properties;

use serde_json::json;

use super::*;

const DIALECTS: [SchemaDialect; 9] = [
    SchemaDialect::OpenAi,
    SchemaDialect::OpenAiStrict,
    SchemaDialect::Anthropic,
    SchemaDialect::Gemini,
    SchemaDialect::GeminiOpenApi,
    SchemaDialect::Moonshot,
    SchemaDialect::LlamaCpp,
    SchemaDialect::Xai,
    SchemaDialect::Fireworks,
];

fn undone(repaired: &Repaired, sent: Value) -> Value {
    repaired.undo.as_ref().unwrap_or(&Undo::Keep).apply(sent)
}
