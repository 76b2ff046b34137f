//! Splits a shell script into commands and words, well enough to find the launchers in it.

const OPERATORS: [char; 7] = [';', '&', '|', '(', ')', '`', '\n'];

/// Whether a word only separates two commands.
pub(super) fn is_operator(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|letter| OPERATORS.contains(&letter))
}

/// The words of a script, without one level of quotes. Each operator becomes the word `;`.
pub(super) fn split_words(script: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), None::<String>);
    let (mut letters, mut quote) = (script.chars().peekable(), None);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' if letters.peek().is_some_and(|next| is_escapable(*next, quote)) => {
                if let Some(escaped) = letters.next().filter(|it| *it != '\n') {
                    word.get_or_insert_default().push(escaped);
                }
            }
            _ if quote == Some(letter) => quote = None,
            '"' | '\'' if quote.is_none() => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && OPERATORS.contains(&letter) => {
                words.extend(word.take().into_iter().chain([";".to_owned()]));
            }
            _ if quote.is_none() && letter.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    words
}

/// Whether a backslash escapes `letter` within `quote`. Any other may be part of a Windows path.
fn is_escapable(letter: char, quote: Option<char>) -> bool {
    matches!((quote, letter), (None, ' ') | (None | Some('"'), '"' | '\n'))
}
