//! Reloads the config while a gateway runs, when its files change or on SIGHUP.
//!
//! The files are polled, which unlike change events also works through symbolic links, mounted
//! volumes and editors that replace a file.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use mcpool::{Config, Pool, ServerState, ServerStatus};
use mcpool_gateway::Gateway;
use mcpool_store::internal::StoredSecrets;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::context::Context;
use crate::system::Signals;

const POLL: Duration = Duration::from_millis(500);
/// A file is read only once it has been unchanged for this long, since an editor saves in several
/// steps.
const DEBOUNCE: Duration = Duration::from_millis(100);

/// The size and modification time of each watched file, or `None` for a missing file.
type FileStamps = Vec<Option<(u64, Option<SystemTime>)>>;

/// Where the outcome of a requested reload goes.
type Requester = oneshot::Sender<Result<(), String>>;

/// Asks a [`Reloader`] to reload at once.
#[derive(Clone)]
pub struct ReloadHandle(mpsc::Sender<Requester>);

impl ReloadHandle {
    /// Returns once the files as they are now are in force, or says why they are not.
    pub async fn reload(&self) -> Result<(), String> {
        let (requester, outcome) = oneshot::channel();
        let _ = self.0.send(requester).await;
        outcome.await.unwrap_or_else(|_| Err("the gateway is stopping".to_owned()))
    }
}

/// What started a reload.
#[derive(Clone, Copy, PartialEq)]
pub enum ReloadCause {
    /// A file changed, or a signal came.
    Outside,
    /// A [`ReloadHandle`] asked for it.
    Request,
}

/// Watches the config files, and applies their changes to a pool.
pub struct Reloader<'a> {
    context: &'a Context,
    signals: Signals,
    paths: Vec<PathBuf>,
    loaded: FileStamps,
    /// The reload under way, which gives the new config's fingerprint. It has a thread of its own,
    /// since it reads files and compiles rules while calls go on.
    reloading: Option<JoinHandle<Result<String, String>>>,
    last_error: Option<String>,
    /// The fingerprint of the running config.
    fingerprint: String,
    fingerprint_file: Option<PathBuf>,
    /// The gateway that counts and records the reloads.
    gateway: Option<Gateway>,
    handle: ReloadHandle,
    requests: mpsc::Receiver<Requester>,
    /// Who asked for the reload under way.
    requester: Option<Requester>,
}

impl<'a> Reloader<'a> {
    /// Creates the reloader. Call this before the config is first read, so that no change is
    /// missed.
    pub fn new(context: &'a Context) -> std::io::Result<Self> {
        let (paths, (handle, requests)) = (watched_paths(context), mpsc::channel(1));
        Ok(Self {
            context,
            signals: Signals::to_reload()?,
            loaded: file_stamps(&paths),
            paths,
            reloading: None,
            last_error: None,
            fingerprint: config_fingerprint(context),
            fingerprint_file: None,
            gateway: None,
            handle: ReloadHandle(handle),
            requests,
            requester: None,
        })
    }

    pub fn handle(&self) -> ReloadHandle {
        self.handle.clone()
    }

    /// Keeps the running config's [`config_fingerprint`] in this file, for the other commands to
    /// read.
    pub fn with_fingerprint_file(self, fingerprint_file: Option<PathBuf>) -> Self {
        let reloader = Self { fingerprint_file, ..self };
        reloader.publish();
        reloader
    }

    pub fn reporting_to(self, gateway: &Gateway) -> Self {
        Self { gateway: Some(gateway.clone()), ..self }
    }

    /// Writes the fingerprint. A failure is ignored: the other commands then start their own
    /// servers.
    fn publish(&self) {
        let _ = self.fingerprint_file.as_ref().map(|file| std::fs::write(file, &self.fingerprint));
    }

    /// Applies changes for ever.
    pub async fn run(mut self, pool: &Pool) {
        loop {
            self.next(pool).await;
        }
    }

    /// Waits for the next change, and applies it. Dropping the future loses no change.
    pub async fn next(&mut self, pool: &Pool) -> ReloadCause {
        if self.reloading.is_none() {
            self.watch_also(pool.config().files());
            tokio::select! {
                () = self.signals.next() => {}
                requester = self.requests.recv() => self.requester = requester,
                () = changed(&self.paths, &self.loaded) => {}
            }
            self.start(pool);
        }
        let cause = self.requester.as_ref().map_or(ReloadCause::Outside, |_| ReloadCause::Request);
        self.finish().await;
        cause
    }

    /// Applies any change that is not in force yet, and returns whether there was one that nobody
    /// had requested.
    pub async fn reload_if_changed(&mut self, pool: &Pool) -> bool {
        let was_reloading = self.reloading.is_some() && self.requester.is_none();
        self.finish().await;
        let has_changed = file_stamps(&self.paths) != self.loaded;
        if !has_changed {
            return was_reloading;
        }
        self.requester = self.requests.try_recv().ok();
        let is_requested = self.requester.is_some();
        self.start(pool);
        self.finish().await;
        was_reloading || !is_requested
    }

    /// Why the latest reload was refused, if it was.
    pub fn last_error(&self) -> Option<String> {
        self.last_error.clone()
    }

    fn start(&mut self, pool: &Pool) {
        self.loaded = file_stamps(&self.paths);
        let (context, pool) = (self.context.clone(), pool.clone());
        self.reloading = Some(spawn_blocking(move || {
            let fingerprint = config_fingerprint(&context);
            Handle::current().block_on(context.load_secrets()).map_err(|it| it.to_string())?;
            reload(&context, &pool).map(|()| fingerprint)
        }));
    }

    /// Waits for the reload under way, if there is one, and records its outcome.
    async fn finish(&mut self) {
        let Some(reloading) = &mut self.reloading else { return };
        let outcome = reloading.await.unwrap_or_else(|error| Err(error.to_string()));
        (self.reloading, self.last_error) = (None, outcome.as_ref().err().cloned());
        self.gateway.as_ref().inspect(|gateway| gateway.note_reload(self.last_error.as_deref()));
        if let Some(requester) = self.requester.take() {
            let _ = requester.send(self.last_error.clone().map_or(Ok(()), Err));
        }
        match outcome {
            Ok(fingerprint) => {
                self.fingerprint = fingerprint;
                self.publish();
                tracing::info!("reloaded the config");
            }
            Err(reason) => {
                tracing::error!("the running config stays, as the new one has an error: {reason}");
            }
        }
    }

    /// Adds files to those watched. A folder given as config expands to files that are known only
    /// after loading.
    fn watch_also(&mut self, files: &[PathBuf]) {
        let more: Vec<_> =
            files.iter().filter(|file| !self.paths.contains(file)).cloned().collect();
        self.loaded.extend(file_stamps(&more));
        self.paths.extend(more);
    }
}

/// Reads the config and hands it to the pool, or says why the running config must stay.
fn reload(context: &Context, pool: &Pool) -> Result<(), String> {
    let config = context.read_config().map_err(|error| error.diagnostic().summary())?;
    check_replacement(context, pool, &config)?;
    config.diagnostics().iter().for_each(|diagnostic| tracing::warn!("{}", diagnostic.summary()));
    if config.limits() != pool.limits() {
        tracing::warn!("changes to `limits` take effect when mcpool is started again");
    }
    pool.reload(config);
    Ok(())
}

/// Says why `config` must not replace the pool's, if it must not.
pub fn check_replacement(context: &Context, pool: &Pool, config: &Config) -> Result<(), String> {
    let running = pool.config();
    if config.files().is_empty() && !running.files().is_empty() {
        return Err("the file is gone".to_owned());
    }
    if config.agent(context.agent_name()).is_none() {
        return Err(format!(
            "it lacks the agent {:?}, which is being served",
            context.agent_name()
        ));
    }
    // A mistake in the entry of a working server must not stop that server.
    let current = pool.status();
    let works = |new: &ServerStatus| {
        current.iter().any(|old| {
            (&old.agent, &old.name) == (&new.agent, &new.name) && old.state != ServerState::Invalid
        })
    };
    if let Some(broken) = Pool::new(config.clone())
        .status()
        .into_iter()
        .find(|new| new.state == ServerState::Invalid && works(new))
    {
        return Err(format!("server {:?}: {}", broken.name, broken.error.unwrap_or_default()));
    }
    Ok(())
}

/// A hash that is equal for two processes that read the same version of the same config files, and
/// use the same store.
pub fn config_fingerprint(context: &Context) -> String {
    let files = watched_paths(context).into_iter().map(|path| path.canonicalize().unwrap_or(path));
    let files: Vec<_> = files.collect();
    let settings = ["MCPOOL_STORE", "MCPOOL_SAFE_MODE"].map(std::env::var_os);
    let mut hasher = DefaultHasher::new();
    (file_stamps(&files), files, settings).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn watched_paths(context: &Context) -> Vec<PathBuf> {
    [
        context.config_paths(),
        vec![context.home.secrets_file(), StoredSecrets::stamp_file(&context.home)],
    ]
    .concat()
}

/// Waits until the files differ from `loaded` and have stopped changing.
async fn changed(paths: &[PathBuf], loaded: &FileStamps) {
    let mut seen = loaded.clone();
    loop {
        tokio::time::sleep(if seen == *loaded { POLL } else { DEBOUNCE }).await;
        let before = std::mem::replace(&mut seen, file_stamps(paths));
        if seen == before && seen != *loaded {
            return;
        }
    }
}

fn file_stamps(paths: &[PathBuf]) -> FileStamps {
    paths
        .iter()
        .map(|path| path.metadata().ok().map(|file| (file.len(), file.modified().ok())))
        .collect()
}
