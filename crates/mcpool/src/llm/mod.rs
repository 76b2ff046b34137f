//! The formats of model APIs: tool definitions, the model's calls, and results.

mod api;
mod openai;
mod render;
mod schema;

pub(crate) use self::api::{ModelCall, Sent};
pub use self::openai::OpenAiSampler;
pub(crate) use self::render::Source;
pub use self::render::{Image, Rendered, Renderer};
pub use self::schema::Checker;
pub(crate) use self::schema::{Repaired, Undo, repair};
