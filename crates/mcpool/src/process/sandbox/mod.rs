//! Confines a child to its own folders and to the paths that its config lists.

mod fetch;
mod grants;
#[cfg(all(test, target_os = "linux", feature = "sandbox"))]
mod tests;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, io};

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use tempfile::TempDir;

pub(super) use self::grants::Grants;
use super::{create_private_dir, platform};
use crate::config::{CommandSpec, Sandbox};

/// The variables that say where each launcher keeps its downloads, each with its folder below the
/// server's cache.
const CACHE_VARIABLES: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "other"),
    ("npm_config_cache", "npm"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("UV_CACHE_DIR", "uv"),
    ("UV_PYTHON_INSTALL_DIR", "python"),
    ("PIPX_HOME", "pipx"),
];
const OFFLINE_VARIABLES: &[(&str, &str)] = &[("npm_config_offline", "true"), ("UV_OFFLINE", "1")];

/// Why a sandbox cannot be set up. The server does not start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SandboxError {
    #[error(
        "the sandbox cannot be enforced: {0}; run the server elsewhere, or remove `sandbox` to \
         run it with all your rights"
    )]
    Unenforceable(String),
    #[error("the sandbox lists {0:?}, which cannot be opened ({1}); create it, or remove it")]
    Missing(PathBuf, io::Error),
    #[error(
        "the sandbox would open {0:?}, and with it mcpool's own {1:?}; list narrower paths, or \
         move mcpool's"
    )]
    ExposesOwnFiles(PathBuf, PathBuf),
    #[error(
        "the sandbox lists {0:?}, which leads through a link that the server can replace; list \
         the link's target instead"
    )]
    ReplaceableSymlink(PathBuf),
    #[error("the sandbox's folders cannot be made: {0}")]
    Folders(#[from] io::Error),
    #[error("its packages could not be fetched for a sandbox without a network: {0}")]
    Fetch(String),
}

/// Where a pool's sandboxes keep their caches, and the paths that they must never be granted.
#[derive(Clone, Default)]
pub(crate) struct SandboxPaths {
    /// The folder for the servers' caches. Without it, caches last as long as the pool.
    pub cache_dir: Option<PathBuf>,
    /// The paths that no server may read or write.
    pub hidden: Vec<PathBuf>,
    /// The files that no server may write, since a server could lift its sandbox in its own config.
    pub config_files: Arc<Mutex<Vec<PathBuf>>>,
    /// The folder that is made in place of a missing `cache_dir`.
    temporary: Arc<Mutex<Option<TempDir>>>,
}

/// A child's home and temporary folder. Dropping it deletes them, which blocks.
pub(super) type ScratchDir = TempDir;

impl SandboxPaths {
    /// Sets up the sandbox of `command`, which was built for `launch`. Blocks on the file system.
    pub(super) fn confine(
        &self,
        command: &mut Command,
        launch: &CommandSpec,
        sandbox: &Sandbox,
        cache: Option<PathBuf>,
    ) -> Result<ScratchDir, SandboxError> {
        let scratch = private_temp_dir("mcpool-sandbox-")?;
        let (home, temporary) = (scratch.path().join("home"), scratch.path().join("tmp"));
        let cache = cache.unwrap_or(scratch.path().join("cache"));
        [&home, &temporary, &cache].into_iter().try_for_each(|dir| create_private_dir(dir))?;
        let program = Path::new(command.get_program());
        let grants = Grants::new(self, sandbox, program, &[scratch.path(), &cache])?;

        let is_inherited_folder = |name: &&OsStr| {
            name.to_str().is_some_and(|it| it.starts_with("XDG_") && !launch.env.contains_key(it))
        };
        let names = command.get_envs().map(|(name, _)| name);
        for name in names.filter(is_inherited_folder).map(OsStr::to_owned).collect::<Vec<_>>() {
            command.env_remove(name);
        }
        let folders = CACHE_VARIABLES.iter().map(|(name, folder)| (*name, cache.join(folder)));
        let folders = folders.chain([("HOME", home.clone()), ("TMPDIR", temporary)]);
        let offline = OFFLINE_VARIABLES.iter().filter(|_| !sandbox.network);
        let variables = folders.chain(offline.map(|(name, value)| (*name, value.into())));
        command.envs(variables.filter(|(name, _)| !launch.env.contains_key(*name)));
        // Launchers read settings from their working directory, and fail if they may not.
        if launch.cwd.is_none() && !env::current_dir().is_ok_and(|own| grants.is_listed(&own)) {
            command.current_dir(home);
        }
        platform::confine(command, sandbox, &grants)?;
        Ok(scratch)
    }

    /// The path of a server's own cache. A server that had no network gets a new cache when it is
    /// given the network, since it may have stored in the old cache what it could not send.
    pub(super) fn cache(&self, label: &str, launch: &CommandSpec) -> io::Result<PathBuf> {
        let network = launch.sandbox.as_ref().map(|sandbox| sandbox.network);
        let owner = serde_json::json!([label, launch.command, launch.args, network]);
        let name = hex::encode(&digest(&SHA256, owner.to_string().as_bytes()).as_ref()[..16]);
        let root = match (&self.cache_dir, &mut *self.temporary.lock()) {
            (Some(dir), _) => dir.clone(),
            (None, Some(made)) => made.path().to_owned(),
            (None, unmade) => unmade.insert(private_temp_dir("mcpool-caches-")?).path().to_owned(),
        };
        create_private_dir(&root)?;
        Ok(root.canonicalize()?.join(name))
    }
}

fn private_temp_dir(prefix: &str) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(prefix).tempdir()
}
