//! The formats of model APIs: tool definitions, the model's calls, and results.
//!
//! Nothing here calls an MCP server. To handle a provider's quirk, start from what goes wrong:
//!
//! | The provider… | File |
//! |---|---|
//! | refuses a keyword, and is sent a subset of JSON Schema | `schema/subset.rs`, in `takes` |
//! | refuses a property's name, a null or an `enum` value | `schema/subset.rs` |
//! | refuses a regular expression | `schema/patterns.rs` |
//! | refuses a keyword, but otherwise takes JSON Schema | `schema/passthrough.rs`, in `loosen` |
//! | needs its arguments changed back after such a repair | `schema/undo.rs` |
//! | wants a tool defined in another shape | `api/mod.rs` |
//! | puts its calls elsewhere in a reply | `api/calls.rs` |
//! | wants results or images in another shape | `api/results.rs` |
//! | limits the number of tools | `base/provider.rs` |
//! | refuses a sampling request | `openai/quirks.rs` |
//!
//! OpenAI, xAI and Fireworks take JSON Schema, and so does Anthropic unless it refuses a property's
//! name; the other dialects take a subset. A new provider is a variant of `Provider` in
//! `base/provider.rs`, which `api/mod.rs` maps to a message format and a schema dialect. Add a case
//! to `schema/tests/cases.rs` or `api/tests.rs`.
//!
//! `render` turns a tool's result into text and images, the same way for every provider.

mod api;
mod openai;
mod render;
mod schema;

pub(crate) use self::api::{ModelCall, RawArguments};
pub use self::openai::OpenAiSampler;
pub(crate) use self::render::RenderContext;
pub use self::render::{Image, Rendered, Renderer};
pub use self::schema::SchemaValidator;
pub(crate) use self::schema::{
    EXTRA_WORK, MAX_SCHEMA_BYTES, Repaired, SchemaDialect, Undo, UnrepairableSchema, Work, repair,
    repair_within,
};
