//! `mcpool completions`: prints a shell's completion script, and the names that the script asks for.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;
use mcpool::internal::calls::{ListKind, LocalClientKind};

use super::Cli;
use super::agent::{local_client, run_and_shut_down};
use crate::context::{Context, Options};
use crate::error::Outcome;

/// Each of these completes a name if `mcpool complete-names` prints any, and otherwise leaves the word
/// to the generated script. The names are never expanded by the shell.
const BASH: &str = r#"
_mcpool_with_names() {
    local name
    COMPREPLY=()
    while IFS= read -r name; do
        [[ $name == "${COMP_WORDS[COMP_CWORD]}"* ]] && COMPREPLY+=("$name")
    done < <("$1" complete-names -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
    ((${#COMPREPLY[@]})) || _mcpool "$@"
}
complete -F _mcpool_with_names -o bashdefault -o default mcpool
"#;
const ZSH: &str = r#"_mcpool() {
    local -a names=(${(f)"$(${words[1]} complete-names -- "${(@)words[2,CURRENT-1]}" 2>/dev/null)"})
    (( $#names )) && compadd -a names && return
"#;
const FISH: &str = r#"function __mcpool_names
    mcpool complete-names -- (commandline -opc)[2..] 2>/dev/null
end
complete -c mcpool -n 'count (__mcpool_names) >/dev/null' -f -a '(__mcpool_names)'
complete -c mcpool -n '__fish_seen_subcommand_from stdio' -l server -x -a '(__mcpool_names)'
"#;
/// The commands whose first argument is a server's name.
const TAKE_A_SERVER: [&str; 10] = [
    "enable",
    "disable",
    "set",
    "remove",
    "login",
    "logout",
    "logs",
    "reconnect",
    "restart",
    "stop",
];

pub fn print(shell: Shell) -> Outcome {
    // The script is buffered, as the generator panics on a failed write, such as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mcpool", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    let script = match shell {
        Shell::Bash => script + BASH,
        Shell::Zsh => script.replacen("_mcpool() {\n", ZSH, 1),
        Shell::Fish => script + FISH,
        _ => script,
    };
    Ok(io::stdout().write_all(script.as_bytes())?)
}

/// Prints the names that may follow `words` on a command line. Tools and prompts come from the cache,
/// so that no server starts.
pub async fn names(words: &[String]) -> Outcome {
    let (mut options, mut plain, mut rest) = (Options::default(), Vec::new(), words.iter());
    while let Some(word) = rest.next() {
        match word.as_str() {
            "--config" | "-c" => options.config.extend(rest.next().map(Into::into)),
            "--agent" => options.agent = rest.next().cloned(),
            _ => plain.extend(Some(word.as_str()).filter(|it| !it.starts_with('-'))),
        }
    }
    let context = Context::new(options)?;
    let kind = match (&plain[..], words.last().map_or("", String::as_str)) {
        (_, "--config" | "-c" | "--agent" | "--format") => return Ok(()),
        (["call" | "tools"] | ["policy", "test"], _) => Some(ListKind::Tools),
        (["prompt"], _) => Some(ListKind::Prompts),
        (_, "--server") => None,
        ([command], _) if TAKE_A_SERVER.contains(command) => None,
        _ => return Ok(()),
    };
    context.load_secrets().await?;
    let config = context.read_config()?;
    let print = |name: &str| {
        let is_one_word = name.chars().all(|it| it.is_alphanumeric() || "-_.@/".contains(it));
        if is_one_word { crate::output::print(name) } else { Ok(()) }
    };
    let Some(kind) = kind else {
        let servers = super::list::servers(&config, context.agent_name())?;
        return Ok(servers.iter().filter_map(|it| it["name"].as_str()).try_for_each(print)?);
    };
    let pool = context.pool(config)?;
    let client = local_client(LocalClientKind::Completion, None);
    let agent = pool.agent(context.agent_name())?.for_client(client).await?;
    run_and_shut_down(pool, agent, async |agent| {
        let catalog = agent.catalog(None).await?;
        Ok(catalog.entries(kind).iter().try_for_each(|entry| print(entry.name()))?)
    })
    .await
}
