//! Patterns over tool names.

/// A set of case-sensitive globs: `*`, `?`, `[a-z]` and `[!a-z]`.
///
/// Tool names are not paths, so `/`, `\`, `{` and `**` mean nothing special. No pattern is invalid
/// and none needs compiling, so a filter cannot fail open and costs nothing to load.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Globs(Vec<String>);

impl Globs {
    /// The set of `patterns`.
    pub fn new(patterns: Vec<String>) -> Globs {
        Globs(patterns)
    }

    /// Whether `name` equals or matches any pattern.
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern == name || glob_matches(pattern, name))
    }

    /// Whether there is no pattern.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The patterns, as written.
    pub fn patterns(&self) -> &[String] {
        &self.0
    }
}

/// Whether `name` matches one glob. Matching backtracks only to the latest `*`, so the time is at
/// most the product of the lengths.
pub(crate) fn glob_matches(mut pattern: &str, mut name: &str) -> bool {
    let mut star = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            star = Some((pattern, name.chars()));
            continue;
        }
        let mut letters = name.chars();
        let Some(letter) = letters.next() else { return pattern.is_empty() };
        if let Some(rest) = consume(pattern, letter) {
            (pattern, name) = (rest, letters.as_str());
            continue;
        }
        let Some((after_star, unmatched)) = &mut star else { return false };
        unmatched.next();
        (pattern, name) = (after_star, unmatched.as_str());
    }
}

/// The rest of `pattern`, if its first element matches `letter`.
fn consume(pattern: &str, letter: char) -> Option<&str> {
    let mut elements = pattern.chars();
    let first = elements.next()?;
    let rest = elements.as_str();
    if first == '['
        && let Some((matched, rest)) = class(rest, letter)
    {
        return matched.then_some(rest);
    }
    (first == '?' || first == letter).then_some(rest)
}

/// Matches `letter` against the character class that follows a `[`. Returns whether it matched, and
/// the rest of the pattern; `None` if the class is never closed.
fn class(pattern: &str, letter: char) -> Option<(bool, &str)> {
    let body = pattern.strip_prefix('!').unwrap_or(pattern);
    let (close, _) = body.char_indices().skip(1).find(|(_, it)| *it == ']')?;
    let mut members = body[..close].chars();
    let mut found = false;
    while let Some(low) = members.next() {
        let mut ahead = members.clone();
        let high = match (ahead.next(), ahead.next()) {
            (Some('-'), Some(high)) => {
                members = ahead;
                high
            }
            _ => low,
        };
        found |= (low..=high).contains(&letter);
    }
    Some((found != pattern.starts_with('!'), &body[close + 1..]))
}
