//! Turns the model back into JSON, or into digests of that JSON.

mod digest;
pub(super) mod export;
mod schema;
pub(super) mod show;
