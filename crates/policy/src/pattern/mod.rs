//! The regular expressions of rules. Every search stays within the [budget](crate::budget).

mod scanner;
mod syntax;
#[cfg(test)]
mod tests;

use std::ops::Range;

use regex_automata::meta::{BuildError, Regex};
use regex_automata::{Anchored, Input};

use self::scanner::Scanner;
use self::syntax::Readings;
use crate::budget::{self, Exceeded};

/// The most memory for one compiled regular expression.
pub(crate) const MAX_PATTERN_BYTES: usize = 1 << 20;
/// The longest text for the fastest search, which cannot be interrupted.
const SHORT_TEXT_BYTES: usize = 4096;

/// Receives each match that is not empty.
type OnMatch<'f> = &'f mut dyn FnMut(Range<usize>) -> Result<(), Exceeded>;

/// A regular expression in one reading.
pub(crate) struct Pattern {
    regex: Regex,
    scanner: Scanner,
    /// Whether `scanner` lacks the pattern's Unicode word boundaries, which no DFA can have. It
    /// then finds only the places at which `regex` may match.
    is_approximate: bool,
}

impl Pattern {
    /// Compiles `source` with the meaning that it has in RE2, or says in one line what is wrong.
    pub fn re2(source: &str) -> Result<Self, String> {
        let source = Readings::of(source)?.re2;
        Self::new(&source, &source)
    }

    fn new(source: &str, scanned: &str) -> Result<Self, String> {
        let config = Regex::config().nfa_size_limit(Some(MAX_PATTERN_BYTES));
        let regex = Regex::builder().configure(config).build(source).map_err(describe_error)?;
        Ok(Self { regex, scanner: Scanner::new(scanned)?, is_approximate: source != scanned })
    }

    /// Whether a pattern in RE2's reading matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> Result<bool, Exceeded> {
        if text.len() > SHORT_TEXT_BYTES {
            return self.scanner.search(text, |search| search.is_match());
        }
        budget::spend(16 + 2 * text.len())?;
        Ok(self.regex.is_match(text))
    }

    fn for_each_match(&self, text: &str, on_match: OnMatch) -> Result<(), Exceeded> {
        if text.len() <= SHORT_TEXT_BYTES && !self.is_approximate && !self.is_match(text)? {
            return Ok(());
        }
        self.scanner.search(text, |search| {
            let mut from = 0;
            while from < text.len()
                && let Some(found) = search.find(from)?
            {
                from = text.ceil_char_boundary(found.end.max(found.start + 1));
                if self.is_approximate {
                    from = self.confirm(text, found.start..from, on_match)?;
                } else if !found.is_empty() {
                    on_match(text.floor_char_boundary(found.start)..from)?;
                }
            }
            Ok(())
        })
    }

    /// Finds the matches that begin within `starts`, and returns where the search goes on.
    fn confirm(
        &self,
        text: &str,
        starts: Range<usize>,
        on_match: OnMatch,
    ) -> Result<usize, Exceeded> {
        let mut at = starts.start;
        while at < starts.end {
            // An attempt may read the rest of the text, with the slowest of the engines.
            budget::spend((text.len() - at).saturating_mul(8))?;
            let input = Input::new(text).range(at..).anchored(Anchored::Yes);
            match self.regex.search(&input).filter(|found| !found.is_empty()) {
                Some(found) => {
                    on_match(found.range())?;
                    at = found.end();
                }
                None => at = text.ceil_char_boundary(at + 1),
            }
        }
        Ok(at)
    }
}

fn describe_error(error: BuildError) -> String {
    match error.syntax_error() {
        Some(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
        Some(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
        _ => format!("the compiled pattern is larger than {MAX_PATTERN_BYTES} bytes"),
    }
}

/// A pattern of `redact`, which matches what RE2's reading or the Unicode reading does.
pub(crate) struct RedactPattern {
    re2: Pattern,
    /// `None` if the two readings are the same.
    unicode: Option<Pattern>,
    /// Whether the pattern can match in a part of a text where it does not in the whole.
    pub has_anchor: bool,
    differs_on_ascii: bool,
}

impl RedactPattern {
    /// Compiles `source`, or says in one line what is wrong.
    pub fn new(source: &str) -> Result<Self, String> {
        let Readings { re2, without_boundaries, has_anchor, has_angle } = Readings::of(source)?;
        let unicode = (re2 != source).then(|| Pattern::new(source, &without_boundaries));
        let (unicode, re2) = (unicode.transpose()?, Pattern::new(&re2, &re2)?);
        Ok(Self { re2, unicode, has_anchor, differs_on_ascii: has_angle })
    }

    pub fn matches_empty_text(&self) -> bool {
        self.re2.regex.is_match("")
    }

    /// Passes on the matches of one reading and then of the other, so they may overlap.
    pub fn for_each_match(&self, text: &str, on_match: OnMatch) -> Result<(), Exceeded> {
        self.re2.for_each_match(text, on_match)?;
        // A vertical tab is the one ASCII character that is in a class of only one reading.
        let may_differ = || self.differs_on_ascii || !text.is_ascii() || text.contains('\x0b');
        match &self.unicode {
            Some(unicode) if may_differ() => unicode.for_each_match(text, on_match),
            _ => Ok(()),
        }
    }
}
