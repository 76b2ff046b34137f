//! Parses `.env` files.

use std::collections::BTreeMap;

use super::variables::is_name;

/// Reads `NAME=value` lines, with optional `export`, quotes and comments. Values are not expanded.
/// The error is the number of the first invalid line.
pub(crate) fn parse(text: &str) -> Result<BTreeMap<String, String>, usize> {
    let mut variables = BTreeMap::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let line_number = || text[..text.len() - rest.len()].matches('\n').count() + 1;
        let (line, mut next) = split_line(rest);
        match line.split_once('=') {
            _ if line.starts_with('#') => {}
            Some((head, tail)) => {
                let name = head.strip_prefix("export ").unwrap_or(head).trim();
                if name.is_empty() || name.contains(char::is_whitespace) {
                    return Err(line_number());
                }
                let value = if tail.trim_start().starts_with(['"', '\'']) {
                    let quoted = rest[head.len() + 1..].trim_start();
                    let (value, after) = unquote(quoted).ok_or_else(line_number)?;
                    let trailer;
                    (trailer, next) = split_line(after);
                    if trailer.trim().starts_with(|first| first != '#') {
                        return Err(line_number());
                    }
                    value
                } else {
                    let comment = [" #", "\t#"].iter().filter_map(|mark| tail.find(mark)).min();
                    tail[..comment.unwrap_or(tail.len())].trim().to_owned()
                };
                variables.insert(name.to_owned(), value);
            }
            // A bare name declares a variable without setting it.
            None if is_name(line.trim()) => {}
            None => return Err(line_number()),
        }
        rest = next.trim_start();
    }
    Ok(variables)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The value of a quoted string, which may span lines, and the text after it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut letters = text.chars();
    let quote = letters.next()?;
    let mut value = String::new();
    loop {
        match letters.next()? {
            letter if letter == quote => return Some((value, letters.as_str())),
            '\\' if quote == '"' => match letters.next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            '\r' => {}
            letter => value.push(letter),
        }
    }
}
