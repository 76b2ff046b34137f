//! Rules whose decision comes from outside the config: the embedder's own code, or a webhook.

mod check;
mod webhook;

pub use self::check::{Call, Check, Decision};
pub(crate) use self::check::{NamedCheck, describe_call};
pub(crate) use self::webhook::ask_webhook;
