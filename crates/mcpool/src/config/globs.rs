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

/// Which of a server's tools are exposed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolFilter {
    pub(super) include: Option<Globs>,
    pub(super) exclude: Globs,
    pub(super) resources: bool,
    pub(super) prompts: bool,
}

impl ToolFilter {
    /// Whether the tool of this name, as its server spells it, is exposed.
    pub fn admits(&self, name: &str) -> bool {
        match &self.include {
            Some(include) => include.matches(name),
            None => !self.exclude.matches(name),
        }
    }

    /// Whether any tool could be withheld.
    pub fn is_filtering(&self) -> bool {
        self.include.is_some() || !self.exclude.is_empty()
    }

    pub fn resources(&self) -> bool {
        self.resources
    }

    pub fn prompts(&self) -> bool {
        self.prompts
    }
}

impl Default for ToolFilter {
    fn default() -> ToolFilter {
        ToolFilter { include: None, exclude: Globs::default(), resources: true, prompts: true }
    }
}

/// Backtracks only to the latest `*`, so the time is at most the product of the lengths.
pub(super) fn glob_matches(mut pattern: &str, mut name: &str) -> bool {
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

/// Reads a class after its `[`. One that is never closed is no class.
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
