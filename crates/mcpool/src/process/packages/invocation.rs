//! Reads a launcher's arguments, in each of the ways that its unknown options allow.

use super::launchers::{LAUNCHERS, Launcher, OptionKind};
use super::{Ecosystem, Package, npm_package, python_package, without_extras};
use crate::config::program_name;

/// The most times that one command is read in a second way. Each unknown option adds a reading.
const MAX_FORKS: usize = 64;

/// One reading of a launcher's arguments.
#[derive(Clone)]
pub(super) struct Invocation<'a> {
    launcher: &'static Launcher,
    /// The arguments that are still to be read.
    rest: &'a [&'a str],
    /// How many of the launcher's subcommands have been read.
    subcommands: usize,
    /// Whether an option has named the package to run.
    is_named: bool,
    /// The first positional argument after the subcommands.
    command: Option<&'a str>,
    /// The launcher's own arguments.
    pub options: Vec<&'a str>,
    /// The packages that the launcher's options name.
    named: Vec<String>,
    /// The first option that may or may not take the next word as its value.
    pub unknown_option: Option<&'a str>,
}

impl<'a> Invocation<'a> {
    /// Every reading of a command line, or none if it runs no known launcher. The first takes each
    /// unknown option to have no value. The flag says whether the list is complete.
    pub fn readings(words: &'a [&'a str]) -> (Vec<Self>, bool) {
        let Some((program, rest)) = words.split_first() else { return (Vec::new(), true) };
        let program = program_name(program);
        let launchers = LAUNCHERS.iter().filter(|it| it.programs.contains(&program.as_str()));
        let mut pending: Vec<_> = launchers.map(|launcher| Self::new(launcher, rest)).collect();
        let (mut readings, mut forks) = (Vec::new(), 0);
        while let Some(reading) = pending.pop() {
            readings.extend(reading.read(&mut |other| {
                forks += 1;
                if forks <= MAX_FORKS {
                    pending.push(other.clone());
                }
            }));
        }
        (readings, forks <= MAX_FORKS)
    }

    fn new(launcher: &'static Launcher, rest: &'a [&'a str]) -> Self {
        Self {
            launcher,
            rest,
            subcommands: 0,
            is_named: false,
            command: None,
            options: Vec::new(),
            named: Vec::new(),
            unknown_option: None,
        }
    }

    /// The first positional argument, if that is the package to run.
    pub fn main(&self) -> Option<&'a str> {
        self.command.filter(|_| self.launcher.runs_package && !self.is_named)
    }

    /// What the launcher is to install, as the command writes it.
    pub fn specifiers(&self) -> impl Iterator<Item = &str> {
        self.main().into_iter().chain(self.named.iter().map(String::as_str))
    }

    pub fn packages(&self) -> Vec<Package> {
        let parse = match self.launcher.ecosystem {
            Ecosystem::Npm => npm_package,
            Ecosystem::PyPi => python_package,
        };
        self.specifiers().filter_map(parse).collect()
    }

    fn next_word(&mut self) -> Option<&'a str> {
        let (word, rest) = self.rest.split_first()?;
        self.rest = rest;
        Some(word)
    }

    /// Reads the remaining arguments, and gives `fork` each other reading at the point where it
    /// begins to differ. `None` if the arguments are not this launcher's.
    fn read(mut self, fork: &mut impl FnMut(&Self)) -> Option<Self> {
        while let Some(word) = self.next_word() {
            let subcommand = self.launcher.subcommands.get(self.subcommands);
            match (word, subcommand) {
                ("--", Some(_)) => {}
                ("--", None) => {
                    self.command = self.command.or(self.rest.first().copied());
                    break;
                }
                _ if word.starts_with('-') => self.read_option(word, fork),
                (_, Some(spellings)) if spellings.contains(&word) => self.subcommands += 1,
                (_, Some(_)) => return None,
                (_, None) => {
                    self.command.get_or_insert(word);
                    if !self.launcher.reads_later_options {
                        break;
                    }
                }
            }
        }
        (self.subcommands == self.launcher.subcommands.len()).then_some(self)
    }

    fn read_option(&mut self, word: &'a str, fork: &mut impl FnMut(&Self)) {
        self.options.push(word);
        let (name, attached) = word.split_once('=').map_or((word, None), |it| (it.0, Some(it.1)));
        let known = self.launcher.kind_of(name).map(|kind| (kind, attached));
        let next = self.rest.first().copied().filter(|next| !next.starts_with('-'));
        match known.or_else(|| self.short_options(word)) {
            // npm and pnpm let a flag be followed by its value.
            Some((OptionKind::Flag, None))
                if self.launcher.ecosystem == Ecosystem::Npm
                    && matches!(next, Some("true" | "false")) =>
            {
                self.fork_at_value(name, fork);
            }
            Some((OptionKind::Flag, _)) => {}
            Some((kind, attached)) => match (kind, attached.or_else(|| self.take_value())) {
                (OptionKind::Package, Some(value)) => {
                    self.is_named = true;
                    self.named.push(value.to_owned());
                }
                (OptionKind::Extra, Some(value)) => {
                    self.named.extend(without_extras(value).split(',').map(str::to_owned));
                }
                _ => {}
            },
            None => {
                if self.launcher.may_name_packages(name) {
                    self.named.extend(attached.or(next).map(str::to_owned));
                }
                if attached.is_none() && next.is_some() && self.command.is_none() {
                    self.fork_at_value(name, fork);
                }
            }
        }
    }

    /// Starts the reading in which the next word is the value of `option`.
    fn fork_at_value(&mut self, option: &'a str, fork: &mut impl FnMut(&Self)) {
        self.unknown_option.get_or_insert(option);
        let (rest, options) = (self.rest, self.options.len());
        self.take_value();
        fork(self);
        self.rest = rest;
        self.options.truncate(options);
    }

    fn take_value(&mut self) -> Option<&'a str> {
        self.next_word().inspect(|value| self.options.push(value))
    }

    /// Reads joined short options, such as `-qq`, `-qp` or `-p3.12`. Gives the kind of the last
    /// one, and its value if that is in the word. `None` if one of them is unknown.
    fn short_options(&self, word: &'a str) -> Option<(OptionKind, Option<&'a str>)> {
        let mut letters = word.strip_prefix('-')?.chars();
        while let Some(letter) = letters.next() {
            match (self.launcher.kind_of(&format!("-{letter}"))?, letters.as_str()) {
                (kind, "") => return Some((kind, None)),
                (OptionKind::Flag, _) => {}
                // npm reads such a word as a long option.
                _ if self.launcher.ecosystem == Ecosystem::Npm => return None,
                (kind, value) => return Some((kind, Some(value.trim_start_matches('=')))),
            }
        }
        None
    }
}
