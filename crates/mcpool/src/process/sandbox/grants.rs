//! Which paths a sandbox opens.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Grounds, SandboxError};
use crate::config::Sandbox;

/// Programs, and the settings that they need in order to run. `/etc` also holds keys, and `/proc`
/// other servers' arguments, so neither is opened whole.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /home/linuxbrew/.linuxbrew \
    /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/ld.so.preload \
    /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/resolv.conf \
    /etc/gai.conf /etc/services /etc/protocols /etc/localtime /etc/timezone /etc/locale.alias \
    /etc/os-release /etc/debian_version /etc/mime.types /etc/fonts /etc/gitconfig \
    /etc/gitattributes /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf \
    /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/openssl.cnf \
    /etc/crypto-policies /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime \
    /proc/version /proc/filesystems /proc/sys/vm /sys/devices/system/cpu /sys/fs/cgroup \
    /sys/kernel/mm/transparent_hugepage /dev/random /dev/urandom";
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full"];
/// Debian keeps part of these runtimes in `/etc`, under names that hold their versions.
const RUNTIMES_IN_ETC: &[&str] = &["python3", "java-"];
/// What a launcher runs from beside itself.
const COMPANIONS: &[&str] = &["node", "bun", "uv"];
/// What Node reads below its prefix. Conda keeps the last two there.
const NODE_PARTS: &[&str] = &["lib", "ssl/openssl.cnf", "ssl/cacert.pem"];
/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// Real paths, without links.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux can enforce them"))]
pub(crate) struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    listed: Vec<PathBuf>,
}

impl Grants {
    /// `own` are the folders that were made for this server.
    pub(super) fn new(
        grounds: &Grounds,
        sandbox: &Sandbox,
        program: &Path,
        own: &[&Path],
    ) -> Result<Self, SandboxError> {
        let open = |path: &PathBuf| {
            path.canonicalize().map_err(|error| SandboxError::Missing(path.clone(), error))
        };
        let mut write = sandbox.write.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let mut read = sandbox.read.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let is_redirectable = |path: &PathBuf| has_link_within(path, &write, MAX_LINKS);
        if let Some(path) = sandbox.read.iter().chain(&sandbox.write).find(|it| is_redirectable(it))
        {
            return Err(SandboxError::Redirectable(path.clone()));
        }
        let listed = [&read[..], &write].concat();
        let implied = system().chain(installation(program).filter(|it| !is_redirectable(it)));
        read.extend(implied.filter_map(|path| path.canonicalize().ok()));

        let hidden: Vec<_> = grounds.hidden.iter().map(|path| real(path)).collect();
        // The folder of a config that is a link holds what decides where the link leads.
        let configs = grounds.config_files.lock().clone();
        let configs = configs.iter().flat_map(|file| {
            let beside = file.parent().zip(file.file_name());
            beside.map(|(folder, name)| real(folder).join(name)).into_iter().chain([real(file)])
        });
        refuse_overlap(&[&read[..], &write].concat(), &hidden)?;
        refuse_overlap(&write, &configs.collect::<Vec<_>>())?;

        let devices = DEVICES.iter().map(Path::new);
        write.extend(own.iter().copied().chain(devices).filter_map(|it| it.canonicalize().ok()));
        Ok(Self { read, write, listed })
    }

    /// Whether `path` is one of the listed paths, or below one.
    pub(super) fn lists(&self, path: &Path) -> bool {
        self.listed.iter().any(|listed| path.starts_with(listed))
    }
}

fn system() -> impl Iterator<Item = PathBuf> {
    let is_runtime = |entry: &fs::DirEntry| {
        RUNTIMES_IN_ETC.iter().any(|name| entry.file_name().to_string_lossy().starts_with(name))
    };
    let runtimes = fs::read_dir("/etc").into_iter().flatten().flatten().filter(is_runtime);
    SYSTEM.split(' ').map(PathBuf::from).chain(runtimes.map(|entry| entry.path()))
}

/// The program, and the rest of a Node or uv that is installed outside the system's folders.
fn installation(program: &Path) -> impl Iterator<Item = PathBuf> {
    let folder = program.parent().unwrap_or(program);
    let companions = COMPANIONS.iter().map(|name| folder.join(name)).filter(|it| it.is_file());
    let node = folder.parent().filter(|prefix| prefix.join("lib/node_modules/npm").is_dir());
    let node = node.into_iter().flat_map(|it| NODE_PARTS.iter().map(|part| it.join(part)));
    [program.to_owned()].into_iter().chain(companions).chain(node)
}

/// Landlock can only allow, so a path cannot be opened in part.
fn refuse_overlap(opened: &[PathBuf], guarded: &[PathBuf]) -> Result<(), SandboxError> {
    for path in opened {
        if let Some(own) = guarded.iter().find(|it| it.starts_with(path) || path.starts_with(it)) {
            return Err(SandboxError::OpensOwn(path.clone(), own.clone()));
        }
    }
    Ok(())
}

/// Whether the way to `path` follows a link in one of `folders`.
fn has_link_within(path: &Path, folders: &[PathBuf], links_left: usize) -> bool {
    path.ancestors().any(|step| {
        let (Ok(target), Some(parent)) = (fs::read_link(step), step.parent()) else { return false };
        let parent = real(parent);
        links_left == 0
            || folders.iter().any(|folder| parent.starts_with(folder))
            || has_link_within(&parent.join(target), folders, links_left - 1)
    })
}

/// A path without links, whose end need not exist yet.
fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(Path::new(".").join(path)).unwrap_or(path.to_owned());
    let resolve = |existing: &Path| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.join(rest).components().collect())
    };
    path.ancestors().find_map(resolve).unwrap_or(path.clone())
}
