//! What the other mcpool crates need. Not part of the public API.

pub use crate::config::{
    Encoding, Export, ExportedServer, Format, Globs, Node, Source, export, parse_document,
};
pub use crate::process::{
    create_private_dir, private_file, process_exists, run_as_init, server_log_path,
};
pub use crate::redact::{Redactor, printable};
