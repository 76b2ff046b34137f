//! `mcpool keys`: manages API keys. The command works on the store, so no gateway has to run.

use std::time::Duration;

use mcpool::internal::config::{ConfigNode, StrictMapReader};
use mcpool::internal::text::printable;
use mcpool_gateway::internal::{IssueError, Key, LEASE, NewKey};
use mcpool_store::Store;
use mcpool_store::internal::{Page, StoredKey, now_ms};
use serde_json::json;

use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::gateway_client::AdminClient;
use crate::output::{note, print, print_json, print_table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a key for an agent, and print it. From then on, /mcp needs a credential
    #[command(alias = "add")]
    Create {
        /// The user that the key belongs to
        #[arg(long)]
        user: Option<String>,
        /// A name that says what the key is for
        #[arg(long)]
        name: Option<String>,
        /// How long the key is valid, such as 12h or 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        expires_in: Option<Duration>,
    },
    /// List the keys, without their secrets
    List,
    /// Revoke a key
    Revoke {
        /// The key's id, as `mcpool keys list` shows it
        id: String,
    },
}

/// Parses a duration in the config's syntax.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let read = || {
        let node = ConfigNode::from_json(&json!({"life": text})).ok()?;
        StrictMapReader::new(&node, "", &["life"]).ok()?.duration("life").ok()?
    };
    read().ok_or("write seconds above 0, or a unit: 30m, 12h, 90d")
}

pub async fn run(context: &Context, command: Option<Command>) -> Outcome {
    let store = context.store()?;
    match command.unwrap_or(Command::List) {
        Command::Create { user, name, expires_in: lifetime } => {
            create(
                context,
                &store,
                NewKey { agent: context.agent_name().to_owned(), user, name, lifetime },
            )
            .await
        }
        Command::List => list(context, &store).await,
        Command::Revoke { id } => revoke(context, &store, &id).await,
    }
}

async fn create(context: &Context, store: &Store, new: NewKey) -> Outcome {
    let is_first = store.api_keys().list(None, Page { after: "", limit: 1 }).await?.is_empty();
    let (key, token) =
        new.issue(store, &context.read_config()?).await.map_err(|error| match error {
            IssueError::Store(error) => error.into(),
            other => CliError::Usage(other.to_string()),
        })?;
    if is_first {
        wait_for_gateways(context).await;
    }
    if context.options.json {
        let mut shown = json!(Key::from(key));
        shown["token"] = token.into();
        return Ok(print_json(&shown)?);
    }
    print(token)?;
    note(format_args!(
        "That is {}, for the agent {}. It is not shown again; send it as `Authorization: Bearer <key>`.",
        key.id,
        printable(&key.agent)
    ));
    Ok(())
}

async fn list(context: &Context, store: &Store) -> Outcome {
    let all = Page { after: "", limit: u32::MAX };
    let mut keys = store.api_keys().list(context.options.agent.as_deref(), all).await?;
    keys.sort_by_key(|key| key.created_at);
    if context.options.json {
        return Ok(print_json(
            &json!({"keys": keys.into_iter().map(Key::from).collect::<Vec<_>>()}),
        )?);
    }
    let row = |key: StoredKey| {
        let state = match (key.revoked_at, key.expires_at.map(|expiry| expiry - now_ms())) {
            (Some(_), _) => "revoked".to_owned(),
            (None, None) => "active".to_owned(),
            (None, Some(..=0)) => "expired".to_owned(),
            (None, Some(left)) => format!("active for {:.1} days", left as f64 / 86_400_000.0),
        };
        let [user, name] = [key.user, key.name].map(|text| text.unwrap_or("-".to_owned()));
        [key.id, key.agent, user, state, name]
    };
    Ok(print_table(["ID", "AGENT", "USER", "STATE", "NAME"], keys.into_iter().map(row))?)
}

async fn revoke(context: &Context, store: &Store, id: &str) -> Outcome {
    // The error does not quote `id`, in case the user passed the secret key by mistake.
    if !store.api_keys().revoke(id).await? {
        return Err(CliError::Usage(
            "no key has that id; `mcpool keys list` shows the ids".to_owned(),
        ));
    }
    tokio::time::sleep(LEASE).await;
    match context.options.json {
        true => print_json(&store.api_keys().get(id).await?.map(Key::from))?,
        false => note(format_args!("{id} is revoked.")),
    }
    Ok(())
}

/// Gives a running gateway time to see the first key. That key makes `/mcp` require a credential,
/// which should be in force by the time the command ends.
async fn wait_for_gateways(context: &Context) {
    if AdminClient::find(&context.home).is_ok_and(|gateway| gateway.is_some()) {
        tokio::time::sleep(LEASE).await;
    }
}
