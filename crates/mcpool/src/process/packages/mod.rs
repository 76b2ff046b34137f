//! The packages that a command line fetches from npm or PyPI.

#[cfg(test)]
mod tests;

use std::fmt;

use crate::config::{CommandSpec, is_shell, program_name};

/// The options that take a value, which must not be mistaken for the package.
const NPM_OPTIONS: &str = "--package -p --call -c --registry --cache --prefix --userconfig \
    --globalconfig --workspace -w --loglevel --node-options --script-shell --shell --scope --tag \
    --before --proxy --https-proxy --noproxy --cafile --allow-build --reporter --dir -C --cwd";
const PYTHON_OPTIONS: &str = "--from --spec --with -w --with-editable --with-requirements \
    --constraints --constraint -c --build-constraints -b --overrides --env-file --python -p \
    --python-platform --python-preference --index --default-index --index-url -i \
    --extra-index-url --find-links -f --index-strategy --keyring-provider --upgrade-package -P \
    --resolution --prerelease --fork-strategy --exclude-newer --exclude-newer-package \
    --reinstall-package --refresh-package --link-mode --config-setting -C --torch-backend \
    --no-build-package --no-binary-package --no-build-isolation-package --cache-dir --color \
    --allow-insecure-host --directory --project --config-file --pip-args --backend";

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

/// One run of a launcher such as `npx`.
pub(crate) struct Invocation {
    ecosystem: Ecosystem,
    /// The launcher's own arguments.
    options: Vec<String>,
    /// The packages that the launcher's options name.
    named: Vec<String>,
    /// The first positional argument, which is the package to run, unless an option named that.
    main: Option<String>,
}

impl Invocation {
    /// The packages of every launcher in the command, including those run through `env` or a shell.
    pub fn packages(launch: &CommandSpec) -> Vec<Package> {
        let words = std::iter::once(&launch.command).chain(&launch.args);
        let program = program_name(&launch.command);
        let found: Vec<_> = if is_shell(&program) || program == "env" {
            let script = launch.args.join(" ").replace(['"', '\''], "");
            let commands = script.split([';', '&', '|', '(', ')', '\n']);
            let anywhere = |command: &str| {
                let words: Vec<_> = command.split_whitespace().collect();
                (0..words.len()).find_map(|start| Self::parse(&words[start..]))
            };
            commands.filter_map(anywhere).collect()
        } else {
            Self::parse(&words.map(String::as_str).collect::<Vec<_>>()).into_iter().collect()
        };
        let mut packages = Vec::new();
        for invocation in found {
            for spec in invocation.main.iter().chain(&invocation.named) {
                let package = match invocation.ecosystem {
                    Ecosystem::Npm => npm_package(spec),
                    Ecosystem::PyPi => python_package(spec),
                };
                packages.extend(package.filter(|package| !packages.contains(package)));
            }
        }
        packages
    }

    /// The arguments that make `npx` or `uvx` install the same packages and run no server. `None`
    /// for another program, or if there is nothing to download.
    pub fn fetch_arguments(launch: &CommandSpec) -> Option<Vec<String>> {
        let (package_option, no_op_command): (_, &[&str]) = match &*program_name(&launch.command) {
            "npx" => ("--package", &["--yes", "--", "node", "--version"]),
            "uvx" => ("--from", &["python", "-S", "-c", ""]),
            _ => return None,
        };
        let words = std::iter::once(&launch.command).chain(&launch.args);
        let Self { mut options, named, main, .. } =
            Self::parse(&words.map(String::as_str).collect::<Vec<_>>())?;
        let is_local = main.iter().chain(&named).any(|spec| spec.starts_with(['.', '/']));
        if is_local || options.iter().any(|it| it == "--offline" || it == "--no-install") {
            return None;
        }
        options.extend(main.into_iter().flat_map(|main| [package_option.to_owned(), main]));
        options.extend(no_op_command.iter().map(|word| (*word).to_owned()));
        Some(options)
    }

    /// Parses a command line. `None` if it does not run a package through a known launcher.
    fn parse(words: &[&str]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        let (ecosystem, mut subcommands): (_, &[&[&str]]) = match &*program_name(program) {
            "npx" | "bunx" | "pnpx" => (Ecosystem::Npm, &[]),
            "npm" | "bun" => (Ecosystem::Npm, &[&["exec", "x"]]),
            "pnpm" | "yarn" => (Ecosystem::Npm, &[&["dlx"]]),
            "uvx" => (Ecosystem::PyPi, &[]),
            "uv" => (Ecosystem::PyPi, &[&["tool"], &["run"]]),
            "pipx" => (Ecosystem::PyPi, &[&["run"]]),
            _ => return None,
        };
        let (value_options, package_option, extra_options) = match ecosystem {
            Ecosystem::Npm => (NPM_OPTIONS, ["--package", "-p"], &[][..]),
            Ecosystem::PyPi => (PYTHON_OPTIONS, ["--from", "--spec"], &["--with", "-w"][..]),
        };
        let mut found = Self { ecosystem, options: Vec::new(), named: Vec::new(), main: None };
        let (mut arguments, mut is_named) = (arguments.iter().copied(), false);
        while let Some(word) = arguments.next() {
            if !word.starts_with('-') {
                let Some((expected, later)) = subcommands.split_first() else {
                    found.main = (!is_named).then(|| word.to_owned());
                    break;
                };
                subcommands = expected.contains(&word).then_some(later)?;
                continue;
            }
            found.options.extend((word != "--").then(|| word.to_owned()));
            let (option, value) = match word.split_once('=') {
                Some(both) => both,
                None if value_options.split(' ').any(|known| known == word) => {
                    let value = arguments.next()?;
                    found.options.push(value.to_owned());
                    (word, value)
                }
                None => continue,
            };
            if package_option.contains(&option) {
                is_named = true;
                found.named.push(value.to_owned());
            } else if extra_options.contains(&option) {
                found.named.extend(without_extras(value).split(',').map(str::to_owned));
            }
        }
        subcommands.is_empty().then_some(found)
    }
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
