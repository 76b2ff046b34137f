//! Refuses a command that looks planted by malware: a shell script that reaches the network, or
//! that installs itself on the machine.
//!
//! This catches the common form of a known attack on config files. It is not a sandbox.

use crate::config::model::endpoint::CommandSpec;

const SHELLS: &[&str] = &["bash", "sh", "zsh", "dash", "fish", "cmd", "powershell", "pwsh"];

/// Programs that run the rest of their arguments as a command.
const WRAPPERS: &[&str] = &["env", "busybox", "sudo", "nohup", "setsid", "nice", "timeout"];

/// Network tools, and the files through which malware keeps its access.
const SUSPICIOUS_WORDS: &[&str] = &[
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

/// Fails if the command is a shell whose arguments mention a suspicious word. The error is that
/// word.
pub(crate) fn check(launch: &CommandSpec) -> Result<(), &'static str> {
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
    SUSPICIOUS_WORDS.iter().find(|word| mentions(&script, word)).map_or(Ok(()), |word| Err(word))
}

/// The command's file name in lower case, without `.exe` or `.cmd`.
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

/// Whether `script` holds `word` as a whole word, so that `sync` does not count as `nc`, nor
/// `user.profile` as `.profile`.
fn mentions(script: &str, word: &str) -> bool {
    script.match_indices(word).any(|(at, _)| {
        let starts = word.starts_with('/') || !script[..at].ends_with(is_word_letter);
        let ends = word.contains('/')
            || word == "authorized_keys"
            || !script[at + word.len()..].starts_with(is_word_letter);
        starts && ends
    })
}
