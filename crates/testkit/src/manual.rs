//! Parses the README and the manual, so that tests can run their examples.

use std::fs;
use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// One Markdown file.
pub struct Page {
    /// The path from the root of the checkout.
    pub name: String,
    /// The whole text.
    pub text: String,
}

impl Page {
    /// The page at this path from the root of the checkout.
    pub fn named(name: &str) -> Self {
        let text = fs::read_to_string(checkout().join(name)).expect(name);
        Self { name: name.to_owned(), text: text.replace("\r\n", "\n") }
    }

    /// Every page in the root of the checkout, and in `docs` at any depth.
    pub fn all() -> Vec<Self> {
        let (mut pages, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for file in fs::read_dir(checkout().join(&folder)).expect(&folder).flatten() {
                let name = format!("{folder}{}", file.file_name().display());
                if name.ends_with(".md") {
                    pages.push(Self::named(&name));
                } else if name.split('/').next() == Some("docs") && file.path().is_dir() {
                    folders.push(format!("{name}/"));
                }
            }
        }
        pages
    }

    /// The text of each fenced block in this language.
    pub fn blocks(&self, language: &str) -> Vec<&str> {
        let fenced = self.text.split("```").skip(1).step_by(2);
        let fenced = fenced.filter_map(|block| block.split_once('\n'));
        let fits = |label: &str| label.split(',').next() == Some(language);
        fenced.filter_map(|(label, text)| fits(label).then_some(text)).collect()
    }

    /// The text outside the fenced blocks.
    pub fn prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }

    /// The inline code spans in the prose.
    pub fn spans(&self) -> Vec<String> {
        self.prose().split('`').skip(1).step_by(2).map(|span| span.replace('\n', " ")).collect()
    }
}

/// Splits a shell line into words, up to the first comment or operator.
pub fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for letter in line.chars() {
        match (quote, letter) {
            (None, '\'' | '"') => (quote, _) = (Some(letter), word.get_or_insert_default()),
            (Some(open), _) if open == letter => quote = None,
            (None, ' ') => words.extend(word.take()),
            (None, '#' | '|' | '&' | ';' | '<' | '>') if word.is_none() => break,
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    words
}
