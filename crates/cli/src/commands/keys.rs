//! `mcpool keys`: manages API keys. The command works on the store, so no gateway has to run.

use std::time::Duration;

use mcpool::internal::text::printable;
use mcpool_gateway::internal::{IssueError, Key, LEASE, NewKey, Role, describe_key};
use mcpool_store::Store;
use mcpool_store::internal::{Page, StoredKey, now_ms};
use serde_json::json;

use super::record::record;
use super::time::duration;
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
        /// Its role in the admin API: admin, approver, auditor or viewer. It then opens an agent only if --agent names one
        #[arg(long, value_parser = role)]
        role: Option<Role>,
        /// A group that it is in, for rules and `auth.roles`; repeat the flag for several
        #[arg(long = "group", value_name = "GROUP")]
        groups: Vec<String>,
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

fn role(name: &str) -> Result<Role, &'static str> {
    Role::named(name).ok_or("the roles are admin, approver, auditor and viewer")
}

pub async fn run(context: &Context, command: Option<Command>) -> Outcome {
    let store = context.store()?;
    match command.unwrap_or(Command::List) {
        Command::Create { user, role, groups, name, expires_in: lifetime } => {
            let agent = context
                .options
                .agent
                .clone()
                .or(role.is_none().then(|| context.agent_name().to_owned()));
            create(context, &store, NewKey { agent, role, groups, user, name, lifetime }).await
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
    let agent = Some(&*key.agent).filter(|agent| !agent.is_empty());
    // The key works already, so it is printed even if its record fails.
    if let Err(error) = record(context, "createKey", &describe_key(&key), agent, None).await {
        note(format_args!("warning: the key is not in the audit trail: {error}"));
    }
    let opens = match (agent, &key.role) {
        (Some(agent), None) => format!("for the agent {}", printable(agent)),
        (Some(agent), Some(role)) => {
            format!("for the agent {}, with the role {role}", printable(agent))
        }
        (None, role) => format!("with the role {}", role.as_deref().unwrap_or_default()),
    };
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
        "That is {}, {opens}. It is not shown again; send it as `Authorization: Bearer <key>`.",
        key.id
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
        let agent = Some(key.agent).filter(|agent| !agent.is_empty());
        let [agent, user, role, name] =
            [agent, key.user, key.role, key.name].map(|text| text.unwrap_or("-".to_owned()));
        [key.id, agent, user, role, state, name]
    };
    Ok(print_table(["ID", "AGENT", "USER", "ROLE", "STATE", "NAME"], keys.into_iter().map(row))?)
}

async fn revoke(context: &Context, store: &Store, id: &str) -> Outcome {
    // The error does not quote `id`, in case the user passed the secret key by mistake.
    if !store.api_keys().revoke(id).await? {
        return Err(CliError::Usage(
            "no key has that id; `mcpool keys list` shows the ids".to_owned(),
        ));
    }
    record(context, "revokeKey", id, None, None).await?;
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
