//! Which files Windows can run for a command. It has no system call, so that any system can test it.

use std::path::{Path, PathBuf};

/// The extensions that can be started without a file association, in the usual order of `PATHEXT`.
/// The standard library quotes the arguments of the last two, so that `cmd.exe` reads them as text.
const RUNNABLE: [&str; 4] = ["com", "exe", "bat", "cmd"];

pub(super) fn is_runnable(file: &Path) -> bool {
    file.extension().is_some_and(|own| RUNNABLE.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

/// The path itself, and then the path with each extension of `pathext` that can be run.
pub(super) fn candidates(path: PathBuf, pathext: Option<&str>) -> Vec<PathBuf> {
    let known = |it: &str| {
        RUNNABLE.into_iter().find(|own| it.trim().trim_start_matches('.').eq_ignore_ascii_case(own))
    };
    let listed = pathext.map(|list| Vec::from_iter(list.split(';').filter_map(known)));
    let extensions = listed.filter(|it| !it.is_empty()).unwrap_or(RUNNABLE.into());
    let extended = Vec::from_iter(extensions.iter().map(|it| path.with_added_extension(it)));
    std::iter::once(path).chain(extended).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pathext_orders_the_files_that_can_be_run() {
        let runnable = |command: &str, pathext| {
            let files =
                candidates(command.into(), pathext).into_iter().filter(|it| is_runnable(it));
            Vec::from_iter(files.map(|it| it.display().to_string())).join(" ")
        };
        assert_eq!(runnable("npx", Some(".CMD;.JS; .Exe;")), "npx.cmd npx.exe");
        assert_eq!(runnable("py3.1", None), "py3.1.com py3.1.exe py3.1.bat py3.1.cmd");
        assert_eq!(runnable("a.CMD", Some(".EXE")), "a.CMD a.CMD.exe");
    }
}
