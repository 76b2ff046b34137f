//! A pool with its policy, and with the home that the `mcpool` command uses.

use std::path::PathBuf;

use mcpool::{AgentSpec, Config};
use mcpool_policy::internal::Rules;
use mcpool_policy::{AuditQuery, Policy};
use mcpool_store::internal::StoredSecrets;
use mcpool_store::{Home, Store};
use pyo3::prelude::*;
use serde_json::json;

use crate::agent::{Agent, server_config};
use crate::callbacks::PythonCheck;
use crate::error::Raised;
use crate::operation::Operation;
use crate::runtime::{Guarded, Owner, Runtime};
use crate::values::Output;

/// The most pending approvals that are listed.
const MAX_APPROVALS: u32 = 10_000;

/// A config as JSON text, or its files. With no files, it is the home's own.
#[derive(FromPyObject)]
enum ConfigSource {
    Text(String),
    Files(Vec<PathBuf>),
}

/// The home's folder, or whether to use the usual home.
#[derive(FromPyObject)]
enum HomeChoice {
    Usual(bool),
    At(PathBuf),
}

/// Where a pool keeps things. Without a home, that is in memory.
#[derive(Clone)]
struct Storage {
    home: Option<Home>,
    store: Store,
}

impl Storage {
    fn open(choice: HomeChoice) -> Result<Self, Raised> {
        let home = match choice {
            HomeChoice::Usual(false) => return Ok(Self { home: None, store: Store::in_memory() }),
            HomeChoice::Usual(true) => Home::locate()?,
            HomeChoice::At(folder) => Home::at(folder),
        };
        Ok(Self { store: Store::locate(&home)?, home: Some(home) })
    }

    /// Reads a config with the home's secrets, and logs its warnings. This blocks.
    fn read_config(&self, source: ConfigSource, runtime: Runtime) -> Result<Config, Raised> {
        let config = match source {
            ConfigSource::Text(text) => Config::parse(&text)?,
            ConfigSource::Files(files) if !files.is_empty() => Config::load_all(&files)?,
            ConfigSource::Files(_) => {
                let own = self.home.iter().map(Home::config_file).find(|file| file.exists());
                own.map_or(Ok(Config::default()), Config::load)?
            }
        };
        for warning in config.diagnostics().iter().chain(&Policy::validate(&config)?) {
            tracing::warn!(target: "mcpool::config", "{warning}");
        }
        let Some(home) = &self.home else { return Ok(config) };
        let secrets =
            runtime.handle.block_on(StoredSecrets { home, store: &self.store }.load_if_any());
        let secrets = secrets.map_err(|error| Raised::new("store", error))?;
        Ok(config.with_stored_secrets(secrets.into()).with_secrets_file(home.secrets_file()))
    }
}

#[derive(Clone)]
struct Parts {
    pool: mcpool::Pool,
    policy: Policy,
    storage: Storage,
}

#[pyclass(frozen, weakref, module = "mcpool._native")]
pub struct Pool(Guarded<Parts>);

impl Pool {
    fn operation<T: Into<Output>, F>(&self, work: impl FnOnce(Parts) -> F) -> PyResult<Operation>
    where
        F: Future<Output = Result<T, Raised>> + Send + 'static,
    {
        Ok(Operation::new(self.0.owner(), work(self.0.get()?.clone())))
    }
}

#[pymethods]
impl Pool {
    /// `checks` and `result_checks` are the names of the Python checks.
    #[new]
    fn new(
        py: Python<'_>,
        config: ConfigSource,
        home: HomeChoice,
        checks: Vec<String>,
        result_checks: Vec<String>,
    ) -> PyResult<Self> {
        let runtime = Runtime::current(py)?;
        let build = || -> Result<Parts, Raised> {
            let storage = Storage::open(home)?;
            let config = storage.read_config(config, runtime)?;
            let _context = runtime.handle.enter();
            let pool = match &storage.home {
                Some(home) => storage.store.pool_builder(home, config).build(),
                None => mcpool::Pool::new(config),
            };
            let mut policy = Policy::builder().store(storage.store.clone());
            for (names, is_on_results) in [(checks, false), (result_checks, true)] {
                for (index, name) in names.into_iter().enumerate() {
                    policy = policy.check(name, PythonCheck { index, is_on_results });
                }
            }
            Ok(Parts { policy: policy.attach(&pool)?, pool, storage })
        };
        Ok(Self(Owner::new(runtime).guard(py.detach(build)?)))
    }

    fn agent(&self, name: &str) -> PyResult<Agent> {
        Ok(Agent(self.0.owner().guard(self.0.get()?.pool.agent(name).map_err(Raised::from)?)))
    }

    fn put_agent(&self, py: Python<'_>, name: &str, spec: &str) -> PyResult<Agent> {
        let agent = self.0.with(py, |parts| {
            let spec = AgentSpec::parse(spec)?;
            Rules::of_agent(&spec)?;
            spec.diagnostics()
                .iter()
                .for_each(|it| tracing::warn!(target: "mcpool::config", "{it}"));
            Ok(parts.pool.put_agent(name, spec)?)
        })?;
        Ok(Agent(self.0.owner().guard(agent)))
    }

    fn reload(&self, py: Python<'_>, config: ConfigSource) -> PyResult<()> {
        let runtime = self.0.owner().runtime;
        Ok(self.0.with(py, |parts| {
            parts.pool.reload(parts.storage.read_config(config, runtime)?);
            Ok(())
        })?)
    }

    fn status(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.0.with(py, |parts| Ok(serde_json::to_string(&parts.pool.status())?))?)
    }

    fn shutdown_agent(&self, name: String) -> PyResult<Operation> {
        self.operation(|parts| async move {
            parts.pool.shutdown_agent(&name).await;
            Ok(())
        })
    }

    fn probe(&self, name: &str, entry: &str) -> PyResult<Operation> {
        let server = server_config(name, entry)?;
        self.operation(|parts| async move { Ok(parts.pool.probe(server).await?) })
    }

    fn finish_login(&self, address: String) -> PyResult<Operation> {
        self.operation(|parts| async move { Ok(parts.pool.finish_login(&address).await?) })
    }

    fn audit(&self, query: &str) -> PyResult<Operation> {
        let query: AuditQuery = serde_json::from_str(query).map_err(Raised::from)?;
        self.operation(|Parts { policy, .. }| async move {
            policy.audit().flush().await?;
            Ok(Output::Json(serde_json::to_string(&policy.audit().read(&query).await?.records)?))
        })
    }

    fn approvals(&self) -> PyResult<Operation> {
        self.operation(|Parts { policy, .. }| async move {
            let pending = policy.approvals().pending(None, "", MAX_APPROVALS).await?;
            let texts = Vec::from_iter(pending.iter().map(|approval| approval.json()));
            Ok(Output::Json(format!("[{}]", texts.join(","))))
        })
    }

    fn decide(
        &self,
        id: String,
        approve: bool,
        operator: Option<String>,
        reason: Option<String>,
    ) -> PyResult<Operation> {
        self.operation(|Parts { policy, .. }| async move {
            let (approvals, operator) = (policy.approvals(), operator.as_deref());
            Ok(json!(match approve {
                true => approvals.approve(&id, operator).await?,
                false => approvals.deny(&id, operator, reason.as_deref()).await?,
            }))
        })
    }

    /// Closes the pool. The servers stop even if the operation is cancelled. In a forked child there
    /// is nothing to do, so that it can leave a `with` block.
    fn close(&self, drain: bool) -> Option<Operation> {
        let Ok(parts) = self.0.get_even_if_closed() else { return None };
        let Parts { pool, policy, storage } = parts.clone();
        self.0.owner().close();
        let closing = self.0.owner().runtime.handle.spawn(async move {
            if drain {
                pool.shutdown().await
            } else {
                pool.shutdown_now().await
            }
            policy.close().await?;
            storage.store.checkpoint().await
        });
        Some(Operation::new(self.0.owner(), async {
            Ok(closing.await.map_err(|error| Raised::new("internal", error))??)
        }))
    }

    /// In a forked child, lets go of what would keep the parent's servers alive after the parent.
    fn release_in_forked_child(&self) {
        #[cfg(unix)]
        self.0.of_parent().inspect(|parts| parts.pool.release_in_forked_child());
    }
}
