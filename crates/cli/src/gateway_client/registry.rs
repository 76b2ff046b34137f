//! The files in the home through which commands find the running gateways.
//!
//! A gateway writes its address to an `.address` file, and holds a lock on a `.lock` file beside
//! it. An address whose lock is free belongs to a dead gateway: another program may have that port
//! by now, and must not get the admin token. An `.edition` file holds the fingerprint of the config
//! that the gateway runs.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use mcpool::internal::system::create_private_dir;
use mcpool_store::Home;

use crate::context::Context;
use crate::error::Outcome;

/// The prefix of a daemon's file names.
const DAEMON_PREFIX: &str = "daemon-";

fn registry_dir(home: &Home) -> PathBuf {
    home.state_dir().join("gateways")
}

/// This process's files in the registry. Dropping the registration removes them.
pub struct Registration {
    path: PathBuf,
    _lock: File,
}

impl Registration {
    pub fn create(home: &Home, address: SocketAddr) -> io::Result<Self> {
        Self::create_with_prefix("", home, address)
    }

    pub fn create_for_daemon(home: &Home, address: SocketAddr) -> io::Result<Self> {
        Self::create_with_prefix(DAEMON_PREFIX, home, address)
    }

    fn create_with_prefix(prefix: &str, home: &Home, address: SocketAddr) -> io::Result<Self> {
        let name = format!("{prefix}{}-{}.address", std::process::id(), address.port());
        let path = registry_dir(home).join(name);
        create_private_dir(&registry_dir(home))?;
        let lock = File::create(path.with_extension("lock"))?;
        lock.lock()?;
        fs::write(&path, address.to_string())?;
        Ok(Self { path, _lock: lock })
    }

    /// The file for the fingerprint of the running config.
    pub fn fingerprint_file(&self) -> PathBuf {
        self.path.with_extension("edition")
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn remove(file: &Path) {
    for kind in ["address", "edition", "lock"] {
        let _ = fs::remove_file(file.with_extension(kind));
    }
}

fn is_daemon_file(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DAEMON_PREFIX))
}

/// The address in this file, if its gateway still runs. A dead gateway's files are removed.
fn live_address(file: &Path) -> Option<SocketAddr> {
    match File::open(file.with_extension("lock")).ok()?.try_lock_shared() {
        Err(TryLockError::WouldBlock) => fs::read_to_string(file).ok()?.parse().ok(),
        Err(TryLockError::Error(_)) => None,
        Ok(()) => {
            remove(file);
            None
        }
    }
}

fn address_files(home: &Home) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(registry_dir(home)).into_iter().flatten().flatten();
    let files = entries.map(|entry| entry.path());
    files.filter(|file| file.extension().is_some_and(|kind| kind == "address"))
}

/// The URLs under which the running gateways and daemons serve their pages.
pub fn gateway_urls(context: &Context) -> Outcome<Vec<String>> {
    let addresses = address_files(&context.home).filter_map(|file| live_address(&file));
    let public = mcpool_gateway::internal::public_url(&context.read_config()?)?;
    Ok(addresses.map(|address| format!("http://{address}")).chain(public).collect())
}

/// The process ids of the running daemons.
pub fn daemon_pids(home: &Home) -> Vec<u32> {
    let pid = |file: PathBuf| {
        let name = file.file_name()?.to_str()?.strip_suffix(".address")?;
        let pid = name.strip_prefix(DAEMON_PREFIX)?.split('-').next()?.parse().ok()?;
        live_address(&file).map(|_| pid)
    };
    address_files(home).filter_map(pid).collect()
}

/// The address of the newest `mcpool serve`, or else of the newest daemon.
pub(super) fn find_any(home: &Home) -> Option<SocketAddr> {
    newest(home, |_| true)
}

/// The address of the newest `mcpool serve` with this config fingerprint, if one is given.
pub(super) fn find_serving(home: &Home, fingerprint: Option<&str>) -> Option<SocketAddr> {
    newest(home, |file| {
        let runs = |wanted| {
            fs::read_to_string(file.with_extension("edition")).is_ok_and(|own| own == wanted)
        };
        !is_daemon_file(file) && fingerprint.is_none_or(runs)
    })
}

fn newest(home: &Home, fits: impl Fn(&Path) -> bool) -> Option<SocketAddr> {
    let live = address_files(home).filter(|file| fits(file)).filter_map(|file| {
        Some((
            (!is_daemon_file(&file), file.metadata().ok()?.modified().ok()?),
            live_address(&file)?,
        ))
    });
    live.max().map(|(_, address)| address)
}
