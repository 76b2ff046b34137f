//! Finds the variable references, such as `${NAME}`, in a string. `read/resolve.rs` expands them.

/// The syntax in which a program writes variables.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum VariableStyle {
    /// `${NAME}`, `${NAME:-default}`, `${env:NAME}`, `${file:path}`, `${input:id}`; `$${` is `${`.
    Standard,
    /// The standard forms, and `$NAME`.
    Shell,
    /// `{env:NAME}` and `{file:path}`.
    Braces,
    /// No variables: all text is literal.
    Literal,
}

/// What a variable reference asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reference<'a> {
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    /// The contents of the file at this path.
    File(&'a str),
    /// The value of the VS Code input with this id.
    Input(&'a str),
    /// A value that only an editor knows, such as `${config:key}`.
    Editor(&'a str),
}

/// One part of a string: literal text, or a reference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Segment<'a> {
    Text(&'a str),
    /// A reference, and how it was written.
    Reference(Reference<'a>, &'a str),
}

/// Bounds on one reference, which keep a string of open braces cheap to scan.
const MAX_REFERENCE: usize = 4096;
const MAX_NESTING: i32 = 4;

impl VariableStyle {
    /// Splits `text` into literal text and references. What merely resembles a reference, such as a
    /// shell's `${1%.*}`, is literal.
    pub fn segments(self, text: &str) -> Vec<Segment<'_>> {
        let mut segments = Vec::new();
        let mut done = 0;
        for (at, _) in text.match_indices(['$', '{']) {
            if at >= done
                && let Some((segment, length)) = self.segment_at(&text[at..])
            {
                segments.extend((at > done).then(|| Segment::Text(&text[done..at])));
                segments.push(segment);
                done = at + length;
            }
        }
        segments.extend((done < text.len()).then(|| Segment::Text(&text[done..])));
        segments
    }

    /// The reference or escape at the start of `text`, and its length.
    fn segment_at(self, text: &str) -> Option<(Segment<'_>, usize)> {
        let (reference, length) = match self {
            VariableStyle::Literal => return None,
            VariableStyle::Braces if text.starts_with("{env:") || text.starts_with("{file:") => {
                braced(text)?
            }
            VariableStyle::Braces => return None,
            _ if text.starts_with("$${") => return Some((Segment::Text("${"), 3)),
            _ if text.starts_with("${") => braced(&text[1..]).map(|(it, size)| (it, size + 1))?,
            VariableStyle::Shell => {
                let name = text.strip_prefix('$')?.split(|it| !is_name_letter(it)).next()?;
                is_name(name)
                    .then_some((Reference::Variable { name, default: None }, name.len() + 1))?
            }
            VariableStyle::Standard => return None,
        };
        Some((Segment::Reference(reference, &text[..length]), length))
    }

    pub fn has_references(self, text: &str) -> bool {
        self.segments(text).iter().any(|segment| matches!(segment, Segment::Reference(..)))
    }

    /// Rewrites `text` from this style to the standard style, keeping its meaning.
    pub fn to_standard(self, text: &str) -> String {
        if self == VariableStyle::Standard {
            return text.to_owned();
        }
        let respell = |segment| match segment {
            Segment::Text(text) => text.replace("${", "$${"),
            Segment::Reference(Reference::Variable { name, default: None }, _) => {
                format!("${{{name}}}")
            }
            Segment::Reference(_, written) => format!("${}", written.trim_start_matches('$')),
        };
        self.segments(text).into_iter().map(respell).collect()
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

/// Whether `name` is a valid name for an environment variable.
pub(crate) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(is_name_letter)
}

/// The environment variable that supplies VS Code's `${input:id}`.
pub(crate) fn input_variable(id: &str) -> String {
    format!("MCPOOL_INPUT_{}", id.replace(|it| !is_name_letter(it), "_").to_ascii_uppercase())
}
