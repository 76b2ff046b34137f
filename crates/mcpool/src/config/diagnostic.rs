//! What is wrong with a config, where, and how to mend it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::document::{SourceText, excerpt};

/// An error or a warning about a config.
///
/// It displays as several lines: the cause, the place, the source line with its values masked, and
/// the mend.
#[derive(Clone)]
pub struct Diagnostic {
    is_error: bool,
    message: String,
    help: Option<String>,
    place: Option<Place>,
}

#[derive(Clone)]
struct Place {
    source: Arc<SourceText>,
    offset: usize,
    reveal: bool,
}

impl Diagnostic {
    /// Whether something was refused, as against merely doubted.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The cause, in one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The file at fault, if the config came from one.
    pub fn file(&self) -> Option<&Path> {
        self.place.as_ref()?.source.path()
    }

    /// The line at fault, from 1, if the config came from text.
    pub fn line(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.source.line_of(place.offset).0)
    }

    /// The place, the cause and the mend, in one line.
    pub fn summary(&self) -> String {
        let place = match (self.file(), self.line()) {
            (Some(file), Some(line)) => format!("{}:{line}: ", printable(&file.to_string_lossy())),
            (None, Some(line)) => format!("line {line}: "),
            (_, None) => String::new(),
        };
        match &self.help {
            Some(help) => format!("{place}{}; {help}", self.message),
            None => format!("{place}{}", self.message),
        }
    }

    /// An error with no place.
    #[doc(hidden)]
    pub fn error(message: impl Into<String>) -> Diagnostic {
        Diagnostic { is_error: true, message: printable(&message.into()), help: None, place: None }
    }

    /// Adds the mend.
    #[doc(hidden)]
    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.help = Some(printable(&help.into()));
        self
    }

    pub(super) fn into_warning(mut self) -> Diagnostic {
        self.is_error = false;
        self
    }

    pub(super) fn at(mut self, source: &Arc<SourceText>, offset: usize) -> Diagnostic {
        let offset = source.text().floor_char_boundary(offset);
        let place = || Place { source: source.clone(), offset, reveal: false };
        self.place = (!source.text().is_empty() || source.path().is_some()).then(place);
        self
    }

    /// Lets the quoted line show the value at fault, which cannot be a secret.
    pub(super) fn revealing(mut self) -> Diagnostic {
        if let Some(place) = &mut self.place {
            place.reveal = true;
        }
        self
    }

    /// Says whose fault it is, as in "server `git`".
    pub(super) fn about(mut self, kind: &str, name: &str) -> Diagnostic {
        self.message = format!("{kind} {}: {}", quoted(name), self.message);
        self
    }

    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(Place { source, offset, reveal }) = &self.place {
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
    /// The cause and its place.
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

/// As `Display`, because this is what `main` prints when it returns the error.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe(f)
    }
}

impl std::error::Error for ConfigError {}

/// A name from the config, in backticks and cut to a length that suits a message.
pub(super) fn quoted(name: &str) -> String {
    let cut = name.floor_char_boundary(80);
    format!("`{}{}`", printable(&name[..cut]), if cut < name.len() { "…" } else { "" })
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
