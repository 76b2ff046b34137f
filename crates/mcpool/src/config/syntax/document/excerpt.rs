//! Masks the values in a source line, so that a diagnostic can quote the line.
//!
//! A line with a syntax error has no tree to say which of its values are secret, so every value is
//! masked unless the caller knows it to be safe.

use super::FileFormat;

/// The longest line that is quoted. A longer line is minified JSON, which would not help a reader.
const MAX_LINE: usize = 400;

/// Returns the line with its values masked, and the column in it that corresponds to the byte
/// offset `mark`. With `reveal`, the value that starts at `mark` is shown.
pub(in crate::config) fn excerpt(
    line: &str,
    format: FileFormat,
    mark: usize,
    reveal: bool,
) -> Option<(String, usize)> {
    if line.len() > MAX_LINE {
        return None;
    }
    let mut shown = String::new();
    let mut column = None;
    let mut brackets = 0_usize;
    let mut after_key = false;
    let mut at = 0;
    while let Some(first) = line[at..].chars().next() {
        let rest = &line[at..];
        if first == '#' || rest.starts_with("//") || rest.starts_with("/*") {
            break;
        }
        let is_mark = first.is_whitespace()
            || "{}[],:=".contains(first)
            || (rest.starts_with("- ") && !after_key);
        let length = if is_mark {
            first.len_utf8()
        } else if format == FileFormat::Yaml && after_key && brackets == 0 {
            rest.len()
        } else {
            word_length(rest, format)
        };
        let (token, after) = rest.split_at(length);
        if (at..at + length).contains(&mark) {
            column = Some(shown.chars().count());
        }
        match first {
            '{' | '[' => (brackets, after_key) = (brackets + 1, false),
            '}' | ']' => brackets = brackets.saturating_sub(1),
            ',' => after_key = false,
            _ => {}
        }
        let is_key = !is_mark && !after_key && is_key(token, after, format);
        let is_table = format == FileFormat::Toml && line.starts_with('[') && at == 1;
        after_key |= is_key;
        if is_mark || is_key || is_table || (reveal && at == mark) {
            shown.extend(token.chars().map(|it| if it.is_control() { ' ' } else { it }));
        } else {
            shown.push_str("***");
        }
        at += length;
    }
    let column = column.unwrap_or(shown.chars().count());
    Some((shown.trim_end().to_owned(), column))
}

/// The length of the quoted string or bare word at the start of `rest`.
fn word_length(rest: &str, format: FileFormat) -> usize {
    let bytes = rest.as_bytes();
    if let quote @ (b'"' | b'\'') = bytes[0] {
        let mut escaped = false;
        let close = bytes.iter().skip(1).position(|&byte| {
            let closes = byte == quote && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        });
        return close.map_or(rest.len(), |close| close + 2);
    }
    let ends = |at: &usize| match bytes[*at] {
        b',' | b']' | b'}' => true,
        b':' => bytes.get(at + 1).is_none_or(u8::is_ascii_whitespace),
        b'=' => format == FileFormat::Toml,
        _ => false,
    };
    (1..bytes.len()).find(ends).unwrap_or(rest.len())
}

fn is_key(token: &str, after: &str, format: FileFormat) -> bool {
    let name = token.trim().trim_matches(['"', '\'']);
    after.trim_start().starts_with(if format == FileFormat::Toml { '=' } else { ':' })
        && name.chars().all(|it| it.is_alphanumeric() || "_-./$<".contains(it))
}
