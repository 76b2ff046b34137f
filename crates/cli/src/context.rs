//! What every command starts from: the global flags, the home, the config and the store.

mod download_bar;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use mcpool::{Config, ConfigError, Error, Pool};
use mcpool_policy::Policy;
use mcpool_policy::internal::Explainer;
use mcpool_store::internal::{Secrets, StoredSecrets};
use mcpool_store::{Home, Store};
use parking_lot::Mutex;

use crate::error::{CliError, Outcome};
use crate::output::note;

// The flags that every command takes. clap would show a doc comment here as the program's help.
#[derive(clap::Args, Clone, Default)]
pub struct Options {
    /// A config file; repeat the flag to combine several [default: your own, which `mcpool config path` names]
    #[arg(long, short, global = true, value_name = "FILE")]
    pub config: Vec<PathBuf>,
    /// The agent to act for [default: the top level of the config]
    #[arg(long, global = true, value_name = "NAME")]
    pub agent: Option<String>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// The global flags of this run, and the home that they apply to.
#[derive(Clone)]
pub struct Context {
    pub home: Home,
    pub options: Options,
    store: OnceLock<Store>,
    secrets: Arc<Mutex<Arc<Secrets>>>,
}

impl Context {
    pub fn new(options: Options) -> Outcome<Self> {
        Ok(Self { home: Home::locate()?, options, store: OnceLock::new(), secrets: Arc::default() })
    }

    pub fn agent_name(&self) -> &str {
        self.options.agent.as_deref().unwrap_or("default")
    }

    /// The files named with `--config`, or else the user's own config, which need not exist.
    pub fn config_paths(&self) -> Vec<PathBuf> {
        match self.options.config.is_empty() {
            true => vec![self.home.config_file()],
            false => self.options.config.clone(),
        }
    }

    pub fn has_config(&self) -> bool {
        !self.options.config.is_empty() || self.home.config_file().exists()
    }

    /// Reads the stored secrets, for the configs that are read from now on.
    pub async fn load_secrets(&self) -> Outcome {
        // A store that cannot be located is reported by whatever needs it.
        if let Ok(store) = Store::locate(&self.home) {
            let store = self.store.get().unwrap_or(&store);
            let secrets = StoredSecrets { home: &self.home, store }.load_if_any().await?;
            *self.secrets.lock() = Arc::new(secrets);
        }
        Ok(())
    }

    /// Reads and validates the config, and prints nothing.
    pub fn read_config(&self) -> Result<Config, ConfigError> {
        let config = if self.has_config() {
            Config::load_all(&self.config_paths())?
        } else {
            Config::default()
        };
        self.complete_config(config)
    }

    /// Validates the sections that other crates read, and adds the secrets.
    pub fn complete_config(&self, config: Config) -> Result<Config, ConfigError> {
        mcpool_gateway::internal::check_auth(&config)?;
        let warnings = Policy::validate(&config)?;
        let config = config.with_stored_secrets(self.secrets.lock().clone());
        Ok(config.with_secrets_file(self.home.secrets_file()).with_diagnostics(warnings))
    }

    /// Reads the config, and prints its diagnostics to stderr.
    pub fn load_config(&self) -> Outcome<Config> {
        let config = self.read_config()?;
        config.diagnostics().iter().for_each(note);
        self.missing_config_warning().iter().for_each(note);
        Ok(config)
    }

    /// What to tell a user who has no config.
    pub fn missing_config_warning(&self) -> Option<String> {
        (!self.has_config()).then(|| {
            format!(
                "There is no config at {}. Run `mcpool import` or `mcpool add`, or pass --config FILE.",
                self.home.config_file().display()
            )
        })
    }

    /// The rules that bind this run's agent.
    pub fn explainer(&self, config: &Config) -> Outcome<Explainer> {
        let agent = self.agent_name();
        let spec = config.agent(agent).ok_or_else(|| Error::UnknownAgent(agent.to_owned()))?;
        Ok(Explainer::new(config, agent, spec)?)
    }

    /// The store. The whole process shares one, since each connection to it takes a thread.
    pub fn store(&self) -> Outcome<Store> {
        let located = Store::locate(&self.home)?;
        Ok(self.store.get_or_init(|| located).clone())
    }

    /// Leaves all of a SQLite store in its own file, if this run has used one. A failure loses
    /// nothing, so it is only a warning.
    pub async fn checkpoint_store(&self) {
        if let Some(store) = self.store.get()
            && let Err(error) = store.checkpoint().await
        {
            note(format_args!("warning: {error}"));
        }
    }

    /// Builds a pool that uses the home's cache, logs and store, and enforces the config's rules.
    pub fn pool(&self, config: Config) -> Outcome<Pool> {
        crate::system::raise_descriptor_limit();
        let store = self.store()?;
        let pool =
            store.pool_builder(&self.home, config).on_download(download_bar::handler()).build();
        Policy::builder().store(store).attach(&pool)?;
        Ok(pool)
    }
}

/// Writes out the audit records of a pool that has stopped.
pub async fn close_audit(pool: &Pool) -> Outcome {
    let Some(policy) = Policy::of(pool) else { return Ok(()) };
    let flushed = policy.close().await;
    flushed.map_err(|error| CliError::Failed(format!("audit records were lost: {error}")))
}
