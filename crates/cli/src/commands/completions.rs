//! `mcpool completions`: prints a shell's completion script.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::error::Outcome;

pub fn print(shell: Shell) -> Outcome {
    // The script is buffered, as the generator panics on a failed write, such as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mcpool", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
