//! Configuration: files, variables and the settings that they yield.

mod globs;
mod server;
mod settings;

pub(crate) use server::Launch;
