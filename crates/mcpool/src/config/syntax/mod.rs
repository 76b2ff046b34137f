//! Parsers that know nothing of mcpool's keys, and the diagnostics that point into their input.

pub(super) mod diagnostic;
pub(super) mod document;
pub(super) mod dotenv;
pub(super) mod globs;
pub(super) mod map_reader;
pub(super) mod spelling;
pub(super) mod strict_map_reader;
pub(super) mod urls;
pub(super) mod variables;
