//! Turns a server's settings into a command: its environment, and the file to run.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use super::launcher_folders::launcher_folders;
use super::{SpawnError, platform};
use crate::config::CommandSpec;

/// The variables that every child gets, besides `XDG_*` and `LC_*`: those of the account, of the
/// desktop, and those that name a company's certificate authority. Any other may be another server's
/// secret.
const INHERITED: &str = "PATH HOME USER LOGNAME LANG TERM SHELL TMPDIR TZ \
    DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS BROWSER __CF_USER_TEXT_ENCODING \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA REQUESTS_CA_BUNDLE \
    CURL_CA_BUNDLE GIT_SSL_CAINFO AWS_CA_BUNDLE PIP_CERT UV_NATIVE_TLS DENO_CERT \
    NVM_DIR FNM_DIR VOLTA_HOME ASDF_DATA_DIR MISE_DATA_DIR";

/// The variables that Windows programs need, which a child inherits in any letter case.
const INHERITED_IN_ANY_CASE: &str = "ALLUSERSPROFILE APPDATA COMMONPROGRAMFILES \
    COMMONPROGRAMFILES(X86) COMMONPROGRAMW6432 COMPUTERNAME COMSPEC HOMEDRIVE HOMEPATH \
    LOCALAPPDATA NUMBER_OF_PROCESSORS OS PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES \
    PROGRAMFILES(X86) PROGRAMW6432 PUBLIC SYSTEMDRIVE SYSTEMROOT TEMP TMP USERDOMAIN USERNAME \
    USERPROFILE WINDIR";

type Environment = BTreeMap<OsString, OsString>;

/// Builds the command for `launch`. `parent` is this process's environment, which the child
/// inherits from unless `launch` carries a client's environment.
pub(super) fn prepare(
    launch: &CommandSpec,
    parent: impl Iterator<Item = (OsString, OsString)>,
) -> Result<Command, SpawnError> {
    let parent: Vec<_> = match &launch.parent_env {
        Some(client) => client.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        None => parent.collect(),
    };
    let parent = parent.into_iter();
    let parent: Environment =
        parent.map(|(name, value)| (platform::variable_name(name), value)).collect();
    let mut variables = parent.clone();
    variables.retain(|name, _| {
        name.to_str().is_some_and(|it| is_inherited(it) && !launch.inherit_env.excludes(it))
    });
    for (name, value) in launch.inherited.iter().chain(&launch.env) {
        variables.insert(platform::variable_name(name.into()), value.into());
    }

    let cwd = launch.cwd.as_ref().map(|cwd| expand_home(cwd, &parent));
    if let Some(cwd) = cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
        return Err(SpawnError::NoDirectory(cwd.clone()));
    }
    let search = variables.get(OsStr::new("PATH")).cloned();
    let search = search.unwrap_or_else(|| platform::DEFAULT_PATH.into());
    let mut folders: Vec<PathBuf> = env::split_paths(&search).collect();
    let program = find_program(launch.command.trim(), &folders, cwd.as_deref(), &parent)?;

    // `npx` runs whichever `node` is on the path, and should get the one beside it. An editor that
    // names a program by its path has put the folders in its own order, which stays.
    if let Some(folder) = program.parent().filter(|own| !folders.iter().any(|f| f == own)) {
        let is_editors_choice =
            launch.parent_env.is_some() && Path::new(&launch.command).has_root();
        folders.insert(if is_editors_choice { folders.len() } else { 0 }, folder.to_owned());
    }
    // The shims of asdf run `asdf` itself.
    if let Some(root) = program.parent().filter(|it| it.ends_with("shims")).and_then(Path::parent) {
        folders.extend(Some(root.join("bin")).filter(|it| it.is_dir() && !folders.contains(it)));
    }
    variables.insert("PATH".into(), env::join_paths(folders).unwrap_or(search));

    let mut command = Command::new(program);
    command.args(&launch.args).env_clear().envs(variables);
    if let Some(cwd) = cwd {
        command.current_dir(cwd);
    }
    Ok(command)
}

/// The file that `launch` would run. Symlinks in the path of its folder are resolved, so that two
/// search paths which lead to one program give one answer.
pub(crate) fn program_of(launch: &CommandSpec) -> Option<String> {
    let program = PathBuf::from(prepare(launch, env::vars_os()).ok()?.get_program());
    let program = dunce::canonicalize(program.parent()?).ok()?.join(program.file_name()?);
    program.into_os_string().into_string().ok()
}

fn is_inherited(name: &str) -> bool {
    INHERITED.split(' ').any(|known| known == name)
        || name.starts_with("XDG_")
        || name.starts_with("LC_")
        || INHERITED_IN_ANY_CASE.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}

fn expand_home(path: &Path, parent: &Environment) -> PathBuf {
    let home = ["HOME", "USERPROFILE"].iter().find_map(|name| parent.get(OsStr::new(name)));
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => Path::new(home).join(rest),
        _ => path.to_owned(),
    }
}

/// Finds the program's absolute path. Symlinks stay unresolved, since a virtual environment's
/// `python` is a symlink.
fn find_program(
    command: &str,
    folders: &[PathBuf],
    cwd: Option<&Path>,
    parent: &Environment,
) -> Result<PathBuf, SpawnError> {
    let mut candidates = Vec::new();
    if command.contains(path::is_separator) {
        candidates.push(expand_home(Path::new(command), parent));
    } else {
        // An empty entry would mean the working directory, which nobody intends.
        let named = folders.iter().filter(|folder| !folder.as_os_str().is_empty());
        candidates.extend(named.map(|folder| folder.join(command)));
        let is_on_path =
            |file: &PathBuf| file.is_absolute() && platform::is_executable(file) && file.is_file();
        if !candidates.iter().any(is_on_path) {
            candidates.extend(launcher_folders(parent).iter().map(|folder| folder.join(command)));
        }
    }

    let files: Vec<PathBuf> = candidates
        .into_iter()
        .filter_map(|candidate| path::absolute(cwd.unwrap_or(Path::new("")).join(candidate)).ok())
        .flat_map(|it| {
            platform::program_files(it, parent.get(OsStr::new("PATHEXT")).map(|it| &**it))
        })
        .filter(|file| file.is_file())
        .collect();
    match (files.iter().find(|file| platform::is_executable(file)), files.first()) {
        (Some(program), _) => Ok(program.clone()),
        (None, Some(file)) => Err(SpawnError::NotExecutable(file.clone())),
        (None, None) if command.contains(' ') && !Path::new(command).is_absolute() => {
            Err(SpawnError::ArgumentsInCommand(command.to_owned()))
        }
        (None, None) => Err(SpawnError::NoProgram(command.to_owned())),
    }
}
