//! What the other mcpool crates need. Not part of the public API.

pub use crate::budget::Budget;
pub use crate::caller::{Answer, Caller, Client, ClientId, Question};
pub use crate::catalog::{Catalog, Entry};
pub use crate::config::{
    Encoding, Export, ExportedServer, Fields, Format, Globs, Node, Source, export, parse_document,
};
pub use crate::config::{MASK, is_secret_setting, secrets_in_arguments, secrets_in_url};
pub use crate::consent::{Consent, Proposal};
pub use crate::credentials::LINK_LIFE;
pub use crate::gate::{Engine, Gate, Identity, Origin, Passage, Visitor};
pub use crate::pool::{Link, Listener, Route, Watch, Whereabouts};
pub use crate::process::{
    create_private_dir, private_file, process_exists, run_as_init, server_log_path,
};
pub use crate::random::random_id;
pub use crate::redact::{Redactor, printable};
pub use crate::toolset::{Checker, Presented};
pub use crate::transport::{
    Direct, DirectError, DirectResponse, HttpClient, HttpError, Joining, gather_writes,
};
pub use crate::upstream::{IMPLEMENTATION, Item, ListKind, Reply, TASKS_EXTENSION};
pub use crate::webhook::Webhook;
