//! Sentence embeddings on the CPU, from a BERT model in the layout of `sentence-transformers`, and
//! the ranking of tools by them.
//!
//! It reads a folder and computes; downloading and caching are the caller's. It is a part of
//! mcpool, and not of its public API.

mod bert;
mod error;
mod index;
mod math;
mod model;
mod passage;
mod weights;

pub use error::ModelError;
pub use index::{Document, Index};
pub use model::{Model, OPTIONAL_FILES, REQUIRED_FILES};
pub use passage::{Embedding, Passage};
