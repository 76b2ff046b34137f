//! The folders in which installers and version managers put programs such as `npx` and `uvx`. An
//! editor that is started from a desktop has none of them on its `PATH`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

const SYSTEM_FOLDERS: [&str; 4] =
    ["/usr/local/bin", "/opt/homebrew/bin", "/opt/local/bin", "/home/linuxbrew/.linuxbrew/bin"];
/// How many of nvm's aliases are followed: `default` may name `lts/*`, which names `lts/jod`.
const MAX_ALIASES: usize = 8;

/// The folders to search after `PATH`, in order. `variables` is the parent's environment.
pub(super) fn launcher_folders(variables: &BTreeMap<OsString, OsString>) -> Vec<PathBuf> {
    let named = |name: &str| {
        variables.get(OsStr::new(name)).map(PathBuf::from).filter(|path| path.is_absolute())
    };
    let mut folders = Vec::from_iter(named("MCPOOL_HOME").map(|home| home.join("node/bin")));
    if let Some(home) = named("HOME").or_else(|| named("USERPROFILE")) {
        let root = |name: &str, usual: &str| named(name).unwrap_or_else(|| home.join(usual));
        let data = root("XDG_DATA_HOME", ".local/share");
        folders.push(home.join(".local/bin"));
        let nvm = [root("NVM_DIR", ".nvm"), root("XDG_CONFIG_HOME", ".config").join("nvm")];
        folders.extend(nvm.iter().filter_map(|root| nvm_default(root)));
        let fnm =
            [data.join("fnm"), home.join(".fnm"), home.join("Library/Application Support/fnm")];
        folders.extend(named("FNM_DIR").into_iter().chain(fnm).filter_map(|it| fnm_default(&it)));
        folders.extend([
            root("VOLTA_HOME", ".volta").join("bin"),
            named("MISE_DATA_DIR").unwrap_or(data.join("mise")).join("shims"),
            root("ASDF_DATA_DIR", ".asdf").join("shims"),
            root("BUN_INSTALL", ".bun").join("bin"),
            root("CARGO_HOME", ".cargo").join("bin"),
            home.join(".deno/bin"),
        ]);
    }
    let on_windows = [
        ("NVM_SYMLINK", ""),
        ("APPDATA", "npm"),
        ("PROGRAMFILES", "nodejs"),
        ("USERPROFILE", "scoop/shims"),
    ];
    folders.extend(on_windows.iter().filter_map(|(name, rest)| Some(named(name)?.join(rest))));
    folders.extend(SYSTEM_FOLDERS.map(PathBuf::from));
    folders
}

/// The programs of the Node that `nvm use default` would pick, or else of the newest.
fn nvm_default(root: &Path) -> Option<PathBuf> {
    let follow = |name: &String| {
        fs::read_to_string(root.join("alias").join(name)).ok().map(|it| it.trim().to_owned())
    };
    let wanted = std::iter::successors(Some("default".to_owned()), follow).take(MAX_ALIASES).last();
    let versions = root.join("versions/node");
    let found = newest(&versions, &version_numbers(&wanted?)).or_else(|| newest(&versions, &[]));
    Some(found?.join("bin"))
}

fn fnm_default(root: &Path) -> Option<PathBuf> {
    let alias = Some(root.join("aliases/default/bin")).filter(|folder| folder.is_dir());
    alias.or_else(|| Some(newest(&root.join("node-versions"), &[])?.join("installation/bin")))
}

/// The folder in `parent` with the highest version that begins with the numbers `start`.
fn newest(parent: &Path, start: &[u64]) -> Option<PathBuf> {
    let folders = fs::read_dir(parent).ok()?.flatten();
    let numbered =
        folders.map(|it| (version_numbers(&it.file_name().to_string_lossy()), it.path()));
    let fitting = numbered.filter(|(numbers, _)| !numbers.is_empty() && numbers.starts_with(start));
    fitting.max().map(|(_, folder)| folder)
}

fn version_numbers(version: &str) -> Vec<u64> {
    version.trim_start_matches('v').split('.').map_while(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_editor_from_the_dock_or_the_start_menu_gets_the_installers_folders() {
        let root = std::env::temp_dir();
        let folders = launcher_folders(&[("APPDATA".into(), root.clone().into())].into());
        assert!(
            folders.contains(&root.join("npm")) && folders.contains(&"/opt/homebrew/bin".into())
        );
    }
}
