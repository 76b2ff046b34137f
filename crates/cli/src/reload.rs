//! Following the config files while a gateway runs.
//!
//! The files are polled, which unlike change events also works through symbolic links, mounted
//! volumes and editors that replace a file.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use mcpool::{Pool, ServerState, ServerStatus};

use crate::context::Context;
use crate::system::Signals;

const POLL: Duration = Duration::from_millis(500);
/// A file is read only once it has stayed the same for this long, since saving takes steps.
const SETTLE: Duration = Duration::from_millis(100);

type Stamps = Vec<Option<(u64, Option<SystemTime>)>>;

pub struct Reloader<'a> {
    context: &'a Context,
    signals: Signals,
    paths: Vec<PathBuf>,
    loaded: Stamps,
    fault: Option<String>,
    /// That of the running config.
    edition: String,
    edition_file: Option<PathBuf>,
}

impl<'a> Reloader<'a> {
    /// It is made before the config is first read, so that no change is missed.
    pub fn new(context: &'a Context) -> std::io::Result<Self> {
        let paths = sources(context);
        Ok(Self {
            context,
            signals: Signals::to_reload()?,
            loaded: stamps(&paths),
            paths,
            fault: None,
            edition: edition(context),
            edition_file: None,
        })
    }

    /// Keeps the [`edition`] of the running config in this file, for the other commands.
    pub fn publishing(self, edition_file: Option<PathBuf>) -> Self {
        let reloader = Self { edition_file, ..self };
        reloader.publish();
        reloader
    }

    /// Without the file, the other commands start servers of their own.
    fn publish(&self) {
        let _ = self.edition_file.as_ref().map(|file| std::fs::write(file, &self.edition));
    }

    /// Runs for ever.
    pub async fn follow(mut self, pool: &Pool) {
        loop {
            self.next(pool).await;
        }
    }

    /// Waits for the next change, and applies it. Dropping the future loses none.
    pub async fn next(&mut self, pool: &Pool) {
        self.watch_also(pool.config().files());
        tokio::select! {
            () = self.signals.next() => {}
            () = changed(&self.paths, &self.loaded) => {}
        }
        self.apply(pool);
    }

    /// Applies a change that polling has not seen yet, and says whether there was one.
    #[cfg(unix)]
    pub fn catch_up(&mut self, pool: &Pool) -> bool {
        let has_changed = stamps(&self.paths) != self.loaded;
        if has_changed {
            self.apply(pool);
        }
        has_changed
    }

    /// Why the files as they are now were refused.
    #[cfg(unix)]
    pub fn fault(&self) -> Option<String> {
        self.fault.clone()
    }

    fn apply(&mut self, pool: &Pool) {
        self.loaded = stamps(&self.paths);
        let edition = edition(self.context);
        self.fault = self.reload(pool).err();
        match &self.fault {
            None => {
                self.edition = edition;
                self.publish();
                tracing::info!("reloaded the config");
            }
            Some(reason) => {
                tracing::error!("the running config stays, as the new one has an error: {reason}");
            }
        }
    }

    /// A folder given as config stands for the files in it.
    fn watch_also(&mut self, files: &[PathBuf]) {
        let more: Vec<_> =
            files.iter().filter(|file| !self.paths.contains(file)).cloned().collect();
        self.loaded.extend(stamps(&more));
        self.paths.extend(more);
    }

    fn reload(&self, pool: &Pool) -> Result<(), String> {
        let (config, running) = (
            self.context.read_config().map_err(|error| error.diagnostic().summary())?,
            pool.config(),
        );
        if config.files().is_empty() && !running.files().is_empty() {
            return Err("the file is gone".to_owned());
        }
        if config.agent(self.context.agent_name()).is_none() {
            return Err(format!(
                "it lacks the agent {:?}, which is being served",
                self.context.agent_name()
            ));
        }
        // A slip in the entry of a working server must not stop that server.
        let current = pool.status();
        let works = |new: &ServerStatus| {
            current.iter().any(|old| {
                (&old.agent, &old.name) == (&new.agent, &new.name)
                    && old.state != ServerState::Invalid
            })
        };
        if let Some(broken) = Pool::new(config.clone())
            .status()
            .into_iter()
            .find(|new| new.state == ServerState::Invalid && works(new))
        {
            return Err(format!("server {:?}: {}", broken.name, broken.error.unwrap_or_default()));
        }
        config
            .diagnostics()
            .iter()
            .for_each(|diagnostic| tracing::warn!("{}", diagnostic.summary()));
        if config.limits() != pool.limits() {
            tracing::warn!("changes to `limits` take effect when mcpool is started again");
        }
        pool.reload(config);
        Ok(())
    }
}

/// The same for two processes that read the same files, in the same state, over the same store.
pub fn edition(context: &Context) -> String {
    let files = sources(context).into_iter().map(|path| path.canonicalize().unwrap_or(path));
    let files: Vec<_> = files.collect();
    let settings = ["MCPOOL_STORE", "MCPOOL_SAFE_MODE"].map(std::env::var_os);
    let mut hasher = DefaultHasher::new();
    (stamps(&files), files, settings).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn sources(context: &Context) -> Vec<PathBuf> {
    [context.config_paths(), vec![context.home.secrets_file()]].concat()
}

async fn changed(paths: &[PathBuf], loaded: &Stamps) {
    let mut seen = loaded.clone();
    loop {
        tokio::time::sleep(if seen == *loaded { POLL } else { SETTLE }).await;
        let before = std::mem::replace(&mut seen, stamps(paths));
        if seen == before && seen != *loaded {
            return;
        }
    }
}

fn stamps(paths: &[PathBuf]) -> Stamps {
    paths
        .iter()
        .map(|path| path.metadata().ok().map(|file| (file.len(), file.modified().ok())))
        .collect()
}
