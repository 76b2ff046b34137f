//! Black-box tests of the `mcpool` binary, against real child processes and sockets.
//!
//! They wait for conditions and never assert that something was fast, so they hold on a loaded
//! machine.

mod support;

mod admin;
mod attribution;
mod breaker;
mod catalog;
#[cfg(target_os = "linux")]
mod chaos;
mod commands;
mod costly_input;
mod credentials;
mod delivery;
mod endpoint;
mod eras;
mod features;
#[cfg(target_os = "linux")]
mod floods;
mod framing;
mod ids;
mod init;
mod kept_store;
mod lazy;
mod leaks;
mod limits;
mod logins;
#[cfg(unix)]
mod malware;
mod pairings;
mod payloads;
mod pins;
mod policy;
mod processes;
mod questions;
#[cfg(unix)]
mod reload;
mod request_state;
mod resources;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
mod sessions;
mod shared_store;
mod sharing;
mod supervision;
mod task_questions;
mod tasks;
mod timeouts;
mod user_logins;
