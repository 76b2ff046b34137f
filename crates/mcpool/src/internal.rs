//! What the other mcpool crates need. Not part of the public API.

pub use crate::base::budget::Budget;
pub use crate::base::encoding::{DecodeError, TextEncoding, decode_text};
pub use crate::base::random::random_id;
pub use crate::base::redact::{Redactor, printable};
pub use crate::caller::{Answer, Caller, Client, ClientId, Consent, Proposal, Question};
pub use crate::catalog::{Catalog, Entry};
pub use crate::config::{
    ConfigNode, Export, ExportedServer, FileFormat, Globs, MASK, SourceText, StrictMapReader,
    export, is_secret_setting, parse_document, secrets_in_arguments, secrets_in_url,
};
pub use crate::credentials::LINK_TTL;
pub use crate::llm::SchemaValidator;
pub use crate::net::{
    CoalescingWriter, HttpClient, HttpError, PeerClient, PeerError, PeerResponse, Webhook,
    yield_before_write,
};
pub use crate::pool::{
    CallerContext, EndpointHint, Identity, Interceptor, InterceptorFactory, Link, Listener, Origin,
    PolicyRequest, Presented, Route, Watch,
};
pub use crate::process::{
    create_private_dir, private_file, process_exists, run_as_init, server_log_path,
};
pub use crate::upstream::{IMPLEMENTATION, ListKind, ListedItem, Reply, TASKS_EXTENSION};
