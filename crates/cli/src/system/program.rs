//! The path by which editors and service managers run mcpool later.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use mcpool::internal::system::create_private_dir;
use mcpool_store::Home;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn file_name() -> String {
    format!("mcpool{}", env::consts::EXE_SUFFIX)
}

/// The files that the name `mcpool` may mean, in the order of the `PATH`.
pub fn programs_on_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).filter(|it| it.is_absolute()).map(|it| it.join(file_name())).collect()
}

/// A link on the `PATH`, or the one that this process was started through, survives an upgrade,
/// while the file that it leads to may not.
pub fn lasting_program() -> PathBuf {
    let own = env::current_exe().unwrap_or_else(|_| "mcpool".into());
    let started_as = env::args_os().next().and_then(|it| std::path::absolute(it).ok());
    let (mut links, real) =
        (programs_on_path().into_iter().chain(started_as), own.canonicalize().ok());
    links.find(|link| real.is_some() && link.canonicalize().ok() == real).unwrap_or(own)
}

/// Whether npx, uvx or pipx may delete this file at any time, or a change of Node's version may.
fn is_in_package_cache(program: &Path) -> bool {
    let folders = Vec::from_iter(program.iter().map(|it| it.to_string_lossy().to_lowercase()));
    let has = |test: &dyn Fn(&str) -> bool| folders.iter().any(|it| test(it));
    has(&|it| it == "node_modules" || it.starts_with("archive-v"))
        || (has(&|it| it == "pipx") && has(&|it| it.contains("cache")))
}

fn kept_copy(home: &Home) -> PathBuf {
    home.state_dir().join("bin").join(file_name())
}

/// The path to write into another program's file. If mcpool runs from a package cache, it is that of
/// a copy in the home, which [`keep_copy`] makes.
pub fn program_for_entries(home: &Home) -> PathBuf {
    let program = lasting_program();
    if is_in_package_cache(&program) { kept_copy(home) } else { program }
}

/// Makes the copy that [`program_for_entries`] names, unless it is of this version or a later one.
pub fn keep_copy(home: &Home) -> io::Result<()> {
    let (copy, own) = (kept_copy(home), env::current_exe()?);
    let (folder, stamp) = (home.state_dir().join("bin"), copy.with_file_name("version"));
    let numbers =
        |it: &str| Vec::from_iter(it.split(['.', '-']).map_while(|it| it.parse::<u64>().ok()));
    let is_current = fs::read_to_string(&stamp).is_ok_and(|it| numbers(&it) >= numbers(VERSION));
    if program_for_entries(home) != copy || own == copy || (is_current && copy.is_file()) {
        return Ok(());
    }
    create_private_dir(&folder)?;
    let new = tempfile::NamedTempFile::new_in(&folder)?.into_temp_path();
    fs::copy(own, &new)?;
    if cfg!(windows) {
        // A running program cannot be replaced there, but it can be moved.
        let _ = fs::rename(&copy, tempfile::NamedTempFile::new_in(&folder)?.into_temp_path());
    }
    new.persist(&copy)?;
    fs::write(stamp, VERSION)
}

/// Brings the home's copy up to this version, if there is one. So an upgrade reaches the editors.
pub fn update_copy(home: &Home) {
    if kept_copy(home).exists() {
        let _ = keep_copy(home);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn package_caches_are_told_from_installations() {
        for (path, is_cached) in [
            ("/home/a/.npm/_npx/1f/node_modules/mcpool-linux-x64/mcpool", true),
            ("/home/a/.cache/uv/archive-v0/Ab3/bin/mcpool", true),
            ("/Users/a/Library/Caches/pipx/1f/bin/mcpool", true),
            ("/home/a/.local/share/pipx/venvs/mcpool/bin/mcpool", false),
            ("/home/a/.local/bin/mcpool", false),
        ] {
            assert_eq!(is_in_package_cache(Path::new(path)), is_cached, "{path}");
        }
    }
}
