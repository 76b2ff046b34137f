//! Handles a `command` that holds a whole command line, or a mistyped Windows path.

use super::editable_map::EditableMap;
use crate::config::syntax::map_reader::Warnings;

/// Splits `line` into words, honouring quotes. It is left whole (`None`) if its first word has an
/// unquoted path separator, since that may be a path with spaces, or if a quote is left open.
pub(super) fn split(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut braces = 0_usize;
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some('"'), '\\') if letters.peek() == Some(&'"') => {
                word.get_or_insert_default().extend(letters.next());
            }
            (Some(open), _) if letter == open => quote = None,
            (None, '"' | '\'') => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            (None, '/' | '\\') if words.is_empty() => return None,
            (None, _) if letter.is_whitespace() && braces == 0 => words.extend(word.take()),
            _ => {
                // A variable's default may hold spaces.
                match letter {
                    '$' if letters.peek() == Some(&'{') => braces += 1,
                    '}' => braces = braces.saturating_sub(1),
                    _ => {}
                }
                word.get_or_insert_default().push(letter);
            }
        }
    }
    words.extend(word);
    (quote.is_none() && !words.is_empty()).then_some(words)
}

/// Warns of a Windows path whose backslashes were read as escapes. In double quotes, `C:\tools` is
/// valid text that holds a tab.
pub(super) fn warn_of_escaped_paths(entry: &EditableMap, warnings: &Warnings) {
    let is_mangled = |text: &str| {
        text.get(1..2) == Some(":")
            && text[2..].starts_with(|it: char| it == '\\' || it.is_control())
            && text.contains(char::is_control)
    };
    let values = ["command", "args", "cwd"].into_iter().filter_map(|key| entry.get(key));
    let words = values.flat_map(|node| node.items().unwrap_or(std::slice::from_ref(node)));
    for word in words.filter(|word| word.text().is_some_and(is_mangled)) {
        let mangled = word.warning("a backslash in this path was read as an escape");
        warnings.add(mangled.help("write each backslash twice"));
    }
}
