//! The chaos run. `scripts/chaos` builds and starts it.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use mcpool_testkit::chaos::{self, Settings};

/// Calls tools through mcpool while its servers are killed, frozen and cut off. Exits with 1 if
/// mcpool broke a guarantee.
#[derive(Parser)]
struct Arguments {
    /// The binary under test
    #[arg(long, env = "MCPOOL_BIN")]
    mcpool: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let report = chaos::run(&arguments.mcpool, arguments.settings).await;
    print!("{report}");
    if report.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
