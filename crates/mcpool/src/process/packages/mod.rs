//! The packages that a command line fetches from npm or PyPI.

mod invocation;
mod launchers;
mod script;
#[cfg(test)]
mod tests;

use std::fmt;

use self::invocation::Invocation;
use self::script::{is_operator, split_words};
use crate::config::{CommandSpec, is_shell, program_name};

/// How many scripts within scripts are searched for launchers.
const SCRIPT_DEPTH: usize = 4;

/// The registry that a package comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ecosystem {
    Npm,
    PyPi,
}

impl Ecosystem {
    /// The ecosystem's name, as OSV spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::PyPi => "PyPI",
        }
    }
}

/// A package that a server's command installs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Package {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// The version, if it is an exact release. A tag or a range is `None`.
    pub version: Option<String>,
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} package {}", self.ecosystem.name(), self.name)?;
        self.version.iter().try_for_each(|version| write!(f, " {version}"))
    }
}

/// What a server's command fetches.
#[derive(Default)]
pub(crate) struct Fetched {
    /// The packages of every reading of the command.
    pub packages: Vec<Package>,
    /// An unknown option of a launcher, if the packages depend on whether it takes a value.
    pub ambiguous_option: Option<String>,
}

impl Fetched {
    /// Looks at every launcher in the command, including those run through `env` or a shell.
    pub fn by(launch: &CommandSpec) -> Self {
        let (words, program, mut fetched) =
            (words_of(launch), program_name(&launch.command), Self::default());
        if is_shell(&program) || program == "env" {
            fetched.add_script(&words[1..], SCRIPT_DEPTH);
        } else {
            fetched.add_command(&words);
        }
        fetched
    }

    /// Adds each command among `words`. One without a launcher may hold a quoted script.
    fn add_script(&mut self, words: &[&str], depth: usize) {
        for command in words.split(|word| is_operator(word)) {
            if !(0..command.len()).any(|start| self.add_command(&command[start..])) && depth > 0 {
                let inner = split_words(&command.join(" "));
                self.add_script(&Vec::from_iter(inner.iter().map(String::as_str)), depth - 1);
            }
        }
    }

    /// Adds one command, and says whether it fetches any package.
    fn add_command(&mut self, words: &[&str]) -> bool {
        let (readings, is_complete) = Invocation::readings(words);
        let found: Vec<_> = readings.iter().map(Invocation::packages).collect();
        if !is_complete || found.iter().any(|packages| *packages != found[0]) {
            let option = readings.iter().find_map(|reading| reading.unknown_option);
            let option = option.or(words.iter().copied().find(|word| word.starts_with('-')));
            self.ambiguous_option = option.map(str::to_owned);
        }
        for package in found.iter().flatten() {
            if !self.packages.contains(package) {
                self.packages.push(package.clone());
            }
        }
        found.iter().any(|packages| !packages.is_empty())
    }
}

/// The arguments that make `npx` or `uvx` install the same packages and run no server. `None` for
/// another program, or if there is nothing to download.
pub(crate) fn fetch_arguments(launch: &CommandSpec) -> Option<Vec<String>> {
    let (package_option, no_op_command): (_, &[&str]) = match &*program_name(&launch.command) {
        "npx" => ("--package", &["--yes", "--", "node", "--version"]),
        "uvx" => ("--from", &["python", "-S", "-c", ""]),
        _ => return None,
    };
    let words = words_of(launch);
    let invocation = Invocation::readings(&words).0.into_iter().next()?;
    let is_local = invocation.specifiers().any(|spec| spec.starts_with(['.', '/']));
    if is_local || invocation.options.iter().any(|it| ["--offline", "--no-install"].contains(it)) {
        return None;
    }
    let main = invocation.main().into_iter().flat_map(|main| [package_option, main]);
    let arguments = invocation.options.into_iter().chain(main).chain(no_op_command.iter().copied());
    Some(arguments.map(str::to_owned).collect())
}

fn words_of(launch: &CommandSpec) -> Vec<&str> {
    std::iter::once(&launch.command).chain(&launch.args).map(String::as_str).collect()
}

/// Parses an npm package specifier. `None` for a path, a URL or a repository.
fn npm_package(spec: &str) -> Option<Package> {
    let spec = spec.split_once("npm:").map_or(spec, |(_, aliased)| aliased);
    let end = spec.match_indices('@').map(|(at, _)| at).find(|at| *at > 0);
    let (name, release) = end.map_or((spec, ""), |end| (&spec[..end], &spec[end + 1..]));
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
    };
    let is_name = match name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
        Some((scope, own)) => is_plain(scope) && is_plain(own),
        None => is_plain(name) && !name.ends_with(".tgz"),
    };
    let release = release.trim_start_matches(['=', 'v']);
    let numbers: Vec<_> = release.split(['-', '+']).next()?.split('.').collect();
    let is_exact = numbers.len() == 3
        && numbers.iter().all(|number| number.parse::<u64>().is_ok())
        && !release.contains([' ', '|']);
    (is_name && !release.contains([':', '/'])).then(|| Package {
        ecosystem: Ecosystem::Npm,
        name: name.to_owned(),
        version: is_exact.then(|| release.split('+').next().unwrap_or(release).to_owned()),
    })
}

/// Parses a Python requirement, and normalizes its name. `None` for a path, a URL or an archive.
fn python_package(spec: &str) -> Option<Package> {
    let spec = without_extras(spec.split(';').next()?).replace(' ', "");
    let is_letter = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let (name, rest) = spec.split_at(spec.find(|letter| !is_letter(letter)).unwrap_or(spec.len()));
    let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && ![".whl", ".tar.gz"].iter().any(|archive| name.ends_with(archive))
        && !rest.contains([':', '/', '\\']);
    let release = ["===", "==", "@"].iter().find_map(|operator| rest.strip_prefix(operator));
    let is_exact = |release: &&str| {
        release.starts_with(|first: char| first.is_ascii_digit()) && !release.contains(['*', ','])
    };
    let words: Vec<_> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    is_name.then(|| Package {
        ecosystem: Ecosystem::PyPi,
        name: words.join("-").to_ascii_lowercase(),
        version: release.filter(is_exact).map(str::to_owned),
    })
}

/// A Python requirement without its `[extras]`.
fn without_extras(spec: &str) -> String {
    spec.split(['[', ']']).step_by(2).collect()
}
