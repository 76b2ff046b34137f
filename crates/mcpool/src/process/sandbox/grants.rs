//! Which paths a sandboxed server may read and write.

use std::fs;
use std::path::{Path, PathBuf};

use super::{SandboxError, SandboxPaths};
use crate::config::Sandbox;

/// The system's programs, and the settings that they need in order to run. `/etc` also holds keys,
/// and `/proc` other servers' arguments, so neither is granted whole.
const SYSTEM_PATHS: &str = "\
    /usr /bin /sbin /lib /lib32 /lib64 /nix/store /home/linuxbrew/.linuxbrew \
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
/// The runtimes of which Debian keeps a part in `/etc`, under these prefixes and a version.
const RUNTIMES_IN_ETC: &[&str] = &["python3", "java-"];
/// The programs that a launcher runs from its own folder.
const SIBLING_PROGRAMS: &[&str] = &["node", "bun", "uv"];
/// The paths that Node reads below its installation prefix. The last two are Conda's.
const NODE_PARTS: &[&str] = &["lib", "ssl/openssl.cnf", "ssl/cacert.pem"];
/// The most symlinks that are followed in one path, which is the kernel's own limit.
const MAX_SYMLINKS: usize = 40;

/// The paths that a server may read and write, with symlinks resolved.
#[cfg_attr(
    not(all(target_os = "linux", feature = "sandbox")),
    allow(dead_code, reason = "this build cannot enforce them")
)]
pub(crate) struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// The paths that the config lists, as against those that are granted implicitly.
    listed: Vec<PathBuf>,
}

impl Grants {
    /// Works out the grants, and refuses any that would defeat the sandbox. `own` are the folders
    /// that were made for this server.
    pub(super) fn new(
        sandbox_paths: &SandboxPaths,
        sandbox: &Sandbox,
        program: &Path,
        own: &[&Path],
    ) -> Result<Self, SandboxError> {
        let open = |path: &PathBuf| {
            path.canonicalize().map_err(|error| SandboxError::Missing(path.clone(), error))
        };
        let mut write = sandbox.write.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let mut read = sandbox.read.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let is_redirectable = |path: &PathBuf| has_symlink_within(path, &write, MAX_SYMLINKS);
        if let Some(path) = sandbox.read.iter().chain(&sandbox.write).find(|it| is_redirectable(it))
        {
            return Err(SandboxError::ReplaceableSymlink(path.clone()));
        }
        let listed = [&read[..], &write].concat();
        let implied =
            system_paths().chain(installation_paths(program).filter(|it| !is_redirectable(it)));
        read.extend(implied.filter_map(|path| path.canonicalize().ok()));

        let hidden: Vec<_> =
            sandbox_paths.hidden.iter().map(|path| resolve_symlinks(path)).collect();
        // If a config file is a symlink, both the symlink and its target must be protected.
        let configs = sandbox_paths.config_files.lock().clone();
        let configs = configs.iter().flat_map(|file| {
            let beside = file.parent().zip(file.file_name());
            beside
                .map(|(folder, name)| resolve_symlinks(folder).join(name))
                .into_iter()
                .chain([resolve_symlinks(file)])
        });
        refuse_overlap(&[&read[..], &write].concat(), &hidden)?;
        refuse_overlap(&write, &configs.collect::<Vec<_>>())?;

        let devices = DEVICES.iter().map(Path::new);
        write.extend(own.iter().copied().chain(devices).filter_map(|it| it.canonicalize().ok()));
        Ok(Self { read, write, listed })
    }

    /// Whether `path` is one of the listed paths, or below one.
    pub(super) fn is_listed(&self, path: &Path) -> bool {
        self.listed.iter().any(|listed| path.starts_with(listed))
    }
}

fn system_paths() -> impl Iterator<Item = PathBuf> {
    let is_runtime = |entry: &fs::DirEntry| {
        RUNTIMES_IN_ETC.iter().any(|name| entry.file_name().to_string_lossy().starts_with(name))
    };
    let runtimes = fs::read_dir("/etc").into_iter().flatten().flatten().filter(is_runtime);
    SYSTEM_PATHS.split(' ').map(PathBuf::from).chain(runtimes.map(|entry| entry.path()))
}

/// The program, and the rest of a Node or uv that is installed outside the system's folders.
fn installation_paths(program: &Path) -> impl Iterator<Item = PathBuf> {
    let folder = program.parent().unwrap_or(program);
    let companions =
        SIBLING_PROGRAMS.iter().map(|name| folder.join(name)).filter(|it| it.is_file());
    let node = folder.parent().filter(|prefix| prefix.join("lib/node_modules/npm").is_dir());
    let node = node.into_iter().flat_map(|it| NODE_PARTS.iter().map(|part| it.join(part)));
    [program.to_owned()].into_iter().chain(companions).chain(node)
}

/// Fails if a granted path contains a protected path or lies inside one. Landlock can only allow,
/// so part of a granted path cannot be excluded.
fn refuse_overlap(granted: &[PathBuf], protected: &[PathBuf]) -> Result<(), SandboxError> {
    for path in granted {
        if let Some(own) = protected.iter().find(|it| it.starts_with(path) || path.starts_with(it))
        {
            return Err(SandboxError::ExposesOwnFiles(path.clone(), own.clone()));
        }
    }
    Ok(())
}

/// Whether resolving `path` follows a symlink that lies in one of `folders`.
fn has_symlink_within(path: &Path, folders: &[PathBuf], links_left: usize) -> bool {
    path.ancestors().any(|step| {
        let (Ok(target), Some(parent)) = (fs::read_link(step), step.parent()) else { return false };
        let parent = resolve_symlinks(parent);
        links_left == 0
            || folders.iter().any(|folder| parent.starts_with(folder))
            || has_symlink_within(&parent.join(target), folders, links_left - 1)
    })
}

/// `path` with symlinks resolved, as far as it exists.
fn resolve_symlinks(path: &Path) -> PathBuf {
    let path = std::path::absolute(Path::new(".").join(path)).unwrap_or(path.to_owned());
    let resolve = |existing: &Path| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.join(rest).components().collect())
    };
    path.ancestors().find_map(resolve).unwrap_or(path.clone())
}
