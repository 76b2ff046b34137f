//! Repairs a tool's input schema: rewrites it into a schema that a provider accepts.
//!
//! Every schema is made well-formed ([`normalize`]) and gets a plain object at its root ([`root`]).
//! A provider that takes JSON Schema then needs only small changes ([`passthrough`]). For a
//! provider that takes a subset, the schema is reduced to a simple tree ([`tree`]) and written out
//! anew ([`subset`]); [`undo`] converts the model's arguments back.
//!
//! A repaired schema may accept more than the original, but never less: arguments are validated
//! against the original ([`arguments`]). All passes share one budget ([`work`]).

#[cfg_attr(not(feature = "validate"), path = "unchecked.rs")]
mod arguments;
mod keywords;
mod normalize;
mod passthrough;
mod patterns;
mod root;
mod subset;
#[cfg(test)]
mod tests;
mod tree;
mod undo;
#[cfg(feature = "validate")]
mod validation_cost;
mod work;

use serde_json::{Map, Value};

pub use self::arguments::SchemaValidator;
use self::tree::SchemaNode;
pub(crate) use self::undo::Undo;
pub(crate) use self::work::{EXTRA_WORK, MAX_SCHEMA_BYTES, Work};

type Schema = Map<String, Value>;

/// What a provider's API accepts as a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SchemaDialect {
    OpenAi,
    OpenAiStrict,
    Anthropic,
    Gemini,
    GeminiOpenApi,
    Moonshot,
    LlamaCpp,
    Xai,
    Fireworks,
}

/// Why a schema cannot be repaired.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UnrepairableSchema {
    #[error("its input schema does not describe an object")]
    NotAnObject,
    #[error("its input schema is nested more than {} levels deep", normalize::MAX_DEPTH)]
    TooDeep,
    #[error("its input schema has more than {} parts", normalize::MAX_NODES)]
    TooLarge,
    #[error("its input schema has a `$ref` that leads only to itself")]
    Circular,
    #[error("its input schema is longer than {} MiB", MAX_SCHEMA_BYTES >> 20)]
    TooLong,
    #[error("its input schema takes too much work to rewrite; simplify its `$ref` and `allOf`")]
    TooCostly,
    #[error(
        "the input schemas of its server take too much work to rewrite; \
         leave some tools out with `tools.exclude`"
    )]
    ServerTooCostly,
}

/// A schema that a provider accepts.
#[derive(Debug)]
pub(crate) struct Repaired {
    pub schema: Value,
    /// Whether the schema meets the rules of OpenAI's strict mode, where that was asked for.
    pub strict: bool,
    /// How to convert the model's arguments for the server. `None` if they need no conversion.
    pub undo: Option<Undo>,
}

/// Rewrites a tool's input schema for a dialect.
pub(crate) fn repair(
    original: &Value,
    dialect: SchemaDialect,
) -> Result<Repaired, UnrepairableSchema> {
    repair_within(original, dialect, &mut Work::for_schema(keywords::json_length(original))?)
}

/// Like [`repair`], with the caller's limit on work.
pub(crate) fn repair_within(
    original: &Value,
    dialect: SchemaDialect,
    work: &mut Work,
) -> Result<Repaired, UnrepairableSchema> {
    let flat = root::flatten(normalize::normalize_within(original, work)?.schema, work)?;
    // Normalize again, to drop the definitions that only the old root used.
    let mut schema = normalize::normalize_within(&flat.into(), work)?.schema;
    let takes_json_schema = match dialect {
        SchemaDialect::OpenAi | SchemaDialect::Xai | SchemaDialect::Fireworks => true,
        SchemaDialect::Anthropic => !subset::has_refused_name(&schema, dialect),
        _ => false,
    };
    if !takes_json_schema
        && let Some(repaired) = subset::write(SchemaNode::read(&schema, work)?, dialect)
    {
        return Ok(repaired);
    }
    passthrough::adjust(&mut schema, dialect);
    Ok(Repaired { schema: schema.into(), strict: false, undo: None })
}
