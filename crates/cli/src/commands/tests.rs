//! Checks the manual's command lines against the real argument parser.

use clap::CommandFactory;
use clap::error::ErrorKind;
use mcpool_testkit::manual::{Page, words};

use super::*;

/// The words of `line` from `mcpool` on, if the line runs mcpool. A prompt, `env` and variable
/// assignments may come first.
fn command_in(line: &str) -> Option<Vec<String>> {
    let mut words = words(line);
    let is_prefix = |word: &String| word.contains('=') || word == "$" || word == "env";
    let start = words.iter().position(|word| !is_prefix(word))?;
    (words[start] == "mcpool" && start + 1 < words.len()).then(|| words.split_off(start))
}

#[test]
fn every_command_line_in_a_block_parses() {
    let mut parsed = 0;
    for page in Page::all() {
        let script = [page.blocks("sh"), page.blocks("console")].concat().concat();
        for command in script.replace("\\\n", " ").lines().filter_map(command_in) {
            let error = Cli::try_parse_from(&command).err();
            assert!(error.is_none(), "{}: {command:?}: {error:?}", page.name);
            parsed += 1;
        }
    }
    assert!(parsed > 40, "only {parsed} were found");
}

/// Prose may leave out what a command needs, and may name a value instead of giving one.
#[test]
fn every_command_in_prose_exists_with_its_flags() {
    use ErrorKind::*;
    for page in Page::all() {
        for command in page.spans().iter().filter_map(|span| command_in(span)) {
            let kind = Cli::try_parse_from(&command).err().map(|error| error.kind());
            let is_unknown = matches!(kind, Some(UnknownArgument | InvalidSubcommand));
            assert!(!is_unknown || command[1] == "COMMAND", "{}: {command:?}", page.name);
        }
    }
}

#[test]
fn the_page_of_commands_has_every_command() {
    let spans = Page::named("docs/reference/cli.md").spans();
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        assert!(spans.iter().any(|span| span.split(' ').next() == Some(name)), "{name}");
    }
}
