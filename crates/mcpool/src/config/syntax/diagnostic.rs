//! Errors and warnings about a config: what is wrong, where, and how to fix it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::document::{SourceText, excerpt};

/// An error or a warning about a config.
///
/// It displays as several lines: the cause, the location, the source line with its values masked,
/// and a suggested fix.
#[derive(Clone)]
pub struct Diagnostic {
    is_error: bool,
    message: String,
    help: Option<String>,
    location: Option<Location>,
}

/// The position in a file that a diagnostic points at.
#[derive(Clone)]
struct Location {
    source: Arc<SourceText>,
    offset: usize,
    /// Whether the quoted line may show the value at `offset` unmasked.
    reveal: bool,
}

impl Diagnostic {
    /// Whether this is an error, and not a warning.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The cause, in one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The file with the problem, if the config came from a file.
    pub fn file(&self) -> Option<&Path> {
        self.location.as_ref()?.source.path()
    }

    /// The line with the problem, counted from 1, if the config came from text.
    pub fn line(&self) -> Option<usize> {
        self.location.as_ref().map(|location| location.source.line_of(location.offset).0)
    }

    /// The location, the cause and the suggested fix, in one line.
    pub fn summary(&self) -> String {
        let location = match (self.file(), self.line()) {
            (Some(file), Some(line)) => format!("{}:{line}: ", printable(&file.to_string_lossy())),
            (None, Some(line)) => format!("line {line}: "),
            (_, None) => String::new(),
        };
        match &self.help {
            Some(help) => format!("{location}{}; {help}", self.message),
            None => format!("{location}{}", self.message),
        }
    }

    /// An error with no location.
    #[doc(hidden)]
    pub fn error(message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            is_error: true,
            message: printable(&message.into()),
            help: None,
            location: None,
        }
    }

    /// Adds the suggested fix.
    #[doc(hidden)]
    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.help = Some(printable(&help.into()));
        self
    }

    pub(in crate::config) fn into_warning(mut self) -> Diagnostic {
        self.is_error = false;
        self
    }

    /// Points the diagnostic at a byte offset, unless the values never were text.
    pub(in crate::config) fn at(mut self, source: &Arc<SourceText>, offset: usize) -> Diagnostic {
        let offset = source.text().floor_char_boundary(offset);
        let location = || Location { source: source.clone(), offset, reveal: false };
        self.location = (!source.text().is_empty() || source.path().is_some()).then(location);
        self
    }

    /// Lets the quoted line show the offending value. Only for values that cannot be secrets.
    pub(in crate::config) fn revealing(mut self) -> Diagnostic {
        if let Some(location) = &mut self.location {
            location.reveal = true;
        }
        self
    }

    /// Prefixes the message with the item that it concerns, as in "server `git`".
    pub(in crate::config) fn about(mut self, kind: &str, name: &str) -> Diagnostic {
        self.message = format!("{kind} {}: {}", quoted(name), self.message);
        self
    }

    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(Location { source, offset, reveal }) = &self.location {
            let (number, start) = source.line_of(*offset);
            let column = source.text()[start..*offset].chars().count() + 1;
            let file = source.path().map_or("config".into(), Path::to_string_lossy);
            write!(f, "\n  --> {}:{number}:{column}", printable(&file))?;
            let line = source.text()[start..].lines().next().unwrap_or_default();
            if let Some((line, caret)) = excerpt(line, source.format(), offset - start, *reveal) {
                let width = number.to_string().len().max(2);
                write!(f, "\n{number:>width$} | {line}\n{:width$} | {:caret$}^", "", "")?;
            }
        }
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_error { "error: " } else { "warning: " })?;
        self.describe(f)
    }
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a config could not be used at all.
#[derive(Clone)]
pub struct ConfigError(Diagnostic);

impl ConfigError {
    /// The cause and its location.
    pub fn diagnostic(&self) -> &Diagnostic {
        &self.0
    }
}

impl From<Diagnostic> for ConfigError {
    fn from(diagnostic: Diagnostic) -> ConfigError {
        ConfigError(diagnostic)
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe(f)
    }
}

/// The same as `Display`, because `main` prints `Debug` when it returns the error.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe(f)
    }
}

impl std::error::Error for ConfigError {}

/// A name from the config, in backticks and cut to a length that suits a message.
pub(crate) fn quoted(name: &str) -> String {
    let cut = name.floor_char_boundary(80);
    format!("`{}{}`", printable(&name[..cut]), if cut < name.len() { "…" } else { "" })
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
