//! How strings name variables, and where their values come from.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// How a program spells variables.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Style {
    /// `${NAME}`, `${NAME:-default}`, `${env:NAME}`, `${file:path}`, `${input:id}`; `$${` is `${`.
    Standard,
    /// The standard forms, and `$NAME`.
    Shell,
    /// `{env:NAME}` and `{file:path}`.
    Braces,
    /// There are none.
    Literal,
}

/// What the variables of an agent's servers may read. The default reads nothing.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Scope {
    /// Whether this process's environment and files are open to the entry.
    pub reads_host: bool,
    /// The agent's own secrets.
    pub secrets: BTreeMap<String, String>,
    /// The agent's own file of secrets.
    pub env_file: Option<String>,
    /// The `.env` that the program which owns the config keeps beside it.
    pub program_secrets_file: Option<PathBuf>,
    /// The `.env` of mcpool's home.
    pub secrets_file: Option<PathBuf>,
    /// What relative paths start from. `None` is the client's directory.
    pub base: Option<PathBuf>,
    /// The project that the file belongs to. `None` is the client's directory.
    pub workspace: Option<PathBuf>,
    /// The defaults of VS Code's `inputs`.
    pub inputs: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reference<'a> {
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    File(&'a str),
    Input(&'a str),
    /// A value that only an editor knows, such as `${config:key}`.
    Editor(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    /// A reference, and how it was written.
    Reference(Reference<'a>, &'a str),
}

/// Bounds on one reference, which keep a string of open braces cheap to scan.
const MAX_REFERENCE: usize = 4096;
const MAX_NESTING: i32 = 4;

impl Style {
    /// Splits `text`. What merely resembles a reference, such as a shell's `${1%.*}`, is text.
    pub fn pieces(self, text: &str) -> Vec<Piece<'_>> {
        let mut pieces = Vec::new();
        let mut done = 0;
        for (at, _) in text.match_indices(['$', '{']) {
            if at >= done
                && let Some((piece, length)) = self.piece_at(&text[at..])
            {
                pieces.extend((at > done).then(|| Piece::Text(&text[done..at])));
                pieces.push(piece);
                done = at + length;
            }
        }
        pieces.extend((done < text.len()).then(|| Piece::Text(&text[done..])));
        pieces
    }

    fn piece_at(self, text: &str) -> Option<(Piece<'_>, usize)> {
        let (reference, length) = match self {
            Style::Literal => return None,
            Style::Braces if text.starts_with("{env:") || text.starts_with("{file:") => {
                braced(text)?
            }
            Style::Braces => return None,
            _ if text.starts_with("$${") => return Some((Piece::Text("${"), 3)),
            _ if text.starts_with("${") => braced(&text[1..]).map(|(it, size)| (it, size + 1))?,
            Style::Shell => {
                let name = text.strip_prefix('$')?.split(|it| !is_name_letter(it)).next()?;
                is_name(name)
                    .then_some((Reference::Variable { name, default: None }, name.len() + 1))?
            }
            Style::Standard => return None,
        };
        Some((Piece::Reference(reference, &text[..length]), length))
    }

    pub fn has_references(self, text: &str) -> bool {
        self.pieces(text).iter().any(|piece| matches!(piece, Piece::Reference(..)))
    }

    /// The string that means in the standard style what `text` means in this one.
    pub fn to_standard(self, text: &str) -> String {
        if self == Style::Standard {
            return text.to_owned();
        }
        let respell = |piece| match piece {
            Piece::Text(text) => text.replace("${", "$${"),
            Piece::Reference(Reference::Variable { name, default: None }, _) => {
                format!("${{{name}}}")
            }
            Piece::Reference(_, written) => format!("${}", written.trim_start_matches('$')),
        };
        self.pieces(text).into_iter().map(respell).collect()
    }
}

/// Reads `{…}` at the start of `text`. A default may hold references of its own.
fn braced(text: &str) -> Option<(Reference<'_>, usize)> {
    let mut depth = 0;
    let close = text.bytes().take(MAX_REFERENCE).position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0 || depth > MAX_NESTING
    });
    let close = close.filter(|_| depth == 0)?;
    let body = &text[1..close];
    let variable = body.strip_prefix("env:").filter(|it| !it.starts_with('-')).unwrap_or(body);
    let (name, default) = variable.split_once(":-").map_or((variable, None), |(a, b)| (a, Some(b)));
    let reference = match body.split_once(':') {
        _ if is_name(name) || name == "/" => Reference::Variable { name, default },
        Some(("file", path)) => Reference::File(path),
        Some(("input", id)) => Reference::Input(id),
        Some(("workspaceFolder", _)) => Reference::Variable { name: "workspaceFolder", default },
        Some(("env", _)) => Reference::Variable { name, default },
        Some(("config" | "command", _)) => Reference::Editor(body),
        _ => return None,
    };
    Some((reference, close + 1))
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(is_name_letter)
}

/// The variable that answers VS Code's `${input:id}`.
pub(super) fn input_variable(id: &str) -> String {
    format!("MCPOOL_INPUT_{}", id.replace(|it| !is_name_letter(it), "_").to_ascii_uppercase())
}
