//! Following the config files while a gateway runs.
//!
//! The files are polled, which unlike change events also works through symbolic links, mounted
//! volumes and editors that replace a file.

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
}

impl<'a> Reloader<'a> {
    /// It is made before the config is first read, so that no change is missed.
    pub fn new(context: &'a Context) -> std::io::Result<Self> {
        let paths = [context.config_paths(), vec![context.home.secrets_file()]].concat();
        Ok(Self {
            context,
            signals: Signals::to_reload()?,
            loaded: stamps(&paths),
            paths,
            fault: None,
        })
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
        self.fault = self.reload(pool).err();
        match &self.fault {
            None => tracing::info!("reloaded the config"),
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
