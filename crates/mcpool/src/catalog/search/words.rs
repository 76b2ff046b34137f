//! Splits prose and identifiers into the terms that search compares.

use std::sync::LazyLock;

/// English words that say nothing about a tool.
const STOP_WORDS: &[&str] = &[
    "a", "am", "an", "and", "any", "are", "as", "at", "be", "by", "can", "did", "do", "does",
    "for", "from", "how", "i", "if", "in", "into", "is", "it", "its", "me", "my", "of", "on", "or",
    "s", "some", "that", "the", "these", "this", "to", "was", "what", "when", "which", "will",
    "with", "you", "your",
];

/// Words that people and the authors of tools use for one another.
const SYNONYMS: &[&str] = &[
    "create make new add",
    "delete remove erase forget",
    "update edit modify change",
    "get read retrieve fetch load download",
    "list show enumerate",
    "search find look query",
    "write save store",
    "run execute evaluate",
    "start begin launch",
    "stop end cancel",
    "multiple several many batch",
    "directory folder dir",
    "repository repo",
    "issue bug ticket",
    "log history",
    "image picture photo",
    "spreadsheet workbook",
    "sheet worksheet",
    "database db",
    "email mail",
    "user person people member",
    "url link website web",
    "memory remember recall",
];

/// The longest run of characters that counts as a word. Longer runs are digests and encoded data.
const WORD_BYTES: usize = 40;

pub(super) fn terms(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .flat_map(parts)
        .filter(|word| word.len() <= WORD_BYTES)
        .map(str::to_lowercase)
        .filter(|word| STOP_WORDS.binary_search(&word.as_str()).is_err())
        .map(stem)
}

/// The other terms that may mean the same as `term`.
pub(super) fn synonyms(term: &str) -> impl Iterator<Item = &'static str> {
    static GROUPS: LazyLock<Vec<Vec<String>>> =
        LazyLock::new(|| SYNONYMS.iter().map(|group| terms(group).collect()).collect());
    let group = GROUPS.iter().find(|group| group.iter().any(|member| member == term));
    group.into_iter().flatten().map(String::as_str).filter(move |member| *member != term)
}

/// The words of `getHTTPStatus`, and the whole too, since `GitHub` is also written `github`.
/// Scripts without spaces are split into characters.
fn parts(run: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let mut chars = run.char_indices().peekable();
    let words = std::iter::from_fn(move || {
        while let Some((_, c)) = chars.next() {
            let end = chars.peek().map_or(run.len(), |(at, _)| *at);
            if ends_word(c, &run[end..]) {
                return Some(&run[std::mem::replace(&mut start, end)..end]);
            }
        }
        None
    });
    let whole = (!run.is_empty()).then_some(run);
    whole.into_iter().chain(words.filter(move |word| word.len() < run.len()))
}

fn ends_word(last: char, rest: &str) -> bool {
    let is_unspaced = |c: char| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}');
    let mut ahead = rest.chars();
    let Some(next) = ahead.next() else { return true };
    // `URLs` is one word, `HTTPStatus` two.
    let starts_word = ahead.next().is_some_and(char::is_lowercase) && ahead.next().is_some();
    is_unspaced(last)
        || is_unspaced(next)
        || (next.is_uppercase() && (!last.is_uppercase() || starts_word))
}

/// Joins the inflections of an English word: `create`, `creates`, `created` and `creating`.
fn stem(mut word: String) -> String {
    let strip = |word: &mut String, ending: &str| {
        let rest = word
            .strip_suffix(ending)
            .filter(|rest| rest.len() >= 3 && rest.contains(['a', 'e', 'i', 'o', 'u', 'y']));
        rest.map(str::len).map(|length| word.truncate(length)).is_some()
    };
    if !["ss", "us", "is"].iter().any(|ending| word.ends_with(ending)) {
        strip(&mut word, "s");
    }
    if strip(&mut word, "ing") || strip(&mut word, "ed") {
        if let [_, _, .., before, last] = word.as_bytes()
            && before == last
            && b"bgmnpt".contains(last)
        {
            word.pop();
        }
    } else {
        strip(&mut word, "e");
    }
    if strip(&mut word, "y") {
        word.push('i');
    }
    word
}
