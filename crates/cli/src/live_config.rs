//! The admin API's way to the config file, the stored secrets and the MCP registry. It does what
//! `add`, `set`, `remove`, `import`, `secret` and `search` do, and has the gateway reload.

use std::path::{Path, PathBuf};

use mcpool::{Config, Pool, async_trait};
use mcpool_gateway::internal::{
    ConfigEditor, EditorError, ParsedServers, RegistryEntry, RegistryServer, ServerChange,
    ServerEntry,
};
use mcpool_store::internal::StoredSecrets;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::config_edit::{
    Draft, EditError, EditTarget, Import, check_secret_name, parse_pasted, secret_value,
};
use crate::context::Context;
use crate::error::CliError;
use crate::registry::{EntryBuilder, Registry, default_name, text};
use crate::reload::{ReloadHandle, check_replacement};

/// The config of a running gateway.
pub struct LiveConfig {
    context: Context,
    pool: Pool,
    reloader: ReloadHandle,
    /// Held from opening the file until a change is in force, so that requests wait here and not
    /// each on a thread of its own.
    turn: Mutex<()>,
}

impl LiveConfig {
    pub fn new(context: &Context, pool: &Pool, reloader: ReloadHandle) -> Self {
        Self { context: context.clone(), pool: pool.clone(), reloader, turn: Mutex::new(()) }
    }

    /// The one file of the config.
    fn target(&self) -> Result<EditTarget, EditorError> {
        match EditTarget::of(&self.context) {
            Ok(target) if !target.path().is_dir() => Ok(target),
            _ => Err(EditorError::Conflict(
                "this gateway reads its config from several files; edit them by hand".to_owned(),
            )),
        }
    }

    /// The file, if changes can be written to it.
    fn writable_target(&self) -> Result<EditTarget, EditorError> {
        let target = self.target()?;
        if is_read_only(target.path()) {
            return Err(EditorError::Conflict(format!("{} is read-only", target.path().display())));
        }
        Ok(target)
    }

    /// Opens the file for one of its agents, and runs `work` on a thread that may block.
    async fn with_draft<T: Send + 'static>(
        &self,
        target: EditTarget,
        agent: &str,
        work: impl FnOnce(Draft) -> Result<T, EditorError> + Send + 'static,
    ) -> Result<T, EditorError> {
        if self.pool.config().agent(agent).is_none() {
            return Err(EditorError::NotFound(format!("the config file has no agent {agent:?}")));
        }
        let target = target.for_agent(agent);
        // A file that cannot be read is no fault of the request.
        let open = || Draft::open(target).map_err(|error| EditorError::Conflict(error.one_line()));
        blocking(move || work(open()?)).await
    }

    fn registry(&self) -> Registry {
        Registry::new(self.pool.config().registry_url())
    }

    /// Puts a change that has been saved into force.
    async fn apply(&self) -> Result<(), EditorError> {
        self.reloader.reload().await.map_err(EditorError::NotInForce)
    }
}

#[async_trait]
impl ConfigEditor for LiveConfig {
    async fn file(&self) -> Result<PathBuf, EditorError> {
        Ok(self.writable_target()?.path().to_owned())
    }

    async fn servers(&self, agent: &str) -> Result<Vec<(String, ServerEntry)>, EditorError> {
        let _turn = self.turn.lock().await;
        self.with_draft(self.target()?, agent, |draft| Ok(draft.servers())).await
    }

    async fn change_server(
        &self,
        agent: &str,
        name: &str,
        change: ServerChange,
    ) -> Result<Option<ServerEntry>, EditorError> {
        let (context, pool, name) = (self.context.clone(), self.pool.clone(), name.to_owned());
        let _turn = self.turn.lock().await;
        let saving = self.with_draft(self.writable_target()?, agent, move |mut draft| {
            let config = changed_config(&context, &mut draft, &name, change)?;
            check_replacement(&context, &pool, &config).map_err(EditorError::Conflict)?;
            let written = draft.server(&name);
            draft.save()?;
            Ok(written)
        });
        let written = saving.await?;
        self.apply().await.map(|()| written)
    }

    async fn draft(
        &self,
        agent: &str,
        name: &str,
        change: ServerChange,
    ) -> Result<Config, EditorError> {
        let (context, name) = (self.context.clone(), name.to_owned());
        let _turn = self.turn.lock().await;
        let work = move |mut draft| changed_config(&context, &mut draft, &name, change);
        self.with_draft(self.target()?, agent, work).await
    }

    async fn parse(&self, text: String) -> Result<ParsedServers, EditorError> {
        blocking(move || Ok(parse_pasted(&text)?)).await
    }

    async fn import(&self, is_dry_run: bool) -> Result<Value, EditorError> {
        let target = if is_dry_run { self.target() } else { self.writable_target() }?;
        let _turn = self.turn.lock().await;
        let report = blocking(move || Ok(Import::servers_only(&target, is_dry_run)?)).await?;
        if !is_dry_run {
            self.apply().await?;
        }
        Ok(report)
    }

    async fn secret_names(&self) -> Result<Vec<String>, EditorError> {
        let store = &self.context.store().map_err(failed)?;
        let secrets = StoredSecrets { home: &self.context.home, store }.load().await;
        Ok(secrets.map_err(failed)?.into_keys().collect())
    }

    async fn set_secret(&self, name: &str, value: Option<&str>) -> Result<(), EditorError> {
        check_secret_name(name)?;
        let value = value.map(secret_value).transpose()?;
        let store = &self.context.store().map_err(failed)?;
        let secrets = StoredSecrets { home: &self.context.home, store };
        let is_changed = secrets.update(|all| match value {
            Some(value) => {
                all.insert(name.to_owned(), value);
                true
            }
            None => all.remove(name).is_some(),
        });
        match is_changed.await.map_err(failed)? {
            true => self.apply().await,
            false => Err(EditorError::NotFound(format!("there is no secret {name:?}"))),
        }
    }

    async fn reload(&self) -> Result<(), EditorError> {
        self.reloader.reload().await.map_err(EditorError::Conflict)
    }

    async fn search_registry(
        &self,
        words: &str,
        limit: usize,
    ) -> Result<Vec<RegistryServer>, EditorError> {
        let found = self.registry().search(&[words.to_owned()], limit).await;
        let describe = |server: &Value| RegistryServer {
            name: text(server, "name").to_owned(),
            title: server["title"].as_str().map(str::to_owned),
            description: text(server, "description").to_owned(),
            version: text(server, "version").to_owned(),
        };
        Ok(found.map_err(registry_failed)?.iter().map(describe).collect())
    }

    async fn registry_entry(
        &self,
        listed: &str,
        name: Option<&str>,
    ) -> Result<RegistryEntry, EditorError> {
        let (server, deprecated) = self.registry().server(listed).await.map_err(registry_failed)?;
        let name = name.unwrap_or(default_name(listed)).to_owned();
        let mut builder = EntryBuilder::new(&name);
        let entry = builder.entry(&server).ok_or_else(|| {
            EditorError::Conflict(format!(
                "{listed:?} has no package or endpoint that mcpool can use; add it by hand"
            ))
        })?;
        let version = text(&server, "version").to_owned();
        Ok(RegistryEntry { name, entry, variables: builder.variables, version, deprecated })
    }
}

/// Applies `change` to a draft, and reads the result as a reload would.
fn changed_config(
    context: &Context,
    draft: &mut Draft,
    name: &str,
    change: ServerChange,
) -> Result<Config, EditorError> {
    draft.set(name, change(draft.server(name))?)?;
    Ok(context.complete_config(draft.config()?).map_err(EditError::from)?)
}

/// Whether a file exists and cannot be replaced. That takes a new file beside it, which a read-only
/// mount refuses whatever the permissions say.
fn is_read_only(path: &Path) -> bool {
    let Ok(real) = dunce::canonicalize(path) else { return false };
    real.metadata().is_ok_and(|file| file.permissions().readonly())
        || real.parent().is_some_and(|folder| tempfile::tempfile_in(folder).is_err())
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, EditorError> + Send + 'static,
) -> Result<T, EditorError> {
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

fn failed(error: impl ToString) -> EditorError {
    EditorError::Failed(error.to_string())
}

fn registry_failed(error: CliError) -> EditorError {
    match error {
        CliError::Usage(why) => EditorError::NotFound(why),
        other => EditorError::Registry(other.to_string()),
    }
}

impl From<EditError> for EditorError {
    /// An error's full text quotes the file's line, which may hold a secret, so its summary is used.
    fn from(error: EditError) -> Self {
        let why = error.one_line();
        match error {
            EditError::Config(_) | EditError::Refused(_) => Self::Invalid(why),
            EditError::Layout(_) | EditError::Changed(_) => Self::Conflict(why),
            EditError::Io { .. } => Self::Failed(why),
        }
    }
}
