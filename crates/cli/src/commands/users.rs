//! `mcpool users`: lists people, and suspends them. It works on the store, so it reaches every node.

use mcpool::internal::text::printable;
use mcpool_gateway::internal::{LEASE, User, check_name};
use mcpool_store::internal::{Page, StoredUser, Suspension, now_ms};
use serde_json::json;

use super::record::{operator, record};
use super::time::timestamp;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{note, print_json, print_table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the people that sign-ins, keys, sessions and quotas name (the default)
    List,
    /// Shut a person out: their tokens, keys, sessions, calls and logins to servers stop on every node
    Suspend {
        /// The user's name, as the audit trail has it
        user: String,
        /// Why, for the audit trail
        #[arg(long)]
        reason: Option<String>,
    },
    /// Let a suspended person in again
    Resume {
        /// The user's name
        user: String,
    },
}

pub async fn run(context: &Context, command: Option<Command>) -> Outcome {
    let store = context.store()?;
    let all = async || store.users().list(Page { after: "", limit: u32::MAX }).await;
    let (user, done) = match command.unwrap_or(Command::List) {
        Command::List => return list(context, all().await?),
        Command::Suspend { user, reason } => {
            let checked =
                check_name("user", Some(&user)).and(check_name("reason", reason.as_deref()));
            checked.map_err(|error| CliError::Usage(error.to_string()))?;
            if all().await?.iter().all(|known| known.name != user) {
                note(
                    "warning: no sign-in, key, session or quota names this user; check the spelling with `mcpool audit`",
                );
            }
            store
                .users()
                .suspend(
                    &user,
                    &Suspension { at: now_ms(), by: operator(), reason: reason.clone() },
                )
                .await?;
            record(context, "suspendUser", &user, None, reason.as_deref()).await?;
            (user, "is suspended")
        }
        Command::Resume { user } => {
            if !store.users().resume(&user).await? {
                return Err(CliError::Usage(format!(
                    "{user:?} is not suspended; `mcpool users` shows who is"
                )));
            }
            record(context, "resumeUser", &user, None, None).await?;
            (user, "may sign in again, and their keys and sessions work")
        }
    };
    tokio::time::sleep(LEASE).await;
    match context.options.json {
        true => print_json(&store.users().get(&user).await?.map(User::from))?,
        false => note(format_args!("{} {done}.", printable(&user))),
    }
    Ok(())
}

fn list(context: &Context, users: Vec<StoredUser>) -> Outcome {
    if context.options.json {
        return Ok(print_json(
            &json!({"users": Vec::from_iter(users.into_iter().map(User::from))}),
        )?);
    }
    let row = |StoredUser { name, signed_in_at, suspension, .. }| {
        let state = suspension.map_or("active".to_owned(), |Suspension { at, by, reason }| {
            format!(
                "suspended at {} by {by}{}",
                timestamp(at),
                reason.map(|it| format!(": {it}")).unwrap_or_default()
            )
        });
        [name, signed_in_at.map_or("-".to_owned(), timestamp), state]
    };
    Ok(print_table(["USER", "SIGNED IN", "STATE"], users.into_iter().map(row))?)
}
