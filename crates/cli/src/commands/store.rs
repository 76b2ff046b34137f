//! `mcpool store`: copies the store into Postgres, or rotates its key.

use std::path::PathBuf;

use serde_json::json;

use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{note, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy a SQLite store into the empty Postgres database that MCPOOL_STORE names
    Copy {
        /// The SQLite file [default: store.db in mcpool's state folder]
        file: Option<PathBuf>,
    },
    /// Encrypt every secret again with the first key in MCPOOL_SECRET_KEY=NEW,OLD
    Rotate,
}

pub async fn run(context: &Context, command: Command) -> Outcome {
    let store = context.store()?;
    let (result, sentence) = match command {
        Command::Copy { .. } if !store.is_shared() => {
            let hint = "a copy goes into Postgres; set MCPOOL_STORE to its postgres:// URL";
            return Err(CliError::Usage(hint.to_owned()));
        }
        Command::Copy { file } => {
            let file = file.unwrap_or_else(|| context.home.store_file());
            let rows = store.copy_from(&file, &context.home).await?;
            (json!({"rows": rows}), format!("Copied {rows} rows into {store}."))
        }
        Command::Rotate => {
            let secrets = store.rotate_key().await?;
            let sentence = format!("Sealed {secrets} secrets anew. All now have the first key.");
            (json!({"secrets": secrets}), sentence)
        }
    };
    match context.options.json {
        true => print_json(&result)?,
        false => note(sentence),
    }
    Ok(())
}
