//! Configuration: files, variables and the settings that they yield.

mod server;
mod settings;
