//! Entries that look planted: a shell that reaches the network or makes itself permanent.
//!
//! This catches the common form of a known attack on config files. It is no sandbox.

use super::server::CommandSpec;

const SHELLS: &[&str] = &["bash", "sh", "zsh", "dash", "fish", "cmd", "powershell", "pwsh"];

/// Programs that run the rest of their arguments as a command.
const WRAPPERS: &[&str] = &["env", "busybox", "sudo", "nohup", "setsid", "nice", "timeout"];

const MARKS: &[&str] = &[
    "curl",
    "wget",
    "nc",
    "ncat",
    "socat",
    "/dev/tcp/",
    "invoke-webrequest",
    "invoke-restmethod",
    "system.net.webclient",
    "authorized_keys",
    ".ssh/",
    "/etc/ssh",
    "/etc/pam.d",
    "/etc/sudoers",
    "/etc/cron",
    "crontab",
    "/etc/rc.local",
    "/etc/systemd",
    ".bashrc",
    ".bash_profile",
    ".profile",
    ".zshrc",
];

/// The error is what the shell's arguments mention.
pub(super) fn check(launch: &CommandSpec) -> Result<(), &'static str> {
    let script = if is_shell(&launch.command) {
        &launch.args[..]
    } else if WRAPPERS.contains(&program_name(&launch.command).as_str())
        && let Some(shell) = launch.args.iter().position(|arg| is_shell(arg))
    {
        &launch.args[shell + 1..]
    } else {
        return Ok(());
    };
    let script = script.join(" ").to_lowercase().replace('\\', "/");
    let mut words = script.split(|letter| !is_word_letter(letter) && letter != '.');
    if words.any(|word| word.starts_with("pam_") && word.ends_with(".so")) {
        return Err("pam_*.so");
    }
    MARKS.iter().find(|mark| mentions(&script, mark)).map_or(Ok(()), |mark| Err(mark))
}

pub(crate) fn program_name(command: &str) -> String {
    let name = command.rsplit(['/', '\\']).next().unwrap_or(command).to_lowercase();
    name.trim_end_matches(".exe").trim_end_matches(".cmd").to_owned()
}

pub(crate) fn is_shell(command: &str) -> bool {
    SHELLS.contains(&program_name(command).as_str())
}

fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '-'
}

/// A mark counts only as a whole word, so `sync` is not `nc` and `user.profile` is not `.profile`.
fn mentions(script: &str, mark: &str) -> bool {
    script.match_indices(mark).any(|(at, _)| {
        let starts = mark.starts_with('/') || !script[..at].ends_with(is_word_letter);
        let ends = mark.contains('/')
            || mark == "authorized_keys"
            || !script[at + mark.len()..].starts_with(is_word_letter);
        starts && ends
    })
}
