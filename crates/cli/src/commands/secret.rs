//! `mcpool secret`: keeps the values of variables in the store.

use mcpool_store::internal::StoredSecrets;
use serde_json::json;

use super::login::read_secret;
use crate::config_edit::{check_secret_name, secret_value};
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{note, print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store the value of ${NAME}; it is asked for, or read from stdin
    Set {
        /// The variable's name
        name: String,
    },
    /// List the names of the stored secrets
    List,
    /// Forget a stored secret
    Remove {
        /// The variable's name
        name: String,
    },
}

pub async fn run(context: &Context, command: Command) -> Outcome {
    let secrets = StoredSecrets { home: &context.home, store: &context.store()? };
    match command {
        Command::Set { name } => {
            check_secret_name(&name)
                .map_err(|why| CliError::Usage(format!("{why}; the value is then asked for")))?;
            let value = secret_value(&read_secret(&name).await?)?;
            secrets.update(|all| all.insert(name.clone(), value)).await?;
            note(format_args!("Stored {name}. Write ${{{name}}} in the config to use it."));
        }
        Command::List => {
            let names = Vec::from_iter(secrets.load().await?.into_keys());
            match context.options.json {
                true => print_json(&json!({"secrets": names}))?,
                false => names.iter().try_for_each(print)?,
            }
        }
        Command::Remove { name } => {
            secrets.update(|all| all.remove(&name)).await?.ok_or_else(|| {
                CliError::Usage(format!(
                    "there is no secret {name:?}; `mcpool secret list` names them"
                ))
            })?;
            note(format_args!("Removed {name}."));
        }
    }
    Ok(())
}
