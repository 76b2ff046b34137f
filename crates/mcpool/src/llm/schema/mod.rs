//! Rewrites a tool's input schema into one that a provider accepts.
//!
//! Every schema is made well-formed ([`tidy`]) and gets a plain object at its root ([`root`]).
//! Providers that take JSON Schema then need only touches ([`open`]). For those that take a subset,
//! it is reduced to a small tree ([`node`]) and written out anew ([`subset`]).
//!
//! A repair may let more through, never less: arguments are checked against the original.

#[cfg_attr(not(feature = "validate"), path = "unchecked.rs")]
mod arguments;
mod keywords;
mod node;
mod open;
mod root;
mod subset;
#[cfg(test)]
mod tests;
mod tidy;
mod undo;

use serde_json::{Map, Value};

pub use self::arguments::Checker;
use self::node::Node;
pub(crate) use self::undo::Undo;

type Schema = Map<String, Value>;

/// What a provider's API accepts as a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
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

/// Why a schema is beyond repair.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unfit {
    #[error("its input schema does not describe an object")]
    NotAnObject,
    #[error("its input schema is nested more than {} levels deep", tidy::MAX_DEPTH)]
    TooDeep,
    #[error("its input schema has more than {} parts", tidy::MAX_NODES)]
    TooLarge,
    #[error("its input schema has a `$ref` that leads only to itself")]
    Circular,
}

#[derive(Debug)]
pub(crate) struct Repaired {
    pub schema: Value,
    /// Whether the schema meets the rules of OpenAI's strict mode, where that was asked for.
    pub strict: bool,
    /// `None` if what the model sends is already what the server expects.
    pub undo: Option<Undo>,
}

pub(crate) fn repair(original: &Value, dialect: Dialect) -> Result<Repaired, Unfit> {
    let flat = root::flatten(tidy::tidy(original)?.schema)?;
    // Once more, for the definitions that only the old root used.
    let mut schema = tidy::tidy(&flat.into())?.schema;
    let takes_json_schema = match dialect {
        Dialect::OpenAi | Dialect::Xai | Dialect::Fireworks => true,
        Dialect::Anthropic => !subset::has_refused_name(&schema, dialect),
        _ => false,
    };
    if !takes_json_schema && let Some(repaired) = subset::write(Node::read(&schema)?, dialect) {
        return Ok(repaired);
    }
    open::touch_up(&mut schema, dialect);
    Ok(Repaired { schema: schema.into(), strict: false, undo: None })
}
