//! The terms of Chinese and Japanese text, which has no spaces between its words.
//!
//! Each pair of neighbours is a term, as in Lucene's CJK analyser. That needs no dictionary, and
//! most words have two characters or consist of such pairs.

/// Chinese particles and pronouns, which say nothing about a tool.
const STOP_CHARACTERS: &str = "一与个了些从你吗吧和在帮我或把是的给请这那";

/// The scripts without spaces. A change of script mostly ends a word.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Script {
    Han,
    Hiragana,
    Katakana,
}

impl Script {
    pub fn of(letter: char) -> Option<Self> {
        match letter {
            '々'
            | '\u{3400}'..='\u{9fff}'
            | '\u{f900}'..='\u{faff}'
            | '\u{20000}'..='\u{323af}' => Some(Self::Han),
            '\u{3040}'..='\u{309f}' => Some(Self::Hiragana),
            '\u{30a0}'..='\u{30ff}' | '\u{ff66}'..='\u{ff9f}' => Some(Self::Katakana),
            _ => None,
        }
    }

    /// The terms of a run in this script. A Han character has a meaning alone, and kana do not.
    pub fn terms(self, run: &str) -> impl Iterator<Item = &str> {
        // `サーバー` is also written `サーバ`.
        let run = run.trim_end_matches('ー');
        let letters = move || run.char_indices().map(|(at, it)| (at, at + it.len_utf8()));
        let pairs = letters().zip(letters().skip(1)).map(|((start, _), (_, end))| &run[start..end]);
        let singles = letters().map(|(start, end)| &run[start..end]);
        pairs.chain(singles.filter(move |it| self == Self::Han && !STOP_CHARACTERS.contains(it)))
    }
}

/// Whether a term is one character of a script without spaces.
pub(super) fn is_lone_character(term: &str) -> bool {
    term.parse().ok().and_then(Script::of).is_some()
}
