//! What an operator sees of the binary: the doctor, metrics, traces, logs, the dashboard's sign-in,
//! and commands beside a running gateway.

#![cfg(target_os = "linux")]

mod dashboard;
mod doctor;
mod running_gateway;
mod telemetry;

use mcpool_testkit::{Home, merged};
use serde_json::{Value, json};

/// A home in which lists wait for the servers, however slow the machine is.
fn home(settings: Value) -> Home {
    Home::new(env!("CARGO_BIN_EXE_mcpool"), merged(json!({"startup_wait": 50}), settings))
}
